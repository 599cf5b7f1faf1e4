//! A project's outcomes and ratings, and the ways they change.
//!
//! A [`History`] takes each run that has [`Finished`], and says what has [`Changed`] and needs storing.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use forge_models::{Tier, Usd};
use forge_sf::{Tag, TaskPlan, Unit, UnitType};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::learn::Evidence;
use crate::window::{Outcome, Rating, Subject, WINDOW_LIMIT, Window};
use crate::{Basis, Choice, SessionId, Vote};

/// The ratings that the feedback log keeps.
pub const FEEDBACK_LIMIT: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// By unit type, and by `type:tag`.
    pub patterns: BTreeMap<String, Window>,
    /// Oldest first. Turns are routed by these ratings, and other units by those in `patterns`.
    pub feedback: VecDeque<Feedback>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Feedback {
    /// Empty for an imported rating.
    #[serde(default)]
    pub run: String,
    pub unit_type: String,
    /// Empty for a unit with no id.
    #[serde(default)]
    pub unit_id: String,
    pub tier: Tier,
    pub rating: Rating,
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<Vote>,
}

/// A run that has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Finished {
    pub run: String,
    pub unit: Unit,
    /// Those of its decision.
    pub tags: Vec<Tag>,
    pub tier: Tier,
    pub success: bool,
    /// `None` is unpriced.
    pub cost: Option<Usd>,
    pub choice: Option<Choice>,
    pub session: SessionId,
    pub basis: Basis,
}

/// The parts of a [`History`] that need storing again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changed {
    pub patterns: Vec<String>,
    pub feedback: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rated {
    pub changed: Changed,
    /// What the rating means for the tier of the next such unit, in a sentence.
    pub effect: String,
}

pub(crate) fn tag_pattern(kind: &UnitType, tag: &Tag) -> String {
    format!("{kind}:{tag}")
}

impl Finished {
    fn patterns(&self) -> BTreeSet<String> {
        let kind = &self.unit.kind;
        self.tags.iter().map(|tag| tag_pattern(kind, tag)).chain([kind.to_string()]).collect()
    }
}

impl History {
    /// Adds a run to its patterns. A run that is there already keeps its place and its rating.
    pub fn record(&mut self, finished: &Finished) -> Changed {
        let Finished { tier, success, cost, .. } = *finished;
        let patterns: Vec<_> = finished.patterns().into_iter().collect();
        for pattern in &patterns {
            let window = self.patterns.entry(pattern.clone()).or_default();
            match window.of_run(&finished.run) {
                Some(outcome) => (outcome.tier, outcome.success, outcome.cost) = (tier, success, cost),
                None => window.push(Outcome {
                    run: Some(finished.run.clone()),
                    cost,
                    choice: finished.choice.clone(),
                    after: finished.basis.after.clone(),
                    checked: finished.basis.checked,
                    ..Outcome::new(tier, success)
                }),
            }
        }
        Changed { patterns, feedback: false }
    }

    /// Rates a run, replacing any earlier rating of it. `None` takes the rating back.
    pub fn rate(
        &mut self,
        finished: &Finished,
        plan: Option<&TaskPlan>,
        rating: Option<Rating>,
        now: Timestamp,
    ) -> Rated {
        let Finished { run, unit, tags, tier, .. } = finished;
        let subject = Subject::of(unit, plan);
        let before = Evidence::new(self, &unit.kind, tags, subject.as_ref()).tier_lesson(*tier).0;
        let mut patterns = Vec::new();
        for pattern in finished.patterns() {
            if let Some(outcome) = self.patterns.get_mut(&pattern).and_then(|window| window.of_run(run)) {
                (outcome.rating, outcome.subject) = (rating, rating.and(subject.clone()));
                patterns.push(pattern);
            }
        }
        self.feedback.retain(|earlier| earlier.run != *run);
        if let Some(rating) = rating {
            let vote = |step| Vote { session: finished.session.clone(), tags: tags.clone(), step };
            self.log(Feedback {
                run: run.clone(),
                unit_type: unit.kind.to_string(),
                unit_id: unit.id.as_ref().map(ToString::to_string).unwrap_or_default(),
                tier: *tier,
                rating,
                at: now,
                choice: finished.choice.clone(),
                turn: finished.basis.step.map(vote),
            });
        }

        let effect = if patterns.is_empty() {
            format!("Nothing changes: that run is not among the last {WINDOW_LIMIT} outcomes in the history.")
        } else {
            Evidence::new(self, &unit.kind, tags, subject.as_ref()).effect_of(rating, *tier, before)
        };
        Rated { changed: Changed { patterns, feedback: true }, effect }
    }

    pub fn rating_of(&self, run: &str) -> Option<Rating> {
        self.feedback.iter().find(|feedback| feedback.run == run).map(|feedback| feedback.rating)
    }

    pub(crate) fn log(&mut self, feedback: Feedback) {
        self.feedback.push_back(feedback);
        self.feedback.drain(..self.feedback.len().saturating_sub(FEEDBACK_LIMIT));
    }
}
