//! What the `keep` of the provider's clearing counts. That is undocumented, so it is learned for each endpoint.
//!
//! On one reading it counts every tool use. On the others it counts only those that could be cleared: the tool is not
//! excluded, and the result is not very short.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{Settled, State, Technique, surprises::PATIENCE};

/// The shortest result that is cleared has this many characters, unless there is no such limit.
pub(crate) const SHORTEST_CLEARED: RangeInclusive<usize> = 48..=64;
const READINGS: usize = 2 + (*SHORTEST_CLEARED.end() - *SHORTEST_CLEARED.start() + 1);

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

    fn each(self) -> impl Iterator<Item = usize> {
        (0..READINGS).filter(move |reading| self.0 >> reading & 1 == 1)
    }
}

/// A clearing as it is asked for, and as each reading would carry it out.
#[derive(Clone, Debug)]
pub(crate) struct ExpectedClearing {
    known: KeepReadings,
    /// For each tool use the characters in its result, or none if its tool is excluded.
    uses: Vec<Option<usize>>,
    frontier: usize,
    /// The least that clears nothing past the first `frontier` uses, on any known reading.
    pub keep: usize,
}

impl ExpectedClearing {
    pub fn new(known: KeepReadings, uses: Vec<Option<usize>>, frontier: usize) -> Self {
        let all = Self { known, keep: uses.len().saturating_sub(frontier), uses, frontier };
        let keep = known.each().map(|reading| all.counted(reading).filter(|at| *at >= frontier).count()).max();
        Self { keep: keep.unwrap_or(all.keep), ..all }
    }

    fn counted(&self, reading: usize) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.uses.len()).filter(move |at| match reading {
            0 => true,
            1 => self.uses[*at].is_some(),
            _ => self.uses[*at] >= Some(SHORTEST_CLEARED.start() + reading - 2),
        })
    }

    /// Compares the `reported` number of cleared results with what was meant, and says whether the prompt was shortened
    /// as planned. `is_new` is whether this call moved the frontier.
    pub fn check(&self, reported: u64, is_new: bool, state: &mut State, settled: &mut Settled) -> bool {
        let first_kept = |reading| self.counted(reading).rev().take(self.keep).last().unwrap_or(self.uses.len());
        let cleared =
            |reading, end| self.counted(reading).filter(|at| *at < end && self.uses[*at].is_some()).count() as u64;
        let fitting = KeepReadings::such_that(|reading| cleared(reading, first_kept(reading)) == reported);
        let foreseen = KeepReadings(fitting.0 & self.known.0);
        let open = if foreseen.0 == 0 { fitting } else { foreseen };
        let as_meant = open.each().any(|reading| cleared(reading, self.frontier) == reported);
        // An endpoint that reports nothing may still clear, so that is no ground for keeping less.
        settled.keep_readings = Some(open).filter(|open| reported > 0 && open.0 != 0 && *open != self.known);
        // The cache now holds the prompt as the provider cleared it, and going on to what was meant would rewrite that.
        if reported > 0 && !as_meant && is_new {
            state.clearing.calls = foreseen.each().map(first_kept).fold(state.clearing.calls, usize::min);
        }
        let (observed, meant) = (&mut state.observed, cleared(0, self.frontier));
        observed.misclearings = if foreseen.0 == 0 { observed.misclearings + 1 } else { 0 };
        if reported > meant && settled.keep_readings.is_none() || observed.misclearings >= PATIENCE {
            let why = format!("the provider cleared {reported} results where {meant} were meant");
            settled.notices.extend(Technique::Clearing.stand_down(&mut observed.stood_down, &why));
        }
        as_meant
    }
}
