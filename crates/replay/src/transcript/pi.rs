//! pi's sessions: a list of entries or, from version 2, a tree by `parentId`.

use std::sync::Arc;

use forge_models::{Effort, Usage};
use forge_wire::Format;
use serde::{Deserialize, Serialize};

use super::{Field, File, Item, NodeId, Recorded, Role, Thread, entitle, identity, json::Result, tree::Names};

/// Where an entry left its branch.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Place {
    /// An entry that the model never sees has an empty one.
    node: Option<NodeId>,
    model: Arc<str>,
    effort: Option<Effort>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reader {
    thread: Arc<Thread>,
    #[serde(skip)]
    places: Names<Place>,
    tip: Place,
}

impl Reader {
    pub fn take(&mut self, file: &mut File, kind: &str, line: Field<'_>) -> Result<()> {
        // A file that lost its header still has a thread.
        if kind == "session" || self.thread.number == 0 {
            let session = if kind == "session" { line.at("id").string() } else { String::new() };
            *self = Self { thread: Arc::new(file.thread("pi", session, line.at("cwd").string())), ..Self::default() };
        }
        let known = line.at("parentId").str().and_then(|id| self.places.get(&id));
        let mut place = known.unwrap_or_else(|| self.tip.clone());
        place.node = place.node.filter(|_| !line.is_null("parentId"));
        place.effort = line.at("thinkingLevel").effort().or(place.effort);
        place.model = line.at("modelId").str().map_or(place.model, Into::into);
        if matches!(kind, "compaction" | "branch_summary") {
            self.aside(file, &place, usage(line)?, line.at("id"));
        }
        let (parent, note) = (place.node, |key| line.at(key).items(Role::User));
        place.node = match kind {
            "session" => None,
            "message" => Some(self.message(file, &mut place, line.at("message").with_strings(&["role", "model"])?)?),
            "compaction" => {
                let summary = Some(file.tree.add(None, note("summary")?));
                let first = line.at("firstKeptEntryId").str().and_then(|id| self.places.get(&id)?.node);
                first.and_then(|first| file.tree.graft((first, parent), summary, Item::clone)).or(summary)
            }
            "branch_summary" => Some(file.tree.add(parent, note("summary")?)),
            "custom_message" => Some(file.tree.add(parent, note("content")?)),
            _ => Some(file.tree.add(parent, Vec::new())),
        };
        if let Some(id) = line.at("id").str().filter(|_| kind != "session") {
            self.places.insert(&id, place.clone());
        }
        self.tip = place;
        Ok(())
    }

    /// A call that a summary or a tool made. Its entry names no model, so it is taken to be the branch's.
    fn aside(&mut self, file: &mut File, place: &Place, usage: Option<Usage>, id: Field<'_>) {
        let Some(usage) = usage else { return };
        let identity = identity((id.str(), file.clock.as_millisecond(), usage.total().0));
        let call = file.call(&self.thread, identity, place.model.to_string(), usage);
        file.ready.push(Recorded { aside: true, ..call });
    }

    fn message(&mut self, file: &mut File, place: &mut Place, message: Field<'_>) -> Result<NodeId> {
        let (role, usage) = (message.at("role").word(), usage(message)?);
        // pi leaves a broken reply out of later requests. A shell's output reaches the provider as the user's own message.
        let is_broken = matches!(&*message.at("stopReason").word(), "error" | "aborted");
        let items = if is_broken { Vec::new() } else { items(message, Role::User)? };
        if role == "user" {
            entitle(&mut self.thread, &items);
        }
        if role != "assistant" {
            self.aside(file, place, usage, message.at("toolCallId"));
            return Ok(file.tree.add(place.node, items));
        }
        place.model = message.at("model").str().map_or(place.model.clone(), Into::into);
        let Some(usage) = usage else { return Ok(file.tree.add(place.node, items)) };
        // Some endpoints give every response the same id. A fork copies the whole entry.
        let sent = message.at("timestamp").raw().ok_or(file.clock.as_millisecond());
        let identity = identity((message.at("responseId").str(), sent, usage.total().0, &items));
        let node = file.tree.add(place.node, items);
        file.ready.push(Recorded {
            effort: place.effort,
            format: match &*message.at("api").word() {
                "anthropic-messages" | "bedrock-converse-stream" => Format::Anthropic,
                api if api.ends_with("responses") => Format::Responses,
                _ => Format::Chat,
            },
            request: place.node,
            reply: Some(node),
            ..file.call(&self.thread, identity, message.at("model").string(), usage)
        });
        Ok(node)
    }
}

/// What a message adds to the history. A command that the user ran, and its output, are put down to `shell`.
pub(super) fn items(message: Field<'_>, shell: Role) -> Result<Vec<Item>> {
    let content = message.at("content");
    Ok(match &*message.at("role").word() {
        "assistant" => content.items(Role::Assistant)?,
        "toolresult" => vec![Item::result(message.at("toolCallId"), content, message.at("isError").is_true())?],
        "bashexecution" if message.at("excludeFromContext").is_true() => Vec::new(),
        "bashexecution" => {
            vec![Item::Text(shell, message.at("command").string() + "\n" + &message.at("output").string())]
        }
        _ => content.items(Role::User)?,
    })
}

/// `None` for a call that was never made.
fn usage(holder: Field<'_>) -> Result<Option<Usage>> {
    let [input, cache_read, written, long, output] =
        holder.at("usage").counts(["input", "cacheRead", "cacheWrite", "cacheWrite1h", "output"])?;
    let usage =
        Usage { input, cache_read, cache_write_short: written - long, cache_write_long: long.min(written), output };
    Ok(Some(usage).filter(|usage| *usage != Usage::default()))
}
