//! `forgectl hook event`: the one command hook. It words an agent's event as a report, and the orders as its answer.

use std::env;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use forge_api::v1::{NextCall, PluginCompaction, PluginOrders, PluginReport, Scope};
use serde::Deserialize;
use serde_json::{Value, json};

use super::exchange::{Stuck, exchange, is_off};
use super::read_event;
use crate::{Cx, render};

#[derive(clap::Args)]
pub struct Args {
    /// The agent that runs the hook
    #[arg(long, value_parser = ["claude", "codex"])]
    agent: String,
}

/// As both agents give it.
#[derive(Deserialize)]
struct Event {
    hook_event_name: String,
    #[serde(default)]
    session_id: String,
    agent_id: Option<String>,
    cwd: Option<String>,
    transcript_path: Option<PathBuf>,
    /// Why a session starts.
    source: Option<String>,
    /// Who began a compaction.
    trigger: Option<String>,
    /// Those that have just ended.
    #[serde(default)]
    tool_calls: Vec<ToolCall>,
}

#[derive(Deserialize)]
struct ToolCall {
    tool_use_id: Option<String>,
}

pub async fn run(Args { agent }: Args, cx: &Cx) -> Result<ExitCode> {
    let event: Event = read_event().context("standard input must be a hook's event, as JSON with `hook_event_name`")?;
    let (is_codex, report) = (agent == "codex", event.report(agent, cx));
    let is_asking = report.next.is_some();
    let orders = match exchange(cx, report).await? {
        Ok(orders) => orders,
        Err(stuck) if is_asking && stuck.has_ceiling => without_the_daemon(stuck, event.is_attended(is_codex)),
        Err(_) => PluginOrders::default(),
    };
    render::raw(event.answer(orders).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// Someone who is there is told once, and unattended work stops.
fn without_the_daemon(Stuck { why, is_news, .. }: Stuck, is_attended: bool) -> PluginOrders {
    let words = format!("Forge cannot hold your spending ceiling: {why}. `forgectl doctor` says more");
    match is_attended {
        true => PluginOrders { say: is_news.then(|| format!("{words}.")).into_iter().collect(), ..Default::default() },
        false => {
            PluginOrders { refusal: Some(format!("{words}, and FORGE=off works without it.")), ..Default::default() }
        }
    }
}

impl Event {
    fn is_attended(&self, is_codex: bool) -> bool {
        if !is_codex {
            return env::var("CLAUDE_CODE_SESSION_ATTENDED").as_deref() != Ok("0");
        }
        // A rollout's first line says what began it. Only `codex exec` can go without one.
        let first =
            self.transcript_path.as_ref().and_then(|path| BufReader::new(File::open(path).ok()?).lines().next()?.ok());
        first.is_some_and(|line| !line.contains(r#""originator":"codex_exec""#))
    }

    /// Codex's background server gives every session the variables of the command that started the server. So they
    /// count only for its first session. Its `PATH` names a folder that is new with each server.
    fn has_own_variables(&self, cx: &Cx) -> bool {
        let (path, file) = (env::var("PATH").unwrap_or_default(), cx.home.data_dir().join("codex-server"));
        if !path.contains("/app-server-daemon/") || !self.is_attended(true) {
            return true;
        }
        let own = format!("{path}\n{}", self.session_id);
        let first = fs::read_to_string(&file).ok().filter(|first| first.lines().next() == Some(&path));
        first.map_or_else(|| fs::write(&file, &own).is_ok(), |first| first == own)
    }

    fn report(&self, agent: String, cx: &Cx) -> PluginReport {
        let (name, is_claude) = (self.hook_event_name.as_str(), agent == "claude");
        // The folder where the session began, whatever its shell has entered since.
        let began = ["FORGE_RUN_DIR"]
            .into_iter()
            .chain(is_claude.then_some("CLAUDE_PROJECT_DIR"))
            .find_map(|name| env::var(name).ok());
        let dir = began.or(self.cwd.clone()).filter(|dir| Path::new(dir).is_absolute());
        let transcript = self.transcript_path.clone().map(|main| match &self.agent_id {
            Some(id) if is_claude => main.with_extension("").join(format!("subagents/agent-{id}.jsonl")),
            _ => main,
        });
        let has_compacted = name == "SessionStart" && self.source.as_deref() == Some("compact");
        let compaction = PluginCompaction { by_user: self.trigger.as_deref() == Some("manual") };
        // No hook of Codex's ends a turn but the one before a compaction, so its tools are refused until the model stops.
        let asks =
            matches!(name, "UserPromptSubmit" | "PostToolBatch" | "PreToolUse") || name == "PreCompact" && !is_claude;
        let after_tool = self.tool_calls.last().and_then(|call| call.tool_use_id.clone());
        PluginReport {
            scope: Some(Scope { dir: dir.unwrap_or_else(|| cx.dir.clone()), session: cx.session.clone() }),
            agent,
            agent_session: self.session_id.clone(),
            subagent: self.agent_id.clone(),
            transcript: transcript.map(|path| path.display().to_string()),
            hook: true,
            off: is_off() && (is_claude || self.has_own_variables(cx)),
            started: name == "SessionStart" && !has_compacted,
            compacting: (name == "PreCompact").then_some(compaction),
            compacted: has_compacted.then_some(compaction),
            turn_ended: name == "Stop",
            next: asks.then(|| NextCall { after_tool, ..NextCall::default() }),
            exited: name == "SessionEnd",
            ..PluginReport::default()
        }
    }

    fn answer(&self, PluginOrders { refusal, notes, say, .. }: PluginOrders) -> String {
        let name = &self.hook_event_name;
        let mut answer = match refusal {
            Some(why) if name == "UserPromptSubmit" => json!({"decision": "block", "reason": why}),
            Some(why) if name == "PreToolUse" => json!({"hookSpecificOutput": {
                "hookEventName": name,
                "permissionDecision": "deny",
                "permissionDecisionReason": format!("{why}\nEvery tool is refused. End your turn now, and tell the user why."),
            }}),
            Some(why) => json!({"continue": false, "stopReason": why}),
            None if notes.is_empty() => Value::Null,
            None => json!({"hookSpecificOutput": {"hookEventName": name, "additionalContext": notes}}),
        };
        if !say.is_empty() {
            answer["systemMessage"] = say.join("\n").into();
        }
        if answer.is_null() { String::new() } else { answer.to_string() }
    }
}
