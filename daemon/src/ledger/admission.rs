//! Holding spend under every ceiling that applies.
//!
//! A call goes at once if it fits even when all those under way cost the most that they can. Else it waits for them. So
//! only the last call to go can pass a ceiling.

use forge_config::Budget;
use forge_models::{Model, Usd};
use jiff::Timestamp;

use super::pool::{Hold, Shares};
use super::{Origin, Standing, State};
use crate::error::Error;

pub(super) enum Ruling {
    Go,
    Wait,
    /// It does not fit under this ceiling, which may be one that only warns.
    NoRoom(Box<Standing>),
}

impl Shares {
    /// A call that belongs to a run draws on that run's reservation first.
    pub(super) fn judge(&self, budget: &Budget, hold: &Hold, can_wait: bool) -> Ruling {
        let fits = |it: &Standing| it.left().is_none_or(|left| left > Usd::ZERO && hold.expected <= left);
        let mut ruling = Ruling::Go;
        for ceiling in self.ceilings(&hold.project, budget, Some(&hold.session)).iter().filter(|it| it.applies_to(hold))
        {
            let with = |amount: fn(&Hold) -> Usd| Standing {
                reserved: self.reserved(ceiling, hold.run.as_deref(), amount),
                ..ceiling.clone()
            };
            let refuses = ceiling.limit.refuses();
            let standing = with(if can_wait && refuses { |_| Usd::ZERO } else { |call| call.expected });
            match (fits(&standing), refuses) {
                (false, true) => return Ruling::NoRoom(standing.into()),
                (false, false) if matches!(ruling, Ruling::Go) => ruling = Ruling::NoRoom(standing.into()),
                (true, true) if can_wait && !fits(&with(|call| call.worst)) => ruling = Ruling::Wait,
                _ => {}
            }
        }
        ruling
    }
}

impl State {
    /// Lets a run in, or refuses it. Under a ceiling that only warns, it returns the warning.
    ///
    /// No other project can take the money before the run is saved.
    pub fn admit(&self, budget: &Budget, wanted: Usd, session: Option<&str>) -> Result<Option<String>, Error> {
        let (hold, mut shares) = (self.run_hold(wanted, session.unwrap_or_default()), self.pool.lock());
        let warning = match shares.judge(budget, &hold, false) {
            Ruling::NoRoom(full) if full.limit.refuses() => return Err(Error::OverBudget(full.refusal(wanted))),
            Ruling::NoRoom(full) => Some(full.refusal(wanted)),
            Ruling::Go | Ruling::Wait => None,
        };
        shares.of(self.keys.project()).runs.push((hold, Timestamp::MAX));
        Ok(warning)
    }

    /// Whether a run of this cost fits, and if not, why.
    pub fn check(&self, budget: &Budget, wanted: Usd, session: Option<&str>) -> Result<(), String> {
        let hold = self.run_hold(wanted, session.unwrap_or_default());
        let Ruling::NoRoom(full) = self.pool.lock().judge(budget, &hold, false) else { return Ok(()) };
        Err(full.refusal(wanted))
    }

    /// A run is taken to be paid for as the project's latest call was.
    pub(super) fn run_hold(&self, expected: Usd, session: &str) -> Hold {
        let (session, subscription) = (session.to_owned(), self.account.subscription.is_some());
        self.hold(&Origin { session, subscription, ..Origin::default() }, None, expected, expected)
    }

    pub(super) fn hold(&self, origin: &Origin, model: Option<&Model>, expected: Usd, worst: Usd) -> Hold {
        let (project, session, run) = (self.keys.project().to_owned(), origin.session.clone(), origin.run.clone());
        let (subscription, is_free) = (self.is_covered(origin, model), is_free(model));
        Hold { expected, worst, run, project, session, subscription, is_free }
    }
}

pub(super) fn is_free(model: Option<&Model>) -> bool {
    model.and_then(|model| model.price).is_some_and(|price| price.rates().iter().all(|rate| rate.per_token() == 0.0))
}
