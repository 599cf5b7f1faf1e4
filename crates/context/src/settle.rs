//! Learns from what the provider reported of a call, and estimates what the call saved.
//!
//! [`settle`] sets the [`Forecast`] against what was [`Reported`], and gives what is [`Settled`].

use forge_models::{Model, Price, Tokens, Usage, Usd};

use crate::{
    KeepReadings, Lesson, Levers, State,
    keep::ExpectedClearing,
    sizes::{Bill, Rates, Scale},
    state::Binding,
    surprises::{Found, check_cache, check_clearing, fell_short},
    timing::Outlook,
};

/// A reported prompt that is this many times larger or smaller than the estimate teaches nothing.
const IMPLAUSIBLE: f64 = 5.0;

/// What a call is expected to be billed, with Forge and without.
#[derive(Clone, Debug, Default)]
pub struct Forecast {
    /// The prompt as it is sent. It has no output.
    pub usage: Usage,
    /// The agent's prompt without Forge; nothing if the call would not have been made.
    pub plain_usage: Usage,
    /// The call for a summary that the agent would have made first.
    pub plain_summary: Option<Usage>,
    /// This call would not have been made without Forge, as when the last reply only fetched hidden results.
    pub extra_call: bool,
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
    /// Forge changed something that the last prompt had.
    pub(crate) edited: bool,
    pub(crate) added_key: bool,
    pub(crate) clearing: Option<ExpectedClearing>,
    /// Forge added the only breakpoints in the messages.
    pub(crate) added_caching: bool,
    /// The call is an extra one because of a compaction that Forge chose.
    pub(crate) for_compaction: bool,
    /// After a re-fetch, the reply that asked for it. That is the extra output, and this call's own is not.
    pub(crate) fetching: Option<Tokens>,
    /// The saving that was expected, by which the account is corrected.
    pub(crate) credited: f64,
    pub(crate) outlook: Outlook,
}

/// One call's prompt, billed four ways.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bills {
    pub sent: Bill,
    /// With nothing hidden, but cached as Forge caches it.
    pub unmasked: Bill,
    /// As the client sent it.
    pub own: Bill,
    /// As the agent would have sent it without Forge, compacting when it does by itself.
    pub plain: Bill,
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
    /// The reply calls a tool, so the agent's turn goes on.
    pub calls_tool: bool,
}

/// The outcome of a call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settled {
    /// An estimate against the agent without Forge: negative for a loss, and none for a model with no price.
    pub saved: Option<Usd>,
    /// The same, by what earned it.
    pub by: Levers,
    /// For [`Habits::learn`](crate::Habits::learn).
    pub lesson: Lesson,
    /// News of the endpoint's clearing, for [`Call::keep_readings`](crate::Call) in every later call there.
    pub keep_readings: Option<KeepReadings>,
    /// What stood down and why, for the user.
    pub notices: Vec<String>,
}

impl Forecast {
    /// The saving if the call goes as expected.
    pub fn saved(&self, model: &Model) -> Option<Usd> {
        model.price.map(|price| self.plain_cost(&price, &self.plain_usage) - price.cost(&self.usage))
    }

    fn plain_cost(&self, price: &Price, plain: &Usage) -> Usd {
        [plain].into_iter().chain(&self.plain_summary).map(|usage| price.cost(usage)).sum()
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
    let cleared = check_clearing(state, forecast, reported.cleared_tool_uses, &mut settled);
    let (counted, prompt) = (forecast.bills.sent.total(), usage.prompt().as_f64());
    let plausible = (prompt / IMPLAUSIBLE..=prompt * IMPLAUSIBLE).contains(&(counted * model.token_ratio));
    if cleared && plausible {
        state.calibration.record(counted, prompt, forecast.appended);
    }
    let scale = state.calibration.scale(model);
    let found = match cleared {
        true if plausible => check_cache(state, forecast, scale, &usage, &mut settled.notices),
        false if fell_short(forecast, scale, &usage) => Found::BrokenByForge,
        _ => Found::Missed,
    };
    state.follow_course(forecast, scale, reported, &mut settled);
    let shared = usage.cache_read.min(Tokens(state.course.shared as u64));
    let bills = if let Found::StillWarm(bills) = found { bills } else { forecast.bills };
    // What the sent prompt cost, and another in its place. Two estimates err alike, so both are taken where they hold.
    let against = |other: Bill| {
        let (sent, other) = match found {
            _ if forecast.extra_call => {
                return (Usage { output: forecast.fetching.unwrap_or(usage.output), ..usage }, Usage::default());
            }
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
    if !forecast.for_compaction {
        state.account.saved += rates.cost(&own) - rates.cost(&sent) - forecast.credited;
    }
    let rereading = forecast.outlook.rereading.unwrap_or_default();
    let (plain, unmasked) = (against(bills.plain), against(bills.unmasked));
    if forecast.for_compaction || state.baseline.inherited {
        let by_edits = if forecast.for_compaction { 0.0 } else { rates.cost(&own) - rates.cost(&sent) };
        let shed = rates.cost(&plain.1) - rates.cost(&plain.0) - by_edits;
        state.account.saved += shed - rates.cost(&rereading);
        state.account.plain += shed.max(0.0);
    }
    let Some(price) = model.price else { return settled };
    let saving = |(sent, other): (Usage, Usage)| price.cost(&other) - price.cost(&sent);
    let saved = forecast.plain_cost(&price, &plain.1) - price.cost(&plain.0) - price.base_cost(&rereading);
    let (by_edits, masking) = (saving((sent, own)), saving(unmasked));
    let cache = by_edits - masking;
    let by = match state.baseline.inherited {
        _ if forecast.for_compaction => Levers { compaction: saved, ..Levers::default() },
        true => Levers { masking, cache, compaction: saved - by_edits, ..Levers::default() },
        false => Levers { masking: saved - cache, cache, ..Levers::default() },
    };
    Settled { saved: Some(saved), by, ..settled }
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
