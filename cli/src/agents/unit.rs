//! `forgectl run --unit`: route, prompt, run, check, book, and retry one tier up.

use std::io::{Read, Seek};
use std::process::Stdio;

use anyhow::{Context, Result};
use forge_api::roomy;
use forge_api::v1::daemon_client::DaemonClient;
use forge_api::v1::prompts_client::PromptsClient;
use forge_api::v1::routing_client::RoutingClient;
use forge_api::v1::{
    BuildPromptRequest, Decision, FinishRequest, GetStatusRequest, Prompt, SessionSummary, StartRequest,
};
use serde::Serialize;

use super::invocation::Invocation;
use super::process::Exit;
use super::session::{Assignment, Ended, Session};
use super::summary;
use super::{say, wiring};
use crate::commands::unit_name;
use crate::{Cx, OVER_BUDGET, output};

const TIERS: [&str; 3] = ["light", "standard", "heavy"];
/// How much of a failed check's output the next attempt is shown, from its end.
const FEEDBACK_BYTES: u64 = 4000;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "A unit of work")]
pub struct Args {
    /// Route this unit and run the agent headless on its prompt; a failure is retried one tier up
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
    /// `ok`, `failed` or `abandoned`.
    outcome: &'static str,
    cost_usd: Option<f64>,
    traffic: Option<SessionSummary>,
}

enum Verdict {
    Passed,
    /// The model's work was not good enough. The next attempt is told `feedback`.
    Failed {
        code: u8,
        why: String,
        feedback: String,
    },
    /// It ended for a reason that says nothing of the model, so routing learns nothing.
    Abandoned {
        code: u8,
        why: &'static str,
    },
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
    let unit = Unit { kind: args.unit[0].clone(), id: args.unit.get(1).cloned().unwrap_or_default(), args, line };

    let mut outcome = Outcome::default();
    let code = unit.climb(session, &mut outcome).await?;
    if cx.json {
        output::json(&outcome)?;
    }
    Ok(code)
}

impl Unit {
    /// Tries each tier that routing offers, until one passes.
    async fn climb(&self, session: &mut Session<'_>, outcome: &mut Outcome) -> Result<u8> {
        let name = unit_name(&self.kind, &self.id);
        let mut prompt = self.prompt(session).await?;
        output::warn_all(&prompt.warnings);
        if prompt.skip {
            say(format_args!("{name} is skipped: {}", prompt.reasons.join(" ")));
            (outcome.ok, outcome.skip) = (true, true);
            return Ok(0);
        }
        if prompt.model.is_none() {
            say("no model is known, so every tier runs on the agent's own; name it with `forgectl run --model`");
        }
        loop {
            let decision = self.start(session).await?;
            let Decision { tier, model, .. } = &decision;
            say(format_args!("{name}: {tier} on {}", model.as_deref().unwrap_or("the agent's own model")));
            let (verdict, traffic) = match self.attempt(session, &decision, &prompt.text).await {
                Ok(ended) => ended,
                Err(error) => {
                    finish(session, &decision, &Verdict::Abandoned { code: 1, why: "" }, None).await?;
                    return Err(error);
                }
            };
            outcome.attempts.push(finish(session, &decision, &verdict, traffic).await?);
            match verdict {
                Verdict::Passed => {
                    say(format_args!("{name} passed at {tier}; to rate its model, `forgectl rate over|ok|under`"));
                    outcome.ok = true;
                    return Ok(0);
                }
                Verdict::Abandoned { code, why } => {
                    say(format_args!("{name} is left undone, because {why}; routing learns nothing from this"));
                    return Ok(code);
                }
                Verdict::Failed { code, why, feedback } => {
                    prompt = self.prompt(session).await?;
                    if rank(&prompt.tier) <= rank(tier) {
                        let hint = "; a retry needs routing and `escalate_on_failure` on";
                        let hint = if TIERS.last() == Some(&tier.as_str()) { "" } else { hint };
                        say(format_args!("{name} failed at {tier}: {why}{hint}"));
                        return Ok(code);
                    }
                    say(format_args!("{name} failed at {tier}: {why}; retrying at {}", prompt.tier));
                    prompt.text += &format!(
                        "\n\n## An earlier attempt failed\n\nIts changes are still in the files; {why}.\n{feedback}"
                    );
                }
            }
        }
    }

    async fn prompt(&self, session: &Session<'_>) -> Result<Prompt> {
        let request = BuildPromptRequest {
            scope: session.scope(),
            unit_type: self.kind.clone(),
            unit_id: self.id.clone(),
            tags: self.args.tags.clone(),
            model: self.args.model.clone(),
            ..Default::default()
        };
        Ok(roomy!(PromptsClient::new(session.channel().await?)).build_prompt(request).await?.into_inner())
    }

    async fn start(&self, session: &Session<'_>) -> Result<Decision> {
        let request = StartRequest {
            scope: session.scope(),
            unit_type: self.kind.clone(),
            unit_id: self.id.clone(),
            tags: self.args.tags.clone(),
            model: self.args.model.clone(),
            reserve_usd: None,
        };
        let decision = RoutingClient::new(session.channel().await?).start(request).await?.into_inner();
        output::warn_all(&decision.warnings);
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
        line.set_var("FORGE_TIER", &decision.tier);
        line.set_var("FORGE_MODEL", decision.model());
        let Ended { exit, summary } = session.launch(line, Some(Assignment { run: decision.run(), prompt })).await?;
        summary.iter().for_each(summary::say);

        let unanswered = |seen: &SessionSummary| seen.tokens == 0 && (seen.calls > 0 || agent.needs_a_model());
        let verdict = match (exit, &self.args.verify) {
            (Exit::NotStarted(code), _) => Verdict::Abandoned { code, why: "the agent did not start" },
            (Exit::SUCCESS, Some(check)) => self.verify(session, check).await?,
            (Exit::SUCCESS, None) => Verdict::Passed,
            _ if summary.as_ref().is_some_and(unanswered) => {
                Verdict::Abandoned { code: exit.code(), why: "no model answered" }
            }
            _ => {
                let code = exit.code();
                Verdict::Failed { code, why: format!("the agent ended with status {code}"), feedback: String::new() }
            }
        };
        // An agent that was cut short may still exit with 0, so only a check can vouch for its work.
        let vouched = matches!(verdict, Verdict::Passed) && self.args.verify.is_some();
        let refused = summary.as_ref().is_some_and(|summary| summary.refusal.is_some());
        let verdict = match session.supervisor.interrupted() {
            Some(signal) => Verdict::Abandoned { code: signal.code(), why: "it was interrupted" },
            None if refused && !vouched => Verdict::Abandoned { code: OVER_BUDGET, why: "the gateway refused a call" },
            None => verdict,
        };
        Ok((verdict, summary))
    }

    async fn verify(&self, session: &mut Session<'_>, check: &str) -> Result<Verdict> {
        let mut log = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to a writable folder")?;
        let mut command = Invocation { program: "sh".into(), ..self.line.with_args(&["-c", check]) }.command();
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        let exit = session.supervisor.run(command).await?;

        log.rewind()?;
        // A closed terminal must not keep the run from being booked.
        let _ = std::io::copy(&mut log, &mut std::io::stderr());
        log.seek(std::io::SeekFrom::Start(log.metadata()?.len().saturating_sub(FEEDBACK_BYTES)))?;
        let mut tail = Vec::new();
        log.take(FEEDBACK_BYTES).read_to_end(&mut tail)?;
        let quoted: String = String::from_utf8_lossy(&tail).lines().map(|line| format!("    {line}\n")).collect();

        Ok(match exit {
            Exit::SUCCESS => Verdict::Passed,
            _ => Verdict::Failed {
                code: exit.code(),
                why: format!("the check ended with status {}", exit.code()),
                feedback: format!("The check, and the end of its output:\n\n    $ {check}\n{quoted}"),
            },
        })
    }
}

async fn finish(
    session: &Session<'_>,
    decision: &Decision,
    verdict: &Verdict,
    traffic: Option<SessionSummary>,
) -> Result<Attempt> {
    let (outcome, ok, abandoned) = match verdict {
        Verdict::Passed => ("ok", true, false),
        Verdict::Failed { .. } => ("failed", false, false),
        Verdict::Abandoned { .. } => ("abandoned", false, true),
    };
    let run = decision.run().to_owned();
    let request = FinishRequest { scope: session.scope(), run: run.clone(), ok, abandoned, ..Default::default() };
    let reply = RoutingClient::new(session.channel().await?).finish(request).await?.into_inner();
    output::warn_all(&reply.warnings);
    Ok(Attempt { run, tier: reply.tier, model: reply.model, outcome, cost_usd: reply.cost_usd, traffic })
}

fn rank(tier: &str) -> Option<usize> {
    TIERS.iter().position(|known| *known == tier)
}
