//! A finished prompt, and the account of what went into it.

use forge_models::{Tokens, choice};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prompt {
    pub text: String,
    /// The sum over the sections, by `o200k_base`.
    pub tokens: Tokens,
    pub budget: Tokens,
    /// In the order of the text, which they cover.
    pub sections: Vec<Section>,
    pub left_out: Vec<LeftOut>,
    pub warnings: Vec<String>,
}

choice! {
    /// How widely a section is shared. Sections come in this order, so that units reuse each other's cached prefix.
    /// Instructions and templates are static.
    Layer { Static = "static", Project = "project", Milestone = "milestone", Slice = "slice", Unit = "unit" }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    pub name: String,
    /// From the project's root.
    pub path: Option<String>,
    pub layer: Layer,
    /// Where it is in the text, in bytes.
    pub range: std::ops::Range<usize>,
    pub tokens: Tokens,
    /// What the whole file would have cost.
    pub source_tokens: Tokens,
    /// What was done to it, in order.
    pub steps: Vec<Step>,
    /// The headings that truncation removed.
    pub dropped: Vec<String>,
}

choice! {
    Step {
        Excerpt = "excerpt",
        Compact = "compact",
        Selected = "selected",
        Distilled = "distilled",
        Compressed = "compressed",
        Truncated = "truncated",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeftOut {
    pub name: String,
    /// From the project's root.
    pub path: String,
    pub reason: Omission,
}

choice! {
    /// A file belongs to a higher inline level, finds no room, or changes after every unit and would break the cache.
    Omission { Level = "level", Budget = "budget", Volatile = "volatile" }
}

/// The end of a layer: a place for a cache breakpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Boundary {
    pub layer: Layer,
    /// Bytes of the text up to here.
    pub offset: usize,
    pub tokens: Tokens,
}

impl Prompt {
    /// At most four, one after each shared layer that has any section.
    pub fn boundaries(&self) -> Vec<Boundary> {
        let mut tokens = Tokens::ZERO;
        let layers =
            self.sections.chunk_by(|a, b| a.layer == b.layer).filter(|sections| sections[0].layer != Layer::Unit);
        let boundary = |sections: &[Section]| {
            tokens += sections.iter().map(|section| section.tokens).sum();
            Boundary { layer: sections[0].layer, offset: sections[sections.len() - 1].range.end, tokens }
        };
        layers.map(boundary).collect()
    }
}
