//! The wording that the terminal and the page share.

use std::path::Path;

use forge_api::v1::{ReplayConversation, ReplayEffortCap, ReplayLogin, ReplayResult};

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

pub fn part(kind: &str) -> &str {
    match kind {
        "cache_reads" => "Cache reads",
        "pause_rebuilds" => "Rebuilds after pauses",
        "other_rebuilds" => "Other cache misses",
        "new_input" => "New input",
        "output" => "Output",
        "beside" => "Summaries, advisors and searches",
        other => other,
    }
}

pub fn or_unknown(name: &str) -> &str {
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

fn login(login: ReplayLogin) -> String {
    let kinds = [
        (login.key_calls, "an API key"),
        (login.subscription_calls, "a subscription"),
        (login.unknown_calls, "no key"),
    ];
    let found = kinds.into_iter().filter(|(calls, _)| *calls > 0);
    let found = found.map(|(calls, kind)| format!("{kind} for {}", plural(calls, "call"))).collect::<Vec<_>>();
    let source =
        if login.given { "as --login says" } else { "by the signs in the transcripts; --login overrides that" };
    format!("Assumed {} ({source}). Only a key gets keep-alives.", found.join(", "))
}

fn effort_cap(found: &ReplayEffortCap) -> String {
    let ReplayEffortCap { cap, calls, .. } = found;
    let recorded = plural(found.recorded_calls, "call");
    let touched =
        format!("Routing's cap at {cap} effort would touch {calls} of the {recorded} whose effort is recorded");
    match calls {
        0 => format!("{touched}."),
        _ => format!(
            "{touched}. They cost {}, of which {} was output. That is not counted as saved.",
            usd(found.cost_usd),
            usd(found.output_usd)
        ),
    }
}

/// What the figures leave out or assume.
pub fn notes(result: &ReplayResult) -> Vec<String> {
    let mut notes = Vec::from_iter(result.login.filter(|_| result.calls > 0).map(login));
    notes.extend(result.effort_cap.as_ref().map(effort_cap));
    if result.already_shortened_calls > 0 {
        let calls = plural(result.already_shortened_calls, "call");
        notes.push(format!("No saving is offered on {calls} whose old results had been hidden already."));
    }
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
