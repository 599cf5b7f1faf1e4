//! Compares what the provider reported with what was expected, and gives up the edits that do not work there.

use forge_models::{Tokens, Usage};

use crate::{Forecast, Settled, State, Technique, settle::Bills, sizes::Scale};

/// This many surprises in a row are no accident.
pub(crate) const PATIENCE: u32 = 3;
/// A read below this share of what was expected is a miss.
pub(crate) const SHORTFALL: f64 = 0.5;
/// A read this many tokens above what was expected shows that the cache lived longer than assumed.
const SURPLUS_TOKENS: f64 = 2048.0;

/// How the cache behaved.
pub(crate) enum Found {
    AsExpected,
    StillWarm(Bills),
    /// It missed for a reason that would have held without Forge.
    Missed,
    BrokenByForge,
    /// More of the prompt outlasted an edit than was counted on.
    ResumedLater,
}

pub(crate) fn check_cache(
    state: &mut State,
    forecast: &Forecast,
    scale: Scale,
    usage: &Usage,
    notices: &mut Vec<String>,
) -> Found {
    let (read, expected) = (usage.cache_read.as_f64(), forecast.bills.sent.usage(scale).cache_read.as_f64());
    let short = fell_short(forecast, scale, usage);
    let observed = &mut state.observed;
    if expected > 0.0 || read > 0.0 {
        observed.misses = if read == 0.0 { observed.misses + 1 } else { 0 };
        observed.shortfalls = if short { observed.shortfalls + 1 } else { 0 };
    }
    if observed.misses >= PATIENCE && forecast.added_caching && usage.cache_write() > Tokens::ZERO {
        stand_down(&mut state.observed.stood_down, Technique::Breakpoints, "what they write is never read", notices);
    }
    state.observed.cache_works |= expected > 0.0 && !short && forecast.clearing.is_none();
    if short && is_forges_miss(state, forecast, notices) {
        return Found::BrokenByForge;
    }
    if short || usage.cache_read + usage.cache_write() == Tokens::ZERO {
        return Found::Missed;
    }
    match forecast.if_warm {
        Some(bills) if read > expected.max(scale.prefix(forecast.head)) + SURPLUS_TOKENS => {
            state.observed.lifetime = state.observed.lifetime.max(2 * forecast.gap);
            Found::StillWarm(bills)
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
    if forecast.edited && state.observed.shortfalls == 1 {
        state.observed.failed_resumes += 1;
    } else if forecast.clearing.is_some() && state.observed.shortfalls > 1 {
        // Stubs are the same bytes every time, but the provider's clearing could break its cache unseen.
        if persistent {
            stand_down(
                &mut state.observed.stood_down,
                Technique::Clearing,
                "the cache keeps missing while it is on",
                notices,
            );
        }
    } else {
        if persistent && forecast.added_key {
            stand_down(&mut state.observed.stood_down, Technique::CacheKey, "the cache keeps missing with it", notices);
        }
        return false;
    }
    true
}

/// Compares `applied_edits` with what was meant, and says whether the prompt was shortened as planned.
pub(crate) fn check_clearing(
    state: &mut State,
    forecast: &Forecast,
    cleared: Option<u64>,
    settled: &mut Settled,
) -> bool {
    let (Some(expected), Some(cleared)) = (&forecast.clearing, cleared) else { return true };
    let (shown, meant) = (expected.compare(cleared), expected.most_meant());
    settled.keep_readings = shown.learned;
    // The cache now holds the prompt as the provider cleared it, and going on to what was meant would rewrite that.
    if let Some(reached) = shown.reached.filter(|_| !shown.as_meant && forecast.edited) {
        state.clearing.calls = state.clearing.calls.min(reached);
    }
    state.observed.misclearings = if shown.unforeseen { state.observed.misclearings + 1 } else { 0 };
    if cleared > meant && shown.learned.is_none() || state.observed.misclearings >= PATIENCE {
        let why = format!("the provider cleared {cleared} results where {meant} were meant");
        stand_down(&mut state.observed.stood_down, Technique::Clearing, &why, &mut settled.notices);
    }
    shown.as_meant
}

/// Whether a call read far less from the cache than it should have.
pub(crate) fn fell_short(forecast: &Forecast, scale: Scale, usage: &Usage) -> bool {
    usage.cache_read.as_f64() < forecast.bills.sent.usage(scale).cache_read.as_f64() * SHORTFALL
}

pub(crate) fn stand_down(stood_down: &mut Vec<Technique>, technique: Technique, why: &str, notices: &mut Vec<String>) {
    if !stood_down.contains(&technique) {
        stood_down.push(technique);
        notices.push(format!("Stopped using {} in this conversation: {why}.", technique.describe()));
    }
}
