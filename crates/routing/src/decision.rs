//! What routing decided, what it expects of that, and how two decisions differ.

use forge_models::{Effort, Tier, Usd};
use forge_sf::Tag;
use serde::{Deserialize, Serialize};

use crate::{Choice, Rating};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    pub tier: Tier,
    /// `None` leaves the session on its own model.
    pub model: Option<String>,
    /// `None` leaves the agent's own.
    pub effort: Option<Effort>,
    /// What to try, in order, if `model` is unavailable.
    pub fallbacks: Vec<Choice>,
    /// The preferences say not to run this unit.
    pub skip: bool,
    /// Sorted, with no repeats.
    pub tags: Vec<Tag>,
    /// One for each step that had a say.
    pub reasons: Vec<String>,
    /// Routing was on, so the outcome belongs in the history.
    pub routed: bool,
    /// Under `strategy: measured`.
    pub expected: Option<Expected>,
    /// For a turn whose effort is not the last one's, or a sub-agent's that is not its own: what changes, and why.
    pub change: Option<String>,
    pub basis: Basis,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expected {
    /// Of this try.
    pub cost: Usd,
    /// That this try succeeds, from 0 to 1.
    pub chance: f64,
    /// What a retry would get. `None` if there would be no retry.
    pub next: Option<Choice>,
}

/// What a run keeps of its decision, to be learned from and accounted for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Basis {
    /// The ceiling: what the unit would have run on without routing.
    pub own: Option<Choice>,
    /// What `own` is expected to cost over the choice. `None` if the choice is `own`, or routing did not make it.
    pub own_cost_ratio: Option<f64>,
    /// The factor of that ratio that the effort makes.
    pub effort_cost_ratio: Option<f64>,
    /// The caller said that a failure would be noticed.
    pub checked: bool,
    /// The choices that had failed this unit before.
    pub after: Vec<Choice>,
    /// For a turn: how many steps its choice is above the one that turns start at.
    pub step: Option<i8>,
}

impl Basis {
    /// The estimated saving of a run. A cheaper try that failed is all loss, so a unit's retries are charged.
    ///
    /// More effort would have raised only `by_output`: what the output cost, and what it cost to send again.
    pub fn saving(&self, cost: Usd, by_output: Usd, success: bool) -> Usd {
        let by_effort = self.effort_cost_ratio.unwrap_or(1.0);
        let own = |ratio: f64| (cost + by_output.times(by_effort - 1.0)).times(ratio / by_effort);
        self.own_cost_ratio.map_or(Usd::ZERO, |ratio| if success { own(ratio) - cost } else { -cost })
    }
}

impl Decision {
    /// With nothing else filled in.
    pub(crate) fn of(choice: Choice, fallbacks: Vec<Choice>, reasons: Vec<String>) -> Self {
        Self { model: Some(choice.model), effort: choice.effort, fallbacks, reasons, ..Self::default() }
    }

    pub fn choice(&self) -> Option<Choice> {
        Some(Choice { model: self.model.clone()?, effort: self.effort })
    }

    /// What a rating did to `what`, which got `before` and now gets this. An undone rating is `None`.
    pub fn change_from(&self, before: &Self, rating: Option<Rating>, what: &str) -> String {
        let (Some(now), Some(was)) = (self.choice(), before.choice()) else {
            return format!("Nothing can change, since no model is known for {what}. To name it, pass --model.");
        };
        match rating {
            _ if now != was => format!("From now on, {what} will run on {now}, in place of {was}."),
            Some(Rating::Under) if self.basis.own.as_ref() == Some(&now) => {
                format!("Nothing can change: {what} will run on your own choice, {now}, which Forge never exceeds.")
            }
            Some(Rating::Under | Rating::Over) => {
                format!("Nothing changes yet, and {what} will run on {now}: {}.", self.why_held())
            }
            Some(Rating::Ok) | None => format!("Nothing changes: {what} will still run on {now}."),
        }
    }

    /// Under `strategy: measured`, the reason that settled the choice stands just before what is expected.
    fn why_held(&self) -> &str {
        self.reasons.iter().rev().nth(usize::from(self.expected.is_some())).map_or("", String::as_str)
    }
}
