//! All that a decision depends on.

use forge_config::Preferences;
use forge_models::{Catalog, Effort, Model, Tokens};
use forge_sf::{FileError, Tag, TaskPlan, Unit};

use crate::model::Chooser;
use crate::{Attempts, History, TurnInputs, Window, percent};

/// From this share of the ceiling, standard becomes light.
const PRESSURE_FROM: f64 = 0.5;
/// Above this share, heavy also becomes standard.
const HIGH_PRESSURE_ABOVE: f64 = 0.9;
/// $0.90 of $1 is not above 90%, however the division rounds.
const ROUNDING: f64 = 1e-12;

#[derive(Clone, Copy, Debug)]
pub struct Inputs<'a> {
    pub unit: &'a Unit,
    /// From [`TaskPlan::load`].
    pub plan: Result<Option<&'a TaskPlan>, &'a FileError>,
    /// The caller's. The plan adds its own.
    pub tags: &'a [Tag],
    pub session_model: Option<&'a str>,
    pub session_effort: Option<Effort>,
    /// A failure of this unit would be noticed.
    pub checked: bool,
    pub attempts: &'a Attempts,
    /// The unit is a turn of an agent's, or a sub-agent's run.
    pub turn: Option<&'a TurnInputs>,
    /// Spend over the ceiling, if there is one.
    pub budget_used: Option<f64>,
    /// The fullest quota that the unit would draw on, of those that will run out before they reset.
    pub quota: Option<&'a Quota>,
    /// What the model's context window must hold.
    pub prompt_tokens: Option<Tokens>,
    pub preferences: &'a Preferences,
    pub catalog: &'a Catalog,
    pub history: &'a History,
    /// The windows of this unit's type in the user's other projects, latest first. They fill this project's.
    pub elsewhere: &'a [Window],
}

#[derive(Clone, Debug)]
pub struct Quota {
    /// Such as "Claude's 5h quota".
    pub title: String,
    pub used: f64,
}

impl Inputs<'_> {
    /// The model that the unit would run on without routing.
    pub fn own_model(&self) -> Option<Model> {
        Chooser::new(self, self.tags).own().map(|own| self.catalog.model(&own.model))
    }

    /// How hard the budget presses: 0, 1 from half of a ceiling or quota, and 2 near its end; and the words for that.
    pub(crate) fn pressure(&self) -> (usize, String) {
        let share = |used: f64| if used.is_finite() { percent(used) } else { "all".to_owned() };
        let spent = self.budget_used.unwrap_or(0.0);
        let (used, words) = match self.quota.filter(|quota| quota.used > spent) {
            Some(Quota { title, used }) => {
                (*used, format!("{} of {title} is used, and it will not last until its reset", share(*used)))
            }
            None => (spent, format!("{} of the ceiling is spent", share(spent))),
        };
        let level = usize::from(used + ROUNDING >= PRESSURE_FROM) + usize::from(used - ROUNDING > HIGH_PRESSURE_ABOVE);
        (if self.preferences.routing.budget_pressure { level } else { 0 }, words)
    }
}
