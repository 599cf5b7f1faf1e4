//! A project's outcomes and ratings, and the ways they change.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use forge_models::{Tier, Usd};
use forge_sf::{Tag, TaskPlan, UnitType};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::learn::Evidence;
use crate::window::{Rating, Sample, Subject, WINDOW_LIMIT, Window};
use crate::{Choice, Vote, Work};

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

pub(crate) fn tag_pattern(kind: &UnitType, tag: &Tag) -> String {
    format!("{kind}:{tag}")
}

impl Work {
    fn patterns(&self) -> BTreeSet<String> {
        let kind = &self.unit.kind;
        self.tags.iter().map(|tag| tag_pattern(kind, tag)).chain([kind.to_string()]).collect()
    }
}

impl History {
    /// Adds work that has ended to its patterns. If it is there already, it keeps its place and its rating.
    pub fn record(&mut self, work: &Work, success: bool, cost: Option<Usd>) {
        for pattern in work.patterns() {
            let window = self.patterns.entry(pattern).or_default();
            match window.of_run(&work.id) {
                Some(outcome) => (outcome.tier, outcome.success, outcome.cost) = (work.tier, success, cost),
                None => window.push(Sample {
                    run: Some(work.id.clone()),
                    tier: work.tier,
                    success,
                    cost,
                    choice: work.choice(),
                    after: work.basis.after.clone(),
                    checked: work.basis.checked,
                    ..Sample::default()
                }),
            }
        }
    }

    /// Rates work, replacing any earlier rating of it. `None` takes the rating back. Returns what that means for the
    /// tier of the next such unit, in a sentence.
    pub fn rate(&mut self, work: &Work, plan: Option<&TaskPlan>, rating: Option<Rating>, now: Timestamp) -> String {
        let Work { id, unit, tags, tier, .. } = work;
        let (subject, mut is_in_window) = (Subject::of(unit, plan), false);
        let before = Evidence::new(self, &unit.kind, tags, subject.as_ref()).tier_lesson(*tier).0;
        for pattern in work.patterns() {
            if let Some(outcome) = self.patterns.get_mut(&pattern).and_then(|window| window.of_run(id)) {
                (outcome.rating, outcome.subject, is_in_window) = (rating, rating.and(subject.clone()), true);
            }
        }
        self.feedback.retain(|earlier| earlier.run != *id);
        if let Some(rating) = rating {
            self.log(Feedback {
                run: id.clone(),
                unit_type: unit.kind.to_string(),
                unit_id: unit.id.as_ref().map(ToString::to_string).unwrap_or_default(),
                tier: *tier,
                rating,
                at: now,
                choice: work.choice(),
                turn: work.basis.step.map(|step| Vote { session: work.session.clone(), tags: tags.clone(), step }),
            });
        }
        if !is_in_window {
            return format!("Nothing changes: that run is not among the last {WINDOW_LIMIT} outcomes in the history.");
        }
        Evidence::new(self, &unit.kind, tags, subject.as_ref()).effect_of(rating, *tier, before)
    }

    pub fn rating_of(&self, run: &str) -> Option<Rating> {
        self.feedback.iter().find(|feedback| feedback.run == run).map(|feedback| feedback.rating)
    }

    pub(crate) fn log(&mut self, feedback: Feedback) {
        self.feedback.push_back(feedback);
        self.feedback.drain(..self.feedback.len().saturating_sub(FEEDBACK_LIMIT));
    }
}
