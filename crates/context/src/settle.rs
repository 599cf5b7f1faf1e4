//! Learns from what the provider reported of a call, and estimates what the call saved.
//!
//! [`settle`] sets the [`Forecast`] against what was [`Reported`], and gives what is [`Settled`].

use forge_models::{Model, Tokens, Usage, Usd};
use forge_wire::Ttl;

use crate::{
    KeepReadings, Levers, State,
    keep::ExpectedClearing,
    life::{Fetched, Seen, cached},
    sizes::{Bill, Rates, Scale},
    state::Binding,
    surprises::{Found, fell_short},
};

/// A reported prompt that is this many times larger or smaller than the estimate teaches nothing.
const IMPLAUSIBLE: f64 = 5.0;

/// What a call is expected to be billed, with Forge and without.
#[derive(Clone, Debug, Default)]
pub struct Forecast {
    /// The prompt as it is sent. It has no output.
    pub usage: Usage,
    /// The same as the client sent it; nothing if the call would not have been made.
    pub plain_usage: Usage,
    /// The last reply only fetched hidden results, so this call would not have been made without Forge.
    pub extra_call: bool,
    /// The agent would have compacted before it sent so long a prompt.
    pub(crate) outgrown: bool,
    pub(crate) bills: Bills,
    /// The same if the cache turns out not to have expired.
    pub(crate) if_warm: Option<Bills>,
    /// Forge's count of the tools and the system prompt, which other conversations may have cached.
    pub(crate) head: f64,
    pub(crate) gap: u64,
    /// The hash of the id of the model that was asked for.
    pub(crate) asked: u64,
    /// The prompt is the last one with blocks added.
    pub(crate) appended: bool,
    pub(crate) added_key: bool,
    pub(crate) clearing: Option<ExpectedClearing>,
    /// Forge added the only breakpoints in the messages.
    pub(crate) added_caching: bool,
    /// The saving that was expected, by which the account is corrected.
    pub(crate) credited: f64,
    /// All but what the report will tell.
    pub(crate) seen: Seen,
    pub(crate) fetched: Vec<Fetched>,
}

/// One call's prompt, billed three ways.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bills {
    pub sent: Bill,
    /// With nothing hidden, but cached as Forge caches it.
    pub unmasked: Bill,
    /// As the client sent it.
    pub own: Bill,
}

/// What the provider said of a call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reported<'a> {
    pub usage: Usage,
    /// The tool uses that `applied_edits` says were cleared: zero if a whole response had no such edit, and none if
    /// the response was not seen to its end.
    pub cleared_tool_uses: Option<u64>,
    /// The model that the response names, whether or not it has a price.
    pub answered_by: Option<&'a Model>,
}

/// The outcome of a call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settled {
    /// An estimate against the client's own request: negative for a loss, and none for a model with no price.
    pub saved: Option<Usd>,
    /// The same, by what earned it.
    pub by: Levers,
    pub(crate) seen: Seen,
    pub(crate) fetched: Vec<Fetched>,
    /// News of the endpoint's clearing, for [`CallContext::keep_readings`](crate::CallContext) in every later call there.
    pub keep_readings: Option<KeepReadings>,
    /// What stood down and why, for the user.
    pub notices: Vec<String>,
}

impl Forecast {
    /// The outcome of a call whose usage never came.
    pub fn unreported(&self, model: &Model) -> Settled {
        let saved = self.saved(model);
        Settled { saved, by: Levers { masking: saved.unwrap_or_default(), ..Levers::default() }, ..Settled::default() }
    }

    /// The saving if the call goes as expected.
    pub fn saved(&self, model: &Model) -> Option<Usd> {
        let plain = if self.outgrown { &self.usage } else { &self.plain_usage };
        model.price.map(|price| price.cost(plain) - price.cost(&self.usage))
    }
}

/// Learns from one call's report. `state` and `forecast` are those of its plan, and `model` is the one that is billed.
pub fn settle(state: &mut State, forecast: &Forecast, model: &Model, reported: &Reported<'_>) -> Settled {
    let (usage, mut settled) = (reported.usage, Settled::default());
    if let Some(answered) = reported.answered_by {
        state.observed.answered = Some((forecast.asked, Binding::of(answered)));
    }
    if usage.prompt() == Tokens::ZERO {
        return Settled { saved: model.price.map(|_| Usd::ZERO), ..settled };
    }
    let clearing = forecast.clearing.as_ref().zip(reported.cleared_tool_uses);
    let cleared =
        clearing.is_none_or(|(clearing, count)| clearing.check(count, forecast.seen.edited, state, &mut settled));
    let (counted, prompt) = (forecast.bills.sent.total(), usage.prompt().as_f64());
    let plausible = (prompt / IMPLAUSIBLE..=prompt * IMPLAUSIBLE).contains(&(counted * model.token_ratio));
    if cleared && plausible {
        state.calibration.record(counted, prompt, forecast.appended);
    }
    let scale = state.calibration.scale(model);
    let found = match cleared {
        true if plausible => state.observed.check_cache(forecast, scale, &usage, &mut settled.notices),
        false if fell_short(forecast, scale, &usage) => Found::BrokenByForge,
        _ => Found::Missed,
    };
    // The preamble is best measured beside few messages, so after the first call only its changes are added.
    let (known, head) = state.preamble;
    let preamble = if known > 0.0 { known + (forecast.head - head) * scale.ratio } else { scale.prefix(forecast.head) };
    state.preamble = (preamble.max(0.0).round(), forecast.head);
    if forecast.bills.sent.0[0] == 0.0 || fell_short(forecast, scale, &usage) {
        state.shared = usage.cache_read.min(Tokens(preamble as u64));
    }
    let (shared, fetching) = (usage.cache_read.min(state.shared), std::mem::replace(&mut state.reply, usage.output));
    let bills = if let Found::StillWarm(bills) = found { bills } else { forecast.bills };
    // What the sent prompt cost, and another in its place. Two estimates err alike, so both are taken where they hold.
    let against = |other: Bill| {
        let (sent, other) = match found {
            // The reply that asked for the re-fetch is the extra output, and this call's own is not.
            _ if forecast.extra_call => return (Usage { output: fetching, ..usage }, Usage::default()),
            _ if other == bills.sent => (usage, usage),
            Found::AsExpected | Found::StillWarm(_) => {
                (reading(bills.sent.usage(scale), shared), reading(other.usage(scale), shared))
            }
            Found::BrokenByForge | Found::ResumedLater => (usage, reading(other.usage(scale), shared)),
            Found::Missed if !cleared => (usage, usage),
            Found::Missed => (usage, missed_too(forecast, other, scale, &usage)),
        };
        (Usage { output: usage.output, ..sent }, Usage { output: usage.output, ..other })
    };
    let (rates, (sent, own)) = (Rates::of(model.price.as_ref()), against(bills.own));
    state.account.saved += rates.cost(&own) - rates.cost(&sent) - forecast.credited;
    settled.fetched.clone_from(&forecast.fetched);
    settled.seen = Seen {
        own: (!forecast.extra_call).then_some(own),
        hidden: (bills.own.total() - bills.sent.total()) * scale.ratio,
        preamble: state.preamble.0,
        shared: state.shared.as_f64(),
        lifetime: if state.observed.is_uncached() { 0 } else { forecast.seen.lifetime },
        ..forecast.seen
    };
    let Some(price) = model.price else { return settled };
    let saving = |(sent, other): (Usage, Usage)| price.cost(&other) - price.cost(&sent);
    let (saved, masking) = (saving((sent, own)), saving(against(bills.unmasked)));
    Settled { saved: Some(saved), by: Levers { masking, cache: saved - masking, ..Levers::default() }, ..settled }
}

/// The same prompt, had it read at least `tokens`: what the user's other sessions keep cached is read with Forge or without.
fn reading(mut usage: Usage, tokens: Tokens) -> Usage {
    for bucket in [&mut usage.cache_write_long, &mut usage.cache_write_short] {
        let moved = (*bucket).min(Tokens(tokens.0.saturating_sub(usage.cache_read.0)));
        (*bucket, usage.cache_read) = (*bucket - moved, usage.cache_read + moved);
    }
    usage
}

/// Another prompt, had it read no more from the cache than this one did.
fn missed_too(forecast: &Forecast, other: Bill, scale: Scale, usage: &Usage) -> Usage {
    let plain = other.usage(scale);
    let difference = (other.total() - forecast.bills.sent.total()) * scale.ratio;
    let prompt = Tokens((usage.prompt().as_f64() + difference).round() as u64);
    if forecast.added_caching && plain.input == plain.prompt() {
        return Usage { input: prompt, ..Usage::default() };
    }
    let cache_read = usage.cache_read.min(prompt);
    let input = if usage.cache_write() == Tokens::ZERO { prompt } else { usage.input }.min(prompt - cache_read);
    let ttl = if plain.cache_write_long > Tokens::ZERO { Ttl::Long } else { Ttl::Short };
    Usage { input, ..cached(cache_read, prompt - cache_read - input, ttl) }
}
