//! What to do about a request, the most pressing first.

use std::fmt;

use super::{Breakdown, Category, Pressure, Signals};

/// Shares mean little in a request smaller than this.
const WORTH_ADVICE_TOKENS: u64 = 1_000;
/// A category dominates when it takes more of the request than this.
const DOMINANT_SHARE: f64 = 0.5;
/// A request is mixed when two categories take this much and none dominates.
const NOTABLE_SHARE: f64 = 0.1;

/// A pattern of work that succeeds less often than it did.
#[derive(Clone, Debug, PartialEq)]
pub struct Decline {
    pub pattern: String,
    pub recent: f64,
    pub baseline: f64,
}

/// A row of the advice table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    SuccessFalling,
    DebuggingNearLimit,
    ToolOutputs,
    RetrievedDocuments,
    History,
    OverThreshold,
    Repetition,
    UnusedFetches,
    PreambleOverCap,
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Mask,
    MaskResolved,
    Compact,
    SelectAndSummarise,
    PartitionIfIndependent,
    PartitionNewWork,
    FixCache,
    NarrowRetrieval,
    Shorten,
    Audit,
}

impl Finding {
    pub fn name(self) -> &'static str {
        match self {
            Self::SuccessFalling => "success_rate_falling",
            Self::DebuggingNearLimit => "debugging_near_limit",
            Self::ToolOutputs => "tool_outputs",
            Self::RetrievedDocuments => "retrieved_documents",
            Self::History => "message_history",
            Self::OverThreshold => "over_threshold",
            Self::Repetition => "repetition",
            Self::UnusedFetches => "unused_fetches",
            Self::PreambleOverCap => "over_cap",
            Self::Mixed => "mixed",
        }
    }

    /// What to do first, and what to do if that is not enough.
    fn remedy(self) -> (&'static [Action], &'static [Action]) {
        use Action::*;
        match self {
            Self::SuccessFalling => (&[Audit], &[]),
            Self::DebuggingNearLimit => (&[MaskResolved], &[]),
            Self::ToolOutputs => (&[Mask], &[Compact]),
            Self::RetrievedDocuments => (&[SelectAndSummarise], &[PartitionIfIndependent]),
            Self::History | Self::OverThreshold => (&[Compact], &[PartitionNewWork]),
            Self::Repetition | Self::UnusedFetches => (&[Mask, Compact], &[NarrowRetrieval]),
            Self::PreambleOverCap => (&[Shorten], &[]),
            Self::Mixed => (&[FixCache], &[Mask, Compact]),
        }
    }
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mask => "mask",
            Self::MaskResolved => "mask resolved output only",
            Self::Compact => "compact",
            Self::SelectAndSummarise => "select and summarise",
            Self::PartitionIfIndependent => "partition, if independent",
            Self::PartitionNewWork => "partition new work",
            Self::FixCache => "fix the cache",
            Self::NarrowRetrieval => "narrow retrieval",
            Self::Shorten => "shorten it",
            Self::Audit => "audit before cutting more",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    pub finding: Finding,
    /// What was seen, with its figures.
    pub detail: String,
    pub first: Vec<Action>,
    pub then: Vec<Action>,
}

impl Advice {
    /// What is left for the caller when masking is already at work.
    pub fn beyond_masking(mut self, breakdown: &Breakdown) -> Option<Self> {
        // Masking and cache care come first for these, and wait only until they pay.
        let in_hand = self.finding == Finding::Mixed
            || (self.finding == Finding::ToolOutputs && over_budget(breakdown, Category::ToolOutputs).is_none());
        if in_hand && breakdown.pressure() == Pressure::Low {
            return None;
        }
        for actions in [&mut self.first, &mut self.then] {
            actions.retain(|action| !matches!(action, Action::Mask | Action::MaskResolved));
        }
        if self.first.is_empty() {
            self.first = std::mem::take(&mut self.then);
        }
        (!self.first.is_empty()).then_some(self)
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |actions: &[Action]| actions.iter().map(|action| action.name()).collect::<Vec<_>>().join(", ");
        write!(f, "{}: {}", self.detail, list(&self.first))?;
        if self.then.is_empty() { Ok(()) } else { write!(f, "; then {}", list(&self.then)) }
    }
}

pub fn advise(breakdown: &Breakdown, signals: &Signals, decline: Option<&Decline>) -> Vec<Advice> {
    let pressure = breakdown.pressure();
    let full = format!("the context is {} full", percent(breakdown.fullness()));
    // What an open investigation may still need is not cut until there is no choice.
    let holding = signals.debugging && pressure != Pressure::Low;
    let may_compact = !holding || pressure == Pressure::Due;
    let heavy = [Category::ToolOutputs, Category::RetrievedDocuments, Category::MessageHistory]
        .map(|category| too_large(breakdown, category));
    let mixed = heavy.iter().all(Option::is_none).then(|| mixed(breakdown)).flatten();
    let [outputs, documents, history] = heavy;
    let over_cap = |category| over_budget(breakdown, category);
    let rows = [
        (Finding::SuccessFalling, decline.map(Decline::to_string)),
        (Finding::DebuggingNearLimit, holding.then(|| format!("{full} and an error is still open"))),
        (Finding::ToolOutputs, outputs.filter(|_| !holding)),
        (Finding::RetrievedDocuments, documents),
        (Finding::History, history.filter(|_| may_compact)),
        (
            Finding::OverThreshold,
            (pressure != Pressure::Low && may_compact).then(|| format!("{full}, so compaction is {}", pressure.name())),
        ),
        (Finding::Repetition, signals.repetition.clone()),
        (Finding::UnusedFetches, signals.unused_fetches.clone()),
        (Finding::PreambleOverCap, over_cap(Category::SystemPrompt)),
        (Finding::PreambleOverCap, over_cap(Category::ToolDefinitions)),
        (Finding::Mixed, mixed.filter(|_| !holding)),
    ];
    let advice = |(finding, detail): (Finding, Option<String>)| {
        let (first, then) = finding.remedy();
        Some(Advice { finding, detail: detail?, first: first.to_vec(), then: then.to_vec() })
    };
    rows.into_iter().filter_map(advice).collect()
}

impl fmt::Display for Decline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (recent, baseline) = (percent(self.recent), percent(self.baseline));
        write!(f, "{} now succeeds {recent} of the time, down from {baseline}", self.pattern)
    }
}

fn over_budget(breakdown: &Breakdown, category: Category) -> Option<String> {
    let (tokens, limit) = (breakdown.tokens(category), breakdown.limit(category)?);
    (tokens > limit).then(|| format!("{}, {tokens} tokens against a budget of {limit}", category.label()))
}

fn too_large(breakdown: &Breakdown, category: Category) -> Option<String> {
    let share = breakdown.share(category);
    let dominates = share > DOMINANT_SHARE && breakdown.total() >= WORTH_ADVICE_TOKENS;
    over_budget(breakdown, category)
        .or_else(|| dominates.then(|| format!("{}, {} of the request", category.label(), percent(share))))
}

fn mixed(breakdown: &Breakdown) -> Option<String> {
    let notable = Category::ALL.into_iter().filter(|category| breakdown.share(*category) >= NOTABLE_SHARE);
    let grows = notable.clone().any(|category| !category.is_preamble());
    (grows && notable.count() >= 2 && breakdown.total() >= WORTH_ADVICE_TOKENS)
        .then(|| "no one part of the conversation dominates".to_owned())
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
