//! The conversions that several services share.

use forge_context::{Levers, Login};
use forge_models::Usage;
use forge_routing::Choice;
use forge_sf::{Unit, UnitId};

use super::prelude::*;

/// For a reply's `document`.
pub fn shown(document: forge_api::view::Document) -> String {
    serde_json::to_string(&document).expect("text and numbers")
}

/// A time in RFC 3339, a day, or one of a set of words.
pub fn text(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

pub fn unless_empty(text: impl Into<String>) -> Option<String> {
    Some(text.into()).filter(|text| !text.is_empty())
}

/// An amount that a caller gives.
pub fn money(dollars: Option<f64>) -> Result<Option<Usd>, Error> {
    Ok(dollars.map(Usd::checked).transpose()?)
}

/// Empty is not known.
pub fn login(word: &str) -> Result<Option<Login>, Error> {
    match word {
        "" => Ok(None),
        "key" => Ok(Some(Login::Key)),
        "subscription" => Ok(Some(Login::Subscription)),
        other => Err(Error::Invalid(format!("{other:?} is no login; use key or subscription"))),
    }
}

pub fn id_of(unit: &Unit) -> String {
    unit.id.as_ref().map_or("", UnitId::as_str).to_owned()
}

pub fn model_and_effort(choice: Option<Choice>) -> (Option<String>, Option<String>) {
    choice.map_or((None, None), |choice| (Some(choice.model), text(choice.effort)))
}

pub fn saved_by(Levers { masking, compaction, cache, keep_alive }: Levers) -> SavedBy {
    let [masking_usd, compaction_usd, cache_usd, keep_alive_usd] =
        [masking, compaction, cache, keep_alive].map(Usd::dollars);
    SavedBy { masking_usd, compaction_usd, cache_usd, keep_alive_usd }
}

pub fn token_counts(usage: &Usage) -> TokenCounts {
    let counts = [usage.input, usage.cache_read, usage.cache_write_short, usage.cache_write_long, usage.output];
    let [input, cache_read, cache_write, cache_write_long, output] = counts.map(|tokens| tokens.0);
    TokenCounts { input, cache_read, cache_write, cache_write_long, output }
}

pub fn usage(counts: &TokenCounts) -> Usage {
    let counts = [counts.input, counts.cache_read, counts.cache_write, counts.cache_write_long, counts.output];
    let [input, cache_read, cache_write_short, cache_write_long, output] = counts.map(Tokens);
    Usage { input, cache_read, cache_write_short, cache_write_long, output }
}
