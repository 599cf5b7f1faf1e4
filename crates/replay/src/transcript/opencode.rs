//! opencode's sessions, as `opencode export` prints them: the session's `info`, and `messages` with their parts.
//!
//! A session may come in several pieces, as it does from opencode's store. There, newer versions keep a message's parts
//! in its `content`, and its role apart from it.

use std::sync::Arc;

use forge_models::{Tokens, Usage};
use forge_wire::Format;
use serde::{Deserialize, Serialize};

use super::{Field, File, Item, NodeId, Record, Recorded, Role, Thread, entitle, identity, json::Result};

/// What `opencode export` says first, which a user may have saved with the rest.
pub(super) const EXPORT_NOTICE: &[u8] = b"Exporting session";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reader {
    thread: Arc<Thread>,
    /// In Unix milliseconds.
    started: Option<i64>,
    tip: Option<NodeId>,
}

impl Reader {
    pub fn take(&mut self, file: &mut File, line: Field<'_>) -> Result<()> {
        let info = line.at("info").with_strings(&["id", "parentID", "directory"])?;
        if self.thread.number == 0 || self.thread.session != info.at("id").string() {
            let thread = file.thread("opencode", info.at("id").string(), info.at("directory").string());
            let parent = info.at("parentID").str().map(String::from);
            let thread = Arc::new(Thread { subagent: parent.is_some(), parent, ..thread });
            *self = Self { thread, started: info.at("time.created").parse()?, tip: None };
        }
        line.at("messages").list()?.try_for_each(|message| self.message(file, message.object()?))
    }

    fn message(&mut self, file: &mut File, message: Field<'_>) -> Result<()> {
        let info = message.at("info");
        let (role, created) = (message.at("role").or(info.at("role")).word(), info.at("time.created").parse()?);
        file.clock = info.at("time.created").time().unwrap_or(file.clock);
        let speaker = if role == "assistant" { Role::Assistant } else { Role::User };
        // `summary` is `true` on a reply that sums the history up, or that summary itself.
        let sums_up = role == "compaction" || info.at("summary").is_true();
        let model = info.at("modelID").or(info.at("model.id")).string();

        // Each step of a message is a call, and the message's own counts are only those of the last.
        let (mut steps, mut items) = (Vec::new(), info.at("summary").items(Role::User)?);
        items.extend(info.at("text").items(speaker)?);
        for part in message.at("parts").list()?.chain(info.at("content").list()?) {
            match part.object()?.at("tokens").exists() {
                true => steps.push((std::mem::take(&mut items), usage(part.at("tokens"))?)),
                false => items.extend(items_of(part, if sums_up { Role::User } else { speaker })?),
            }
        }
        steps.push((items, if steps.is_empty() { usage(info.at("tokens"))? } else { Usage::default() }));

        self.tip = self.tip.filter(|_| !sums_up);
        for (step, (mut items, usage)) in steps.into_iter().enumerate() {
            if role == "user" {
                entitle(&mut self.thread, &items);
            }
            items.sort_by_key(|item| !item.is_reply());
            let request = self.tip.replace(file.tree.add(self.tip, items));
            if usage != Usage::default() {
                // A fork copies messages under new ids, with their old times.
                let identity = identity((created, step, &model, usage.prompt().0, usage.output.0));
                file.ready.push(Recorded {
                    record: if self.started > created { Record::Echo } else { Record::Own },
                    effort: info.at("variant").or(info.at("model.variant")).effort(),
                    format: format_of(&model),
                    aside: sums_up,
                    request,
                    reply: self.tip,
                    ..file.call(&self.thread, identity, model.clone(), usage)
                });
            }
        }
        Ok(())
    }
}

/// Older versions count reasoning in the output as well, which their total shows.
fn usage(tokens: Field<'_>) -> Result<Usage> {
    let [total, input, cache_read, cache_write_short, output, reasoning] =
        tokens.counts(["total", "input", "cache.read", "cache.write", "output", "reasoning"])?;
    let usage = Usage { input, cache_read, cache_write_short, output, ..Usage::default() };
    Ok(if total > Tokens::ZERO && total == usage.total() {
        usage
    } else {
        Usage { output: output + reasoning, ..usage }
    })
}

fn items_of(part: Field<'_>, speaker: Role) -> Result<Vec<Item>> {
    let (id, state) = (part.at("callID").or(part.at("id")), part.at("state"));
    Ok(match &*part.at("type").word() {
        "text" => vec![Item::Text(speaker, part.at("text").string())],
        "reasoning" => vec![Item::Thinking(part.at("text").string())],
        "tool" if state.exists() => {
            let output = state.at("output").or(state.at("content")).or(state.at("error"));
            let result = Item::result(id, output, state.at("status").word() == "error")?;
            vec![Item::call(id, part.at("tool").or(part.at("name")), state.at("input")), result]
        }
        _ => Vec::new(),
    })
}

/// opencode does not record the API that it used.
fn format_of(model: &str) -> Format {
    match model {
        _ if model.starts_with("claude") => Format::Anthropic,
        _ if model.starts_with("gpt-") => Format::Responses,
        _ => Format::Chat,
    }
}
