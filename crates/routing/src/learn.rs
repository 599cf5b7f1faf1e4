//! What the history says about the tier for one kind of unit.

use forge_models::Tier;
use forge_sf::{Tag, UnitType};

use crate::history::{History, tag_pattern};
use crate::percent;
use crate::window::{MOVE_ABOVE_PERCENT, Rating, Tally, Window};

/// The windows that bear on a unit.
pub(crate) struct Evidence<'a> {
    kind: &'a UnitType,
    by_tag: Vec<(&'a str, &'a Window)>,
    by_type: Option<(&'a str, &'a Window)>,
}

pub(crate) struct Lesson {
    /// At most one away from the tier asked about.
    pub tier: Tier,
    /// `None` when the history has too little to say.
    pub why: Option<String>,
}

impl<'a> Evidence<'a> {
    pub fn new(history: &'a History, kind: &'a UnitType, tags: &[Tag]) -> Self {
        let find =
            |pattern: &str| history.patterns.get_key_value(pattern).map(|(name, window)| (name.as_str(), window));
        Self {
            kind,
            by_tag: tags.iter().filter_map(|tag| find(&tag_pattern(kind, tag))).collect(),
            by_type: find(kind.as_str()),
        }
    }

    /// The tags' patterns that know enough, else the type's if it does.
    pub fn most_specific(&self, knows_enough: impl Fn(&Window) -> bool) -> Vec<(&'a str, &'a Window)> {
        let tagged: Vec<_> = self.by_tag.iter().copied().filter(|(_, window)| knows_enough(window)).collect();
        if tagged.is_empty() {
            self.by_type.into_iter().filter(|(_, window)| knows_enough(window)).collect()
        } else {
            tagged
        }
    }

    fn deciding(&self, tier: Tier) -> Vec<(&'a str, Tally)> {
        let windows = self.most_specific(|window| window.tally(tier).has_enough_weight());
        windows.into_iter().map(|(pattern, window)| (pattern, window.tally(tier))).collect()
    }

    /// How `tier` is failing, if it is.
    fn failing(&self, tier: Tier) -> Option<String> {
        let (pattern, tally) = self.deciding(tier).into_iter().find(|(_, tally)| tally.is_failing())?;
        Some(format!("{tier} is failing for {pattern} ({} by weight)", percent(tally.failure_rate())))
    }

    /// How `tier` costs more per success than the tier above, if it does.
    fn dearer(&self, tier: Tier) -> Option<String> {
        let above = tier.above()?;
        let is_priced = |window: &Window| [tier, above].iter().all(|side| window.tally(*side).has_enough_prices());
        self.most_specific(is_priced).into_iter().find_map(|(pattern, window)| {
            let there = window.tally(above).cost_per_success()?;
            let here = window.tally(tier).cost_per_success();
            let shown = here.map_or("no success".to_owned(), |here| here.to_string());
            here.is_none_or(|here| here > there)
                .then(|| format!("{tier} costs more per success than {above} for {pattern} ({shown} against {there})"))
        })
    }

    /// Why a unit should not be lowered to `tier`.
    pub fn objection(&self, tier: Tier) -> Option<String> {
        self.failing(tier).or_else(|| self.dearer(tier))
    }

    pub fn lesson(&self, tier: Tier) -> Lesson {
        if let Some(why) = self.objection(tier) {
            return Lesson { tier: tier.above().unwrap_or(tier), why: Some(why) };
        }
        let deciding = self.deciding(tier);
        // Between tags the higher tier wins, so one that is content keeps the unit where it is.
        if let Some((pattern, tally)) = deciding.iter().find(|(_, tally)| !tally.is_rated_over()) {
            let (failures, over) = (percent(tally.failure_rate()), percent(tally.over_rate()));
            let why = format!(
                "at {tier}, {pattern} has {failures} failures and {over} `over` votes by weight, \
                 and it takes more than {MOVE_ABOVE_PERCENT}% to move"
            );
            return Lesson { tier, why: Some(why) };
        }
        let Some((pattern, tally)) = deciding.first() else { return Lesson { tier, why: None } };
        let votes = format!("{pattern} is rated `over` at {tier} ({} by weight)", percent(tally.over_rate()));
        let (tier, why) = match tier.below().map(|below| (below, self.objection(below))) {
            None => (tier, format!("{votes}, but there is no lower tier")),
            Some((_, Some(objection))) => (tier, format!("{votes}, but {objection}")),
            Some((below, None)) => (below, votes),
        };
        Lesson { tier, why: Some(why) }
    }

    /// What a rating of a run at `tier` did, given where such units went `before` it.
    pub fn effect_of(&self, rating: Rating, tier: Tier, before: Tier) -> String {
        let Lesson { tier: after, why } = self.lesson(tier);
        let units = format!("{tier} {} units like this one", self.kind);
        let why = why.unwrap_or_else(|| "there are too few outcomes to go by".to_owned());
        match (after == before, after == tier) {
            (true, _) if rating == Rating::Ok => "Nothing changes: `ok` is noted, and moves no tier.".to_owned(),
            (false, false) => format!("From now on, {units} go to {after}: {why}."),
            (false, true) => format!("From now on, {units} stay at {tier} again: {why}."),
            (true, false) => format!("Nothing changes, since {units} already go to {after}: {why}."),
            (true, true) if tier == Tier::Heavy && rating == Rating::Under => {
                "Nothing changes, since heavy is the highest tier. For a stronger model, set one under `models`."
                    .to_owned()
            }
            (true, true) => format!("Nothing changes yet, and {units} stay at {tier}: {why}."),
        }
    }
}
