//! Launching agents through the gateway, under one session name.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, ensure};
use forge_api::v1::gateway_client::GatewayClient;
use forge_api::v1::sessions_client::SessionsClient;
use forge_api::v1::{BeginSessionRequest, GetSessionSummaryRequest, OpenGatewayRequest, Scope, SessionSummary};
use forge_api::{Channel, Lender};

use super::known::{self, Direct};
use super::link::{Link, Upstreams};
use super::port::Port;
use super::process::{self, Exit, Supervisor};
use super::{Invocation, UNMETERED, background, network, say, steering};
use crate::{Cx, render};

const ANTHROPIC: &str = "https://api.anthropic.com";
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

pub struct Session<'a> {
    pub cx: &'a Cx,
    pub scope: Scope,
    pub supervisor: Supervisor,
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

impl<'a> Session<'a> {
    pub fn new(cx: &'a Cx, line: &Invocation, options: Options) -> Result<Self> {
        let session = match cx.session.as_str() {
            "" => format!("{}-{:08x}", line.name(), getrandom::u32().map_err(|error| anyhow::anyhow!("{error}"))?),
            named => named.to_owned(),
        };
        Ok(Self { cx, scope: Scope { dir: cx.dir.clone(), session }, supervisor: Supervisor::new()?, options })
    }

    /// A new connection, since the daemon may have died while a child ran.
    pub async fn channel(&self) -> Result<Channel> {
        Ok(forge_api::connect(&self.cx.home).await?)
    }

    pub async fn launch(&mut self, mut line: Invocation, unit: Option<Assignment<'_>>) -> Result<Ended> {
        let (outer, pid) = (line.var(OUTER_PIDS).unwrap_or_default().to_owned(), std::process::id());
        line.set_var(OUTER_PIDS, format!("{outer} {pid}").trim_start());
        line.set_var("FORGE_SESSION", &self.scope.session);
        if line.var("FORGE_HOME").is_some() {
            // The agent may work in another folder than a relative path was meant for.
            line.set_var("FORGE_HOME", self.cx.home.data_dir());
        }
        let Some(upstreams) = self.upstreams(&line, unit.is_some())? else {
            return Ok((self.run(&line, unit).await?, None));
        };

        let (cx, scope, Options { observe, budget, .. }) = (self.cx, Some(self.scope.clone()), &self.options);
        let scratch =
            tempfile::Builder::new().prefix("forge-run-").permissions(Permissions::from_mode(0o700)).tempdir();
        let scratch = scratch.context("cannot make a temporary folder; set TMPDIR to a writable one")?;
        let port =
            Port::open(&cx.home, Lender { scope: self.scope.clone(), proxies: network::take_proxies(&mut line) })?;
        let (loan, run) = (port.lend().await?, unit.map(|unit| unit.run));
        let request = OpenGatewayRequest {
            scope: scope.clone(),
            anthropic: upstreams.anthropic.clone(),
            openai: upstreams.openai.clone(),
            gemini: upstreams.gemini.clone(),
            observe: *observe,
            run: run.map(Into::into),
            authorities: network::authorities(&line),
            lent_port: Some(port.listener.local_addr()?.port().into()),
        };
        let gateway = GatewayClient::new(cx.channel().await?).open_gateway(request).await?.into_inner();

        let forgectl = std::env::current_exe()?;
        let link = Link {
            url: &gateway.url,
            upstreams: &upstreams,
            reaches_anthropic: gateway.anthropic.trim_end_matches('/') == ANTHROPIC,
            observe: *observe,
            run,
            forgectl: forgectl.to_str().context("the path of forgectl is not valid UTF-8; move it")?,
            scope: &self.scope,
            scratch: scratch.path(),
        };
        line.set_var("FORGE_RUN_FORGECTL", link.forgectl);
        line.set_var("FORGE_RUN_DIR", &cx.dir);
        known::recognise(&line).wire(&mut line, &link)?;
        let attendance = steering::compaction(&mut line, &link, cx).await?;
        steering::effort(&mut line, &link, cx.channel().await?).await;

        let request = BeginSessionRequest {
            scope: scope.clone(),
            program: line.name().into(),
            generated_name: cx.session.is_empty(),
            budget_usd: *budget,
            pid,
            outer_pids: outer.split(' ').filter_map(|pid| pid.parse().ok()).collect(),
        };
        let mark = SessionsClient::new(self.channel().await?).begin_session(request).await?.into_inner().mark;
        let exit = tokio::select! {
            exit = self.run(&line, unit) => exit?,
            never = port.keep_served(loan) => match never {},
        };
        drop(attendance);
        if let Err(error) = background::leave(&line, scratch, &port) {
            say(format_args!("the session in the background has lost its gateway: {}", render::describe(&error)));
        }
        Ok((exit, if exit.has_run { self.summary(GetSessionSummaryRequest { scope, mark }).await } else { None }))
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

    async fn summary(&self, request: GetSessionSummaryRequest) -> Option<SessionSummary> {
        let ask = async { anyhow::Ok(SessionsClient::new(self.channel().await?).get_session_summary(request).await?) };
        let explain = |error: &_| say(format_args!("cannot tell what was spent: {}", render::describe(error)));
        Some(ask.await.inspect_err(explain).ok()?.into_inner())
    }
}
