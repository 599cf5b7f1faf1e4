//! Which results may be hidden, and which the agent still needs.

use foldhash::HashMap;
use forge_wire::{Kind, Role};

use super::{Draft, Means};
use crate::{Mask, Stub, Term, inspect::DEBUGGING_TURNS, text::is_recall_tool};

/// A result that a call has drawn on within this many replies is still in use.
const IN_USE_REPLIES: u32 = 3;
/// Prose that names this many of a result's terms has summarised it.
const SUMMARY_TERMS: u32 = 2;

/// Whether a result may be hidden now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// Never: a kept tool's, the user's words, a recalled result, or what could not be recalled.
    Protected,
    /// Not for this many more replies.
    Recent(u32),
    /// Not while the agent is debugging.
    LiveError,
    Old,
}

/// What the agent has done with a result lately.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Use {
    #[default]
    Idle,
    /// Its recent calls quote the result, or name the file that the result shows.
    Drawing,
    /// It has since written about the result in its own words.
    Summarised,
}

impl Draft<'_> {
    /// The standing of every result, when those of the last `window` replies stay whole.
    pub(super) fn standings(&self, window: u32) -> Vec<Standing> {
        let (results, replies) = (self.conversation.results(), self.conversation.replies());
        // A result is as recent as the latest one that relies on it.
        let mut needed: Vec<_> = results.iter().map(|result| result.reply).collect();
        for (number, result) in results.iter().enumerate() {
            let relied_on = match self.masks[number] {
                Mask::Pointer { copy, .. } => Some(copy as usize),
                Mask::Whole => result.stands_for.and_then(|read| self.visible_copy(read, number)),
                _ => None,
            };
            if let Some(reply) = relied_on.and_then(|copy| needed.get_mut(copy)) {
                *reply = result.reply.max(*reply);
            }
        }

        let debugging = self.debugging();
        let standing = |number: usize| match window.saturating_sub(replies - needed[number]) {
            0 if self.masks[number].hides() => Standing::Old,
            _ if self.is_protected(number) => Standing::Protected,
            0 if debugging && results[number].output().is_error => Standing::LiveError,
            0 => Standing::Old,
            left => Standing::Recent(left),
        };
        (0..results.len()).map(standing).collect()
    }

    pub(super) fn debugging(&self) -> bool {
        let replies = self.conversation.replies();
        let recent =
            self.conversation.results().iter().rev().take_while(|result| replies - result.reply < DEBUGGING_TURNS);
        recent.into_iter().any(|result| result.output().is_error)
    }

    pub(super) fn is_protected(&self, number: usize) -> bool {
        let result = &self.conversation.results()[number];
        let output = result.output();
        let by_name = is_recall_tool(&result.call.tool) || self.call.settings.keeps(&result.call.tool);
        let singly = match self.means {
            // The provider takes images too. It can spare one result only by sparing many, which a recall or a
            // skill read through a general tool is not worth.
            Means::Clearing => !output.recallable_whole,
            _ => !output.replaceable || result.call.recalls || result.holds_skill,
        };
        output.user_words || by_name || singly
    }

    /// Whether a stub could take the result's place.
    pub(super) fn is_long(&self, number: usize) -> bool {
        let mask = self.masks[number];
        let chars = self.conversation.shown_by(number, mask).output().chars;
        !mask.hides() && chars > self.call.settings.tool_result_max_chars && Stub::room(chars).is_some()
    }

    /// The latest result before number `before` that shows the text of result `read` in full.
    pub(super) fn visible_copy(&self, read: usize, before: usize) -> Option<usize> {
        let results = self.conversation.results();
        let reference = results[read].output().reference;
        (0..before).rev().find(|other| match self.masks[*other] {
            Mask::Whole => results[*other].output().reference == reference,
            Mask::Restored => results[*other].stands_for == Some(read),
            _ => false,
        })
    }

    /// What the agent has lately done with each result.
    pub(super) fn uses(&self) -> Vec<Use> {
        let (entries, results, replies) =
            (self.conversation.entries(), self.conversation.results(), self.conversation.replies());
        let recent = entries.partition_point(|entry| entry.reply + IN_USE_REPLIES <= replies);
        // For each term and path in the recent replies, the result that last showed it.
        let mut sources: HashMap<Term, Option<usize>> = HashMap::default();
        let said = entries[recent..].iter().filter(|entry| entry.facts.role == Role::Assistant);
        sources.extend(said.flat_map(|entry| entry.facts.terms.iter().map(|term| (*term, None))));
        let mut shown_files = HashMap::default();
        let mut uses = vec![Use::Idle; results.len()];
        let mut number = 0;
        for (block, entry) in entries.iter().enumerate() {
            let facts = &entry.facts;
            if facts.output.is_some() {
                if self.masks[number] == Mask::Whole {
                    for term in &facts.terms {
                        sources.entry(*term).and_modify(|source| *source = Some(number));
                    }
                    if let Some(path) = results[number].call.path.filter(|_| self.is_long(number)) {
                        shown_files.insert(path, number);
                    }
                }
                number += 1;
            } else if facts.role == Role::Assistant {
                let mut cited: HashMap<usize, u32> = HashMap::default();
                let taken = facts.terms.iter().filter_map(|term| sources.get_mut(term)?.take());
                taken.for_each(|source| *cited.entry(source).or_default() += 1);
                if block < recent {
                    continue;
                }
                if facts.kind == Kind::ToolCall {
                    let file = facts.path.and_then(|path| shown_files.get(&path));
                    cited.keys().chain(file).for_each(|source| uses[*source] = Use::Drawing);
                } else {
                    let summarised = cited.iter().filter(|(_, terms)| **terms >= SUMMARY_TERMS);
                    summarised.for_each(|(source, _)| uses[*source] = Use::Summarised);
                }
            }
        }
        uses
    }
}
