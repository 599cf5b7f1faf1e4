//! Launching agents through the gateway, under one session name.

use std::net::TcpListener;

use super::known::{self, Direct};
use super::link::{Link, Upstreams};
use super::port::Port;
use super::process::{self, Exit, Supervisor};
use super::{Invocation, UNMETERED, background, network, say, steering};
use crate::prelude::*;

/// The pids of the `forgectl run` that an agent is under, so that one which it starts stays under their budgets.
const OUTER_PIDS: &str = "FORGE_LAUNCHERS";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    upstreams: Upstreams,
    /// Meter calls and change nothing in them
    #[arg(long)]
    observe: bool,
    /// Refuse this session's calls once it has spent this many dollars
    #[arg(long, value_name = "USD", value_parser = crate::input::dollars, allow_negative_numbers = true)]
    budget: Option<f64>,
}

pub struct Session {
    /// It has the session's name.
    pub cx: Cx,
    pub supervisor: Supervisor,
    is_unnamed: bool,
    options: Options,
}

/// What a unit's agent is given.
#[derive(Clone, Copy)]
pub struct Assignment<'a> {
    pub run: &'a str,
    pub prompt: &'a str,
}

/// The summary is absent if the gateway was not involved, or the daemon cannot tell.
pub type Ended = (Exit, Option<SessionSummary>);

impl Session {
    pub fn new(cx: &Cx, line: &Invocation, options: Options) -> Result<Self> {
        let (mut cx, is_unnamed) = (cx.anew(), cx.session.is_empty());
        if is_unnamed {
            cx.session = format!("{}-{:08x}", line.name(), getrandom::u32().map_err(|error| anyhow::anyhow!(error))?);
        }
        Ok(Self { cx, supervisor: Supervisor::new()?, is_unnamed, options })
    }

    pub async fn launch(&mut self, mut line: Invocation, unit: Option<Assignment<'_>>) -> Result<Ended> {
        let (outer, pid) = (line.var(OUTER_PIDS).unwrap_or_default().to_owned(), std::process::id());
        line.set_var(OUTER_PIDS, format!("{outer} {pid}").trim_start());
        line.set_var("FORGE_SESSION", &self.cx.session);
        if line.var("FORGE_HOME").is_some() {
            // The agent may work in another folder than a relative path was meant for.
            line.set_var("FORGE_HOME", self.cx.home.data_dir());
        }
        let Some(upstreams) = self.upstreams(&line, unit.is_some())? else {
            return Ok((self.run(&line, unit).await?, None));
        };

        let (cx, listener) = (&self.cx.anew(), TcpListener::bind("127.0.0.1:0").context("cannot listen on 127.0.0.1")?);
        let port = Port::new(cx, listener, &mut line)?;
        let (loan, Upstreams { anthropic, openai, gemini }) = (port.lend().await?, upstreams);
        let (observe, run) = (self.options.observe, unit.map(|unit| unit.run.into()));
        let (authorities, lent_port) = (network::authorities(&line), Some(port.listener.local_addr()?.port().into()));
        let asked =
            OpenGatewayRequest { scope: cx.scope(), anthropic, openai, gemini, observe, run, authorities, lent_port };
        let link = Link::open(cx, asked).await?;
        line.set_var("FORGE_RUN_FORGECTL", &link.forgectl);
        line.set_var("FORGE_RUN_DIR", &cx.dir);
        known::recognise(&line).wire(&mut line, &link)?;
        let attendance = steering::compaction(&mut line, &link).await?;
        steering::effort(&mut line, &link).await;

        let request = BeginSessionRequest {
            scope: cx.scope(),
            program: line.name().into(),
            generated_name: self.is_unnamed,
            budget_usd: self.options.budget,
            pid,
            outer_pids: outer.split(' ').filter_map(|pid| pid.parse().ok()).collect(),
        };
        let mark = cx.sessions().await?.begin_session(request).await?.into_inner().mark;
        let exit = tokio::select! {
            exit = self.run(&line, unit) => exit?,
            never = port.keep_served(loan) => match never {},
        };
        drop(attendance);
        if let Err(error) = background::leave(&line, link, &port) {
            say(format_args!("the session in the background has lost its gateway: {}", render::describe(&error)));
        }
        Ok((exit, if exit.has_run { self.summary(mark).await } else { None }))
    }

    /// `None` if the agent is started as it is.
    fn upstreams(&self, line: &Invocation, is_unit: bool) -> Result<Option<Upstreams>> {
        let is_off = !is_unit && line.var("FORGE").is_some_and(|value| value.eq_ignore_ascii_case("off"));
        if is_off || known::calls_no_model(line) {
            return Ok(None);
        }
        match known::recognise(line).upstreams(line, &self.options.upstreams) {
            Err(why) if why.is::<Direct>() => {
                ensure!(self.options.budget.is_none(), "{why}, so Forge cannot hold it to --budget; start it without");
                say(format_args!("{why}, so its calls cannot go through the gateway: {UNMETERED}"));
                Ok(None)
            }
            upstreams => upstreams.map(Some),
        }
    }

    async fn run(&mut self, line: &Invocation, unit: Option<Assignment<'_>>) -> Result<Exit> {
        let mut command = line.command();
        if let Some(Assignment { prompt, .. }) = unit {
            command.stdin(process::input(prompt)?);
            if self.cx.json {
                command.stdout(std::io::stderr());
            }
        }
        self.supervisor.run(command).await
    }

    async fn summary(&self, mark: Vec<u8>) -> Option<SessionSummary> {
        let (cx, request) = (self.cx.anew(), GetSessionSummaryRequest { scope: self.cx.scope(), mark });
        let ask = async { anyhow::Ok(cx.sessions().await?.get_session_summary(request).await?) };
        let explain = |error: &_| say(format_args!("cannot tell what was spent: {}", render::describe(error)));
        Some(ask.await.inspect_err(explain).ok()?.into_inner())
    }
}
