//! One pattern's latest outcomes.

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};

use forge_models::{Tier, Usd};
use forge_sf::{TaskPlan, Unit};
use serde::{Deserialize, Serialize};

use crate::Choice;
use crate::lessons::veil;

/// The outcomes that a pattern keeps.
pub const WINDOW_LIMIT: usize = 50;
/// The files that a rated outcome keeps of its plan.
const MAX_FILES: usize = 32;

forge_models::choice! {
    /// The user's word on what a unit got: `over` is more model or effort than it needed, and `under` is less.
    Rating "a rating" { Over = "over", Ok = "ok", Under = "under" }
}

/// What a unit is about, as far as telling similar work goes. A shared tag shows in a shared pattern.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Subject {
    milestone: Option<String>,
    /// Those of another machine's outcome are digests.
    pub files: BTreeSet<String>,
}

impl Subject {
    /// `None` for a unit with no id, which cannot be told from any other.
    pub fn of(unit: &Unit, plan: Option<&TaskPlan>) -> Option<Self> {
        let files = plan.into_iter().flat_map(|plan| &plan.files).take(MAX_FILES).cloned().collect();
        Some(Self { milestone: Some(unit.id.as_ref()?.milestone().to_owned()), files })
    }

    fn is_like(&self, other: &Self) -> bool {
        let has = |file: &String| self.files.contains(file) || self.files.contains(&veil(file));
        self.milestone == other.milestone || other.files.iter().any(has)
    }
}

/// One outcome, as a pattern keeps it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Sample {
    /// An imported outcome has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    pub tier: Tier,
    pub success: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Usd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rating: Option<Rating>,
    /// Of a rated outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Subject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
    /// The choices that had failed its unit before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Choice>,
    /// Its owner said that a failure would be noticed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checked: bool,
}

impl Sample {
    /// It finished, and the user did not find it wanting.
    pub fn was_good(&self) -> bool {
        self.success && self.rating != Some(Rating::Under)
    }
}

/// A queue of at most [`WINDOW_LIMIT`] outcomes, oldest first. A rating leaves with its outcome.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Window {
    pub(crate) outcomes: VecDeque<Sample>,
}

impl Window {
    /// Whether all that it holds came from SF's file, and none from a run.
    pub fn is_imported(&self) -> bool {
        self.outcomes.iter().all(|outcome| outcome.run.is_none())
    }

    /// Whether it needs no other project's outcomes to fill it.
    pub fn is_full(&self) -> bool {
        self.outcomes.iter().filter(|outcome| outcome.choice.is_some()).count() == WINDOW_LIMIT
    }

    pub fn last_run(&self) -> Option<&str> {
        self.outcomes.iter().rev().find_map(|outcome| outcome.run.as_deref())
    }

    pub(crate) fn push(&mut self, outcome: Sample) {
        self.outcomes.push_back(outcome);
        self.outcomes.drain(..self.outcomes.len().saturating_sub(WINDOW_LIMIT));
    }

    pub(crate) fn of_run(&mut self, run: &str) -> Option<&mut Sample> {
        self.outcomes.iter_mut().find(|outcome| outcome.run.as_deref() == Some(run))
    }

    /// As it bears on work about `subject`: a rating that no other agrees with counts for similar work alone.
    pub(crate) fn seen_by(&self, subject: Option<&Subject>) -> Cow<'_, Self> {
        let mut window = Cow::Borrowed(self);
        for (at, outcome) in self.outcomes.iter().enumerate() {
            let is_alone = || self.outcomes.iter().filter(|other| other.rating == outcome.rating).count() == 1;
            if outcome.subject.as_ref().zip(subject).is_some_and(|(rated, own)| !rated.is_like(own)) && is_alone() {
                window.to_mut().outcomes[at].rating = None;
            }
        }
        window
    }
}
