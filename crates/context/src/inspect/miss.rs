//! The one test of whether a call missed the cache, why, and at what cost. It needs no request.

use std::time::Duration;

use forge_models::{Model, Tokens, Usage, Usd, Vendor};
use serde::{Deserialize, Serialize};

use super::{Cause, CauseKind};
use crate::cache::lifetimes;

/// Providers cache in steps and leave the last few tokens out, so counts this close together agree.
pub const SLACK: Tokens = Tokens(512);
/// A prompt below this share of the last one has had its history replaced.
const KEPT_SHARE: f64 = 0.9;

/// The call that a later one goes on from.
#[derive(Clone, Copy, Debug)]
pub struct Earlier<'a> {
    pub model: &'a Model,
    pub usage: Usage,
    /// From its prompt's last use, which may be a keep-alive, to the later call.
    pub gap: Duration,
    /// If it is not known, it is the one that was billed.
    pub lifetime: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Miss {
    /// Mending the first uncovers the next. There is at least one.
    pub causes: Vec<Cause>,
    /// Billed again where a working cache would have served them.
    pub tokens: Tokens,
    /// Over the price of reading them. `None` for an unpriced model.
    pub cost: Option<Usd>,
}

impl Miss {
    pub fn has(&self, kind: CauseKind) -> bool {
        self.causes.iter().any(|cause| cause.kind == kind)
    }
}

/// How long a prompt that was billed so stays cached. `None` if the bill does not show it.
pub fn billed_lifetime(model: &Model, usage: &Usage) -> Option<Duration> {
    let is_long = usage.cache_write_long > Tokens::ZERO && usage.cache_write_short == Tokens::ZERO;
    let is_shown = model.vendor != Vendor::Anthropic || usage.cache_write() > Tokens::ZERO;
    is_shown.then(|| Duration::from_secs(lifetimes(model)[usize::from(is_long)]))
}

/// `changes` is asked only after a miss. It gives what changed between the requests, or `None` if they are not known.
pub fn classify(
    earlier: &Earlier<'_>,
    model: &Model,
    usage: &Usage,
    changes: impl FnOnce() -> Option<Vec<Cause>>,
) -> Option<Miss> {
    let (before, prompt) = (&earlier.usage, usage.prompt());
    let is_unused = |usage: &Usage| usage.input == usage.prompt();
    // Anthropic caches nothing after the last breakpoint.
    let uncached =
        if earlier.model.vendor == Vendor::Anthropic && !is_unused(before) { before.input } else { Tokens::ZERO };
    let reusable = (before.prompt() - uncached).min(prompt);
    let tokens = reusable - usage.cache_read;
    let cost = model.price.map(|price| {
        let (price, unread) = (price.at(prompt), Usage { cache_read: Tokens::ZERO, output: Tokens::ZERO, ..*usage });
        price.base_cost(&unread).times(tokens.as_f64() / unread.prompt().as_f64().max(1.0))
            - price.cache_read.of(tokens)
    });
    let has_no_cache = is_unused(before) && is_unused(usage) && cost.is_none_or(|cost| cost <= Usd::ZERO);
    if tokens <= SLACK || reusable < model.min_cacheable || has_no_cache {
        return None;
    }

    let (mut causes, was, changes) = (Vec::new(), earlier.model, changes());
    if changes.is_none() && prompt < before.prompt().times(KEPT_SHARE) {
        return None;
    }
    if was.name != model.name || was.provider != model.provider {
        causes.push(Cause::new(CauseKind::ModelSwitch, format!("a model switch, from {} to {}", was.id, model.id)));
    }
    let shortest = Duration::from_secs(lifetimes(was)[0]);
    let lifetime = earlier.lifetime.or_else(|| billed_lifetime(was, before)).unwrap_or(shortest);
    if earlier.gap > lifetime {
        let [pause, lifetime] = [earlier.gap, lifetime].map(in_words);
        causes.push(Cause::new(CauseKind::Expired, format!("a pause of {pause} outlasted the cache's {lifetime}")));
    }
    let unexplained = match changes {
        Some(_) => "the request extends the last one, yet it was not read back",
        None => "no pause or switch explains it: the tools or the system prompt changed, or the provider lost it",
    };
    for cause in changes.into_iter().flatten() {
        // Forge masks when the cache is lost anyway.
        if causes.iter().all(|known| known.kind != cause.kind && cause.kind != CauseKind::Masking) {
            causes.push(cause);
        }
    }
    if model.vendor == Vendor::Anthropic && is_unused(before) && is_unused(usage) {
        causes.push(Cause::new(CauseKind::NoBreakpoints, "the requests set no `cache_control`, so nothing is cached"));
    }
    causes.extend(causes.is_empty().then(|| Cause::new(CauseKind::Unexplained, unexplained)));
    Some(Miss { causes, tokens, cost })
}

fn in_words(length: Duration) -> String {
    match length.as_secs() {
        seconds @ ..600 if seconds % 60 != 0 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds.div_ceil(60)),
        seconds => format!("{} h", seconds / 3600),
    }
}
