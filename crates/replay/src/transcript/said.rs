//! What one line of a transcript adds to its conversation. [`Said`] needs no other line, so a reader can keep only
//! where the line is, and read it again later.

use jiff::Timestamp;

use super::{
    Field, Item, Role, claude, codex,
    json::{self, Result},
    pi,
};

#[derive(Debug, Default, PartialEq)]
pub struct Said {
    pub at: Option<Timestamp>,
    /// Text is the [`Role::System`]'s where the line says that the agent put it in the user's place.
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

impl Said {
    /// A line of Claude Code, Codex or pi. Any other, or a damaged one, says nothing.
    pub fn read(line: &[u8]) -> Self {
        // Half of Claude Code's bytes are its copies of requests.
        if line.starts_with(br#"{"type":"api-request"#) {
            return Self::default();
        }
        json::read(line, Self::of).unwrap_or_default()
    }

    fn of(line: Field<'_>) -> Result<Self> {
        let (message, payload, attachment) = (line.at("message"), line.at("payload"), line.at("attachment"));
        let number = |id: Field<'_>| id.str().map(|id| crate::fingerprint(&*id));
        let compacted = || (Vec::new(), Some(Mark::Compacted(number(line.at("uuid")))));
        let (items, mark) = match (&*line.at("type").word(), &*message.at("role").word()) {
            ("assistant", _) => (message.at("content").items(Role::Assistant)?, None),
            ("user", _) | ("message", "user") => {
                let items = message.at("content").items(author(line))?;
                let is_prompt = matches!(items.first(), Some(Item::Text(Role::User, _)));
                let place = line.at("parentUuid").or(line.at("parentId")).or(line.at("sessionId"));
                let follows = number(place).filter(|_| is_prompt).map(Mark::Follows);
                (items, if line.at("isSidechain").is_true() { Some(Mark::Delegated) } else { follows })
            }
            ("message", "assistant" | "toolresult" | "bashexecution") => (pi::items(message, Role::System)?, None),
            ("custom_message", _) => (line.at("content").items(Role::System)?, None),
            ("attachment", _) => (attached(attachment)?, None),
            ("compaction" | "compacted", _) => compacted(),
            ("system", _) if line.at("subtype").word() == "compact_boundary" => compacted(),
            ("response_item", _) => (codex::items(payload)?, None),
            ("event_msg", _) => (Vec::new(), payload.at("num_turns").parse().ok().map(Mark::Undoes)),
            ("session_meta", _) => (Vec::new(), codex::is_subagents(payload).then_some(Mark::Delegated)),
            _ => return Ok(Self::default()),
        };
        Ok(Self { at: line.at("timestamp").time(), items, mark })
    }
}

/// Of a line or an attachment that is in the user's name.
fn author(holder: Field<'_>) -> Role {
    let is_human = !holder.at("origin").exists() || holder.at("origin.kind").word() == "human";
    let is_prompt = matches!(&*holder.at("commandMode").word(), "" | "prompt");
    if is_human && is_prompt && !claude::is_the_agents(holder) { Role::User } else { Role::System }
}

/// What arrived in mid-turn, and the files that a prompt named.
fn attached(attachment: Field<'_>) -> Result<Vec<Item>> {
    match &*attachment.at("type").word() {
        "queued_command" => attachment.at("prompt").items(author(attachment)),
        "file" => attachment.at("content.file.content").items(Role::System),
        _ => Ok(Vec::new()),
    }
}
