//! Tells which results the agent reads again after a summary, where the way in sees results.

use forge_models::Tokens;
use serde::{Deserialize, Serialize};

/// How many results are remembered, and in how many bits each.
const KNOWN: usize = 320;
const MARK_BITS: u32 = 20;

/// A tool result that a call is the first to carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fetched {
    /// The same for the same text, or none if the text is too slight to have been missed.
    pub hash: Option<u32>,
    pub tokens: Tokens,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Rereads {
    /// The oldest first.
    known: Vec<u32>,
    /// So many of them were lost to a summary that Forge asked for.
    lost: usize,
}

impl Rereads {
    /// Whether the way in has shown any result.
    pub fn are_seen(&self) -> bool {
        !self.known.is_empty()
    }

    pub fn summarise(&mut self) {
        self.lost = self.known.len();
    }

    /// Takes in a result, and says whether it is one of those.
    pub fn is_again(&mut self, result: &Fetched) -> bool {
        let Some(mark) = result.hash.map(|hash| hash % (1 << MARK_BITS)) else { return false };
        let earlier = self.known.iter().position(|known| *known == mark);
        let is_again = earlier.is_some_and(|at| at < self.lost);
        if let Some(at) = earlier.or((self.known.len() >= KNOWN).then_some(0)) {
            self.known.remove(at);
            self.lost -= usize::from(at < self.lost);
        }
        self.known.push(mark);
        is_again
    }
}
