//! Finding one whole text by its reference, or by its call's id, path or command.

use std::collections::HashMap;

use forge_context::text::says_unchanged;
use forge_context::text::{quoted, writes};
use forge_context::{Original, Reference};

use crate::Reader;
use crate::history::{Entry, Kind, ToolCall};

/// The reference of all that the user said.
pub const USERS_WORDS: &str = "user-messages";
/// The latest edits of a file that come with its last reading.
const EDITS: usize = 20;

/// How a name fits a call, the closest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Closeness {
    Id,
    Subject,
    /// One is the other's path below some folder.
    PathEnd,
    /// Whole words of a command.
    Words,
}

/// `subject` is the call's path or command.
fn closeness(name: &str, id: &str, subject: &str) -> Option<Closeness> {
    let is_below = |long: &str, short: &str| {
        let short = short.trim_start_matches("./");
        let is_path = !long.contains(' ') || long.starts_with('/');
        !short.is_empty() && is_path && long.strip_suffix(short).is_some_and(|dir| dir.ends_with(['/', '\\']))
    };
    let in_word = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    let has_words = || {
        let mut found = subject.match_indices(name);
        found.any(|(at, _)| !subject[..at].ends_with(in_word) && !subject[at + name.len()..].starts_with(in_word))
    };
    // A long subject is stored cut short.
    let is_cut = || subject.strip_suffix('…').is_some_and(|start| !start.is_empty() && name.starts_with(start));
    match () {
        () if name.is_empty() => None,
        () if id == name => Some(Closeness::Id),
        () if subject == name || is_cut() => Some(Closeness::Subject),
        () if is_below(subject, name) || is_below(name, subject) => Some(Closeness::PathEnd),
        () => has_words().then_some(Closeness::Words),
    }
}

impl Reader<'_> {
    /// Of the calls that `name` fits best, the newest gives its result. For a file that is its content as it was last
    /// read or written, and then the edits made since.
    pub fn find(&self, name: &str, by_agent: bool) -> Option<Original> {
        let (entries, withheld) = (&self.history.entries, self.withheld(by_agent));
        if name == USERS_WORDS {
            return self.users_words();
        }
        if let Ok(reference) = name.parse::<Reference>() {
            let mut same = entries.iter().rev().filter(|entry| entry.reference == reference);
            if let Some(found) = same.find_map(|entry| Some(found(entry, self.text(entry)?))) {
                return Some(found);
            }
        }
        let results = entries.iter().rev().filter(|entry| entry.kind.is_result() && !entry.undone && !withheld(entry));
        let calls = results.filter_map(|entry| Some((entry, entry.call.as_deref()?)));
        let mut fitting: Vec<_> =
            calls.filter_map(|(entry, call)| Some((closeness(name, &call.id, &call.subject)?, entry, call))).collect();
        // The receipt for an edit comes last, where its input is not known.
        fitting.sort_by_key(|(how, _, call)| (call.entry.is_none() && writes(&call.tool), *how));
        fitting.iter().find_map(|&(how, entry, call)| {
            let same_file =
                fitting.iter().filter(|(_, entry, other)| other.subject == call.subject && entry.kind == Kind::Result);
            let is_file =
                how != Closeness::Id && call.names_path && (entry.kind != Kind::Refusal || writes(&call.tool));
            let file = is_file.then(|| self.file(same_file.map(|(_, entry, call)| (*entry, *call))));
            file.flatten().or_else(|| Some(found(entry, self.text(entry)?)))
        })
    }

    /// `calls` are those that named it, the newest first.
    fn file<'a>(&self, calls: impl Iterator<Item = (&'a Entry, &'a ToolCall)>) -> Option<Original> {
        let (mut edits, mut content, mut newest) = (Vec::new(), None, None);
        for (entry, call) in calls {
            let input = self.input(call);
            let text = match writes(&call.tool) && input["command"] != "view" {
                true => input["content"].as_str().map(str::to_owned).or_else(|| {
                    edits.push(format!("{} {input}\n", call.tool));
                    None
                }),
                false => self.text(entry).filter(|text| !says_unchanged(text)),
            };
            newest = newest.or(Some(entry));
            if let Some(text) = text {
                content = Some(found(entry, text));
                break;
            }
        }
        let mut file = content.or_else(|| Some(found(newest.filter(|_| !edits.is_empty())?, String::new())))?;
        if !edits.is_empty() {
            let count = edits.len();
            file.text += &format!(
                "\n[Forge: the file has changed since, so read it before editing. The last {} of {count} edits:]\n",
                count.min(EDITS)
            );
            file.text.extend(edits.into_iter().take(EDITS).rev());
        }
        Some(file)
    }

    fn users_words(&self) -> Option<Original> {
        let said = self.history.words.iter().filter_map(|words| {
            let entry = Some(&self.history.entries[words.entry]).filter(|entry| !entry.undone)?;
            let text = if words.is_prompt { self.text(entry)? } else { words.text.clone() };
            Some(format!("{}<{tag}>\n{}\n</{tag}>\n", words.occasion, quoted(&text), tag = entry.kind.tag()))
        });
        let text = Some(said.collect::<String>()).filter(|text| !text.is_empty())?;
        let (call_id, tool, subject) = Default::default();
        Some(Original { reference: Reference::of(&text), text, call_id, tool, subject })
    }

    /// Tells the entries that hold a file which the agent was refused when it last tried to read it.
    pub(crate) fn withheld(&self, by_agent: bool) -> impl Fn(&Entry) -> bool {
        let results = self.history.entries.iter().filter(|entry| matches!(entry.kind, Kind::Result | Kind::Refusal));
        let calls =
            results.filter_map(|entry| Some((entry.call.as_deref().filter(|call| call.names_path)?, entry.kind)));
        let mut refused: HashMap<&str, Kind> =
            calls.filter(|(call, _)| !writes(&call.tool)).map(|(call, kind)| (&*call.subject, kind)).collect();
        refused.retain(|_, kind| by_agent && *kind == Kind::Refusal);
        move |entry| {
            entry.kind != Kind::Refusal && entry.call.as_ref().is_some_and(|call| refused.contains_key(&*call.subject))
        }
    }
}

fn found(entry: &Entry, text: String) -> Original {
    let [call_id, tool, subject] =
        entry.call.as_ref().map(|call| [&call.id, &call.tool, &call.subject].map(String::clone)).unwrap_or_default();
    Original { reference: entry.reference, text, call_id, tool, subject }
}
