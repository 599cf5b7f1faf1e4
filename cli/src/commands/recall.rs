//! `recall`: printing a hidden text, or searching conversations.

use std::str::FromStr;

use crate::agents::mcp::recall_request;
use crate::prelude::*;

#[derive(clap::Args)]
pub struct Args {
    /// A reference from a stub, the notes or an excerpt; a tool call's id; or the call's path or command
    #[arg(value_name = "REF", required_unless_present = "query")]
    reference: Option<String>,
    /// Search for these words, code names or paths: in the project's conversations, or an agent in its own
    #[arg(long, short, value_name = "WORDS", allow_hyphen_values = true, conflicts_with_all = ["reference", "lines", "pattern"])]
    query: Option<String>,
    /// Only these lines: 12, 10-40, 100- or -20
    #[arg(long, value_name = "RANGE", allow_hyphen_values = true)]
    lines: Option<Lines>,
    /// Only the lines that match this regular expression, with their numbers
    #[arg(long, visible_alias = "grep", value_name = "REGEX", allow_hyphen_values = true)]
    pattern: Option<String>,
    /// Lines to show before and after each match
    #[arg(long, value_name = "N", default_value_t = 0, requires = "pattern")]
    context: u32,
    /// For a plugin: the agent that asks, by its session's id
    #[arg(long, hide = true)]
    agent_session: Option<String>,
    #[arg(long, hide = true, requires = "agent_session")]
    subagent: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Lines(Option<u64>, Option<u64>);

impl FromStr for Lines {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once("..").or(text.split_once(['-', ':', ',', '–'])).unwrap_or((text, text));
        let end = |number: &str| Some(number.trim()).filter(|number| !number.is_empty()).map(str::parse).transpose();
        let unreadable = |_| "write a line or a range, such as 12 or 10-40";
        Ok(Self(end(first).map_err(unreadable)?, end(last).map_err(unreadable)?))
    }
}

pub async fn run(
    Args { reference, query, lines, pattern, context, agent_session, subagent }: Args,
    cx: &Cx,
) -> Result<ExitCode> {
    let Lines(first_line, last_line) = lines.unwrap_or_default();
    let (reference, query) = (reference.unwrap_or_default(), query.unwrap_or_default());
    let asker = recall_request(cx.scope());
    let agent_session = agent_session.or(asker.agent_session);
    let request =
        RecallRequest { reference, query, first_line, last_line, pattern, context, agent_session, subagent, ..asker };
    let reply = cx.masking().await?.recall(request).await?.into_inner();
    match reply.matches {
        _ if cx.json => render::json(&reply)?,
        Some(0) => render::note(format!("No line matches; the result has {} lines.", count(reply.total_lines))),
        _ => render::print_text(&reply.text)?,
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_read_as_people_type_them() {
        for text in ["10-40", "10:40", "10..40", "10, 40", " 10 – 40 "] {
            assert_eq!(text.parse(), Ok(Lines(Some(10), Some(40))), "{text}");
        }
        assert_eq!("7".parse(), Ok(Lines(Some(7), Some(7))));
        assert_eq!("7-".parse(), Ok(Lines(Some(7), None)));
        assert_eq!("-7".parse(), Ok(Lines(None, Some(7))));
        assert!("1-2-3".parse::<Lines>().is_err());
    }
}
