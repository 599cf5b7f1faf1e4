//! Holding spend under the ceiling.

use std::collections::HashMap;
use std::fmt;

use forge_api::v1;
use forge_config::Budget;
use forge_models::Usd;
use jiff::Timestamp;

use super::{State, today};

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

impl State {
    /// Whether `wanted` more fits. A call that belongs to a run draws on that run's reservation first.
    pub fn check(&self, budget: &Budget, wanted: Usd, run: Option<&str>) -> Result<(), Refusal> {
        let Some(ceiling) = budget.ceiling else { return Ok(()) };
        let (spent, reserved) = (self.account.tally(budget.period, today()).spent, self.reserved(run));
        let left = ceiling - spent - reserved;
        if left > Usd::ZERO && wanted <= left { Ok(()) } else { Err(Refusal { ceiling, spent, reserved, wanted }) }
    }

    /// The share of the ceiling that is spent.
    pub fn budget_used(&self, budget: &Budget) -> Option<f64> {
        let spent = self.account.tally(budget.period, today()).spent;
        budget.ceiling.map(|ceiling| if ceiling > Usd::ZERO { spent.dollars() / ceiling.dollars() } else { 1.0 })
    }

    pub fn budget(&self, budget: &Budget) -> v1::Budget {
        let (tally, reserved) = (self.account.tally(budget.period, today()), self.reserved(None));
        v1::Budget {
            spent_usd: tally.spent.dollars(),
            reserved_usd: reserved.dollars(),
            ceiling_usd: budget.ceiling.map(Usd::dollars),
            remaining_usd: budget.ceiling.map(|ceiling| (ceiling - tally.spent - reserved).dollars()),
            period: budget.period.to_string(),
            enforcement: budget.enforcement.to_string(),
            unpriced_tokens: tally.unpriced.0,
            warnings: Vec::new(),
            reset_at: self.account.reset_at.map(|at| at.to_string()),
        }
    }

    /// All calls under way, and what each run holds beyond its own calls, except the run that `drawing` names.
    fn reserved(&self, drawing: Option<&str>) -> Usd {
        let mut by_run: HashMap<Option<&str>, Usd> = HashMap::new();
        for hold in self.calls.values() {
            *by_run.entry(hold.run.as_deref()).or_default() += hold.amount;
        }
        let now = Timestamp::now();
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
