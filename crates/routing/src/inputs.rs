//! All that a decision depends on.

use forge_config::Preferences;
use forge_models::{Catalog, Effort, Tokens};
use forge_sf::{FileError, Tag, TaskPlan, Unit};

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
    /// What the model's context window must hold.
    pub prompt_tokens: Option<Tokens>,
    pub preferences: &'a Preferences,
    pub catalog: &'a Catalog,
    pub history: &'a History,
    /// The windows of this unit's type in the user's other projects, latest first. They fill this project's.
    pub elsewhere: &'a [Window],
}

static FIRST_TRY: Attempts = Attempts { last_failed: None, highest_failed: None, failed: Vec::new() };

impl<'a> Inputs<'a> {
    /// A unit of which nothing else is known.
    pub fn new(unit: &'a Unit, preferences: &'a Preferences, catalog: &'a Catalog, history: &'a History) -> Self {
        Self {
            unit,
            plan: Ok(None),
            tags: &[],
            session_model: None,
            session_effort: None,
            checked: false,
            attempts: &FIRST_TRY,
            turn: None,
            budget_used: None,
            prompt_tokens: None,
            preferences,
            catalog,
            history,
            elsewhere: &[],
        }
    }

    /// How hard the budget presses: 0, 1 from half of the ceiling, and 2 near its end; and the words for that.
    pub(crate) fn pressure(&self) -> (usize, String) {
        let used = self.budget_used.filter(|_| self.preferences.routing.budget_pressure).unwrap_or(0.0);
        let level = usize::from(used + ROUNDING >= PRESSURE_FROM) + usize::from(used - ROUNDING > HIGH_PRESSURE_ABOVE);
        (
            level,
            format!(
                "{} of the ceiling or quota is spent",
                if used.is_finite() { percent(used) } else { "all".to_owned() }
            ),
        )
    }
}
