//! The wording of a replay's tables.

use forge_api::v1::{ReplayConversation, ReplayResult};

use crate::render::{local_time, percent, usd};

/// For [`row`]. Those marked `>` are figures.
pub const HEADINGS: [&str; 7] = ["Conversation", "Agent", "Started", ">Calls", ">Cost", ">With Forge", ">Saved"];
const LISTED_PROBLEMS: usize = 10;

pub fn plural(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn amount(dollars: Option<f64>) -> String {
    dollars.map_or("unpriced".to_owned(), usd)
}

/// How much was replayed.
pub fn extent(result: &ReplayResult) -> String {
    let conversations = plural(result.conversations.len() as u64, "conversation");
    let (calls, files) = (plural(result.calls, "model call"), plural(result.files, "file"));
    format!("{conversations} with {calls}{}, from {files}", since(result))
}

pub fn since(result: &ReplayResult) -> String {
    result.since.as_deref().map_or(String::new(), |since| format!(" since {}", local_time(since)))
}

/// The levers that saved or cost anything, with the amount.
pub fn levers(result: &ReplayResult) -> Vec<(String, f64)> {
    let by = result.saved_by.unwrap_or_default();
    let levers = [
        (format!("Chosen {}", plural(result.compactions, "compaction")), by.compaction_usd),
        ("Kept the cache warm".to_owned(), by.cache_usd),
        (format!("Sent {}", plural(result.keep_alives, "keep-alive")), by.keep_alive_usd),
        ("Masked old results".to_owned(), by.masking_usd),
    ];
    levers.into_iter().filter(|(_, saved)| *saved != 0.0).collect()
}

pub fn or_unknown(name: &str) -> &str {
    if name.is_empty() { "(unknown)" } else { name }
}

/// The cost, the cost with Forge, and the share saved.
pub fn amounts(cost: Option<f64>, saved: Option<f64>, unpriced_calls: u64) -> [String; 3] {
    let (partly, both) = (if cost.is_some() && unpriced_calls > 0 { " + unpriced" } else { "" }, cost.zip(saved));
    [
        amount(cost) + partly,
        both.map_or("-".to_owned(), |(cost, saved)| usd(cost - saved)),
        both.filter(|(cost, _)| *cost > 0.0).map_or("-".to_owned(), |(cost, saved)| percent(saved / cost)),
    ]
}

pub fn row(conversation: &ReplayConversation, name: String) -> [String; 7] {
    let [cost, with_forge, saved] = amounts(conversation.cost_usd, conversation.saved_usd, conversation.unpriced_calls);
    [
        name,
        conversation.agent.clone(),
        local_time(&conversation.started).split(' ').next().unwrap_or_default().to_owned(),
        conversation.calls.to_string(),
        cost,
        with_forge,
        saved,
    ]
}

pub fn problems(result: &ReplayResult) -> impl Iterator<Item = String> {
    let listed =
        result.problems.iter().take(LISTED_PROBLEMS).map(|problem| format!("{}: {}", problem.file, problem.message));
    let more = result.problems.len().saturating_sub(LISTED_PROBLEMS) as u64;
    listed.chain((more > 0).then(|| format!("--json lists {} with problems", plural(more, "more file"))))
}
