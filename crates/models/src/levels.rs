//! The scales on which work and models are placed.

crate::choice! {
    /// How much model a unit of work needs.
    #[derive(Default)]
    Tier "a tier" { Light = "light", #[default] Standard = "standard", Heavy = "heavy" }
}

crate::choice! {
    /// How hard a model is asked to think, least first. [`Model::efforts`](crate::Model) says which levels it takes.
    Effort "an effort" {
        None = "none", Minimal = "minimal", Low = "low", Medium = "medium", High = "high", XHigh = "xhigh", Max = "max"
    }
}

crate::choice! {
    /// What a model may be good at.
    Skill {
        Coding = "coding", Debugging = "debugging", Research = "research", Reasoning = "reasoning", Speed = "speed",
        LongContext = "long_context", Instruction = "instruction"
    }
}

/// From 0 to 100 for each [`Skill`], in their order. The built-in ones are model-labelled estimates, not measurements.
pub type Scores = [u8; Skill::ALL.len()];

impl Tier {
    pub fn above(self) -> Option<Self> {
        Self::ALL.into_iter().find(|tier| *tier > self)
    }
}
