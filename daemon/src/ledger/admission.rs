//! Holding spend under the ceiling.

use std::collections::HashMap;
use std::fmt;

use forge_config::Budget;
use forge_models::{Tokens, Usd};
use jiff::Timestamp;

use super::State;
use super::account::Tally;
use crate::error::Error;

const ALERT_PERCENTS: [u8; 3] = [75, 90, 100];

/// What a call under way is expected to cost.
pub(super) struct Hold {
    pub amount: Usd,
    pub run: Option<String>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub struct Refusal {
    ceiling: Usd,
    spent: Usd,
    reserved: Usd,
    wanted: Usd,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ceiling, spent, reserved, wanted } = *self;
        let left = ceiling - spent - reserved;
        if left > Usd::ZERO {
            write!(
                f,
                "the expected cost, {wanted}, does not fit in the {left} left under the budget ceiling of {ceiling}"
            )?;
        } else {
            write!(f, "the budget ceiling of {ceiling} is reached")?;
        }
        write!(f, " ({spent} is spent and {reserved} reserved). Raise budget_ceiling in the preferences")?;
        if spent > Usd::ZERO { write!(f, ", or run `forgectl budget reset`") } else { Ok(()) }
    }
}

/// Where a project stands against its ceiling.
pub struct Standing {
    pub budget: Budget,
    pub spent: Usd,
    pub reserved: Usd,
    pub unpriced: Tokens,
    pub reset_at: Option<Timestamp>,
}

impl State {
    pub(super) fn tally(&self, budget: &Budget) -> Tally {
        self.account.tally(budget.period, self.clock.today())
    }

    /// Lets a run or a call in, or refuses it. Under a ceiling that only warns, it returns the warning.
    pub fn admit(&self, budget: &Budget, wanted: Usd, run: Option<&str>) -> Result<Option<String>, Error> {
        match self.check(budget, wanted, run) {
            Err(refusal) if budget.enforcement.refuses() => Err(Error::OverBudget(refusal.to_string())),
            checked => Ok(checked.err().map(|refusal| refusal.to_string())),
        }
    }

    /// Whether `wanted` more fits. A call that belongs to a run draws on that run's reservation first.
    pub fn check(&self, budget: &Budget, wanted: Usd, run: Option<&str>) -> Result<(), Refusal> {
        let Some(ceiling) = budget.ceiling else { return Ok(()) };
        let (spent, reserved) = (self.tally(budget).spent, self.reserved(run));
        let left = ceiling - spent - reserved;
        if left > Usd::ZERO && wanted <= left { Ok(()) } else { Err(Refusal { ceiling, spent, reserved, wanted }) }
    }

    /// The share of the ceiling that is spent.
    pub fn budget_used(&self, budget: &Budget) -> Option<f64> {
        let spent = self.tally(budget).spent;
        budget.ceiling.map(|ceiling| if ceiling > Usd::ZERO { spent.dollars() / ceiling.dollars() } else { 1.0 })
    }

    pub fn standing(&self, budget: &Budget) -> Standing {
        let Tally { spent, unpriced } = self.tally(budget);
        Standing { budget: *budget, spent, reserved: self.reserved(None), unpriced, reset_at: self.account.reset_at }
    }

    /// All calls under way, and what each run holds beyond its own calls, except the run that `drawing` names.
    fn reserved(&self, drawing: Option<&str>) -> Usd {
        let mut by_run: HashMap<Option<&str>, Usd> = HashMap::new();
        for hold in self.calls.values() {
            *by_run.entry(hold.run.as_deref()).or_default() += hold.amount;
        }
        let now = self.clock.now();
        let runs = self.open_runs.values().filter(|run| run.lease_until > now && Some(run.id.as_str()) != drawing);
        let beyond_calls = runs.map(|run| {
            let calls = by_run.get(&Some(run.id.as_str())).copied().unwrap_or_default();
            (run.still_reserved() - calls).max(Usd::ZERO)
        });
        beyond_calls.sum::<Usd>() + by_run.values().copied().sum()
    }
}

/// One message for each threshold that is reached after a change to the spend or the budget, and was not before.
pub(super) fn alerts(before: (&Budget, Usd), after: (&Budget, Usd)) -> Vec<String> {
    let reached = |(budget, spent): (&Budget, Usd), percent: u8| {
        budget.ceiling.filter(|ceiling| spent > Usd::ZERO && spent >= ceiling.times(f64::from(percent) / 100.0))
    };
    let alert = |percent| {
        let ceiling = reached(after, percent).filter(|_| reached(before, percent).is_none())?;
        Some(format!("{percent}% of the budget is spent: {} of {ceiling}", after.1))
    };
    ALERT_PERCENTS.into_iter().filter_map(alert).collect()
}
