//! The commands for routing, the ledger and the daemon itself.

pub mod archive;
pub mod budget;
pub mod daemon;
mod doctor;
mod history;
pub mod prices;
pub mod quota;
mod rate;
pub mod report;
pub mod routing;
pub mod setup;

/// A unit's type and its id, if it has one.
pub fn unit_name(unit_type: &str, unit_id: &str) -> String {
    format!("{unit_type} {unit_id}").trim_end().to_owned()
}

/// A model and an effort, in words.
pub fn choice_name(model: Option<&str>, effort: Option<&str>) -> String {
    let model = model.unwrap_or("the session's model");
    effort.map_or_else(|| model.to_owned(), |effort| format!("{model} at {effort} effort"))
}

/// Reads `5` or `$5`. The daemon checks the range.
pub fn dollars(text: &str) -> Result<f64, String> {
    text.trim().trim_start_matches('$').parse().map_err(|_| "write an amount of dollars, such as 0.25".to_owned())
}
pub mod ui;
