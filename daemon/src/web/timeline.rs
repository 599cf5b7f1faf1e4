//! What happened in a session that is worth explaining. [`moments`] finds each [`Moment`] in its calls.

use std::collections::HashMap;

use forge_models::{Tokens, Usd};
use jiff::Timestamp;

use super::activity::{Activity, cost, prompt};
use super::html::figures::{amount, duration, tokens};
use crate::calls::{Call, Outcome};
use crate::words::plural;

/// A call has missed the cache if it read less than this share of the prompt before it.
const MISS_SHARE: f64 = 0.5;
/// The kinds of change that hide a result.
const HIDING: [&str; 4] = ["mask", "pointer", "trim", "clear"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Mask,
    Compaction,
    KeepAlive,
    Miss,
    Refusal,
    Other,
}

impl Kind {
    /// Its class in the style sheet.
    pub fn class(self) -> &'static str {
        match self {
            Self::Mask => "mask",
            Self::Compaction => "compaction",
            Self::KeepAlive => "keep-alive",
            Self::Miss => "miss",
            Self::Refusal => "refusal",
            Self::Other => "other",
        }
    }
}

pub struct Moment<'a> {
    pub call: &'a Call,
    pub kind: Kind,
    pub title: String,
    pub why: String,
    /// Each edit that was made.
    pub edits: Vec<&'a str>,
}

/// The oldest first.
pub fn moments(activity: &Activity) -> Vec<Moment<'_>> {
    // By conversation: its last billed call, and when its cache was last used.
    let (mut latest, mut moments) = (HashMap::<&str, (&Call, Timestamp)>::new(), Vec::new());
    for call in &activity.calls {
        let before = call.conversation.as_deref().and_then(|id| latest.get(id).copied());
        let missed = before.and_then(|before| miss(call, before));
        moments.extend(missed.map(|(kind, title, why)| Moment { call, kind, title, why, edits: Vec::new() }));
        let found = match call.outcome {
            Outcome::Pending => None,
            Outcome::Refused => Some((Kind::Refusal, "Refused a call".to_owned(), call.reasons.join(" "))),
            Outcome::Failed => Some(failure(call)),
            _ => upkeep(call).or_else(|| masks(call)).or_else(|| other(call)),
        };
        let edits = call.changes.iter().map(|change| &*change.detail).collect();
        moments.extend(found.map(|(kind, title, why)| Moment { call, kind, title, why, edits }));
        if let (Some(id), Some(_)) = (call.conversation.as_deref(), prompt(call)) {
            let billed = before.filter(|_| call.hints.keep_alive).map_or(&**call, |(before, _)| before);
            latest.insert(id, (billed, call.time));
        }
    }
    moments
}

type Found = (Kind, String, String);

fn failure(call: &Call) -> Found {
    let why = match call.status {
        Some(status) => format!("The provider answered with an error (status {status})."),
        None => "The provider could not be reached.".to_owned(),
    };
    (Kind::Refusal, "A call failed".to_owned(), why)
}

fn upkeep(call: &Call) -> Option<Found> {
    let (size, cost, reasons) = (tokens(prompt(call)?), amount(cost(call)), call.reasons.join(" "));
    if call.hints.keep_alive {
        return Some((Kind::KeepAlive, format!("Kept {size} tokens in the cache for {cost}"), reasons));
    }
    let why = format!("The agent had its history summed up, for {cost}, and goes on from the summary. {reasons}");
    call.hints.compaction.then(|| (Kind::Compaction, format!("Compacted {size} tokens"), why))
}

fn hidden(call: &Call) -> u64 {
    call.changes.iter().filter(|change| HIDING.contains(&&*change.kind)).count() as u64
}

fn masks(call: &Call) -> Option<Found> {
    let hidden = hidden(call);
    let rewrite = call.saved.filter(|saved| *saved < Usd::ZERO);
    let rewrite = rewrite.map_or(String::new(), |loss| format!(" Rewriting the cache cost {} more, once.", -loss));
    let (reasons, removed) = (call.reasons.join(" "), tokens(call.removed_tokens));
    let why = format!("{reasons} Each call now sends {removed} fewer tokens.{rewrite}");
    (hidden > 0).then(|| (Kind::Mask, format!("Masked {}", plural(hidden, "result")), why))
}

fn miss(call: &Call, (before, used): (&Call, Timestamp)) -> Option<Found> {
    let (usage, lifetime) = (call.charge.as_ref()?.usage, before.cached_for?);
    let (resent, pause) = (prompt(before)?.min(usage.prompt()), call.time.duration_since(used));
    if call.outcome != Outcome::Ok || usage.cache_read >= resent.times(MISS_SHARE) || resent == Tokens::ZERO {
        return None;
    }
    let cause = if pause > lifetime {
        format!("The pause of {} outlasted the cache, which keeps for {}.", duration(pause), duration(lifetime))
    } else if call.model != before.model {
        format!("The model changed from {} to {}, and each has its own cache.", before.model, call.model)
    } else if hidden(call) > 0 || call.hints.keep_alive {
        // Its own moment explains it.
        return None;
    } else {
        "No pause explains it: the start of the request changed, or the provider dropped its cache. \
         `forgectl inspect --live` names the cause."
            .to_owned()
    };
    let title = format!("Missed the cache for {} tokens", tokens(resent - usage.cache_read));
    Some((Kind::Miss, title, format!("{cause} The call cost {}.", amount(cost(call)))))
}

fn other(call: &Call) -> Option<Found> {
    let title = match &*call.changes.first()?.kind {
        "model" | "effort" => "Chose the model or its effort",
        "restore" => "Gave a masked result back",
        "lifetime" => "Changed the cache's lifetime",
        "breakpoint" | "cache_key" => "Helped the provider's cache",
        _ => "Edited the request",
    };
    Some((Kind::Other, title.to_owned(), call.reasons.join(" ")))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use forge_models::Usage;
    use jiff::SignedDuration;

    use super::*;
    use crate::ledger::Charge;
    use crate::web::activity::Cache;

    /// A call of 100k tokens, of which `read` came from the cache.
    fn call(minute: i64, read: u64) -> Call {
        let usage = Usage { cache_read: Tokens(read), cache_write_short: Tokens(100_000 - read), ..Usage::default() };
        Call {
            id: format!("{minute:04}"),
            time: Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minute),
            is_main: true,
            conversation: Some("one".into()),
            outcome: Outcome::Ok,
            charge: Some(Charge { usage, cost: Some(Usd::from_dollars(0.25)), ..Charge::default() }),
            cached_for: Some(SignedDuration::from_mins(5)),
            ..Call::default()
        }
    }

    fn keep_alive(minute: i64) -> Call {
        let mut call = Call { is_main: false, cached_for: None, ..call(minute, 100_000) };
        call.hints.keep_alive = true;
        call
    }

    fn activity(calls: impl IntoIterator<Item = Call>) -> Activity {
        Activity { calls: calls.into_iter().map(Arc::new).collect() }
    }

    #[test]
    fn each_miss_is_put_down_to_its_cause_and_a_first_call_is_none() {
        let switched = Call { model: "other".into(), ..call(28, 0) };
        let session = activity([call(0, 0), call(1, 99_000), call(20, 0), keep_alive(24), call(27, 0), switched]);
        let found: Vec<_> =
            moments(&session).into_iter().map(|it| (it.kind, it.why.chars().take(19).collect())).collect();
        let miss = |why: &str| (Kind::Miss, why.to_owned());
        let [paused, unexplained, model] =
            ["The pause of 19 min", "No pause explains i", "The model changed f"].map(miss);
        assert_eq!(found, [paused, (Kind::KeepAlive, String::new()), unexplained, model]);
    }

    #[test]
    fn the_rewrite_for_a_mask_is_no_miss_unless_a_pause_had_emptied_the_cache() {
        let masking = |minute| {
            let change = serde_json::from_str(r#"{"kind": "mask", "detail": "Read a.rs"}"#).unwrap();
            Call { changes: vec![change], ..call(minute, 0) }
        };
        let session = activity([call(0, 0), masking(1), masking(20)]);
        let kinds: Vec<_> = moments(&session).iter().map(|moment| moment.kind).collect();
        assert_eq!(kinds, [Kind::Mask, Kind::Miss, Kind::Mask]);
    }

    #[test]
    fn a_keep_alive_starts_the_caches_lifetime_again() {
        let now = call(6, 0).time;
        assert_eq!(activity([call(0, 0)]).cache(now), Cache::Expired);
        let warm = Cache::Warm { left: SignedDuration::from_mins(3), kept_alive: true };
        assert_eq!(activity([call(0, 0), keep_alive(4)]).cache(now), warm);
    }

    #[test]
    fn a_turn_costs_all_calls_up_to_a_reply_that_asks_for_no_tool() {
        let session = activity((0..6).map(|minute| Call { calls_tool: minute != 2, ..call(minute, 0) }));
        assert_eq!(session.means(), Some((Usd::from_dollars(0.75), Usd::from_dollars(0.25))));
    }
}
