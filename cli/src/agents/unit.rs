//! `forgectl run --unit`: route, prompt, run, check, book, and try again for as long as the daemon says to.

use std::io::{Read, Seek};
use std::process::Stdio;

use anyhow::{Context, Result};
use forge_api::roomy;
use forge_api::v1::daemon_client::DaemonClient;
use forge_api::v1::prompts_client::PromptsClient;
use forge_api::v1::routing_client::RoutingClient;
use forge_api::v1::{
    BuildPromptRequest, Check, Decision, FinishReply, FinishRequest, GetStatusRequest, Prompt, SessionSummary,
    StartRequest,
};
use serde::Serialize;

use super::invocation::Invocation;
use super::process::Exit;
use super::session::{Assignment, Ended, Session};
use super::summary;
use super::{say, wiring};
use crate::render::{choice_name, unit_name};
use crate::{Cx, OVER_BUDGET, render};

/// How much of a check's output the daemon is sent, from its end.
const OUTPUT_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "A unit of work")]
pub struct Args {
    /// Route this unit and run the agent headless on its prompt; a failure is retried on something stronger
    #[arg(long, num_args = 1..=2, value_names = ["TYPE", "ID"], action = clap::ArgAction::Set)]
    unit: Vec<String>,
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

impl Args {
    pub fn is_given(&self) -> bool {
        !self.unit.is_empty()
    }
}

#[derive(Default, Serialize)]
struct Outcome {
    ok: bool,
    skip: bool,
    attempts: Vec<Attempt>,
}

#[derive(Serialize)]
struct Attempt {
    run: String,
    tier: String,
    model: Option<String>,
    effort: Option<String>,
    /// `ok`, `failed` or `abandoned`.
    outcome: &'static str,
    cost_usd: Option<f64>,
    traffic: Option<SessionSummary>,
}

/// What became of an attempt.
enum Verdict {
    /// The agent ended with this status, and no check followed.
    Ended(u8),
    Checked(Check),
    /// It ended for a reason that says nothing of the model, so routing learns nothing.
    Abandoned {
        code: u8,
        why: &'static str,
    },
}

impl Verdict {
    /// The status to end with, and why.
    fn account(&self) -> (u8, String) {
        match self {
            Self::Ended(code) => (*code, format!("the agent ended with status {code}")),
            Self::Checked(Check { status, .. }) => (*status as u8, format!("the check ended with status {status}")),
            Self::Abandoned { code, why } => (*code, (*why).to_owned()),
        }
    }
}

struct Unit {
    kind: String,
    id: String,
    args: Args,
    line: Invocation,
}

pub async fn run(mut args: Args, mut line: Invocation, session: &mut Session<'_>, cx: &Cx) -> Result<u8> {
    let status = DaemonClient::new(cx.channel().await?).get_status(GetStatusRequest { scope: cx.scope() }).await?;
    // The prompt's paths start at the project's root.
    if line.program.as_encoded_bytes().contains(&b'/') {
        line.program = line.dir.join(&line.program).into();
    }
    line.dir = status.into_inner().project.into();
    args.model = args.model.or_else(|| wiring::recognise(&line).model(&line));
    args.effort = args.effort.or_else(|| wiring::effort::own(&line).filter(|_| wiring::effort::can_set(&line)));
    args.checked |= args.verify.is_some();
    let unit = Unit { kind: args.unit[0].clone(), id: args.unit.get(1).cloned().unwrap_or_default(), args, line };

    let mut outcome = Outcome::default();
    let code = unit.climb(session, &mut outcome).await?;
    if cx.json {
        render::json(&outcome)?;
    }
    Ok(code)
}

impl Unit {
    /// Makes each try that the daemon offers, until one passes.
    async fn climb(&self, session: &mut Session<'_>, outcome: &mut Outcome) -> Result<u8> {
        let name = unit_name(&self.kind, &self.id);
        let mut prompt = self.prompt(session).await?;
        render::warn_all(&prompt.warnings);
        if prompt.skip {
            say(format_args!("{name} is skipped: {}", prompt.reasons.join(" ")));
            (outcome.ok, outcome.skip) = (true, true);
            return Ok(0);
        }
        if prompt.model.is_none() {
            say("no model is known, so every tier runs on the agent's own; name it with `forgectl run --model`");
        }
        loop {
            let decision = self.start(session, &prompt).await?;
            let Decision { tier, model, effort, .. } = &decision;
            say(format_args!("{name}: {tier} on {}", choice_name(model.as_deref(), effort.as_deref())));
            let (verdict, traffic) = match self.attempt(session, &decision, &prompt.text).await {
                Ok(ended) => ended,
                Err(error) => {
                    finish(session, &decision, Verdict::Abandoned { code: 1, why: "" }).await?;
                    return Err(error);
                }
            };
            let (code, why) = verdict.account();
            let reply = finish(session, &decision, verdict).await?;
            outcome.attempts.push(Attempt::of(&reply, traffic));
            outcome.ok = reply.ok;
            say(match (&reply.retry, &reply.no_retry) {
                _ if reply.ok => format!("{name} passed at {tier}; to rate its model, `forgectl rate over|ok|under`"),
                (_, cause) if reply.abandoned => {
                    let why = cause.as_ref().unwrap_or(&why);
                    format!("{name} is left undone, because {why}; routing learns nothing from this")
                }
                (Some(_), _) => format!("{name} failed at {tier}: {why}; trying again"),
                (None, _) => format!("{name} failed at {tier}: {why}; {}", reply.no_retry()),
            });
            let Some(note) = reply.retry_note else { return Ok(code) };
            prompt = self.prompt(session).await?;
            prompt.text += &note;
        }
    }

    async fn prompt(&self, session: &Session<'_>) -> Result<Prompt> {
        let request = BuildPromptRequest {
            scope: session.scope(),
            unit_type: self.kind.clone(),
            unit_id: self.id.clone(),
            tags: self.args.tags.clone(),
            model: self.args.model.clone(),
            effort: self.args.effort.clone(),
            checked: self.args.checked,
            ..Default::default()
        };
        Ok(roomy!(PromptsClient::new(session.channel().await?)).build_prompt(request).await?.into_inner())
    }

    async fn start(&self, session: &Session<'_>, prompt: &Prompt) -> Result<Decision> {
        let request = StartRequest {
            scope: session.scope(),
            unit_type: self.kind.clone(),
            unit_id: self.id.clone(),
            tags: self.args.tags.clone(),
            model: self.args.model.clone(),
            effort: self.args.effort.clone(),
            checked: self.args.checked,
            prompt_tokens: prompt.needs_window_tokens,
            reserve_usd: None,
        };
        let decision = RoutingClient::new(session.channel().await?).start(request).await?.into_inner();
        render::warn_all(&decision.warnings);
        Ok(decision)
    }

    async fn attempt(
        &self,
        session: &mut Session<'_>,
        decision: &Decision,
        prompt: &str,
    ) -> Result<(Verdict, Option<SessionSummary>)> {
        let (mut line, agent) = (self.line.clone(), wiring::recognise(&self.line));
        agent.make_headless(&mut line, decision.model.as_deref());
        decision.effort.iter().for_each(|level| wiring::effort::set(&mut line, level));
        line.set_var("FORGE_EFFORT", decision.effort());
        line.set_var("FORGE_TIER", &decision.tier);
        line.set_var("FORGE_MODEL", decision.model());
        let Ended { exit, summary } = session.launch(line, Some(Assignment { run: decision.run(), prompt })).await?;
        summary.iter().for_each(summary::say);

        let unanswered = |seen: &SessionSummary| seen.tokens == 0 && (seen.calls > 0 || agent.needs_a_model());
        let verdict = match (exit, &self.args.verify) {
            (Exit::NotStarted(code), _) => Verdict::Abandoned { code, why: "the agent did not start" },
            (Exit::SUCCESS, Some(check)) => Verdict::Checked(self.verify(session, check).await?),
            (Exit::SUCCESS, None) => Verdict::Ended(0),
            _ if summary.as_ref().is_some_and(unanswered) => {
                Verdict::Abandoned { code: exit.code(), why: "no model answered" }
            }
            _ => Verdict::Ended(exit.code()),
        };
        // An agent that was cut short may still exit with 0, so only a check can vouch for its work.
        let vouched = matches!(verdict, Verdict::Checked(Check { status: 0, .. }));
        let refused = summary.as_ref().is_some_and(|summary| summary.refusal.is_some());
        let verdict = match session.supervisor.interrupted() {
            Some(signal) => Verdict::Abandoned { code: signal.code(), why: "it was interrupted" },
            None if refused && !vouched => Verdict::Abandoned { code: OVER_BUDGET, why: "the gateway refused a call" },
            None => verdict,
        };
        Ok((verdict, summary))
    }

    async fn verify(&self, session: &mut Session<'_>, check: &str) -> Result<Check> {
        let mut log = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to a writable folder")?;
        let mut command = Invocation { program: "sh".into(), ..self.line.with_args(&["-c", check]) }.command();
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        let exit = session.supervisor.run(command).await?;

        log.rewind()?;
        // A closed terminal must not keep the run from being booked.
        let _ = std::io::copy(&mut log, &mut std::io::stderr());
        log.seek(std::io::SeekFrom::Start(log.metadata()?.len().saturating_sub(OUTPUT_BYTES)))?;
        let mut tail = Vec::new();
        log.take(OUTPUT_BYTES).read_to_end(&mut tail)?;
        Ok(Check {
            command: check.to_owned(),
            status: exit.code().into(),
            output: String::from_utf8_lossy(&tail).into(),
        })
    }
}

impl Attempt {
    fn of(reply: &FinishReply, traffic: Option<SessionSummary>) -> Self {
        let outcome = match (reply.ok, reply.abandoned) {
            (_, true) => "abandoned",
            (true, _) => "ok",
            _ => "failed",
        };
        let FinishReply { run, tier, model, effort, cost_usd, .. } = reply.clone();
        Self { run, tier, model, effort, outcome, cost_usd, traffic }
    }
}

async fn finish(session: &Session<'_>, decision: &Decision, verdict: Verdict) -> Result<FinishReply> {
    let mut request = FinishRequest { scope: session.scope(), run: decision.run().to_owned(), ..Default::default() };
    match verdict {
        Verdict::Ended(code) => request.ok = code == 0,
        Verdict::Checked(check) => request.check = Some(check),
        Verdict::Abandoned { .. } => request.abandoned = true,
    }
    let reply = RoutingClient::new(session.channel().await?).finish(request).await?.into_inner();
    render::warn_all(&reply.warnings);
    Ok(reply)
}
