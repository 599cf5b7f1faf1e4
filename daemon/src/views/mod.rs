//! What the terminal and the pages both show, worded once. Each view is made of the sections of a [`Document`], which
//! `forgectl` lays out as text and `web` as HTML.

pub mod history;
pub mod limits;
pub mod replay;
pub mod report;

use forge_api::cells;
use forge_api::view::figures::*;
use forge_api::view::*;
use forge_models::Usd;

/// A model with no known price never looks free.
pub fn amount(cost: Option<Usd>) -> String {
    cost.map_or("unpriced".to_owned(), |cost| cost.to_string())
}

/// Leaves out the parts that are nothing.
fn amounts<S: ToString>(title: &str, parts: impl IntoIterator<Item = (S, Usd)>, whole: Usd, saved: bool) -> Section {
    let parts = parts.into_iter().filter(|(_, amount)| *amount != Usd::ZERO);
    let parts = parts.map(|(name, amount)| (name.to_string(), amount.dollars())).collect();
    Section::Amounts(Amounts { title: title.into(), parts, whole: whole.dollars(), are_savings: saved })
}

/// The sentences that apply.
fn those<const N: usize>(sentences: [(bool, String); N]) -> Vec<String> {
    sentences.into_iter().filter_map(|(applies, sentence)| applies.then_some(sentence)).collect()
}
