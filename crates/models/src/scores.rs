//! What a model is good at.

use serde::{Deserialize, Serialize};

/// Seven scores from 0 to 100. The built-in ones are model-labelled estimates, not measurements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scores {
    pub coding: u8,
    pub debugging: u8,
    pub research: u8,
    pub reasoning: u8,
    pub speed: u8,
    pub long_context: u8,
    pub instruction: u8,
}

impl Scores {
    /// For a model that nothing is known about.
    pub const NEUTRAL: Self = Self::new([50; 7]);

    /// In the order of the fields.
    pub const fn new(scores: [u8; 7]) -> Self {
        let [coding, debugging, research, reasoning, speed, long_context, instruction] = scores;
        Self { coding, debugging, research, reasoning, speed, long_context, instruction }
    }
}

/// The scores that a user set for a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScoreOverride {
    pub coding: Option<u8>,
    pub debugging: Option<u8>,
    pub research: Option<u8>,
    pub reasoning: Option<u8>,
    pub speed: Option<u8>,
    pub long_context: Option<u8>,
    pub instruction: Option<u8>,
}

impl ScoreOverride {
    pub(crate) fn over(&self, known: Scores) -> Scores {
        Scores {
            coding: self.coding.unwrap_or(known.coding),
            debugging: self.debugging.unwrap_or(known.debugging),
            research: self.research.unwrap_or(known.research),
            reasoning: self.reasoning.unwrap_or(known.reasoning),
            speed: self.speed.unwrap_or(known.speed),
            long_context: self.long_context.unwrap_or(known.long_context),
            instruction: self.instruction.unwrap_or(known.instruction),
        }
    }
}
