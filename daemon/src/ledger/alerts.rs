//! Saying that a ceiling or a quota is nearly used up. An alert goes once to those who watch, and to the user's
//! command. Which of them hold now follows from each [`Standing`].

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use forge_config::Budget;
use forge_models::Usd;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use super::pool::{Pool, Shares};
use super::{Ledger, Standing, State};
use crate::clock;
use crate::events::Kind;
use crate::store::{Batch, Key};

const PERCENTS: [u8; 3] = [75, 90, 100];
const KEPT_REFUSALS: usize = 100;
const COMMAND_PATIENCE: Duration = Duration::from_secs(30);

/// The calls that ceilings refused, the latest first. Spend stops short of a ceiling, so its share does not show that.
#[derive(Default, Serialize, Deserialize)]
pub struct Refusals(Vec<Refusal>);

#[derive(Serialize, Deserialize)]
struct Refusal {
    by: CeilingName,
    counted: Usd,
    wanted: Usd,
    /// When the ceiling's period ends.
    until: Option<Timestamp>,
}

/// Its project, launch and amount.
type CeilingName = (Option<String>, Option<u32>, Option<Usd>);

/// The thresholds, in percent, that this share has reached.
pub fn thresholds(used: f64) -> impl Iterator<Item = u8> {
    // Three quarters of 0.4 are a hair under 0.3.
    PERCENTS.into_iter().filter(move |percent| used * 100.0 + 1e-9 >= f64::from(*percent))
}

impl Refusals {
    pub fn key() -> Key {
        Key::new("refusals")
    }

    /// From a refusal until the ceiling changes or starts afresh, or as much as was refused has been spent after all.
    pub fn hold(&self, ceiling: &Standing) -> bool {
        self.0.iter().any(|refusal| {
            (refusal.counted..refusal.counted + refusal.wanted).contains(&ceiling.counted())
                && refusal.by == ceiling.name()
                && refusal.until.is_none_or(|until| clock::now() < until)
        })
    }

    /// Forgets those of the ceilings that count a project, when it starts a new count.
    pub fn reset(&mut self, batch: &mut Batch, project: &str) {
        self.0.retain(|refusal| refusal.by.0.as_ref().is_some_and(|other| other != project));
        batch.put(Self::key(), self);
    }
}

impl Standing {
    fn name(&self) -> CeilingName {
        (self.project.clone(), self.cap.as_ref().map(|cap| cap.owner), self.limit.ceiling)
    }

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

impl Pool {
    /// Makes a change, and sends and returns the alerts that it sets off among the ceilings that `look` gives. They go
    /// to the project with the key `here`, else to the ceiling's.
    pub fn alerting(
        &self,
        here: Option<&str>,
        look: impl Fn(&Shares) -> Vec<Standing>,
        change: impl FnOnce(),
    ) -> Vec<String> {
        let _in_order = self.alerting.lock();
        let (before, mut sent) = (look(&self.lock()), Vec::new());
        change();
        let shares = self.lock();
        for now in look(&shares) {
            let then = before.iter().find(|then| (&then.holder, &then.project) == (&now.holder, &now.project));
            let had = then.and_then(|then| Some(then.levels().pop()?.0));
            for (_, message) in now.levels().into_iter().filter(|(level, _)| Some(*level) > had) {
                shares.alert(Kind::BudgetAlert, &message, here.or(now.project.as_deref()), now.is_users());
                sent.push(message);
            }
        }
        sent
    }
}

impl Shares {
    /// `project` is the key of the one that it came from, if one.
    pub(super) fn alert(&self, kind: Kind, message: &str, project: Option<&str>, is_for_all: bool) {
        let opened = || self.by_project.values().filter(|share| share.budget.is_some());
        let Some(here) = project.and_then(|key| self.by_project.get(key)).or_else(|| opened().next()) else { return };
        let audience = if is_for_all { opened().collect() } else { vec![here] };
        audience.iter().for_each(|share| share.events.send(kind, message.to_owned()));
        if let Some(command) = self.alert_command.clone() {
            let (message, project, events) = (message.to_owned(), here.path.clone(), Arc::clone(&here.events));
            tokio::spawn(async move {
                if let Err(failure) = run(&command, kind, &message, &project).await {
                    events.notice(format!("alert_command {failure}; check it in your own preferences"));
                }
            });
        }
    }
}

impl Ledger {
    /// Makes a change to the spend, and sends and returns the alerts that it sets off.
    pub fn alerting(&self, state: &mut State, budget: &Budget, change: impl FnOnce(&mut State)) -> Vec<String> {
        self.alerting_in(None, budget, || change(state))
    }

    pub(super) fn alerting_in(&self, session: Option<&str>, budget: &Budget, change: impl FnOnce()) -> Vec<String> {
        let key = self.keys.project();
        self.pool.alerting(Some(key), |shares| shares.ceilings(key, budget, session), change)
    }

    /// Notes that this ceiling has begun to refuse calls.
    pub(super) fn refused(&self, ceiling: &Standing, wanted: Usd) {
        let note = || {
            let mut shares = self.pool.lock();
            let until = shares.calendar.term(ceiling).map(|term| term.present.end);
            shares.refusals.0.insert(0, Refusal { by: ceiling.name(), counted: ceiling.counted(), wanted, until });
            shares.refusals.0.truncate(KEPT_REFUSALS);
            self.store.write(|batch| _ = batch.put(Refusals::key(), &shares.refusals));
        };
        self.pool.alerting(Some(self.keys.project()), |shares| vec![shares.counted(ceiling.clone())], note);
    }
}

/// The alert reaches the command as data, never as part of its text.
async fn run(command: &str, kind: Kind, message: &str, project: &str) -> Result<(), String> {
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", command, "forge-alert", message]);
    shell.env("FORGE_ALERT", message).env("FORGE_ALERT_KIND", kind.as_str()).env("FORGE_PROJECT", project);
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
