//! Saying that a ceiling or a quota is nearly used up. An alert goes once to those who watch, and to the user's
//! command. Which of them hold now follows from each [`Standing`].

use std::collections::VecDeque;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use forge_config::Budget;
use forge_models::Usd;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use super::pool::{Ceiling, Pool, Shares};
use super::{Holder, Ledger, Ledgers, Standing, State};
use crate::clock;
use crate::events::Kind;
use crate::store::Batch;

const PERCENTS: [u8; 3] = [75, 90, 100];
const KEPT: usize = 20;
const COMMAND_PATIENCE: Duration = Duration::from_secs(30);
/// Every project reloads the user's preferences within this time of a change.
const ONE_RELOAD: SignedDuration = SignedDuration::from_secs(5);

/// A call that a ceiling refused. Spend stops short of a ceiling, so its share alone does not show that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    /// The ceiling's project, launch and amount.
    by: (Option<String>, Option<String>, Option<Usd>),
    counted: Usd,
    wanted: Usd,
    /// When the ceiling's period ends.
    until: Option<Timestamp>,
}

pub struct Alerts {
    /// The latest that went to all projects.
    shared: Mutex<VecDeque<(Timestamp, String)>>,
    /// `alert_command`, from the user's own preferences.
    pub command: Mutex<Option<String>>,
    /// Held across a booking, so that of two projects only one sees a shared ceiling's threshold pass.
    order: Mutex<()>,
    pool: Arc<Pool>,
}

/// The thresholds, in percent, that this share has reached.
pub fn thresholds(used: f64) -> impl Iterator<Item = u8> {
    // Three quarters of 0.4 are a hair under 0.3.
    PERCENTS.into_iter().filter(move |percent| used * 100.0 + 1e-9 >= f64::from(*percent))
}

impl Ceiling<'_> {
    fn name(&self) -> (Option<String>, Option<String>, Option<Usd>) {
        (self.project.map(Into::into), self.cap.as_ref().map(|cap| cap.owner.to_string()), self.limit.ceiling)
    }
}

impl Shares {
    /// From a refusal until the ceiling changes or starts afresh, or as much as was refused has been spent after all.
    pub(super) fn with_refusals(&self, ceiling: &Ceiling<'_>, standing: Standing) -> Standing {
        let holds = |refusal: &Refusal| {
            (refusal.counted..refusal.counted + refusal.wanted).contains(&standing.counted())
                && refusal.by == ceiling.name()
                && refusal.until.is_none_or(|until| clock::now() < until)
        };
        let has_refused = self.under(ceiling.project).flat_map(|share| &share.refusals).any(holds);
        Standing {
            refusing: ceiling.limit.enforcement.refuses() && (has_refused || standing.used() >= Some(1.0)),
            ..standing
        }
    }
}

impl Standing {
    /// One message for each threshold that is reached.
    pub fn alerts(&self) -> Vec<String> {
        self.levels().into_iter().map(|(_, message)| message).collect()
    }

    /// A refusal stands for the last threshold.
    fn levels(&self) -> Vec<(u8, String)> {
        let (spent, ceiling, whose) = (self.counted(), self.limit.ceiling.unwrap_or_default(), self.whose());
        let reached = thresholds(self.used().filter(|_| spent > Usd::ZERO).unwrap_or_default());
        let mut levels: Vec<_> = reached
            .map(|percent| (percent, format!("{percent}% of the budget{whose} is spent: {spent} of {ceiling}")))
            .collect();
        if self.refusing && levels.len() < PERCENTS.len() && ceiling > Usd::ZERO {
            levels.push((100, format!("The budget{whose} has no room for the next call, so calls are refused: {spent} of {ceiling} is spent")));
        }
        levels
    }
}

/// The alerts of `after` that `before` did not have, each with whether it concerns all projects.
fn passed(before: &[Standing], after: &[Standing]) -> Vec<(String, bool)> {
    let new = |now: &Standing| {
        let then = before.iter().find(|then| then.holder == now.holder);
        let (had, is_shared) = (
            then.and_then(|then| Some(then.levels().pop()?.0)),
            matches!(now.holder, Holder::User | Holder::SharedUser),
        );
        now.levels()
            .into_iter()
            .filter(move |(level, _)| Some(*level) > had)
            .map(move |(_, message)| (message, is_shared))
    };
    after.iter().flat_map(new).collect()
}

impl Ledgers {
    /// Makes a change to the spend or the ceilings of any project, and sends the alerts that it sets off.
    pub(super) fn alerting_all(&self, change: impl FnOnce()) {
        let (ledgers, _in_order, before) = (self.all().unwrap_or_default(), self.alerts.order.lock(), self.standings());
        change();
        for (path, now) in self.standings() {
            let then: Vec<_> = before.iter().filter(|then| then.0 == path).map(|then| then.1.clone()).collect();
            let ledger = ledgers.iter().find(|ledger| path.is_empty() || ledger.path() == path);
            for (message, is_shared) in passed(&then, &[now]) {
                ledger.inspect(|ledger| ledger.alert(Kind::BudgetAlert, &message, is_shared));
            }
        }
    }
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

    /// Notes that the ceiling of this holder has refused a call.
    pub(super) fn refused(&self, state: &mut State, budget: &Budget, session: &str, holder: &Holder, wanted: Usd) {
        let shares = self.pool.lock();
        let own =
            state.ceilings(&shares, budget, Some(session)).into_iter().find(|(ceiling, _)| ceiling.holder == *holder);
        let Some((ceiling, spend)) = own.filter(|(_, spend)| !spend.refusing) else { return };
        let (by, counted) = (ceiling.name(), spend.counted());
        let refusal = Refusal { by, counted, wanted, until: shares.complete(&ceiling, spend).pace.renews_at };
        drop(shares);
        let mut batch = Batch::default();
        self.alerting_in(Some(session), state, budget, |state| {
            state.account.refusals.insert(0, refusal);
            state.account.refusals.truncate(KEPT);
            state.save_account(&mut batch);
        });
        drop(self.store.commit(batch));
    }

    /// Sends the alerts that a change to the budget itself sets off.
    pub fn alert_on_change(&self, old: &Budget, new: &Budget) {
        let Ok(state) = self.lock() else { return };
        let (_in_order, now) = (self.alerts.order.lock(), clock::now());
        for (message, is_shared) in passed(&state.spends(old, None), &state.spends(new, None)) {
            let is_this = |(at, sent): &(Timestamp, String)| *sent == message && now.duration_since(*at) < ONE_RELOAD;
            if !(is_shared && self.alerts.shared.lock().iter().any(is_this)) {
                self.alert(Kind::BudgetAlert, &message, is_shared);
            }
        }
    }

    pub(super) fn alert(&self, kind: Kind, message: &str, is_shared: bool) {
        let Alerts { shared, command, pool, .. } = &*self.alerts;
        let audience = match is_shared {
            true => pool.lock().under(None).filter_map(|share| share.events.clone()).collect(),
            false => vec![Arc::clone(&self.events)],
        };
        audience.iter().for_each(|events| events.send(kind, message.to_owned()));
        if let Some(command) = command.lock().clone() {
            let (message, project, events) = (message.to_owned(), self.path(), Arc::clone(&self.events));
            tokio::spawn(async move {
                if let Err(failure) = run(&command, kind, &message, &project).await {
                    events.notice(format!("alert_command {failure}; check it in your own preferences"));
                }
            });
        }
        if is_shared {
            let mut shared = shared.lock();
            shared.push_front((clock::now(), message.to_owned()));
            shared.truncate(KEPT);
        }
    }
}

impl Alerts {
    pub(super) fn new(pool: &Arc<Pool>) -> Self {
        let (shared, command, order) = Default::default();
        Self { shared, command, order, pool: Arc::clone(pool) }
    }
}

/// The alert reaches the command as data, never as part of its text.
async fn run(command: &str, kind: Kind, message: &str, project: &str) -> Result<(), String> {
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", command, "forge-alert", message]);
    shell.env("FORGE_ALERT", message).env("FORGE_ALERT_KIND", kind.name()).env("FORGE_PROJECT", project);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    let mut child = shell.spawn().map_err(|error| format!("could not be started ({error})"))?;
    if let Some(mut input) = child.stdin.take() {
        let _ = input.write_all(format!("{message}\n").as_bytes()).await;
    }
    match tokio::time::timeout(COMMAND_PATIENCE, child.wait()).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(format!("failed ({status})")),
        Ok(Err(error)) => Err(format!("failed ({error})")),
        Err(_) => Err(format!("was stopped after {} seconds", COMMAND_PATIENCE.as_secs())),
    }
}
