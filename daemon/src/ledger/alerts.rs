//! Saying that a ceiling or a quota is nearly used up. Each [`Alert`] goes to those who watch, and to the user's command.

use std::collections::VecDeque;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use forge_config::Budget;
use forge_models::Usd;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;

use super::pool::Pool;
use super::{Holder, Ledger, Standing, State};
use crate::clock::Clock;
use crate::events::Kind;

const PERCENTS: [u8; 3] = [75, 90, 100];
const KEPT: usize = 20;
const COMMAND_PATIENCE: Duration = Duration::from_secs(30);
/// Every project reloads the user's preferences within this time of a change.
const ONE_RELOAD: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Alert {
    pub time: Timestamp,
    /// The folder of the project that set it off.
    pub project: String,
    pub message: String,
}

pub struct Alerts {
    recent: Mutex<VecDeque<Alert>>,
    /// `alert_command`, from the user's own preferences.
    pub command: Mutex<Option<String>>,
    /// Held across a booking, so that of two projects only one sees a shared ceiling's threshold pass.
    order: Mutex<()>,
    pool: Arc<Pool>,
    clock: Clock,
}

/// The thresholds, in percent, that this share has reached.
pub fn thresholds(used: f64) -> impl Iterator<Item = u8> {
    // Three quarters of 0.4 are a hair under 0.3.
    PERCENTS.into_iter().filter(move |percent| used * 100.0 + 1e-9 >= f64::from(*percent))
}

impl Standing {
    /// One message for each threshold that is reached.
    pub fn alerts(&self) -> Vec<String> {
        let (spent, ceiling, whose) = (self.counted(), self.limit.ceiling.unwrap_or_default(), self.whose());
        let reached = thresholds(self.used().filter(|_| spent > Usd::ZERO).unwrap_or_default());
        reached.map(|percent| format!("{percent}% of the budget{whose} is spent: {spent} of {ceiling}")).collect()
    }
}

/// The alerts of `after` that `before` did not have, each with whether it concerns all projects.
fn passed(before: &[Standing], after: &[Standing]) -> Vec<(String, bool)> {
    let new = |now: &Standing| {
        let had = before.iter().find(|then| then.holder == now.holder).map_or(0, |then| then.alerts().len());
        let is_shared = now.holder == Holder::User;
        now.alerts().into_iter().skip(had).map(move |message| (message, is_shared))
    };
    after.iter().flat_map(new).collect()
}

impl Ledger {
    /// Makes a change to the spend, and sends and returns the alerts that it sets off.
    pub fn alerting(&self, state: &mut State, budget: &Budget, change: impl FnOnce(&mut State)) -> Vec<String> {
        self.alerting_in(None, state, budget, change)
    }

    pub(super) fn alerting_in(
        &self,
        session: Option<&str>,
        state: &mut State,
        budget: &Budget,
        change: impl FnOnce(&mut State),
    ) -> Vec<String> {
        let _in_order = self.alerts.order.lock();
        let before = state.spends(budget, session);
        change(state);
        let alerts = if before.is_empty() { Vec::new() } else { passed(&before, &state.spends(budget, session)) };
        alerts.iter().for_each(|(message, is_shared)| self.alert(Kind::BudgetAlert, message, *is_shared));
        alerts.into_iter().map(|(message, _)| message).collect()
    }

    /// Sends the alerts that a change to the budget itself sets off.
    pub fn alert_on_change(&self, old: &Budget, new: &Budget) {
        let Ok(state) = self.lock() else { return };
        let (_in_order, now) = (self.alerts.order.lock(), self.clock.now());
        for (message, is_shared) in passed(&state.spends(old, None), &state.spends(new, None)) {
            let is_this = |alert: &Alert| alert.message == message && now.duration_since(alert.time) < ONE_RELOAD;
            if !(is_shared && self.alerts.recent().iter().any(is_this)) {
                self.alert(Kind::BudgetAlert, &message, is_shared);
            }
        }
    }

    pub(super) fn alert(&self, kind: Kind, message: &str, is_shared: bool) {
        let Alerts { recent, command, pool, clock, .. } = &*self.alerts;
        let audience = match is_shared {
            true => pool.lock().under(None).filter_map(|share| share.events.clone()).collect(),
            false => vec![Arc::clone(&self.events)],
        };
        audience.iter().for_each(|events| events.send(kind, message.to_owned()));
        let alert = Alert { time: clock.now(), project: self.path(), message: message.to_owned() };
        if let Some(command) = command.lock().clone() {
            let (alert, events) = (alert.clone(), Arc::clone(&self.events));
            tokio::spawn(async move {
                if let Err(failure) = run(&command, kind, &alert).await {
                    events.notice(format!("alert_command {failure}; check it in your own preferences"));
                }
            });
        }
        let mut recent = recent.lock();
        recent.push_front(alert);
        recent.truncate(KEPT);
    }
}

impl Alerts {
    pub(super) fn new(pool: &Arc<Pool>, clock: &Clock) -> Self {
        let (recent, command, order) = Default::default();
        Self { recent, command, order, pool: Arc::clone(pool), clock: clock.clone() }
    }

    /// Since the daemon started, the latest first.
    pub fn recent(&self) -> Vec<Alert> {
        self.recent.lock().iter().cloned().collect()
    }
}

/// The alert reaches the command as data, never as part of its text.
async fn run(command: &str, kind: Kind, alert: &Alert) -> Result<(), String> {
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", command, "forge-alert", &alert.message]);
    shell.env("FORGE_ALERT", &alert.message).env("FORGE_ALERT_KIND", kind.name()).env("FORGE_PROJECT", &alert.project);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    let mut child = shell.spawn().map_err(|error| format!("could not be started ({error})"))?;
    if let Some(mut input) = child.stdin.take() {
        let _ = input.write_all(format!("{}\n", alert.message).as_bytes()).await;
    }
    match tokio::time::timeout(COMMAND_PATIENCE, child.wait()).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(format!("failed ({status})")),
        Ok(Err(error)) => Err(format!("failed ({error})")),
        Err(_) => Err(format!("was stopped after {} seconds", COMMAND_PATIENCE.as_secs())),
    }
}
