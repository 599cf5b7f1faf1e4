//! The ceilings that a project's [`Budget`] holds. Each is a whole [`Limit`] from one place, and work must fit under all.

use std::ops::Deref;

use forge_models::Usd;
use serde_json::Value;

use crate::declare::key;
use crate::resolve::Merge;
use crate::value::Kind;
use crate::{Counts, Enforcement, Layer, Period, Source};

/// The keys of a limit's amount, period, enforcement and what it counts.
pub type LimitKeys = [&'static str; 4];
pub const LIMIT: LimitKeys = ["budget_ceiling", "budget_period", "budget_enforcement", "budget_counts"];
pub const EACH_PROJECT: LimitKeys =
    ["project_budget_ceiling", "project_budget_period", "project_budget_enforcement", "project_budget_counts"];
pub(crate) const CEILING: &str = LIMIT[0];
pub(crate) const PROJECT_CEILING: &str = EACH_PROJECT[0];
/// What each of those keys holds, and its meaning in [`LIMIT`] and in [`EACH_PROJECT`].
const PARTS: [(Kind, &str, &str); 4] = [
    (
        Kind::Money,
        "The most to spend: in a project's file for that project, in yours for all together",
        "The ceiling of each project",
    ),
    (Kind::Word(Period::WORDS), "When the count starts afresh", "That ceiling's; unset, your `budget_period`"),
    (Kind::Word(Enforcement::WORDS), "At the ceiling `warn` lets work go on, and the others refuse it", "Likewise"),
    (Kind::Word(Counts::WORDS), "`billed` leaves out what a subscription covers", "Likewise"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub ceiling: Option<Usd>,
    pub period: Period,
    pub enforcement: Enforcement,
    pub counts: Counts,
}

/// Where a ceiling on one project comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setter {
    /// `budget set`, which keeps it outside the project's folder.
    Command,
    ProjectFile,
    /// The user's file, for each project.
    EachProject,
    /// `budget set` on a machine that shares a database, for this project or for each.
    Shared,
    SharedEach,
}

/// It reads as its lowest ceiling.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    /// Of all projects together.
    pub user: Limit,
    pub command: Limit,
    pub file: Limit,
    pub each: Limit,
}

impl Default for Limit {
    fn default() -> Self {
        Self { ceiling: None, period: Period::Total, enforcement: Enforcement::Pause, counts: Counts::All }
    }
}

impl Limit {
    /// A word that the layer lacks is as in `usual`.
    fn of(layer: &Layer, [ceiling, period, enforcement, counts]: LimitKeys, usual: Self) -> Self {
        let word = |key| layer.settings.get(key).and_then(Value::as_str).unwrap_or_default();
        Self {
            ceiling: layer.settings.get(ceiling).and_then(Value::as_f64).map(Usd::from_dollars),
            period: Period::parse(word(period)).unwrap_or(usual.period),
            enforcement: Enforcement::parse(word(enforcement)).unwrap_or(usual.enforcement),
            counts: Counts::parse(word(counts)).unwrap_or(usual.counts),
        }
    }

    /// In the order of its keys.
    pub fn values(&self) -> [Value; 4] {
        let [period, enforcement, counts] = [self.period.as_str(), self.enforcement.as_str(), self.counts.as_str()];
        [self.ceiling.map(Usd::dollars).into(), period.into(), enforcement.into(), counts.into()]
    }

    pub fn refuses(&self) -> bool {
        self.ceiling.is_some() && self.enforcement.refuses()
    }

    /// Whether all that fits under this one fits under the other.
    fn implies(&self, other: &Self) -> bool {
        // A week can lie in two months.
        let spans = self.period >= other.period && (self.period, other.period) != (Period::Month, Period::Week);
        self.ceiling.zip(other.ceiling).is_some_and(|(own, others)| own <= others)
            && spans
            && self.counts >= other.counts
            && (self.refuses() || !other.refuses())
    }
}

impl Budget {
    /// Words that stand in the user's file with no `budget_ceiling` are the defaults of the other ceilings.
    pub(crate) fn read(merge: &mut Merge<'_>) -> Self {
        let mine = Limit::of(merge.user, LIMIT, Limit::default());
        let usual = if mine.ceiling.is_none() { mine } else { Limit::default() };
        let [command, file] = [merge.command, merge.project].map(|layer| Limit::of(layer, LIMIT, usual));
        let budget = Self { user: mine, command, file, each: Limit::of(merge.user, EACH_PROJECT, mine) };
        for ((name, default), (kind, meaning, _)) in LIMIT.into_iter().zip(Limit::default().values()).zip(PARTS) {
            merge.get::<Value>(key(name, kind).default(&default).also(name.replace('_', ".")), meaning);
        }
        for (name, (kind, _, meaning)) in EACH_PROJECT.into_iter().zip(PARTS) {
            merge.get::<Value>(key(name, kind).user_only(), meaning);
        }
        if budget.ceiling.is_some() {
            budget.show_lowest(merge);
        }
        budget
    }

    /// Ceilings are not merged, so their keys show the lowest.
    fn show_lowest(&self, merge: &mut Merge<'_>) {
        let (layer, source) =
            if **self == self.file { (merge.project, Source::Project) } else { (merge.user, Source::User) };
        for (key, value) in LIMIT.into_iter().zip(self.values()) {
            let Some(entry) = merge.entries.iter_mut().find(|entry| entry.key == key) else { continue };
            let is_default = !layer.settings.contains_key(key) && Limit::default().values().contains(&value);
            (entry.value, entry.source) = (value, if is_default { Source::Default } else { source });
            if self.file.ceiling.is_none() && merge.project.settings.contains_key(key) {
                merge.not_applied(key, &format!("it belongs to a `{CEILING}` in the same file, and there is none"));
            }
        }
        if [self.user, self.each].iter().any(|own| own.implies(&self.file) && !self.file.implies(own)) {
            merge.not_applied(CEILING, "your own ceiling is tighter, and a project cannot loosen it");
        }
    }

    fn all(&self) -> [&Limit; 4] {
        [&self.user, &self.command, &self.file, &self.each]
    }

    /// The ceilings on the project alone, the lowest first, without those that another makes idle.
    pub fn own(&self) -> Vec<(Setter, Limit)> {
        let all = self.all();
        let is_idle =
            |at: usize| (0..all.len()).any(|by| all[by].implies(all[at]) && (by < at || !all[at].implies(all[by])));
        let places = [Setter::Command, Setter::ProjectFile, Setter::EachProject].into_iter().zip(1..);
        let set = places.filter(|(_, at)| all[*at].ceiling.is_some() && !is_idle(*at));
        let mut own: Vec<_> = set.map(|(setter, at)| (setter, *all[at])).collect();
        own.sort_by_key(|(_, limit)| limit.ceiling);
        own
    }

    /// Whether any of its ceilings refuses work.
    pub fn refuses(&self) -> bool {
        self.all().into_iter().any(Limit::refuses)
    }
}

impl Deref for Budget {
    type Target = Limit;

    fn deref(&self) -> &Limit {
        let set = self.all().into_iter().filter(|limit| limit.ceiling.is_some());
        set.min_by_key(|limit| limit.ceiling).unwrap_or(&self.file)
    }
}
