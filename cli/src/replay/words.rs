//! The wording that the terminal and the page share.

use std::path::Path;

use forge_api::v1::{ReplayConversation, ReplayResult};

use crate::output::{local_time, percent, usd};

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
    format!("{conversations} with {}, from {}", plural(result.calls, "model call"), plural(result.files, "file"))
}

pub fn part(kind: &str) -> &str {
    match kind {
        "cache_reads" => "Cache reads",
        "pause_rebuilds" => "Rebuilds after pauses",
        "other_rebuilds" => "Other cache misses",
        "new_input" => "New input",
        "output" => "Output",
        other => other,
    }
}

pub fn tool(name: &str) -> &str {
    if name.is_empty() { "(unknown)" } else { name }
}

/// Its folder and first prompt or, failing those, its session or its file.
pub fn name(conversation: &ReplayConversation) -> String {
    let ReplayConversation { folder, title, session, file, .. } = conversation;
    let last = |path: &str| Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let what = [title, session].into_iter().find(|text| !text.is_empty()).map_or_else(|| last(file), String::clone);
    let role = if conversation.subagent { "sub-agent".to_owned() } else { String::new() };
    [last(folder), role, what].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

pub fn row(conversation: &ReplayConversation, name: String) -> [String; 7] {
    let ReplayConversation { cost_usd, saved_usd, .. } = *conversation;
    let partly = if cost_usd.is_some() && conversation.unpriced_calls > 0 { " + unpriced" } else { "" };
    let share = saved_usd.zip(cost_usd).filter(|(_, cost)| *cost > 0.0).map(|(saved, cost)| percent(saved / cost));
    [
        name,
        conversation.agent.clone(),
        local_time(&conversation.started).split(' ').next().unwrap_or_default().to_owned(),
        conversation.calls.to_string(),
        amount(cost_usd) + partly,
        conversation.with_forge_usd.map_or("-".to_owned(), usd),
        share.unwrap_or("-".to_owned()),
    ]
}

/// What the figures leave out or assume.
pub fn notes(result: &ReplayResult) -> Vec<String> {
    let mut notes = Vec::new();
    if result.unpriced_calls > 0 {
        let models: Vec<_> =
            result.models.iter().filter(|model| model.cost_usd.is_none()).map(|model| &*model.model).collect();
        let calls = plural(result.unpriced_calls, "call");
        notes.push(format!(
            "Amounts leave out {calls} with no known price ({}). You can set one in your preferences.",
            models.join(", ")
        ));
    }
    if result.estimated_calls > 0 {
        notes.push(format!(
            "Usage is estimated for {} from recordings, which hold none. They are billed as --model, by default Sonnet 4.6.",
            plural(result.estimated_calls, "call")
        ));
    }
    if result.repeated_replies > 0 {
        notes.push(format!(
            "Left out {} that resumed, forked or copied sessions repeat.",
            plural(result.repeated_replies, "call")
        ));
    }
    if result.damaged_lines > 0 {
        notes.push(format!("Skipped {}.", plural(result.damaged_lines, "damaged line")));
    }
    notes.push("Amounts are at list prices, whatever a subscription charges.".to_owned());
    notes
        .push("The estimate assumes that the agent acts as recorded. It says nothing about answer quality.".to_owned());
    notes
}

pub fn problems(result: &ReplayResult) -> impl Iterator<Item = String> {
    let listed =
        result.problems.iter().take(LISTED_PROBLEMS).map(|problem| format!("{}: {}", problem.file, problem.message));
    let more = result.problems.len().saturating_sub(LISTED_PROBLEMS) as u64;
    listed.chain((more > 0).then(|| format!("--json lists {} with problems", plural(more, "more file"))))
}
