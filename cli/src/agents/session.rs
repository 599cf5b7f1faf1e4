//! Launching agents through the gateway, under one session name.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use forge_api::v1::gateway_client::GatewayClient;
use forge_api::v1::sessions_client::SessionsClient;
use forge_api::v1::{BeginSessionRequest, GetSessionSummaryRequest, OpenGatewayRequest, Scope, SessionSummary};
use forge_api::{Channel, Lender};
use tokio::task::JoinSet;

use super::invocation::Invocation;
use super::port::Port;
use super::process::{self, Exit, Supervisor};
use super::wiring::extras::{self, Kit};
use super::wiring::{self, Link, Route, Upstreams};
use super::{UNMETERED, background, network, say};
use crate::{Cx, render};

const ANTHROPIC: &str = "https://api.anthropic.com";

/// The pids of the `forgectl run` that an agent is under, so that one which it starts stays under their budgets.
const LAUNCHERS: &str = "FORGE_LAUNCHERS";

fn outer_pids() -> Vec<u32> {
    let listed = std::env::var(LAUNCHERS).unwrap_or_default();
    listed.split(' ').filter_map(|pid| pid.parse().ok()).collect()
}

pub struct Session<'a> {
    cx: &'a Cx,
    scope: Scope,
    chosen: Upstreams,
    observe: bool,
    pub supervisor: Supervisor,
    /// How long the daemon may hold up an agent's start or end.
    pub patience: Duration,
    /// The most that it may spend, in dollars.
    pub budget: Option<f64>,
}

/// What a unit's agent is given.
pub struct Assignment<'a> {
    pub run: &'a str,
    pub prompt: &'a str,
}

pub struct Ended {
    pub exit: Exit,
    /// Absent if the gateway was not involved, or the daemon cannot tell.
    pub summary: Option<SessionSummary>,
}

impl<'a> Session<'a> {
    pub fn new(cx: &'a Cx, line: &Invocation, chosen: Upstreams, observe: bool) -> Result<Self> {
        let session = match cx.session.as_str() {
            "" => {
                let program = Path::new(&line.program).file_stem().unwrap_or_default().display();
                format!("{program}-{:08x}", getrandom::u32().map_err(|error| anyhow::anyhow!("{error}"))?)
            }
            named => named.to_owned(),
        };
        let scope = Scope { dir: cx.dir.clone(), session };
        Ok(Self { cx, scope, chosen, observe, supervisor: Supervisor::new()?, patience: Duration::MAX, budget: None })
    }

    pub fn scope(&self) -> Option<Scope> {
        Some(self.scope.clone())
    }

    /// A new connection, since the daemon may have died while a child ran.
    pub async fn channel(&self) -> Result<Channel> {
        Ok(forge_api::connect(&self.cx.home).await?)
    }

    pub async fn launch(&mut self, mut line: Invocation, assignment: Option<Assignment<'_>>) -> Result<Ended> {
        line.set_var("FORGE_SESSION", &self.scope.session);
        let launchers: Vec<_> =
            outer_pids().into_iter().chain([std::process::id()]).map(|pid| pid.to_string()).collect();
        line.set_var(LAUNCHERS, launchers.join(" "));
        if line.var("FORGE_HOME").is_some() {
            // The agent may work in another folder than a relative path was meant for.
            line.set_var("FORGE_HOME", self.cx.home.data_dir());
        }
        let is_off = line.var("FORGE").is_some_and(|value| value.eq_ignore_ascii_case("off")) && assignment.is_none();
        let is_untouched = is_off || line.starts_with(&wiring::untouched(&line));
        let route = (!is_untouched).then(|| wiring::recognise(&line).route(&line, &self.chosen)).transpose()?;
        if let Some(Route::Direct(why)) = &route {
            anyhow::ensure!(self.budget.is_none(), "{why}, so Forge cannot hold it to --budget; start it without");
            say(format_args!("{why}, so its calls cannot go through the gateway: {UNMETERED}"));
        }
        let Some(Route::Gateway(upstreams)) = route else {
            let exit = self.supervisor.run(self.command(&line, assignment)?).await?;
            return Ok(Ended { exit, summary: None });
        };

        let scratch =
            tempfile::Builder::new().prefix("forge-run-").permissions(Permissions::from_mode(0o700)).tempdir();
        let scratch = scratch.context("cannot make a temporary folder; set TMPDIR to a writable one")?;
        let port =
            Port::open(&self.cx.home, Lender { scope: self.scope.clone(), proxies: network::take_proxies(&mut line) })?;
        let ready = self.patiently(async {
            let (loan, run) = (port.lend().await?, assignment.as_ref().map(|given| given.run));
            let tasks = self.wire(&mut line, &upstreams, run, port.number()?, scratch.path()).await?;
            Ok((loan, tasks, self.begin(&line).await?))
        });
        let (loan, tasks, before) = ready.await?;

        let command = self.command(&line, assignment)?;
        let exit = tokio::select! {
            exit = self.supervisor.run(command) => exit?,
            never = port.keep_served(loan) => match never {},
        };
        drop(tasks);
        if let Err(error) = background::leave(&line, scratch, &port) {
            say(format_args!("the session in the background has lost its gateway: {}", render::describe(&error)));
        }
        if matches!(exit, Exit::NotStarted(_)) {
            return Ok(Ended { exit, summary: None });
        }
        let summary = self.patiently(async { self.summary(before).await }).await;
        let explain = |error: &_| say(format_args!("cannot tell what was spent: {}", render::describe(error)));
        Ok(Ended { exit, summary: summary.inspect_err(explain).ok() })
    }

    /// Returns the mark that the summary counts from.
    async fn begin(&self, line: &Invocation) -> Result<Vec<u8>> {
        let request = BeginSessionRequest {
            scope: self.scope(),
            program: Path::new(&line.program).file_stem().unwrap_or_default().display().to_string(),
            generated_name: self.cx.session.is_empty(),
            budget_usd: self.budget,
            pid: std::process::id(),
            outer_pids: outer_pids(),
        };
        Ok(SessionsClient::new(self.channel().await?).begin_session(request).await?.into_inner().mark)
    }

    async fn summary(&self, mark: Vec<u8>) -> Result<SessionSummary> {
        let request = GetSessionSummaryRequest { scope: self.scope(), mark };
        Ok(SessionsClient::new(self.channel().await?).get_session_summary(request).await?.into_inner())
    }

    async fn patiently<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let done = tokio::time::timeout(self.patience, work).await.ok();
        done.with_context(|| format!("forged does not answer; see {}", self.cx.home.log().display()))?
    }

    async fn wire(
        &self,
        line: &mut Invocation,
        upstreams: &Upstreams,
        run: Option<&str>,
        port: u16,
        scratch: &Path,
    ) -> Result<JoinSet<()>> {
        let Upstreams { anthropic, openai, gemini } = upstreams.clone();
        let Self { scope: Scope { dir, session }, observe, .. } = self;
        let request = OpenGatewayRequest {
            scope: self.scope(),
            anthropic,
            openai,
            gemini,
            observe: *observe,
            run: run.map(Into::into),
            authorities: network::authorities(line),
            lent_port: Some(port.into()),
        };
        let gateway = GatewayClient::new(self.cx.channel().await?).open_gateway(request).await?.into_inner();
        let (url, reaches_anthropic) = (&gateway.url, gateway.anthropic.trim_end_matches('/') == ANTHROPIC);
        let forgectl = std::env::current_exe()?;
        let forgectl = forgectl.to_str().context("the path of forgectl is not valid UTF-8; move it")?;
        let link = Link { url, upstreams, reaches_anthropic, observe: *observe, run, forgectl, dir, session, scratch };
        line.set_var("FORGE_RUN_FORGECTL", forgectl);
        line.set_var("FORGE_RUN_DIR", dir);
        wiring::recognise(line).wire(line, &link)?;
        extras::add(Kit::new(line, &link, self.cx.channel().await?)).await
    }

    fn command(&self, line: &Invocation, assignment: Option<Assignment<'_>>) -> Result<tokio::process::Command> {
        let mut command = line.command();
        if let Some(Assignment { prompt, .. }) = assignment {
            command.stdin(process::input(prompt)?);
            if self.cx.json {
                command.stdout(std::io::stderr());
            }
        }
        Ok(command)
    }
}
