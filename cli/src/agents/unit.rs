//! `forgectl run --unit`: route, prompt, run, check, book, and try again for as long as the daemon says to.

use std::io::{Read, Seek};
use std::process::Stdio;

use serde_json::{Value, json};

use super::session::{Assignment, Session};
use super::{Invocation, known, say, summary};
use crate::OVER_BUDGET;
use crate::prelude::*;

/// How much of a check's output the daemon is sent, from its end.
const OUTPUT_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "A unit of work")]
pub struct Args {
    /// Route this unit and run the agent headless on its prompt; a failure is retried on something stronger
    #[arg(long, num_args = 1..=2, value_names = ["TYPE", "ID"], action = clap::ArgAction::Set)]
    pub unit: Vec<String>,
    /// A shell command that succeeds if the work is right [default: the agent's exit status decides]
    #[arg(long, value_name = "CMD", requires = "unit")]
    verify: Option<String>,
    /// What the unit is about, such as docs or frontend; may be repeated
    #[arg(long = "tag", value_name = "TAG", requires = "unit")]
    tags: Vec<String>,
    /// The model that routing never exceeds [default: the one that the agent is set to]
    #[arg(long, requires = "unit")]
    model: Option<String>,
    /// The effort that routing never exceeds [default: the one that the agent is set to]
    #[arg(long, value_name = "LEVEL", requires = "unit")]
    effort: Option<String>,
    /// The agent's exit status shows whether the work is right, so the unit may start lower; --verify implies it
    #[arg(long, requires = "unit")]
    checked: bool,
}

/// How one try ended.
#[derive(Default)]
struct Attempt {
    code: u8,
    check: Option<Check>,
    /// A reason that says nothing of the model, so that routing learns nothing.
    abandoned: Option<&'static str>,
    traffic: Option<SessionSummary>,
}

struct Unit {
    asked: StartRequest,
    verify: Option<String>,
    line: Invocation,
    session: Session,
    /// Each try so far, for `--json`.
    attempts: Vec<Value>,
}

pub async fn run(args: Args, mut line: Invocation, session: Session) -> Result<u8> {
    let (cx, agent) = (session.cx.anew(), known::recognise(&line));
    // The prompt's paths start at the project's root.
    if line.program.as_encoded_bytes().contains(&b'/') {
        line.program = line.dir.join(&line.program).into();
    }
    line.dir = cx.daemon().await?.get_status(GetStatusRequest { scope: cx.scope() }).await?.into_inner().project.into();
    let asked = StartRequest {
        scope: cx.scope(),
        unit_type: args.unit[0].clone(),
        unit_id: args.unit.get(1).cloned().unwrap_or_default(),
        tags: args.tags,
        model: args.model.or_else(|| agent.model(&line)),
        effort: args.effort.or_else(|| known::effort(&line).filter(|_| !agent.fixes_effort(&line))),
        checked: args.checked || args.verify.is_some(),
        ..Default::default()
    };
    let mut unit = Unit { asked, verify: args.verify, line, session, attempts: Vec::new() };
    let code = unit.climb().await?;
    if cx.json {
        let ok = unit.attempts.last().is_none_or(|last| last["outcome"] == "ok");
        render::json(&json!({"ok": ok, "skip": unit.attempts.is_empty(), "attempts": unit.attempts}))?;
    }
    Ok(code)
}

impl Unit {
    /// Makes each try that the daemon offers, until one passes.
    async fn climb(&mut self) -> Result<u8> {
        let (name, mut prompt) = (unit_name(&self.asked.unit_type, &self.asked.unit_id), self.prompt().await?);
        render::warn_all(&prompt.warnings);
        if prompt.skip {
            say(format_args!("{name} is skipped: {}", prompt.reasons.join(" ")));
            return Ok(0);
        }
        if prompt.model.is_none() {
            say("no model is known, so every tier runs on the agent's own; name it with `forgectl run --model`");
        }
        loop {
            let request = StartRequest { prompt_tokens: prompt.needs_window_tokens, ..self.asked.clone() };
            let decision = self.session.cx.anew().routing().await?.start(request).await?.into_inner();
            let Decision { tier, model, effort, warnings, .. } = &decision;
            render::warn_all(warnings);
            say(format_args!("{name}: {tier} on {}", choice_name(model.as_deref(), effort.as_deref())));
            let attempt = self.attempt(&decision, &prompt.text).await;
            let unmade = Attempt { abandoned: Some(""), ..Attempt::default() };
            let reply = self.finish(&decision, attempt.as_ref().unwrap_or(&unmade)).await?;
            let Attempt { code, check, abandoned, .. } = attempt?;
            let ended = format!("the {} ended with status {code}", if check.is_some() { "check" } else { "agent" });
            let why = abandoned.unwrap_or(&ended);
            say(match (&reply.retry, reply.no_retry.as_deref()) {
                _ if reply.ok => format!("{name} passed at {tier}; to rate its model, `forgectl rate over|ok|under`"),
                (_, cause) if reply.abandoned => {
                    format!("{name} is left undone, because {}; routing learns nothing from this", cause.unwrap_or(why))
                }
                (Some(_), _) => format!("{name} failed at {tier}: {why}; trying again"),
                (None, _) => format!("{name} failed at {tier}: {why}; {}", reply.no_retry()),
            });
            let Some(note) = reply.retry_note else { return Ok(code) };
            prompt = self.prompt().await?;
            prompt.text += &note;
        }
    }

    async fn prompt(&self) -> Result<Prompt> {
        let StartRequest { scope, unit_type, unit_id, tags, model, effort, checked, .. } = self.asked.clone();
        let ask = BuildPromptRequest { scope, unit_type, unit_id, tags, model, effort, checked, ..Default::default() };
        Ok(self.session.cx.anew().prompts().await?.build_prompt(ask).await?.into_inner())
    }

    async fn attempt(&mut self, decision: &Decision, prompt: &str) -> Result<Attempt> {
        let (mut line, agent) = (self.line.clone(), known::recognise(&self.line));
        agent.make_headless(&mut line, decision.model.as_deref());
        decision.effort.iter().for_each(|level| agent.set_effort(&mut line, level));
        line.set_var("FORGE_EFFORT", decision.effort());
        line.set_var("FORGE_TIER", &decision.tier);
        line.set_var("FORGE_MODEL", decision.model());
        let (exit, traffic) = self.session.launch(line, Some(Assignment { run: decision.run(), prompt })).await?;
        traffic.iter().for_each(summary::say);
        let check = match self.verify.clone().filter(|_| exit.code == 0) {
            Some(command) => Some(self.check(command).await?),
            None => None,
        };

        let code = check.as_ref().map_or(exit.code, |check| check.status as u8);
        // An agent that was cut short may still exit with 0, so only a check can vouch for its work.
        let is_cut = |seen: &SessionSummary| seen.refusal.is_some() && (check.is_none() || code != 0);
        let is_unanswered = |seen: &SessionSummary| seen.tokens == 0 && (seen.calls > 0 || known::is_known(&self.line));
        let (code, abandoned) = match self.session.supervisor.interrupted() {
            Some(code) => (code, Some("it was interrupted")),
            _ if traffic.as_ref().is_some_and(is_cut) => (OVER_BUDGET, Some("the gateway refused a call")),
            _ if !exit.has_run => (code, Some("the agent did not start")),
            _ if exit.code != 0 && traffic.as_ref().is_some_and(is_unanswered) => (code, Some("no model answered")),
            _ => (code, None),
        };
        Ok(Attempt { code, check: check.filter(|_| abandoned.is_none()), abandoned, traffic })
    }

    async fn check(&mut self, command: String) -> Result<Check> {
        let mut log = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to a writable folder")?;
        let mut shell = Invocation { program: "sh".into(), ..self.line.with_args(&["-c", &command]) }.command();
        shell.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        let status = self.session.supervisor.run(shell).await?.code.into();

        log.rewind()?;
        // A closed terminal must not keep the run from being booked.
        let _ = std::io::copy(&mut log, &mut std::io::stderr());
        log.seek(std::io::SeekFrom::Start(log.metadata()?.len().saturating_sub(OUTPUT_BYTES)))?;
        let mut tail = Vec::new();
        log.take(OUTPUT_BYTES).read_to_end(&mut tail)?;
        Ok(Check { command, status, output: String::from_utf8_lossy(&tail).into() })
    }

    async fn finish(&mut self, decision: &Decision, attempt: &Attempt) -> Result<FinishReply> {
        let (scope, run, check) = (self.asked.scope.clone(), decision.run().into(), attempt.check.clone());
        let abandoned = attempt.abandoned.is_some();
        let ok = attempt.code == 0 && check.is_none() && !abandoned;
        let request = FinishRequest { scope, run, ok, check, abandoned, ..Default::default() };
        let reply = self.session.cx.anew().routing().await?.finish(request).await?.into_inner();
        render::warn_all(&reply.warnings);
        let outcome = match (reply.ok, reply.abandoned) {
            (_, true) => "abandoned",
            (true, _) => "ok",
            _ => "failed",
        };
        self.attempts.push(json!({
            "run": reply.run, "tier": reply.tier, "model": reply.model, "effort": reply.effort, "outcome": outcome,
            "cost_usd": reply.cost_usd, "traffic": attempt.traffic,
        }));
        Ok(reply)
    }
}
