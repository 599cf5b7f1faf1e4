//! pi's sessions: a list of entries or, from version 2, a tree by `parentId`.

use std::sync::Arc;

use forge_models::{Effort, Tokens, Usage};
use forge_wire::Format;
use serde::{Deserialize, Serialize};
use serde_json::{Result, value::RawValue};

use super::{
    Call, File, Item, NodeId, Speaker, Thread, entitle, identity,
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
    /// `None` for a call that was never made.
    fn usage(self) -> Option<Usage> {
        let long = self.cache_write_1h.0.min(self.cache_write.0);
        let usage = json::usage(self.input, self.cache_read, Count(self.cache_write.0 - long), self.output);
        Some(Usage { cache_write_long: Tokens(long), ..usage }).filter(|usage| *usage != Usage::default())
    }
}

/// Where an entry left its branch.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Place {
    /// An entry that the model never sees has an empty one.
    node: Option<NodeId>,
    /// In the reader's `models`.
    model: Option<usize>,
    effort: Option<Effort>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reader {
    thread: Option<Arc<Thread>>,
    #[serde(skip)]
    places: Names<Place>,
    tip: Place,
    models: Vec<String>,
}

impl Reader {
    pub fn take(&mut self, file: &mut File, mut line: Line) -> Result<()> {
        if line.kind() == "session" {
            let thread = file.thread("pi", owned(line.id.take()), owned(line.cwd.take()));
            *self = Self { thread: Some(Arc::new(thread)), ..Self::default() };
        }
        let mut place = match &line.parent_id {
            Some(None) => Place { node: None, ..self.tip },
            Some(Some(id)) => self.places.get(id).unwrap_or(self.tip),
            None => self.tip,
        };
        place.effort = json::effort(line.thinking_level).or(place.effort);
        self.choose(&mut place, line.model_id.as_deref());
        if matches!(line.kind(), "compaction" | "branch_summary") {
            self.aside(file, place, json::parse(line.usage)?, line.id.as_deref());
        }
        let (parent, note) = (place.node, |text| json::items(text, Speaker::User));
        place.node = match line.kind() {
            "session" => None,
            "message" => Some(self.message(file, &mut place, json::parse(line.message)?)?),
            "compaction" => {
                let summary = Some(file.tree.add(None, note(line.summary)?));
                let first = line.first_kept_entry_id.and_then(|id| self.places.get(&id)?.node);
                first.and_then(|first| file.tree.graft((first, parent), summary, Item::clone)).or(summary)
            }
            "branch_summary" => Some(file.tree.add(parent, note(line.summary)?)),
            "custom_message" => Some(file.tree.add(parent, note(line.content)?)),
            _ => Some(file.tree.add(parent, Vec::new())),
        };
        if let Some(id) = &line.id {
            self.places.insert(id, place);
        }
        self.tip = place;
        Ok(())
    }

    /// The thread, which a file that lost its header still has.
    fn thread(&mut self, file: &mut File) -> &mut Arc<Thread> {
        self.thread.get_or_insert_with(|| Arc::new(file.thread("pi", String::new(), String::new())))
    }

    fn choose(&mut self, place: &mut Place, model: Option<&str>) {
        if let Some(model) = model.filter(|model| place.model.is_none_or(|known| self.models[known] != *model)) {
            place.model = Some(self.models.len());
            self.models.push(model.to_owned());
        }
    }

    /// A call that a summary or a tool made. Its entry names no model, so it is taken to be the branch's.
    fn aside(&mut self, file: &mut File, place: Place, usage: Option<Reported>, id: Option<&str>) {
        let Some(usage) = usage.and_then(Reported::usage) else { return };
        let (at, model) = (file.clock, place.model.map(|known| self.models[known].clone()).unwrap_or_default());
        let call = Call::new(self.thread(file), identity((id, at.as_millisecond(), usage.total().0)), at, model, usage);
        file.ready.push(Call { aside: true, ..call });
    }

    fn message(&mut self, file: &mut File, place: &mut Place, message: Message) -> Result<NodeId> {
        let items = match &*message.role {
            // pi leaves a broken reply out of later requests.
            "assistant" if matches!(message.stop_reason.as_deref(), Some("error" | "aborted")) => Vec::new(),
            "assistant" => json::items(message.content, Speaker::Assistant)?,
            "toolresult" => vec![Item::ToolResult {
                id: message.tool_call_id.as_deref().unwrap_or_default().to_owned(),
                text: json::text(message.content)?,
                is_error: message.is_error == Some(true),
            }],
            "bashexecution" if message.exclude_from_context == Some(true) => Vec::new(),
            // This reaches the provider as the user's own message, which is never masked.
            "bashexecution" => vec![Item::Text(Speaker::User, owned(message.command) + "\n" + &owned(message.output))],
            _ => json::items(message.content, Speaker::User)?,
        };
        if &*message.role == "user" {
            entitle(self.thread(file), &items);
        }
        if &*message.role != "assistant" {
            self.aside(file, *place, message.usage, message.tool_call_id.as_deref());
            return Ok(file.tree.add(place.node, items));
        }
        self.choose(place, message.model.as_deref());
        let Some(usage) = message.usage.and_then(Reported::usage) else { return Ok(file.tree.add(place.node, items)) };
        // Some endpoints give every response the same id. A fork copies the whole entry.
        let (at, sent) = (file.clock, message.timestamp.map(RawValue::get));
        let identity =
            identity((message.response_id.as_deref(), sent.ok_or(at.as_millisecond()), usage.total().0, &items));
        let node = file.tree.add(place.node, items);
        let call = Call {
            effort: place.effort,
            format: match &*message.api {
                "anthropic-messages" | "bedrock-converse-stream" => Format::Anthropic,
                api if api.ends_with("responses") => Format::Responses,
                _ => Format::Chat,
            },
            request: place.node,
            reply: Some(node),
            ..Call::new(self.thread(file), identity, at, owned(message.model), usage)
        };
        file.ready.push(call);
        Ok(node)
    }
}
