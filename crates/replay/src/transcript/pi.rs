//! pi's sessions: a list of entries or, from version 2, a tree by `parentId`.

use std::sync::Arc;

use forge_models::{Tokens, Usage};
use forge_wire::Format;
use serde::Deserialize;
use serde_json::{Result, value::RawValue};

use super::{
    Call, File, Item, Measure, NodeId, Speaker, Thread, entitle,
    json::{self, Count, Line, Text, Word, owned},
    tree::Names,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    role: Word,
    content: Option<&'a RawValue>,
    timestamp: Option<&'a RawValue>,
    api: Word,
    model: Option<Text<'a>>,
    response_id: Option<Text<'a>>,
    stop_reason: Option<Word>,
    usage: Option<Reported>,
    tool_call_id: Option<Text<'a>>,
    is_error: Option<bool>,
    command: Option<Text<'a>>,
    output: Option<Text<'a>>,
    exclude_from_context: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reported {
    input: Count,
    cache_read: Count,
    cache_write: Count,
    cache_write_1h: Count,
    output: Count,
}

impl Reported {
    fn usage(self) -> Usage {
        let long = self.cache_write_1h.0.min(self.cache_write.0);
        Usage {
            input: Tokens(self.input.0),
            cache_read: Tokens(self.cache_read.0),
            cache_write_short: Tokens(self.cache_write.0 - long),
            cache_write_long: Tokens(long),
            output: Tokens(self.output.0),
        }
    }
}

#[derive(Default)]
pub(super) struct Reader {
    thread: Option<Arc<Thread>>,
    /// Each entry's node. An entry that the model never sees has an empty one.
    nodes: Names<NodeId>,
    tip: Option<NodeId>,
}

impl Reader {
    pub fn take(&mut self, file: &mut File, line: Line) -> Result<()> {
        let parent = match &line.parent_id {
            Some(None) => None,
            Some(Some(id)) => self.nodes.get(id).or(self.tip),
            None => self.tip,
        };
        let note = |text| json::items(text, Speaker::User);
        let node = match line.kind() {
            "session" => {
                let thread = file.thread("pi", owned(line.id), owned(line.cwd));
                *self = Self { thread: Some(Arc::new(thread)), ..Self::default() };
                return Ok(());
            }
            "message" => self.message(file, parent, json::parse(line.message)?)?,
            "compaction" => {
                let summary = file.tree.add(None, note(line.summary)?);
                let first = line.first_kept_entry_id.and_then(|id| self.nodes.get(&id));
                first.and_then(|first| file.tree.graft((first, parent), Some(summary), Item::clone)).unwrap_or(summary)
            }
            "branch_summary" => file.tree.add(parent, note(line.summary)?),
            "custom_message" => file.tree.add(parent, note(line.content)?),
            _ => file.tree.add(parent, Vec::new()),
        };
        if let Some(id) = &line.id {
            self.nodes.insert(id, node);
        }
        self.tip = Some(node);
        Ok(())
    }

    fn message(&mut self, file: &mut File, parent: Option<NodeId>, message: Message) -> Result<NodeId> {
        let thread = self.thread.get_or_insert_with(|| Arc::new(file.thread("pi", String::new(), String::new())));
        let items = match &*message.role {
            // pi leaves a broken reply out of later requests.
            "assistant" if matches!(message.stop_reason.as_deref(), Some("error" | "aborted")) => Vec::new(),
            "assistant" => json::items(message.content, Speaker::Assistant)?,
            "toolresult" => vec![Item::ToolResult {
                id: owned(message.tool_call_id),
                text: json::text(message.content)?,
                is_error: message.is_error == Some(true),
            }],
            "bashexecution" if message.exclude_from_context == Some(true) => Vec::new(),
            // This reaches the provider as the user's own message, which is never masked.
            "bashexecution" => vec![Item::Text(Speaker::User, owned(message.command) + "\n" + &owned(message.output))],
            _ => json::items(message.content, Speaker::User)?,
        };
        if &*message.role == "user" {
            entitle(thread, &items);
        }
        let usage = message.usage.unwrap_or_default().usage();
        let identity = match message.response_id.as_deref() {
            _ if &*message.role != "assistant" || usage == Usage::default() => return Ok(file.tree.add(parent, items)),
            Some(id) => crate::fingerprint(id),
            None => crate::fingerprint((message.timestamp.map(RawValue::get), file.clock, usage.output.0, &items)),
        };
        let node = file.tree.add(parent, items);
        file.ready.push(Call {
            thread: thread.clone(),
            identity,
            at: file.clock,
            model: owned(message.model),
            format: match &*message.api {
                "anthropic-messages" | "bedrock-converse-stream" => Format::Anthropic,
                api if api.ends_with("responses") => Format::Responses,
                _ => Format::Chat,
            },
            measure: Measure::Reported(usage),
            request: parent,
            reply: Some(node),
        });
        Ok(node)
    }
}
