//! What happened in a session that is worth explaining. [`moments`] finds each [`Moment`] in its calls.

use forge_context::inspect::CauseKind;
use forge_models::Usd;

use super::activity::{Activity, cost, prompt};
use crate::calls::{Call, CallStatus};
use crate::views::amount;
use crate::web::html::*;

/// The kinds of change that hide a result.
const HIDING: [&str; 4] = ["mask", "pointer", "trim", "clear"];

forge_models::choice! {
    /// Each word is a class of the style sheet.
    Kind {
        Mask = "mask", Compaction = "compaction", KeepAlive = "keep-alive", Miss = "miss", Refusal = "refusal", Other = "other"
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
    let mut moments = Vec::new();
    for call in &activity.calls {
        moments.extend(miss(call).map(|(kind, title, why)| Moment { call, kind, title, why, edits: Vec::new() }));
        let found = match call.outcome {
            CallStatus::Pending => None,
            CallStatus::Refused => Some((Kind::Refusal, "Refused a call".to_owned(), call.reasons.join(" "))),
            CallStatus::Failed => Some(failure(call)),
            _ => upkeep(call).or_else(|| masks(call)).or_else(|| other(call)),
        };
        let edits = call.changes.iter().map(|change| &*change.detail).collect();
        moments.extend(found.map(|(kind, title, why)| Moment { call, kind, title, why, edits }));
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

fn masks(call: &Call) -> Option<Found> {
    let hidden = call.changes.iter().filter(|change| HIDING.contains(&&*change.kind)).count() as u64;
    let rewrite = Some(call.saved_by.masking).filter(|saved| *saved < Usd::ZERO);
    let rewrite = rewrite.map_or(String::new(), |loss| format!(" Rewriting the cache cost {} more, once.", -loss));
    let (reasons, removed) = (call.reasons.join(" "), tokens(call.removed_tokens));
    let why = format!("{reasons} Each call now sends {removed} fewer tokens.{rewrite}");
    (hidden > 0).then(|| (Kind::Mask, format!("Masked {}", plural(hidden, "result")), why))
}

/// The rewrite for a mask has its own moment.
fn miss(call: &Call) -> Option<Found> {
    let miss = call.miss.as_ref().filter(|miss| miss.causes[0].kind != CauseKind::Masking)?;
    let causes: Vec<_> = miss.causes.iter().map(|cause| &*cause.detail).collect();
    let extra = miss.cost.map_or(String::new(), |cost| format!(", which cost {cost} more"));
    let title = format!("Missed the cache for {} tokens{extra}", tokens(miss.tokens));
    Some((Kind::Miss, title, format!("Cause: {}. {}", causes.join("; "), miss.causes[0].kind.fix())))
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

    use forge_models::{Tokens, Usage};
    use jiff::{SignedDuration, Timestamp};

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
            outcome: CallStatus::Ok,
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
    fn a_mask_that_saved_is_not_blamed_for_what_another_lever_lost() {
        let change = serde_json::from_str(r#"{"kind": "mask", "detail": "Read a.rs"}"#).unwrap();
        let mut masking = Call { changes: vec![change], saved: Some(Usd::from_dollars(-0.2)), ..call(0, 0) };
        (masking.saved_by.masking, masking.saved_by.cache) = (Usd::from_dollars(0.1), Usd::from_dollars(-0.3));
        assert!(!moments(&activity([masking]))[0].why.contains("Rewriting"));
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
