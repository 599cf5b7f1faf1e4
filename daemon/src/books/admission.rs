//! Holding spend under the ceiling.

use std::collections::HashMap;

use forge_api::v1;
use forge_models::Usd;
use forge_project::preferences::Budget;
use jiff::Timestamp;

use super::{State, today};

const ALERT_PERCENTS: [u8; 3] = [75, 90, 100];

/// What a call under way is expected to cost.
pub(super) struct Hold {
    pub amount: Usd,
    pub run: Option<String>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "Forge's budget ceiling of {ceiling} for this project is reached: {spent} is spent, {reserved} is reserved, and \
     this would take about {wanted}. Raise budget_ceiling in the preferences, or run `forgectl budget reset`"
)]
pub struct Refusal {
    ceiling: Usd,
    spent: Usd,
    reserved: Usd,
    wanted: Usd,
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

/// One message for each threshold that the spend has just crossed.
pub(super) fn alerts(budget: &Budget, before: Usd, after: Usd) -> Vec<String> {
    let Some(ceiling) = budget.ceiling else { return Vec::new() };
    let crossed = ALERT_PERCENTS.into_iter().filter(|percent| {
        let line = ceiling.times(f64::from(*percent) / 100.0);
        before < line && line <= after
    });
    crossed.map(|percent| format!("{percent}% of the budget is spent: {after} of {ceiling}")).collect()
}
