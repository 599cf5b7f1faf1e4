//! What the daemon chooses for a whole launch, where no plugin can ask as it goes: when to compact, and the effort.

use std::convert::Infallible;
use std::time::Duration;

use forge_api::{Channel, Home};
use tokio::task::JoinSet;
use tonic::Streaming;

use super::known::{self, codex};
use super::link::Link;
use super::{Invocation, say};
use crate::prelude::*;

/// Not empty if the effort stands for the whole launch. It is for plugins and `forgectl hook turn`.
pub const KEEPS_EFFORT: &str = "FORGE_RUN_KEEPS_EFFORT";
const UUID_CHARS: usize = 36;
const RETURN_PAUSE: Duration = Duration::from_millis(250);

/// Gives Codex the sizes at which to compact. The daemon knows that the agent runs for as long as the result is kept.
pub async fn compaction(line: &mut Invocation, link: &Link<'_>) -> Result<JoinSet<Infallible>> {
    let mut request = match line.name() {
        name if link.asked.observe || name == "gemini" => return Ok(JoinSet::new()),
        "codex" => codex::threshold::request(line, false)?,
        name => AttendRequest { program: name.into(), ..AttendRequest::default() },
    };
    request.scope = link.cx.scope();
    let stream = attend(link.cx.channel().await?, &mut request).await?;
    request.told.iter().flat_map(|told| &told.notice).for_each(say);
    codex::threshold::settings(&request).into_iter().for_each(|(key, value)| codex::set(line, key, value));
    Ok(JoinSet::from_iter([stay(stream, link.cx.home.clone(), request)]))
}

/// What the daemon first tells is kept in the request.
pub async fn attend(daemon: Channel, request: &mut AttendRequest) -> Result<Streaming<Attendance>> {
    let mut stream = compactions_client::CompactionsClient::new(daemon).attend(request.clone()).await?.into_inner();
    let told = stream.message().await?.context("forged stopped as the agent was starting; start it again")?;
    request.told.get_or_insert(told);
    Ok(stream)
}

/// Holds a stream open with each daemon that runs.
async fn stay(mut stream: Streaming<Attendance>, home: Home, mut request: AttendRequest) -> Infallible {
    loop {
        while let Ok(Some(_)) = stream.message().await {}
        tokio::time::sleep(RETURN_PAUSE).await;
        if let Ok(Some(daemon)) = forge_api::connect_if_running(&home).await {
            stream = attend(daemon, &mut request).await.unwrap_or(stream);
        }
    }
}

/// Gives an agent that has no plugin the effort that routing chooses. With `None`, it starts on its own choice.
pub async fn effort(line: &mut Invocation, link: &Link<'_>) -> Option<()> {
    let (agent, is_chosen) = (known::recognise(line), link.asked.observe || link.asked.run.is_some());
    let keeps_effort = is_chosen || agent.given_effort(line).is_some();
    line.set_var(KEEPS_EFFORT, if keeps_effort { "1" } else { "" });
    let turn = agent.first_turn(line).filter(|_| !is_chosen)?;
    let choose = async |turn| {
        let request = ChooseTurnRequest { scope: link.cx.scope(), ..turn };
        Some(link.cx.routing().await.ok()?.choose_turn(request).await.ok()?.into_inner()).filter(|it| it.routed)
    };
    // Finding the agent's own choice may mean starting it, so first see whether turns are routed at all.
    choose(ChooseTurnRequest::default()).await?;

    let (resumes, words): (_, Vec<_>) = (turn.resumes, line.args.iter().filter_map(|arg| arg.to_str()).collect());
    let is_id = |word: &&str| word.len() == UUID_CHARS && word.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let turn = ChooseTurnRequest {
        agent_session: words.iter().copied().find(is_id).filter(|_| resumes).map(Into::into),
        prompt: words.join(" "),
        model: agent.model(line).unwrap_or_default(),
        effort: known::effort(line),
        keeps_effort: keeps_effort || agent.fixes_effort(line),
        means: TurnMeans::AtLaunch.into(),
        ..turn
    };
    let Decision { model, effort, own, .. } = choose(turn).await?;
    let (model, own) = model.zip(own)?;
    // A resumed session would go on with what it last ran on.
    if let Some(level) = effort.as_ref().filter(|_| !keeps_effort && (resumes || effort != own.effort)) {
        agent.set_effort(line, level);
    }
    let [chosen, own] = [(model, effort), (own.model, own.effort)].map(|(m, e)| choice_name(Some(&m), e.as_deref()));
    let raise = "if one falls short, `forgectl rate under` raises it";
    (chosen != own).then(|| say(format_args!("turns start on {chosen}, below your {own}; {raise}")))
}
