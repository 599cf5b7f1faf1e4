//! What the `keep` of the provider's clearing counts. That is undocumented, so it is learned for each endpoint.
//!
//! On one reading it counts every tool use. On the others it counts only those that could be cleared: the tool is not
//! excluded, and the result is not very short.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// The shortest result that is cleared has this many characters, unless there is no such limit.
pub(crate) const SHORTEST_CLEARED: RangeInclusive<usize> = 48..=64;
const READINGS: usize = 2 + (*SHORTEST_CLEARED.end() - *SHORTEST_CLEARED.start() + 1);

/// The characters in a tool use's result, or none if its tool is excluded.
pub(crate) type ToolUse = Option<usize>;

fn counts(reading: usize, tool_use: ToolUse) -> bool {
    match reading {
        0 => true,
        1 => tool_use.is_some(),
        _ => tool_use >= Some(SHORTEST_CLEARED.start() + reading - 2),
    }
}

/// The readings that an endpoint's reports have not ruled out. By default that is all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct KeepReadings(u32);

impl Default for KeepReadings {
    fn default() -> Self {
        Self::such_that(|_| true)
    }
}

impl KeepReadings {
    fn such_that(holds: impl Fn(usize) -> bool) -> Self {
        Self((0..READINGS).filter(|reading| holds(*reading)).map(|reading| 1 << reading).sum())
    }

    fn has(self, reading: usize) -> bool {
        self.0 >> reading & 1 == 1
    }

    fn each(self) -> impl Iterator<Item = usize> {
        (0..READINGS).filter(move |reading| self.has(*reading))
    }

    /// The least `keep` that clears nothing past the first `frontier` uses, on any of these readings.
    pub(crate) fn keep(self, uses: &[ToolUse], frontier: usize) -> (usize, ExpectedClearing) {
        let (before, after) = uses.split_at(frontier.min(uses.len()));
        let counted = |reading: usize, uses: &[ToolUse]| uses.iter().filter(|each| counts(reading, **each)).count();
        let keep = self.each().map(|reading| counted(reading, after)).max().unwrap_or(after.len());
        let cleared = |reading: usize, uses: &[ToolUse], keep: usize| {
            let counted = uses.iter().rev().filter(|each| counts(reading, **each));
            counted.skip(keep).flatten().count() as u64
        };
        let meant = std::array::from_fn(|reading| cleared(reading, before, 0));
        let reached = std::array::from_fn(|reading| {
            let kept = (0..uses.len()).rev().filter(|at| counts(reading, uses[*at])).take(keep);
            kept.last().unwrap_or(uses.len())
        });
        let cleared = std::array::from_fn(|reading| cleared(reading, uses, keep));
        (keep, ExpectedClearing { known: self, meant, cleared, reached })
    }
}

/// For each reading, how many results should go and how many will.
#[derive(Clone, Debug)]
pub(crate) struct ExpectedClearing {
    known: KeepReadings,
    meant: [u64; READINGS],
    cleared: [u64; READINGS],
    /// The first tool use that is kept.
    reached: [usize; READINGS],
}

/// What a report of cleared results shows.
pub(crate) struct Shown {
    pub as_meant: bool,
    /// No reading that was still open gives this number.
    pub unforeseen: bool,
    /// What is known now, if it is news.
    pub learned: Option<KeepReadings>,
    /// How many tool uses the clearing has really passed, if the report tells.
    pub reached: Option<usize>,
}

impl ExpectedClearing {
    /// The most results that were meant to go, on any reading.
    pub fn most_meant(&self) -> u64 {
        self.meant[0]
    }

    pub fn compare(&self, reported: u64) -> Shown {
        let fits = |reading: usize| self.cleared[reading] == reported;
        let foreseen = KeepReadings::such_that(|reading| fits(reading) && self.known.has(reading));
        let unforeseen = foreseen.0 == 0;
        let open = if unforeseen { KeepReadings::such_that(fits) } else { foreseen };
        Shown {
            as_meant: open.each().any(|reading| self.meant[reading] == reported),
            unforeseen,
            reached: foreseen.each().map(|reading| self.reached[reading]).min().filter(|_| reported > 0),
            // An endpoint that reports nothing may still clear, so that is no ground for keeping less.
            learned: Some(open).filter(|open| reported > 0 && open.0 != 0 && *open != self.known),
        }
    }
}
