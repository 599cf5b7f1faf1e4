//! Gives an agent that has no plugin the effort that routing chooses, as flags for the whole launch.

use anyhow::Result;
use forge_api::v1::routing_client::RoutingClient;
use forge_api::v1::{ChooseTurnRequest, Decision, Scope, TurnMeans};

use super::Kit;
use crate::agents::say;
use crate::agents::wiring::claude_settings::Settings;
use crate::agents::wiring::{Invocation, Kind, codex, effort, recognise};
use crate::render::choice_name;

/// Not empty if the effort stands for the whole launch. It is for plugins and `forgectl hook turn`.
pub const KEEPS_EFFORT: &str = "FORGE_RUN_KEEPS_EFFORT";
const UUID_CHARS: usize = 36;

pub async fn add(kit: &mut Kit<'_>) -> Result<()> {
    let keeps_effort = kit.link.observe || kit.link.run.is_some() || effort::is_given(kit.line);
    kit.line.set_var(KEEPS_EFFORT, if keeps_effort { "1" } else { "" });
    let takes_flags = match kit.agent {
        Kind::Claude => !Settings::load(kit.line)?.runs_mods(kit.line),
        Kind::Codex => names_its_model(kit.line) || !codex::is_set_by_project(kit.line, "model"),
        _ => false,
    };
    if !takes_flags || kit.link.observe || kit.link.run.is_some() {
        return Ok(());
    }

    let scope = Some(Scope { dir: kit.link.dir.into(), session: kit.link.session.into() });
    // Finding the agent's own choice may mean starting it, so first see whether turns are routed at all.
    if choose(kit, ChooseTurnRequest { scope: scope.clone(), ..Default::default() }).await.is_none() {
        return Ok(());
    }
    let (resumes, agent_session) = resumed(kit.line);
    let request = ChooseTurnRequest {
        scope,
        agent_session,
        resumes,
        prompt: kit.line.args.iter().filter_map(|arg| arg.to_str()).collect::<Vec<_>>().join(" "),
        model: recognise(kit.line).model(kit.line).unwrap_or_default(),
        effort: effort::own(kit.line),
        keeps_effort: keeps_effort || !effort::can_set(kit.line),
        means: TurnMeans::AtLaunch.into(),
        // Codex appends a message only for a change within one launch.
        effort_keeps_cache: kit.agent == Kind::Claude,
        ..Default::default()
    };
    let Some(Decision { model: Some(model), effort, own: Some(own), .. }) = choose(kit, request).await else {
        return Ok(());
    };
    // A resumed session would go on with what it last ran on.
    if let Some(level) = effort.as_ref().filter(|_| !keeps_effort && (resumes || effort != own.effort)) {
        effort::set(kit.line, level);
    }
    if (&model, &effort) != (&own.model, &own.effort) {
        let [chosen, own] =
            [(model, effort), (own.model, own.effort)].map(|(m, e)| choice_name(Some(&m), e.as_deref()));
        say(format_args!(
            "turns start on {chosen}, below your {own}; if one falls short, `forgectl rate under` raises it"
        ));
    }
    Ok(())
}

fn names_its_model(codex: &Invocation) -> bool {
    codex.value(&["-m", "--model"]).is_some() || codex::is_given(codex, "model")
}

/// `None` if turns are not routed, or the daemon cannot say. The agent then starts on its own choice.
async fn choose(kit: &Kit<'_>, request: ChooseTurnRequest) -> Option<Decision> {
    let decision = RoutingClient::new(kit.daemon.clone()).choose_turn(request).await.ok()?.into_inner();
    decision.routed.then_some(decision)
}

/// Whether the line resumes a session, and the session's id if it gives one.
fn resumed(line: &Invocation) -> (bool, Option<String>) {
    let words: &[_] = if Kind::of(line) == Kind::Codex { &["resume"] } else { &["--resume", "-r", "--continue", "-c"] };
    let is_id = |arg: &&str| arg.len() == UUID_CHARS && arg.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let id = line.args.iter().filter_map(|arg| arg.to_str()).find(is_id);
    (line.has(words), id.filter(|_| line.has(words)).map(Into::into))
}
