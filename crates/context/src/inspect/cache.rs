//! Two requests side by side: whether one goes on from the other, and what the provider is expected to read of it.

use std::collections::HashSet;
use std::time::Duration;

use forge_models::{Tokens, Usage};
use forge_wire::{Role, Ttl};

use super::changes::changes;
use super::{Earlier, Miss, Survey, classify};
use crate::cache::{Cache, Matching};

/// The share of the prompt that a healthy conversation reads from the cache.
pub const TARGET_HIT_RATE: f64 = 0.7;

/// A call that goes on from another.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    pub miss: Option<Miss>,
    /// As reported if it was, else as expected.
    pub usage: Usage,
}

/// For two requests that were `pause` apart, and whose usage is not known.
pub fn diagnose(before: &Survey<'_>, after: &Survey<'_>, pause: Duration) -> Diagnosis {
    let conversation = &before.conversation;
    let (matching, mut cache) = (Matching::of(conversation, before.model), Cache::default());
    cache.send(conversation, matching, &matching.stored_at(conversation, &conversation.breakpoints), 0);
    cache.age(conversation, pause.as_secs(), 0);
    let (places, edits): (Vec<_>, _) = changes(before, after).into_iter().unzip();
    let lost = match places.first().copied() {
        _ if (&before.model.name, &before.model.provider) != (&after.model.name, &after.model.provider) => 0,
        Some(at) => cache.reach_before(matching, at),
        None => cache.reach(),
    };
    let read = Tokens(before.parts[..lost].iter().map(|part| part.tokens).sum()).min(Tokens(after.tokens()));
    let usage = expected(after, if read < before.model.min_cacheable { Tokens::ZERO } else { read });
    let lifetime = Some(matching.lifetime(&conversation.breakpoints));
    let earlier = Earlier { model: before.model, usage: expected(before, Tokens::ZERO), gap: pause, lifetime };
    Diagnosis { miss: classify(&earlier, after.model, &usage, || Some(edits)), usage }
}

/// The bill for a request of which so much is read from the cache.
fn expected(survey: &Survey<'_>, cache_read: Tokens) -> Usage {
    let (marks, mut usage) = (&survey.conversation.breakpoints, Usage { cache_read, ..Usage::default() });
    let stored = match Matching::of(&survey.conversation, survey.model) {
        Matching::Breakpoints => marks.last().map_or(0, |mark| mark.block + 1),
        Matching::Prefix { .. } => survey.parts.len(),
    };
    let written = Tokens(survey.parts.iter().take(stored).map(|part| part.tokens).sum()) - cache_read;
    let is_long = marks.last().is_some_and(|mark| mark.ttl == Ttl::Long);
    *if is_long { &mut usage.cache_write_long } else { &mut usage.cache_write_short } = written;
    Usage { input: Tokens(survey.tokens()) - usage.prompt(), ..usage }
}

/// Whether `after` is a later request of the conversation that `before` belongs to, whatever was edited between them.
pub fn continues(before: &Survey<'_>, after: &Survey<'_>) -> bool {
    let later: HashSet<u64> = after.parts.iter().map(|part| part.facts.digest).collect();
    let said = |role| before.parts.iter().filter(move |part| part.block.role == role);
    let kept = |role| said(role).filter(|part| later.contains(&part.facts.digest)).count();
    match before.request.turns() {
        0 => after.request.turns() <= 1 && kept(Role::User) == said(Role::User).count(),
        turns => turns <= after.request.turns() && 2 * kept(Role::Assistant) > said(Role::Assistant).count(),
    }
}
