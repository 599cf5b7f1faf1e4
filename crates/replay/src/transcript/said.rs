//! What one line of a transcript adds to its conversation. [`Said`] needs no other line, so a reader can keep only
//! where the line is, and read it again later.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Result, value::RawValue};

use super::{
    Item, Speaker,
    codex::payload::Payload,
    json::{self, Text, Word, owned},
};

#[derive(Debug, Default, PartialEq)]
pub struct Said {
    pub at: Option<Timestamp>,
    /// Text is the [`Speaker::System`]'s where the line says that the agent put it in the user's place.
    pub items: Vec<Item>,
    pub mark: Option<Mark>,
}

/// What a line says about the conversation as a whole.
#[derive(Debug, PartialEq)]
pub enum Mark {
    /// All before it was summarised. A fork's copy of the line has the same number, where it has one.
    Compacted(Option<u64>),
    /// Where a prompt attaches. A later prompt in the same place takes back this one and all that followed.
    Follows(u64),
    /// So many of the latest prompts are taken back.
    Undoes(usize),
    /// The prompts come from another agent.
    Delegated,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: Word,
    timestamp: Option<&'a RawValue>,
    message: Option<Message<'a>>,
    #[serde(alias = "parentId")]
    parent_uuid: Option<Text<'a>>,
    uuid: Option<Text<'a>>,
    session_id: Option<Text<'a>>,
    subtype: Option<Word>,
    is_sidechain: Option<bool>,
    is_meta: Option<bool>,
    is_compact_summary: Option<bool>,
    origin: Option<Origin>,
    attachment: Option<&'a RawValue>,
    payload: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
}

/// Claude Code's, or with the later fields pi's.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    role: Word,
    content: Option<&'a RawValue>,
    tool_call_id: Option<Text<'a>>,
    is_error: Option<bool>,
    command: Option<Text<'a>>,
    output: Option<Text<'a>>,
    exclude_from_context: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Origin {
    kind: Word,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Attachment<'a> {
    #[serde(rename = "type")]
    kind: Word,
    prompt: Option<&'a RawValue>,
    command_mode: Option<Word>,
    is_meta: Option<bool>,
    origin: Option<Origin>,
    content: Option<&'a RawValue>,
}

fn author(origin: Option<Origin>, is_the_agents: bool) -> Speaker {
    if is_the_agents || origin.is_some_and(|origin| &*origin.kind != "human") { Speaker::System } else { Speaker::User }
}

impl Said {
    /// A line of Claude Code, Codex or pi. Any other, or a damaged one, says nothing.
    pub fn read(line: &[u8]) -> Self {
        // Half of Claude Code's bytes are its copies of requests.
        if line.starts_with(br#"{"type":"api-request"#) {
            return Self::default();
        }
        let line = json::lossy(line);
        serde_json::from_str(line.trim_start_matches('\u{feff}')).and_then(Self::of).unwrap_or_default()
    }

    fn of(line: Line<'_>) -> Result<Self> {
        let at = json::Line { timestamp: line.timestamp, ..json::Line::default() }.time();
        let message = line.message.unwrap_or_default();
        let (items, mark) = match (&*line.kind, &*message.role) {
            ("assistant", _) | ("message", "assistant") => (json::items(message.content, Speaker::Assistant)?, None),
            ("user", _) | ("message", "user") => {
                let speaker = author(line.origin, line.is_meta == Some(true) || line.is_compact_summary == Some(true));
                let items = json::items(message.content, speaker)?;
                let is_prompt = matches!(items.first(), Some(Item::Text(Speaker::User, _)));
                let place = line.parent_uuid.or(line.session_id).filter(|_| is_prompt);
                let follows = place.map(|place| Mark::Follows(crate::fingerprint(&*place)));
                (items, if line.is_sidechain == Some(true) { Some(Mark::Delegated) } else { follows })
            }
            ("message", "toolresult") => {
                let (id, is_error) = (owned(message.tool_call_id), message.is_error == Some(true));
                (vec![Item::ToolResult { id, text: json::text(message.content)?, is_error }], None)
            }
            ("message", "bashexecution") if message.exclude_from_context != Some(true) => {
                (vec![Item::Text(Speaker::System, owned(message.command) + "\n" + &owned(message.output))], None)
            }
            ("custom_message", _) => (json::items(line.content, Speaker::System)?, None),
            ("attachment", _) => (attached(json::parse(line.attachment)?)?, None),
            ("compaction" | "compacted", _) => {
                (Vec::new(), Some(Mark::Compacted(line.uuid.map(|id| crate::fingerprint(&*id)))))
            }
            ("system", _) if line.subtype.as_deref() == Some("compact_boundary") => {
                (Vec::new(), Some(Mark::Compacted(line.uuid.map(|id| crate::fingerprint(&*id)))))
            }
            ("response_item", _) => (json::parse::<Payload>(line.payload)?.items()?, None),
            ("event_msg", _) => (Vec::new(), json::parse::<Payload>(line.payload)?.num_turns.map(Mark::Undoes)),
            ("session_meta", _) => {
                let source = json::parse::<Payload>(line.payload)?.source;
                (Vec::new(), source.filter(|source| source.get().contains("\"subagent\"")).map(|_| Mark::Delegated))
            }
            _ => return Ok(Self::default()),
        };
        Ok(Self { at, items, mark })
    }
}

/// What arrived in mid-turn, and the files that a prompt named.
fn attached(attachment: Attachment<'_>) -> Result<Vec<Item>> {
    match &*attachment.kind {
        "queued_command" => {
            let is_prompt = attachment.command_mode.is_none_or(|mode| &*mode == "prompt");
            json::items(attachment.prompt, author(attachment.origin, !is_prompt || attachment.is_meta == Some(true)))
        }
        "file" => {
            #[derive(Deserialize)]
            #[serde(bound(deserialize = "'de: 'a"))]
            struct Read<'a> {
                file: Message<'a>,
            }
            json::items(json::parse::<Read>(attachment.content)?.file.content, Speaker::System)
        }
        _ => Ok(Vec::new()),
    }
}
