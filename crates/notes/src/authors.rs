//! Telling the user's own words from all else that arrives in their name.

use std::borrow::Cow;
use std::sync::LazyLock;

use forge_context::text::pattern;
use regex::Regex;
use serde_json::Value;

/// What agents and editors put around a prompt.
static WRAPPING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?s)<system-reminder>.*?(?:</system-reminder>|$)|<ide_\w+>.*?</ide_\w+>",
        r"|\A# (?:Context from my IDE setup|Files mentioned by the user):.*\n## My request for Codex:",
    ))
});
static MID_TURN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?s)\A\s*(?:<system-reminder>\s*)?The user sent (?:a new message while you were working|the following message):\n",
        r"(.*?)(?:\n\n(?:IMPORTANT: After|Please address|This is how Claude Code)|\s*</system-reminder>|\z)",
    ))
});
static COMMAND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)\A<command-(?:name|message)>.*?<command-args>(.*)</command-args>"));
static COMMAND_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"\A(?:<command-message>.*\s*)?<command-name>(.*)</"));
/// How the messages begin that an agent sends in the user's name.
static AGENTS_OWN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\A(?:<(?:[a-z]+[-_][a-z_-]+|skill|conversation|permissions|/?image)[ >]|# AGENTS\.md instructions|## Context Usage",
        r"|\[(?:[^\]\n]*\]\z|Request interrupted|Summary of the)|A session-scoped \w+ hook|Base directory for this skill",
        r"|This session is being continued|The conversation history before this point|What did we do so far\?",
        r"|Continue (?:if you have next steps|from where you left off)|Another (?:language model started|Claude session)",
        r"|Caveat: The messages below|[\w:]+ hook (?:feedback|success|additional context|blocking error)|Tool loaded\.\z",
        r"|Called the \w+ tool with the following input|Warning: (?:apply_patch|The maximum number)|(?:> )?/compact\z)",
    ))
});
static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?s)\A(?:The user (?:doesn't want to|rejected permission)|Permission (?:to|for this) |<tool_use_error>[^\n]*(?:denied by|been denied)",
        r"|The user has specified a rule|[\w ]*rejected by user)(?:[^\n]*?(?:the user said|the following feedback):\s*(.+?)",
        r"(?:\n\nNote: The user's next message.*)?\z)?",
    ))
});
/// Where an agent's own wording goes on after the last answer.
static AFTER_ANSWERS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)\. (?:You can now continue|Read the answers).*"));

/// What the user typed of a text that came in their name.
pub(crate) fn typed(text: &str) -> Option<String> {
    if let Some(found) = MID_TURN.captures(text) {
        return typed(&found[1]);
    }
    let own = unwrapped(text);
    let own = own.trim();
    if let Some((name, arguments)) = COMMAND_NAME.captures(own).map(|name| (name, COMMAND.captures(own))) {
        let arguments = arguments.as_ref().map_or("", |found| found[1].trim());
        // One that only sets the agent up, such as `/model sonnet`, asks nothing of the model.
        let asks = expands(own) || arguments.contains(' ') || !arguments.is_ascii();
        return asks.then(|| format!("{} {arguments}", &name[1]).trim().to_owned());
    }
    (!own.is_empty() && !AGENTS_OWN.is_match(own)).then(|| own.to_owned())
}

pub(crate) fn unwrapped(text: &str) -> Cow<'_, str> {
    WRAPPING.replace_all(text, "")
}

/// Whether a text is a command whose own instructions come next.
pub(crate) fn expands(text: &str) -> bool {
    text.trim_start().starts_with("<command-message>")
}

/// Whether a failed call was refused, and if so the reason that the user gave. It is empty if they gave none.
pub(crate) fn refusal(result: &str) -> Option<String> {
    Some(unwrapped(REFUSAL.captures(result)?.get(1).map_or("", |reason| reason.as_str())).trim().to_owned())
}

pub(crate) fn asks_the_user(tool: &str) -> bool {
    matches!(tool, "AskUserQuestion" | "request_user_input" | "question")
}

/// Each question that was answered, and its answer.
pub(crate) fn answers(input: &Value, result: &str) -> Vec<(String, String)> {
    let questions = input["questions"].as_array().into_iter().flatten();
    let questions = questions.filter_map(|asked| Some((asked["question"].as_str()?, asked["id"].as_str())));
    if let Ok(reply) = serde_json::from_str::<Value>(result) {
        let answered = questions.filter_map(|(question, id)| {
            let parts = reply["answers"][id?]["answers"].as_array()?.iter().filter_map(Value::as_str);
            Some((question.to_owned(), parts.collect::<Vec<_>>().join("\n")))
        });
        return answered.filter(|(_, answer)| !answer.is_empty()).collect();
    }
    // The form is `"question"="answer", …` with nothing escaped, so only the questions show where an answer ends.
    let result = AFTER_ANSWERS.replace(result, "");
    let mut starts: Vec<_> =
        questions.filter_map(|(question, _)| Some((result.find(&format!("\"{question}\"=\""))?, question))).collect();
    starts.sort_unstable();
    let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([result.len()]);
    let answered = starts.iter().zip(ends).filter_map(|((start, question), end)| {
        let rest = result.get(start + question.len() + 4..end)?.trim_end_matches([',', ' ', '.']);
        // A preview is the agent's own, and the user's notes follow it.
        let (choice, notes) =
            rest.rsplit_once(" user notes: ").or(rest.rsplit_once("\" notes: ")).unwrap_or((rest, ""));
        let choice = choice.split(" selected preview:").next()?;
        let answer = format!("{}\n{notes}", choice.strip_suffix('"').unwrap_or(choice));
        Some(((*question).to_owned(), answer.trim().to_owned()))
    });
    answered.collect()
}

pub(crate) fn is_mid_turn(text: &str) -> bool {
    MID_TURN.is_match(text)
}

/// Whether a text is Claude Code's account of the hook that `/goal` has set.
pub(crate) fn sets_goal(text: &str) -> bool {
    text.trim_start().starts_with("A session-scoped Stop hook is now active")
}
