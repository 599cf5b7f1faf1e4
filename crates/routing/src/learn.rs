//! What the history says about the tier, or the model and effort, for one kind of unit.

use std::borrow::Cow;

use forge_models::Tier;
use forge_sf::{Tag, UnitType};
use itertools::Itertools;

use crate::history::{History, tag_pattern};
use crate::percent;
use crate::tally::{MIN_PRICED, MOVE_ABOVE_PERCENT, Rung, Tally};
use crate::window::{Rating, Sample, Subject, WINDOW_LIMIT, Window};

/// This many reported failures in a type's window show that something checks such units.
const FAILURES_OF_A_CHECK: usize = 2;

/// The windows that bear on a unit.
pub(crate) struct Evidence<'a> {
    kind: &'a UnitType,
    by_tag: Vec<(&'a str, Cow<'a, Window>)>,
    by_type: Option<(&'a str, Cow<'a, Window>)>,
}

impl<'a> Evidence<'a> {
    pub fn new(history: &'a History, kind: &'a UnitType, tags: &[Tag], subject: Option<&Subject>) -> Self {
        let find = |pattern: &str, subject| {
            history.patterns.get_key_value(pattern).map(|(name, window)| (name.as_str(), window.seen_by(subject)))
        };
        Self {
            kind,
            // Work that shares a tag is similar.
            by_tag: tags.iter().filter_map(|tag| find(&tag_pattern(kind, tag), None)).collect(),
            by_type: find(kind.as_str(), subject),
        }
    }

    /// The tags' patterns that know enough, else the type's if it does.
    pub fn most_specific(&self, knows_enough: impl Fn(&Window) -> bool) -> Vec<(&'a str, &Window)> {
        let all = self.by_tag.iter().chain(&self.by_type).map(|(pattern, window)| (*pattern, &**window));
        let mut knowing: Vec<_> = all.filter(|(_, window)| knows_enough(window)).collect();
        if knowing.len() > 1 {
            knowing.retain(|(pattern, _)| *pattern != self.kind.as_str());
        }
        knowing
    }

    /// A window's worth of outcomes, oldest first: those that share a tag, then the type's, then other projects'.
    pub fn nearest<'b>(&'b self, elsewhere: &'b [Window]) -> Vec<&'b Sample> {
        let own = self.by_tag.iter().chain(&self.by_type).map(|(_, window)| &**window);
        let all = own.chain(elsewhere).flat_map(|window| window.outcomes.iter().rev());
        let mut nearest =
            all.filter(|one| one.choice.is_some()).unique_by(|one| &one.run).take(WINDOW_LIMIT).collect_vec();
        nearest.reverse();
        nearest
    }

    /// Whether this project's record shows that a failure of such a unit gets reported.
    pub fn reports_failures(&self) -> bool {
        let outcomes = self.by_type.iter().flat_map(|(_, window)| &window.outcomes);
        outcomes.filter(|outcome| !outcome.success).count() >= FAILURES_OF_A_CHECK
    }

    fn deciding(&self, rung: &impl Rung) -> Vec<(&'a str, Tally)> {
        let windows = self.most_specific(|window| window.tally(rung).has_enough_weight());
        windows.into_iter().map(|(pattern, window)| (pattern, window.tally(rung))).collect()
    }

    /// How `rung` is failing, if it is.
    fn failing(&self, rung: &impl Rung) -> Option<String> {
        let (pattern, tally) = self.deciding(rung).into_iter().find(|(_, tally)| tally.is_failing())?;
        Some(format!("{rung} is failing for {pattern} ({} by weight)", percent(tally.failure_rate())))
    }

    /// How `rung` costs more per success than the one above, if it does.
    fn dearer<R: Rung>(&self, rung: &R, above: &R) -> Option<String> {
        let is_priced = |window: &Window| [rung, above].iter().all(|side| window.tally(*side).priced >= MIN_PRICED);
        self.most_specific(is_priced).into_iter().find_map(|(pattern, window)| {
            let there = window.tally(above).cost_per_success?;
            let here = window.tally(rung).cost_per_success;
            let shown = here.map_or("no success".to_owned(), |here| here.to_string());
            here.is_none_or(|here| here > there)
                .then(|| format!("{rung} costs more per success than {above} for {pattern} ({shown} against {there})"))
        })
    }

    /// Why a unit should not be lowered to `ladder[at]`. A ladder has its weakest rung first.
    pub fn objection(&self, ladder: &[impl Rung], at: usize) -> Option<String> {
        self.failing(&ladder[at]).or_else(|| self.dearer(&ladder[at], ladder.get(at + 1)?))
    }

    /// Where a unit at `ladder[at]` goes, which is at most one rung away, and why if the history has enough to say.
    pub fn lesson(&self, ladder: &[impl Rung], at: usize) -> (usize, Option<String>) {
        if let Some(why) = self.objection(ladder, at) {
            return ((at + 1).min(ladder.len() - 1), Some(why));
        }
        let rung = &ladder[at];
        let deciding = self.deciding(rung);
        // Between tags the higher rung wins, so one that is content keeps the unit where it is.
        if let Some((pattern, tally)) = deciding.iter().find(|(_, tally)| !tally.is_rated_over()) {
            let (failures, over) = (percent(tally.failure_rate()), percent(tally.over_rate()));
            let why = format!(
                "at {rung}, {pattern} has {failures} failures and {over} `over` votes by weight, \
                 and it takes more than {MOVE_ABOVE_PERCENT}% to move"
            );
            return (at, Some(why));
        }
        let Some((pattern, tally)) = deciding.first() else { return (at, None) };
        let votes = format!("{pattern} is rated `over` at {rung} ({} by weight)", percent(tally.over_rate()));
        let (to, why) = match at.checked_sub(1).map(|below| (below, self.objection(ladder, below))) {
            None => (at, format!("{votes}, but there is no lower tier")),
            Some((_, Some(objection))) => (at, format!("{votes}, but {objection}")),
            Some((below, None)) => (below, votes),
        };
        (to, Some(why))
    }

    pub fn tier_lesson(&self, tier: Tier) -> (Tier, Option<String>) {
        let (to, why) = self.lesson(&Tier::ALL, tier as usize);
        (Tier::ALL[to], why)
    }

    /// What a rating of a run at `tier` did, given where such units went `before` it.
    pub fn effect_of(&self, rating: Option<Rating>, tier: Tier, before: Tier) -> String {
        let (after, why) = self.tier_lesson(tier);
        let units = format!("{tier} {} units like this one", self.kind);
        let why = why.unwrap_or_else(|| "there are too few outcomes to go by".to_owned());
        match (after == before, after == tier) {
            (true, _) if rating == Some(Rating::Ok) => "Nothing changes: `ok` is noted, and moves no tier.".to_owned(),
            (false, false) => format!("From now on, {units} go to {after}: {why}."),
            (false, true) => format!("From now on, {units} stay at {tier} again: {why}."),
            (true, false) => format!("Nothing changes, since {units} already go to {after}: {why}."),
            (true, true) if tier == Tier::Heavy && rating == Some(Rating::Under) => {
                "Nothing changes, since heavy is the highest tier. For a stronger model, set one under `models`."
                    .to_owned()
            }
            (true, true) => format!("Nothing changes yet, and {units} stay at {tier}: {why}."),
        }
    }
}
