//! Wordings by which agents mark failures, the user's words, unchanged files and compaction.

use std::sync::LazyLock;

use regex::{Regex, regex};

use super::{head, pattern, tail};

/// Agents put a command's status this near one end of its output.
const EDGE_CHARS: usize = 400;

/// Whether a result reads as a failure. Most formats have no flag for that.
pub fn looks_like_error(text: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#"(?mi-u)^[ \t]*(?:exit (?:code|status):? |(?:process|command) (?:exited|failed) with (?:exit )?code )-?[1-9]"#,
            r#"|"exit_code": ?-?[1-9]|<returncode>-?[1-9]|<tool_use_error>"#,
            r"|^(?:error(?:\[\w+\])?|fatal|panic|[a-z.]+(?:error|exception)): |^traceback \(most recent call last\)",
            r"|^(?-i:(?:--- )?FAIL(?:ED)?\b|npm (?:ERR!|error)|test result: FAILED)|^thread '(?u:.)*panicked",
            r"|^(?:=+ |tests?: +|test suites: +)?(?:\d+ \w+, )*[1-9]\d* (?:failed|failing|errors?)\b|^make(?:\[\d+\])?: \*\*\* ",
            r"|^(?u:\S)+[:)] (?:fatal )?error(?: ts\d+)?: |: command not found|^(?-i:\[?ERROR\b)",
            r"|\A(?:the user doesn't want to|(?:the )?tool use was rejected|permission to use|file does not exist|script failed)",
        ))
    });
    SIGN.is_match(head(text, EDGE_CHARS)) || SIGN.is_match(tail(text, EDGE_CHARS))
}

/// Whether a result carries something that the user wrote: the reason for rejecting the call, an answer, a message
/// sent meanwhile, or their instructions for a folder.
pub fn holds_user_words(text: &str, flagged_error: bool) -> bool {
    static REPLY: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i-u)the user (?:said|says|replied|responded|answered):|user (?:provided|gave) the following",
            r"|with the following feedback:|^user (?:feedback|response|answer):|user (?:has )?answered (?:your|the) question",
            r"|(?:user (?:has )?(?:rejected|denied|declined)|(?:rejected|denied|declined|cancell?ed) by (?:the )?user)",
            r"(?:[ -~]{0,80}:|[ -~]{0,40}[.,-]\s+)\s*(?u:\S)",
        ))
    });
    static REMINDER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"<system-reminder>\s*(?:The user (?:sent|has sent) (?:the following|a new) message",
            r"|(?:Contents of|Instructions from:?) [^\n]*(?:CLAUDE|AGENTS)(?:\.local)?\.md)",
        ))
    });
    REPLY.is_match(if flagged_error { text } else { head(text, EDGE_CHARS) }) || REMINDER.is_match(text)
}

/// Whether a call reads a skill's file, which is how agents with no tool for it load one.
pub(crate) fn loads_skill(subject: &str, names_path: bool) -> bool {
    let reads = names_path || ["cat ", "sed -n ", "head "].iter().any(|command| subject.starts_with(command));
    reads && subject.trim_end_matches(['"', '\'']).ends_with("SKILL.md")
}

/// Whether a result only points back at an earlier read of the same file.
pub fn says_unchanged(text: &str) -> bool {
    let sign = regex!(r"(?i)^[^\n]{0,40}file (?:is |was )?(?:unchanged|has not changed|not changed) since");
    text.len() <= 2 * EDGE_CHARS && sign.is_match(text.trim_start())
}

/// Whether a message is an agent's request to summarise its conversation.
pub fn asks_for_summary(text: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i)(?:detailed|concise|structured) summary of (?:the|this|our) conversation|context checkpoint",
            r"|(?m:^)(?:please )?summari[sz]e (?:the|this|our) conversation|summary of (?:the|our) conversation (?:so far|above)",
            r"|prompt for continuing (?:the|our) conversation|anchored summary|^CRITICAL: Respond with TEXT ONLY",
            r"|^\{.{0,80}.compaction_trigger.",
        ))
    });
    SIGN.is_match(head(text, 4 * EDGE_CHARS))
}

/// Whether a tool is Forge's `recall`, under whatever prefix the agent gives it.
pub fn is_recall_tool(name: &str) -> bool {
    name == "recall" || name.ends_with("recall") && name.contains("forge")
}

pub fn is_recall_command(input: &str) -> bool {
    regex!(r"forgectl(?: [^|;&]*)? recall |mcp__forge__recall\(").is_match(input)
}

/// The shell command in a script that calls tools, as Codex writes them.
pub fn scripted_command(script: &str) -> Option<&str> {
    Some(regex!(r#"tools\.\w+\(\{\s*"?cmd"?:\s*"((?:[^"\\]|\\.)*)""#).captures(script)?.get(1)?.as_str())
}

/// Whether a part of the system prompt is Claude Code's note for billing. It varies, and the cache ignores it.
pub(crate) fn is_billing_note(text: &str) -> bool {
    text.starts_with("x-anthropic-billing-header:")
}
