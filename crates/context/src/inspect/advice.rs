//! What to do about a request, the most pressing first.

use std::fmt;

use super::Category::{self, MessageHistory, RetrievedDocuments, SystemPrompt, ToolDefinitions, ToolOutputs};
use super::signals::{repetition, unused_fetches};
use super::{Breakdown, Pressure, Survey};

/// Shares mean little in a request smaller than this.
const WORTH_ADVICE_TOKENS: u64 = 1_000;
/// A category dominates when it takes more of the request than this.
const DOMINANT_SHARE: f64 = 0.5;
/// A request is mixed when two categories take this much and none dominates.
const NOTABLE_SHARE: f64 = 0.1;

/// A row of the advice table.
#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    pub finding: &'static str,
    /// What was seen, with its figures.
    pub detail: String,
    /// What to do first, and what to do if that is not enough.
    pub first: Vec<&'static str>,
    pub then: Vec<&'static str>,
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.detail, self.first.join(", "))?;
        if self.then.is_empty() { Ok(()) } else { write!(f, "; then {}", self.then.join(", ")) }
    }
}

/// `decline` is a pattern of work that succeeds less often than it did, with its rate now and before. Where Forge
/// `masks`, the advice is only what that leaves for the caller to do.
pub fn advise(
    survey: &Survey<'_>,
    breakdown: &Breakdown,
    decline: Option<(String, f64, f64)>,
    masks: bool,
) -> Vec<Advice> {
    let mut rows = Vec::new();
    let mut row = |finding, detail: Option<String>, first: &[&'static str], then: &[&'static str]| {
        let left = |actions: &[&'static str]| {
            Vec::from_iter(actions.iter().copied().filter(|it| !(masks && it.starts_with("mask"))))
        };
        let mut steps = [first, then].map(left).into_iter().filter(|actions| !actions.is_empty());
        if let Some((detail, first)) = detail.zip(steps.next()) {
            rows.push(Advice { finding, detail, first, then: steps.next().unwrap_or_default() });
        }
    };
    let (pressure, full) = (breakdown.pressure(), format!("the context is {} full", percent(breakdown.fullness())));
    // What an open investigation may still need is not cut until there is no choice.
    let holding = survey.debugging() && pressure != Pressure::Low;
    let may_compact = !holding || pressure == Pressure::Due;
    // Masking and cache care come first for tool outputs and for a mixed request, and wait only until they pay.
    let in_hand = masks && pressure == Pressure::Low;
    let heavy = [ToolOutputs, RetrievedDocuments, MessageHistory].map(|category| too_large(breakdown, category));
    let is_mixed = heavy.iter().all(Option::is_none) && is_mixed(breakdown) && !holding && !in_hand;
    let [outputs, documents, history] = heavy;
    let outputs = if in_hand { over_budget(breakdown, ToolOutputs) } else { outputs.filter(|_| !holding) };
    let falling = decline.map(|(pattern, now, before)| {
        format!("{pattern} now succeeds {} of the time, down from {}", percent(now), percent(before))
    });
    let open_error = holding.then(|| format!("{full} and an error is still open"));
    let due = (pressure != Pressure::Low && may_compact).then(|| format!("{full}, so compaction is {pressure}"));
    let mixed = is_mixed.then(|| "no one part of the conversation dominates".to_owned());

    row("success_rate_falling", falling, &["audit before cutting more"], &[]);
    row("debugging_near_limit", open_error, &["mask resolved output only"], &[]);
    row("tool_outputs", outputs, &["mask"], &["compact"]);
    row("retrieved_documents", documents, &["select and summarise"], &["partition, if independent"]);
    row("message_history", history.filter(|_| may_compact), &["compact"], &["partition new work"]);
    row("over_threshold", due, &["compact"], &["partition new work"]);
    row("repetition", repetition(survey), &["mask", "compact"], &["narrow retrieval"]);
    row("unused_fetches", unused_fetches(survey), &["mask", "compact"], &["narrow retrieval"]);
    row("over_cap", over_budget(breakdown, SystemPrompt), &["shorten it"], &[]);
    row("over_cap", over_budget(breakdown, ToolDefinitions), &["shorten it"], &[]);
    row("mixed", mixed, &["fix the cache"], &["mask", "compact"]);
    rows
}

fn label(category: Category) -> String {
    category.as_str().replace('_', " ")
}

fn over_budget(breakdown: &Breakdown, category: Category) -> Option<String> {
    let (tokens, limit) = (breakdown.tokens(category), breakdown.limit(category)?);
    (tokens > limit).then(|| format!("{}, {tokens} tokens against a budget of {limit}", label(category)))
}

fn too_large(breakdown: &Breakdown, category: Category) -> Option<String> {
    let share = breakdown.share(category);
    let dominates = share > DOMINANT_SHARE && breakdown.total() >= WORTH_ADVICE_TOKENS;
    over_budget(breakdown, category)
        .or_else(|| dominates.then(|| format!("{}, {} of the request", label(category), percent(share))))
}

fn is_mixed(breakdown: &Breakdown) -> bool {
    let notable = Category::ALL.into_iter().filter(|category| breakdown.share(*category) >= NOTABLE_SHARE);
    let grows = notable.clone().any(|category| category > ToolDefinitions);
    grows && notable.count() >= 2 && breakdown.total() >= WORTH_ADVICE_TOKENS
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
