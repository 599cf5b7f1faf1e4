//! All that a conversation has held, as a list of entries that say where their texts are.

use std::collections::HashMap;
use std::sync::Arc;

use forge_context::text::{head, is_recall_command, is_recall_tool, tail};
use forge_context::{Input, Original, Reference};
use forge_replay::{Item, Mark, Said};
use forge_wire::Role;
use jiff::Timestamp;

use crate::authors;
use crate::notes::{OPENING, Words};
use crate::search::Index;

/// How far from its start a text may show that it is Forge's notes, and from its end a reply's question and options.
const HEAD_CHARS: usize = 400;
const TAIL_CHARS: usize = 2_000;
/// About what an entry takes in memory, with its share of the calls and of the user's words.
const ENTRY_BYTES: usize = 400;

/// Where a text can be read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In the caller's file of this number.
    Line { file: usize, start: u64, bytes: usize },
    /// A result that was stored by itself.
    Stored(Reference),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Typed by the user.
    Prompt,
    /// A sub-agent's prompt, from the agent that leads it.
    Brief,
    /// What else came in the user's name: skills, hooks, summaries, notices and reports.
    Aside,
    Reply,
    Call,
    Result,
    Failure,
    Refusal,
}

impl Kind {
    pub fn is_the_models(self) -> bool {
        matches!(self, Self::Reply | Self::Call)
    }

    /// What its words stand between.
    pub fn tag(self) -> &'static str {
        if matches!(self, Self::Brief | Self::Aside) { "quote" } else { "user" }
    }

    pub fn is_result(self) -> bool {
        matches!(self, Self::Result | Self::Failure | Self::Refusal)
    }
}

#[derive(Debug, Default)]
pub(crate) struct ToolCall {
    pub id: String,
    pub tool: String,
    /// Its path or command.
    pub subject: String,
    pub names_path: bool,
    /// That of its input, unless only its result is known.
    pub entry: Option<usize>,
}

pub(crate) struct Entry {
    pub place: Place,
    /// Which of its line's items it is.
    item: usize,
    pub kind: Kind,
    pub reference: Reference,
    pub bytes: usize,
    pub at: Option<Timestamp>,
    /// For a call or its result.
    pub call: Option<Arc<ToolCall>>,
    /// The user went back to before it.
    pub undone: bool,
}

#[derive(Default)]
pub struct History {
    pub(crate) entries: Vec<Entry>,
    pub(crate) words: Vec<Words>,
    pub(crate) index: Index,
    /// The first entry that no summary has replaced.
    pub(crate) in_view: usize,
    delegated: bool,
    /// Those that await their result. Forge's own `recall` has `None`, since what it gives is here already.
    open: HashMap<String, Option<Arc<ToolCall>>>,
    /// The inputs of those among them that ask the user.
    questions: HashMap<String, serde_json::Value>,
    /// The entry of each prompt, by where it attached.
    prompts: HashMap<u64, usize>,
    /// Texts still to come that a skill or a command puts in the user's name.
    expansions: usize,
    /// How the latest reply ended, until a call or a prompt follows it.
    last_reply: String,
}

impl History {
    pub fn add_line(&mut self, place: Place, line: &[u8]) {
        let Said { at, items, mark } = Said::read(line);
        match mark {
            Some(Mark::Compacted(_)) => self.in_view = self.entries.len(),
            Some(Mark::Delegated) => self.delegated = true,
            Some(Mark::Follows(parent)) => {
                self.prompts.insert(parent, self.entries.len()).into_iter().for_each(|earlier| self.undo(earlier));
            }
            Some(Mark::Undoes(count)) => {
                let prompts = self.standing().rev().filter(|(_, entry)| entry.kind == Kind::Prompt);
                let first = prompts.take(count).last().map(|(first, _)| first);
                first.into_iter().for_each(|first| self.undo(first));
            }
            None => {}
        }
        for (number, item) in items.into_iter().enumerate() {
            if let Some((kind, text, call)) = self.take(item).filter(|(_, text, _)| !text.trim().is_empty()) {
                let (reference, bytes) = (Reference::of(&text), text.len());
                self.entries.push(Entry { place, item: number, kind, reference, bytes, at, call, undone: false });
            }
        }
    }

    /// Makes a result searchable that no line holds. Its text is not needed.
    pub fn add_stored(&mut self, at: Option<Timestamp>, result: Original) {
        let Original { reference, call_id: id, tool, subject, .. } = result;
        let (place, call) =
            (Place::Stored(reference), Some(Arc::new(ToolCall { id, tool, subject, ..ToolCall::default() })));
        self.entries.push(Entry { place, item: 0, kind: Kind::Result, reference, bytes: 0, at, call, undone: false });
    }

    /// The reference of each result, and its call's id.
    pub fn results(&self) -> impl Iterator<Item = (Reference, &str)> {
        self.entries.iter().filter_map(|entry| Some((entry.reference, &*entry.call.as_ref()?.id)))
    }

    /// The lines that follow are of another conversation.
    pub fn begin_another(&mut self) {
        let Self { entries, words, index, .. } = std::mem::take(self);
        *self = Self { entries, words, index, ..Self::default() };
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.entries.len() * ENTRY_BYTES + self.index.bytes()
    }

    /// `fetch` gives the bytes at a place, if they are still there.
    pub fn reader<'a>(&'a mut self, fetch: &'a dyn Fn(Place) -> Option<Vec<u8>>) -> Reader<'a> {
        Reader { history: self, fetch }
    }

    /// The conversation's own entries that were not taken back, with their numbers.
    pub(crate) fn standing(&self) -> impl DoubleEndedIterator<Item = (usize, &Entry)> {
        self.entries.iter().enumerate().filter(|(_, entry)| !entry.undone && matches!(entry.place, Place::Line { .. }))
    }

    fn undo(&mut self, first: usize) {
        self.entries[first..].iter_mut().for_each(|entry| entry.undone = true);
        self.last_reply.clear();
    }

    fn take(&mut self, item: Item) -> Option<(Kind, String, Option<Arc<ToolCall>>)> {
        let entry = self.entries.len();
        match item {
            Item::Thinking(_) => None,
            Item::Text(Role::Assistant, text) => {
                (self.expansions, self.last_reply) = (0, tail(&text, TAIL_CHARS).to_owned());
                Some((Kind::Reply, text, None))
            }
            Item::Text(speaker, text) => {
                let (typed, own) = (authors::typed(&text), authors::unwrapped(&text));
                let is_expansion = self.expansions > 0 && !own.trim().is_empty() && !authors::expands(&own);
                self.expansions = if authors::expands(&own) { 1 } else { self.expansions - usize::from(is_expansion) };
                match typed.filter(|_| speaker == Role::User && !is_expansion) {
                    Some(typed) if !typed.starts_with(OPENING) => {
                        self.words.extend(Words::prompt(entry, &typed, &std::mem::take(&mut self.last_reply)));
                        Some((if self.delegated { Kind::Brief } else { Kind::Prompt }, typed, None))
                    }
                    _ => {
                        // It binds the agent until it is met, though these are not the user's words.
                        self.words.extend(authors::sets_goal(&own).then(|| Words::prompt(entry, &own, "")).flatten());
                        (!head(&text, HEAD_CHARS).contains(OPENING)).then_some((Kind::Aside, text, None))
                    }
                }
            }
            Item::ToolCall { id, name: tool, input } => {
                let Input { text, subject, names_path, .. } = Input::read(&input);
                let recalls = is_recall_tool(&tool) || is_recall_command(&subject);
                let is_known = !text.trim().is_empty();
                let call = ToolCall { id: id.clone(), tool, subject, names_path, entry: is_known.then_some(entry) };
                let call = (!recalls).then(|| Arc::new(call));
                if call.as_ref().is_some_and(|call| authors::asks_the_user(&call.tool)) {
                    self.questions.insert(id.clone(), serde_json::from_str(&input).unwrap_or_default());
                }
                self.open.insert(id, call.clone());
                self.expansions = 0;
                self.last_reply.clear();
                Some((Kind::Call, text, Some(call?)))
            }
            Item::ToolResult { id, text, is_error } => {
                let call = self.open.remove(&id).unwrap_or_else(|| Some(Arc::default()))?;
                let refusal = is_error.then(|| authors::refusal(&text)).flatten();
                let asked = self.questions.remove(&id).unwrap_or_default();
                self.expansions += usize::from(call.tool == "Skill" && !is_error);
                self.words.extend(refusal.as_ref().and_then(|reason| Words::refusal(entry, &call, reason)));
                for (question, answer) in if asked.is_null() { Vec::new() } else { authors::answers(&asked, &text) } {
                    self.words.push(Words::answer(entry, &question, &answer));
                }
                let failed = if is_error { Kind::Failure } else { Kind::Result };
                Some((refusal.map_or(failed, |_| Kind::Refusal), text, Some(call)))
            }
        }
    }
}

/// A history with the means to read its texts.
pub struct Reader<'a> {
    pub(crate) history: &'a mut History,
    fetch: &'a dyn Fn(Place) -> Option<Vec<u8>>,
}

impl Reader<'_> {
    /// `None` if it has been deleted or changed.
    pub(crate) fn text(&self, entry: &Entry) -> Option<String> {
        let text = match self.item(entry)? {
            Item::Text(_, text) if matches!(entry.kind, Kind::Prompt | Kind::Brief) => authors::typed(&text)?,
            Item::Text(_, text) | Item::Thinking(text) | Item::ToolResult { text, .. } => text,
            Item::ToolCall { input, .. } => Input::read(&input).text,
        };
        (Reference::of(&text) == entry.reference).then_some(text)
    }

    /// Null if it is not known.
    pub(crate) fn input(&self, call: &ToolCall) -> serde_json::Value {
        match call.entry.and_then(|entry| self.item(&self.history.entries[entry])) {
            Some(Item::ToolCall { input, .. }) => serde_json::from_str(&input).unwrap_or(input.into()),
            _ => serde_json::Value::Null,
        }
    }

    fn item(&self, entry: &Entry) -> Option<Item> {
        let bytes = (self.fetch)(entry.place)?;
        match entry.place {
            Place::Line { .. } => Said::read(&bytes).items.into_iter().nth(entry.item),
            Place::Stored(_) => Some(Item::Text(Role::System, String::from_utf8(bytes).ok()?)),
        }
    }
}
