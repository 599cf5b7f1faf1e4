//! Checks a call against what the provider reported, and estimates what it saved.

use forge_models::{Model, Tokens, Usage, Usd};
use forge_wire::Ttl;

use crate::{
    State, Technique,
    sizes::{Bill, Rates, Scale},
};

/// This many surprises in a row are no accident.
pub(crate) const PATIENCE: u32 = 3;
/// A read below this share of what was expected is a miss.
const SHORTFALL: f64 = 0.5;
/// A read this many tokens above what was expected shows that the cache lived longer than assumed.
const SURPLUS_TOKENS: f64 = 2048.0;

/// A reported prompt that is this many times larger or smaller than the estimate teaches nothing.
const IMPLAUSIBLE: f64 = 5.0;

/// What a call is expected to be billed, with Forge and without.
#[derive(Clone, Debug, Default)]
pub struct Forecast {
    /// The prompt as it is sent. It has no output.
    pub usage: Usage,
    /// The client's own prompt; nothing if the call would not have been made.
    pub plain_usage: Usage,
    /// The last reply did nothing but fetch hidden results, so that this call is an extra one.
    pub extra_call: bool,
    pub(crate) sent: Bill,
    pub(crate) plain: Bill,
    /// The same two if the cache turns out not to have expired.
    pub(crate) if_warm: Option<(Bill, Bill)>,
    /// Forge's count of the tools and the system prompt, which other conversations may have cached.
    pub(crate) head: f64,
    pub(crate) gap: u64,
    /// The prompt is the last one with blocks added.
    pub(crate) appended: bool,
    /// Forge changed something that the last prompt had.
    pub(crate) edited: bool,
    pub(crate) added_key: bool,
    pub(crate) clearing: Option<ExpectedClearing>,
    /// Forge added the only breakpoints in the messages.
    pub(crate) added_caching: bool,
    /// The saving that was expected, by which the account is corrected.
    pub(crate) credited: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ExpectedClearing {
    pub meant: u64,
    /// How many results go if the provider counts `keep` the other way.
    pub otherwise: u64,
}

/// What the provider said of a call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reported {
    pub usage: Usage,
    /// The tool uses that `applied_edits` says were cleared: zero if a whole response had no such edit, and none if
    /// the response was not seen to its end.
    pub cleared_tool_uses: Option<u64>,
}

/// The outcome of a call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settled {
    /// An estimate against the client's own request: negative for a loss, and none for a model with no price.
    pub saved: Option<Usd>,
    /// What stood down and why, for the user.
    pub notices: Vec<String>,
}

impl Forecast {
    /// The saving if the call goes as expected.
    pub fn saved(&self, model: &Model) -> Option<Usd> {
        model.price.map(|price| price.cost(&self.plain_usage) - price.cost(&self.usage))
    }
}

/// Learns from one call's report. `state` and `forecast` are those of its plan.
pub fn settle(state: &mut State, forecast: &Forecast, model: &Model, reported: &Reported) -> Settled {
    let (usage, mut notices) = (reported.usage, Vec::new());
    if usage.prompt() == Tokens::ZERO {
        return Settled { saved: model.price.map(|_| Usd::ZERO), notices };
    }
    let cleared = check_clearing(state, forecast, reported.cleared_tool_uses, &mut notices);
    let (reported, estimated) = (usage.prompt().as_f64(), forecast.sent.total() * model.token_ratio);
    let plausible = (estimated / IMPLAUSIBLE..=estimated * IMPLAUSIBLE).contains(&reported);
    if cleared && plausible {
        state.calibration.record(forecast.sent.total(), reported, forecast.appended);
    }
    let scale = state.calibration.scale(model);
    let found = if plausible { check_cache(state, forecast, scale, &usage, &mut notices) } else { Found::Missed };
    let (sent, plain) = match found {
        _ if forecast.extra_call => (usage, Usage::default()),
        _ if !cleared || forecast.sent == forecast.plain => (usage, usage),
        Found::AsExpected => (forecast.sent.usage(scale), forecast.plain.usage(scale)),
        Found::StillWarm(sent, plain) => (sent.usage(scale), plain.usage(scale)),
        Found::BrokenByForge | Found::ResumedLater => (usage, forecast.plain.usage(scale)),
        Found::Missed => (usage, missed_too(forecast, scale, &usage)),
    };
    let sent = Usage { output: usage.output, ..sent };
    let plain = Usage { output: if forecast.extra_call { Tokens::ZERO } else { usage.output }, ..plain };
    let rates = Rates::of(model.price.as_ref());
    state.account.saved += rates.cost(&plain) - rates.cost(&sent) - forecast.credited;
    Settled { saved: model.price.map(|price| price.cost(&plain) - price.cost(&sent)), notices }
}

/// How the cache behaved.
enum Found {
    AsExpected,
    StillWarm(Bill, Bill),
    /// It missed for a reason that would have held without Forge.
    Missed,
    BrokenByForge,
    /// More of the prompt outlasted an edit than was counted on.
    ResumedLater,
}

fn check_cache(
    state: &mut State,
    forecast: &Forecast,
    scale: Scale,
    usage: &Usage,
    notices: &mut Vec<String>,
) -> Found {
    let (read, expected) = (usage.cache_read.as_f64(), forecast.sent.usage(scale).cache_read.as_f64());
    let short = read < expected * SHORTFALL;
    let observed = &mut state.observed;
    if expected > 0.0 || read > 0.0 {
        observed.misses = if read == 0.0 { observed.misses + 1 } else { 0 };
        observed.shortfalls = if short { observed.shortfalls + 1 } else { 0 };
    }
    if observed.misses >= PATIENCE && forecast.added_caching && usage.cache_write() > Tokens::ZERO {
        stand_down(state, Technique::Breakpoints, "what they write is never read", notices);
    }
    state.observed.cache_works |= expected > 0.0 && !short && forecast.clearing.is_none();
    if short && is_forges_miss(state, forecast, notices) {
        return Found::BrokenByForge;
    }
    if short || usage.cache_read + usage.cache_write() == Tokens::ZERO {
        return Found::Missed;
    }
    match forecast.if_warm {
        Some((sent, plain)) if read > expected.max(scale.prefix(forecast.head)) + SURPLUS_TOKENS => {
            state.observed.lifetime = state.observed.lifetime.max(2 * forecast.gap);
            Found::StillWarm(sent, plain)
        }
        _ if forecast.edited && read * SHORTFALL > expected.max(scale.prefix(forecast.head)) => Found::ResumedLater,
        _ => Found::AsExpected,
    }
}

/// Whether one of Forge's edits explains a short read. If it does, that edit is made less or no more.
fn is_forges_miss(state: &mut State, forecast: &Forecast, notices: &mut Vec<String>) -> bool {
    let persistent = state.observed.shortfalls >= PATIENCE;
    if std::mem::take(&mut state.observed.lifetime) > 0 || !state.observed.cache_works {
        return false;
    }
    if state.lengthened && forecast.gap > Ttl::Short.duration().as_secs() {
        stand_down(state, Technique::Lifetime, "the cache did not outlive a pause", notices);
    } else if forecast.edited && state.observed.shortfalls == 1 {
        state.observed.failed_resumes += 1;
    } else if forecast.clearing.is_some() && state.observed.shortfalls > 1 {
        // Stubs are the same bytes every time, but the provider's clearing could break its cache unseen.
        if persistent {
            stand_down(state, Technique::Clearing, "the cache keeps missing while it is on", notices);
        }
    } else {
        if persistent && forecast.added_key {
            stand_down(state, Technique::CacheKey, "the cache keeps missing with it", notices);
        }
        return false;
    }
    true
}

/// The client's own prompt, had it read no more from the cache than this one did.
fn missed_too(forecast: &Forecast, scale: Scale, usage: &Usage) -> Usage {
    let plain = forecast.plain.usage(scale);
    let difference = (forecast.plain.total() - forecast.sent.total()) * scale.ratio;
    let prompt = Tokens((usage.prompt().as_f64() + difference).round() as u64);
    if forecast.added_caching && plain.input == plain.prompt() {
        return Usage { input: prompt, ..Usage::default() };
    }
    let cache_read = usage.cache_read.min(prompt);
    if usage.cache_write() == Tokens::ZERO {
        return Usage { input: prompt - cache_read, cache_read, ..Usage::default() };
    }
    let input = usage.input.min(prompt - cache_read);
    let written = prompt - cache_read - input;
    match plain.cache_write_long > Tokens::ZERO {
        true => Usage { input, cache_read, cache_write_long: written, ..Usage::default() },
        false => Usage { input, cache_read, cache_write_short: written, ..Usage::default() },
    }
}

/// Compares `applied_edits` with what was meant, and says whether the prompt was shortened as planned.
fn check_clearing(state: &mut State, forecast: &Forecast, cleared: Option<u64>, notices: &mut Vec<String>) -> bool {
    let (Some(expected), Some(cleared)) = (forecast.clearing, cleared) else { return true };
    if cleared == expected.meant {
        state.observed.misclearings = 0;
        return true;
    }
    state.observed.misclearings += 1;
    let why = format!("the provider cleared {cleared} results where {} were meant", expected.meant);
    if cleared == expected.otherwise && state.observed.misclearings < PATIENCE {
        state.observed.keep_skips_excluded ^= true;
    } else if cleared > expected.meant || state.observed.misclearings >= PATIENCE {
        stand_down(state, Technique::Clearing, &why, notices);
    }
    false
}

fn stand_down(state: &mut State, technique: Technique, why: &str, notices: &mut Vec<String>) {
    if !state.observed.stood_down.contains(&technique) {
        state.observed.stood_down.push(technique);
        notices.push(format!("Stopped using {} in this conversation: {why}.", technique.describe()));
    }
}
