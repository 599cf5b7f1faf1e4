//! The steps from a unit to a decision.

use std::collections::BTreeSet;

use forge_config::Preferences;
use forge_models::{Catalog, Tier, Tokens};
use forge_sf::{FileError, Tag, TaskPlan, Unit};

use crate::learn::Evidence;
use crate::model::Chooser;
use crate::{Attempts, History, classify, percent};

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
    pub attempts: Attempts,
    /// Spend over the ceiling, if there is one.
    pub budget_used: Option<f64>,
    /// What the model's context window must hold.
    pub prompt_tokens: Option<Tokens>,
    pub preferences: &'a Preferences,
    pub catalog: &'a Catalog,
    pub history: &'a History,
}

impl<'a> Inputs<'a> {
    /// A unit of which nothing else is known.
    pub fn new(unit: &'a Unit, preferences: &'a Preferences, catalog: &'a Catalog, history: &'a History) -> Self {
        Self {
            unit,
            plan: Ok(None),
            tags: &[],
            session_model: None,
            attempts: Attempts::default(),
            budget_used: None,
            prompt_tokens: None,
            preferences,
            catalog,
            history,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub tier: Tier,
    /// `None` leaves the session on its own model.
    pub model: Option<String>,
    /// What to try, in order, if `model` is unavailable.
    pub fallbacks: Vec<String>,
    /// The preferences say not to run this unit.
    pub skip: bool,
    /// Sorted, with no repeats.
    pub tags: Vec<Tag>,
    /// One for each step that had a say.
    pub reasons: Vec<String>,
    /// Routing was on, so the outcome belongs in the history.
    pub routed: bool,
}

pub fn route(inputs: &Inputs<'_>) -> Decision {
    let (kind, routing) = (&inputs.unit.kind, &inputs.preferences.routing);
    let plan_tags = inputs.plan.ok().flatten().into_iter().flat_map(|plan| &plan.tags);
    let tags: Vec<_> = plan_tags.chain(inputs.tags).cloned().collect::<BTreeSet<_>>().into_iter().collect();

    let (tier, reason) = classify::by_type(kind);
    let mut steps = Steps { tier, lowered_from_heavy: false, reasons: vec![reason] };
    if kind.is_task() {
        let (tier, reason) = classify::by_plan(inputs.plan);
        steps.go_to(tier, reason);
    }
    if routing.enabled {
        let evidence = Evidence::new(inputs.history, kind, &tags);
        steps.learn(&evidence);
        steps.retry(inputs);
        steps.press(inputs, &evidence);
    }

    let Steps { tier, lowered_from_heavy, mut reasons } = steps;
    let chooser = Chooser::new(inputs, &tags);
    let choice = if routing.enabled { chooser.routed(tier, lowered_from_heavy) } else { chooser.unrouted(tier) };
    reasons.extend(choice.reasons);
    let skipped_by = skipped_by(inputs);
    reasons.extend(skipped_by.map(|key| format!("this unit is skipped. To run it, set `phases.{key}: false`")));
    let (model, fallbacks) = (choice.model, choice.fallbacks);
    Decision { tier, model, fallbacks, skip: skipped_by.is_some(), tags, reasons, routed: routing.enabled }
}

fn skipped_by(inputs: &Inputs<'_>) -> Option<&'static str> {
    let skips = inputs.preferences.skips;
    match inputs.unit.kind.as_str() {
        "research-milestone" if skips.milestone_research => Some("skip_research"),
        "research-slice" if skips.slice_research => Some("skip_slice_research"),
        "reassess-roadmap" if skips.reassess => Some("skip_reassess"),
        _ => None,
    }
}

struct Steps {
    tier: Tier,
    lowered_from_heavy: bool,
    reasons: Vec<String>,
}

impl Steps {
    fn go_to(&mut self, tier: Tier, reason: String) {
        self.lowered_from_heavy |= self.tier == Tier::Heavy && tier < Tier::Heavy;
        self.tier = tier;
        self.reasons.push(reason);
    }

    fn learn(&mut self, evidence: &Evidence<'_>) {
        let lesson = evidence.lesson(self.tier);
        let Some(why) = lesson.why else { return };
        let verb = match lesson.tier.cmp(&self.tier) {
            std::cmp::Ordering::Greater => "raises it to",
            std::cmp::Ordering::Less => "lowers it to",
            std::cmp::Ordering::Equal => "keeps it at",
        };
        self.go_to(lesson.tier, format!("history {verb} {}: {why}", lesson.tier));
    }

    fn retry(&mut self, inputs: &Inputs<'_>) {
        let Some(failed) = inputs.attempts.last_failed else { return };
        let escalated = self.tier.max(failed.above().unwrap_or(failed));
        let (tier, then) = match inputs.preferences.routing.escalate_on_failure {
            false => (self.tier, "but `escalate_on_failure` is off".to_owned()),
            true if escalated == failed => (escalated, "and there is no higher tier for the retry".to_owned()),
            true => (escalated, format!("so the retry is {escalated}")),
        };
        self.go_to(tier, format!("its last run failed at {failed}, {then}"));
    }

    fn press(&mut self, inputs: &Inputs<'_>, evidence: &Evidence<'_>) {
        let Some(used) = inputs.budget_used.filter(|_| inputs.preferences.routing.budget_pressure) else { return };
        let lower = match self.tier {
            Tier::Standard if used + ROUNDING >= PRESSURE_FROM => Tier::Light,
            Tier::Heavy if used - ROUNDING > HIGH_PRESSURE_ABOVE => Tier::Standard,
            _ => return,
        };
        let spent =
            format!("{} of the ceiling is spent", if used.is_finite() { percent(used) } else { "all".to_owned() });
        let failed = inputs.attempts.highest_failed.filter(|failed| *failed >= lower);
        match failed.map(|failed| format!("this unit has failed at {failed}")).or_else(|| evidence.objection(lower)) {
            Some(objection) => {
                self.reasons.push(format!("{spent}, but budget pressure leaves it at {}: {objection}", self.tier))
            }
            None => self.go_to(lower, format!("budget pressure lowers it to {lower}: {spent}")),
        }
    }
}
