//! What broke the cache between two requests, and what that cost.

use std::collections::HashSet;
use std::time::Duration;

use forge_models::{Tokens, Usage, Usd};
use forge_wire::{Role, Ttl};

use super::changes::changes;
use super::{Cause, CauseKind, Survey};
use crate::cache::{Cache, Matching};

/// The share of the prompt that a healthy conversation reads from the cache.
pub const TARGET_HIT_RATE: f64 = 0.7;
/// A call that reads this share of the last call's prompt had a working cache.
const INTACT_SHARE: f64 = 0.9;

/// What is known of two calls besides their requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observed {
    pub pause: Option<Duration>,
    /// As the provider reported it for the earlier and the later call.
    pub usage: Option<(Usage, Usage)>,
    /// Forge masked a batch in the later call.
    pub masked: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Miss {
    /// In cache order: mending the first uncovers the next.
    pub causes: Vec<Cause>,
    /// Billed again where a working cache would have served them.
    pub tokens: Tokens,
    /// Over the price of reading them. `None` for an unpriced model.
    pub cost: Option<Usd>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    pub miss: Option<Miss>,
    /// What the later call read from the cache: as reported if it was, else as expected.
    pub read: Tokens,
    pub prompt: Tokens,
}

pub fn diagnose(before: &Survey<'_>, after: &Survey<'_>, observed: Observed) -> Diagnosis {
    let mut found = changes(before, after);
    found.extend(conditions(before, after, observed));
    found.sort_by_key(|(at, _)| *at);
    let (reusable, read, prompt) = match observed.usage {
        Some((earlier, later)) => (earlier.prompt().min(later.prompt()), later.cache_read, later.prompt()),
        None => {
            let reusable = Tokens(before.tokens().min(after.tokens()));
            (reusable, found.first().map_or(reusable, |(at, _)| readable(before, *at)), Tokens(after.tokens()))
        }
    };
    let mut causes: Vec<Cause> = Vec::new();
    for (_, cause) in found {
        if causes.iter().all(|known| known.kind != cause.kind) {
            causes.push(cause);
        }
    }
    if observed.usage.is_some() {
        // The gateway adds the breakpoints that a client lacks.
        causes.retain(|cause| {
            cause.kind != CauseKind::NoBreakpoints || observed.usage.is_some_and(|(_, later)| later.input == prompt)
        });
        if read >= reusable.times(INTACT_SHARE) || reusable < after.model.min_cacheable {
            causes.clear();
        } else if observed.masked && causes.is_empty() {
            causes.push(Cause::new(CauseKind::Masking, "Forge masked a batch of old results"));
        } else if causes.is_empty() {
            causes
                .push(Cause::new(CauseKind::Unexplained, "the request extends the last one, yet it was not read back"));
        }
    }
    let tokens = reusable - read;
    let miss = (!causes.is_empty()).then(|| Miss { causes, tokens, cost: cost(after, tokens, prompt, observed) });
    Diagnosis { miss, read: read.min(prompt), prompt }
}

/// Whether `after` is a later request of the conversation that `before` belongs to, whatever was edited between them.
pub fn continues(before: &Survey<'_>, after: &Survey<'_>) -> bool {
    let later: HashSet<u64> = after.parts.iter().map(|part| part.facts.digest).collect();
    let said = |role| {
        before.parts.iter().filter(move |part| part.block.role == role).map(|part| later.contains(&part.facts.digest))
    };
    match before.request.turns() {
        0 => after.request.turns() <= 1 && said(Role::User).all(|kept| kept),
        turns => {
            turns <= after.request.turns()
                && 2 * said(Role::Assistant).filter(|kept| *kept).count() > said(Role::Assistant).count()
        }
    }
}

/// Causes that are not in the prompt. Missing breakpoints are named last.
fn conditions(before: &Survey<'_>, after: &Survey<'_>, observed: Observed) -> impl Iterator<Item = (usize, Cause)> {
    let (was, is) = (before.model, after.model);
    let switched = (was.name != is.name || was.provider != is.provider)
        .then(|| Cause::new(CauseKind::ModelSwitch, format!("a model switch, from {:?} to {:?}", was.id, is.id)));
    let (conversation, (matching, mut cache)) = (&before.conversation, cached(before));
    // The gateway may have asked for another lifetime than the client did, and the bill shows which.
    let lifetime = match observed.usage.filter(|_| matching == Matching::Breakpoints) {
        Some((earlier, _)) if earlier.cache_write_short > Tokens::ZERO => Ttl::Short.duration(),
        Some((earlier, _)) if earlier.cache_write_long > Tokens::ZERO => Ttl::Long.duration(),
        _ => matching.lifetime(&conversation.breakpoints),
    };
    let expired = observed.pause.filter(|pause| *pause > lifetime).map(|pause| {
        let (pause, minutes) = (pause.as_secs(), lifetime.as_secs() / 60);
        cache.age(conversation, pause, 0);
        let detail = format!("a pause of {pause} s outlasted the cache's {minutes} minutes");
        (cache.reach(), Cause::new(CauseKind::Expired, detail))
    });
    let no_marks = conversation.breakpoints.is_empty() && after.conversation.breakpoints.is_empty();
    let unmarked = (matching == Matching::Breakpoints && no_marks)
        .then(|| Cause::new(CauseKind::NoBreakpoints, "the requests set no `cache_control`, so nothing is cached"));
    [switched.map(|cause| (0, cause)), expired, unmarked.map(|cause| (usize::MAX, cause))].into_iter().flatten()
}

/// What the provider holds once it has had this request, at time zero.
fn cached(survey: &Survey<'_>) -> (Matching, Cache) {
    let (conversation, mut cache) = (&survey.conversation, Cache::default());
    let matching = Matching::of(conversation, survey.model);
    cache.send(conversation, matching, &matching.stored_at(conversation, &conversation.breakpoints), 0);
    (matching, cache)
}

/// What can still be read of `before` when its block `lost` has changed.
fn readable(before: &Survey<'_>, lost: usize) -> Tokens {
    let (matching, cache) = cached(before);
    let tokens = Tokens(before.parts[..cache.reach_before(matching, lost)].iter().map(|part| part.tokens).sum());
    if tokens < before.model.min_cacheable { Tokens::ZERO } else { tokens }
}

fn cost(after: &Survey<'_>, tokens: Tokens, prompt: Tokens, observed: Observed) -> Option<Usd> {
    let price = after.model.price?.at(prompt);
    let rate = match observed.usage {
        Some((_, usage)) if usage.cache_write() == Tokens::ZERO => price.input,
        Some((_, usage)) if usage.cache_write_long > usage.cache_write_short => price.cache_write_long,
        None if after.request.breakpoints().last().is_some_and(|mark| mark.ttl == Ttl::Long) => price.cache_write_long,
        _ => price.cache_write_short,
    };
    Some(rate.of(tokens) - price.cache_read.of(tokens))
}
