//! `forgectl hook compaction`: what an agent runs before and after it compacts.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use forge_api::v1::compactions_client::CompactionsClient;
use forge_api::v1::{AgentName, CompactionVerdict, GetHandoverRequest, WeighCompactionRequest};
use serde::Deserialize;

use super::transcript::Size;
use super::{ask, read_event};
use crate::{Cx, render};

/// The exit status that makes Claude Code put a compaction off.
const POSTPONE: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// The agent asks early, and waits if this exits with status 2
    #[arg(long)]
    choose: bool,
}

/// As Claude Code gives it to a hook.
#[derive(Deserialize)]
struct Event {
    hook_event_name: String,
    trigger: Option<String>,
    session_id: Option<String>,
    agent_id: Option<String>,
    transcript_path: Option<PathBuf>,
}

impl Event {
    fn transcript(&self) -> Option<PathBuf> {
        let main = self.transcript_path.clone()?;
        let Some(id) = &self.agent_id else { return Some(main) };
        Some(main.with_extension("").join(format!("subagents/agent-{id}.jsonl")))
    }
}

pub async fn run(args: Args, cx: &Cx) -> Result<ExitCode> {
    let event: Event = read_event().context("standard input must be a hook's event, as JSON with `hook_event_name`")?;
    let (agent_session, subagent) = (event.session_id.clone(), event.agent_id.clone());
    let agent = Some(AgentName { scope: cx.scope(), agent_session, subagent, ..Default::default() });
    if event.hook_event_name != "PreCompact" {
        let handover =
            ask(cx, async |daemon| CompactionsClient::new(daemon).get_handover(GetHandoverRequest { agent }).await)
                .await;
        return cx.show(&handover.unwrap_or_default(), |handover| handover.anchor.clone());
    }

    let by_user = event.trigger.as_deref() == Some("manual");
    let can_wait = args.choose && !by_user;
    let size = event.transcript().and_then(|path| Size::read(&path, event.agent_id.is_some()));
    let request = WeighCompactionRequest { agent, can_wait, by_user, tokens: size.as_ref().map(|size| size.tokens) };
    let verdict = ask(cx, async |daemon| CompactionsClient::new(daemon).weigh_compaction(request).await).await;
    let verdict =
        verdict.unwrap_or_else(|| CompactionVerdict { reason: "forged does not answer.".into(), ..Default::default() });
    // With nothing better to go by, the agent compacts about where it would have without Forge.
    let now = verdict.now.unwrap_or_else(|| !can_wait || size.is_none_or(|size| size.is_near_the_limit()));
    if now || cx.json {
        return cx.show(&verdict, |verdict| verdict.priorities.clone());
    }
    render::note(format!("Forge: {}", verdict.reason));
    Ok(POSTPONE.into())
}
