//! What routing has learned, and from which work.

use forge_models::Tier;
use forge_routing::{Choice, Feedback, PatternView, Tally};

use super::*;
use crate::runs::Past;

/// `--json` has them all.
const SHOWN: usize = 10;

/// The runs and the ratings are the latest first.
pub fn document(patterns: &[PatternView], runs: &[Past], ratings: &[Feedback]) -> Document {
    if patterns.is_empty() && runs.is_empty() && ratings.is_empty() {
        let fills = "It fills with your agents' turns, and with each `forgectl finish` and `forgectl rate`.";
        return vec![Section::Text(format!("The history is empty. {fills}"))];
    }
    let runs =
        Table::new(&["Finished", "Unit", "Ran on", "Outcome", ">Cost", "Title"], runs.iter().take(SHOWN).map(run));
    let rating = |it: &Feedback| {
        let unit = format!("{} {}", it.unit_type, it.unit_id);
        cells![date_and_time(it.at), unit.trim_end(), ran_on(&it.choice, it.tier), it.rating]
    };
    let ratings = Table::new(&["Rated", "Unit", "Ran on", "Rating"], ratings.iter().take(SHOWN).map(rating));
    [by_model(patterns), by_tier(patterns), runs, ratings].map(Section::Table).into()
}

/// The model and effort, or where those are not known the tier.
pub fn ran_on(choice: &Option<Choice>, tier: impl ToString) -> String {
    choice.as_ref().map_or_else(|| tier.to_string(), Choice::to_string)
}

fn run(past: &Past) -> Vec<String> {
    let title = past.title.as_deref().unwrap_or_default();
    let outcome = match past.rating {
        Some(rating) => &format!("rated {rating}"),
        None if past.is_turn() => "unrated",
        None if past.abandoned => "abandoned",
        None if past.success => "ok",
        None => "failed",
    };
    cells![date_and_time(past.ended), past.unit, ran_on(&past.choice(), past.tier), outcome, or_dash(past.cost), title]
}

fn votes(over: u32, under: u32) -> String {
    or_dash((over + under > 0).then(|| format!("{over} over, {under} under")))
}

pub fn by_model(patterns: &[PatternView]) -> Table {
    let row = |of: &PatternView, (choice, it): &(Choice, Tally)| {
        // Nothing checks a turn, so it has no tiers, and only a rating says how it went.
        let success = match (of.tiers.is_empty(), it.good + it.under) {
            (true, 0) => "unrated".to_owned(),
            (true, rated) => format!("{} of {rated} rated", it.good),
            (false, _) => percent(f64::from(it.good) / f64::from(it.tries().max(1))),
        };
        let [per_try, per_success] = [it.cost_per_try, it.cost_per_success].map(or_dash);
        cells![of.pattern, choice, it.tries(), success, votes(it.over, it.under), per_try, per_success]
    };
    let rows = patterns.iter().flat_map(|of| of.choices.iter().map(move |it| row(of, it)));
    Table::new(&["Pattern", "Model", ">Tries", ">Success", ">Ratings", ">Per try", ">Per success"], rows)
}

pub fn by_tier(patterns: &[PatternView]) -> Table {
    let row = |of: &PatternView, (tier, it): &(Tier, Tally)| {
        let (rate, cost) = (percent(it.failure_rate()), or_dash(it.cost_per_success));
        cells![of.pattern, tier, it.successes, it.failures, votes(it.over, it.under), rate, cost]
    };
    let rows = patterns.iter().flat_map(|of| of.tiers.iter().map(move |it| row(of, it)));
    Table::new(&["Pattern", "Tier", ">Ok", ">Failed", ">Ratings", ">Failure rate", ">Per success"], rows)
}
