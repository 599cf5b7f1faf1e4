//! Results that no request has carried yet. Nothing has cached them, so changing them is free.

use forge_wire::Ttl;
use xxhash_rust::xxh3::xxh3_64;

use super::{Draft, Means};
use crate::{Fetched, Mask, ToolResult, state::Binding};

impl Draft<'_> {
    fn fresh(&self) -> std::ops::Range<usize> {
        self.before.len()..self.masks.len()
    }

    pub(super) fn fetched(&self) -> Vec<Fetched> {
        let fetched = |result: &ToolResult| {
            let facts = &self.conversation.entries()[result.block].facts;
            let hash =
                (!facts.terms.is_empty()).then(|| xxh3_64(result.output().reference.to_string().as_bytes()) as u32);
            Fetched { hash, tokens: (facts.tokens + result.call.tokens).times(self.scale.ratio) }
        };
        self.conversation.results()[self.fresh()].iter().map(fetched).collect()
    }

    /// Notes the new results that fetch something hidden, and says if the last reply did nothing else.
    pub(super) fn note_refetches(&mut self) -> bool {
        let (results, entries) = (self.conversation.results(), self.conversation.entries());
        let hides = self.before.iter().any(|mask| mask.hides());
        // A repeated `ok` is no sign that the agent missed the first one.
        let has_evidence = |result: &ToolResult| !entries[result.block].facts.terms.is_empty();
        for number in self.fresh() {
            let result = &results[number];
            let hidden_copy = result.repeats.filter(|copy| {
                let (earlier, mask) = (&results[*copy], self.masks[*copy]);
                let lost = mask.hides() && self.visible_copy(*copy, number).is_none();
                lost && earlier.call.signature == result.call.signature && has_evidence(earlier)
            });
            if hides && (result.call.recalls || hidden_copy.is_some()) {
                self.state.refetched.push(number as u32);
            }
        }
        let mut last = results.partition_point(|result| result.reply < self.conversation.replies())..results.len();
        let again = |n: usize| self.state.refetched.binary_search(&(n as u32)).is_ok();
        // After a pause the call has other news to act on, and would have been made anyway.
        let at_once = self.call.now.as_secs() < self.state.at + Ttl::Short.duration().as_secs();
        at_once && !last.is_empty() && !self.repeated && last.all(again)
    }

    /// Gives a "file unchanged" reply the content back if no copy of it is in sight.
    pub(super) fn restore_unchanged(&mut self) {
        let results = self.conversation.results();
        for number in self.fresh() {
            let Some(read) = results[number].stands_for.filter(|read| self.visible_copy(*read, number).is_none())
            else {
                continue;
            };
            match self.means {
                Means::Stubs if results[number].output().replaceable => self.set_masks(&[(number, Mask::Restored)]),
                Means::Clearing => self.pull_clearing_back(read),
                _ => {}
            }
        }
    }

    /// Makes pointers of exact repeats and, if the user asked for it, trims the rest.
    pub(super) fn shorten_fresh(&mut self) {
        if self.means != Means::Stubs {
            return;
        }
        let (results, replies) = (self.conversation.results(), self.conversation.replies());
        let (settings, recall_tool) = (self.call.settings, self.recall_tool);
        let mut changed = Vec::new();
        // Where an edit drops reasoning, only the last results are sure to be unsent, and a pointer is not worth the
        // reasoning that would go with it if the session went on without Forge.
        let binds = self.binding() != Binding::Accepts;
        let window = if binds { 1 } else { settings.observation_mask_turns };
        for number in self.fresh().filter(|number| replies - results[*number].reply < window) {
            let output = results[number].output();
            let refetched = self.state.refetched.binary_search(&(number as u32)).is_ok();
            if self.masks[number] != Mask::Whole || output.is_error || refetched || self.is_protected(number) {
                continue;
            }
            let long = self.is_long(number);
            self.masks[number] = match results[number].repeats.and_then(|read| self.visible_copy(read, number)) {
                Some(copy) if long && !binds => Mask::Pointer { copy: copy as u32, recall_tool },
                _ if settings.trim_fresh_results && (long || output.has_boilerplate) => {
                    Mask::Trimmed { chars: settings.tool_result_max_chars.try_into().unwrap_or(u32::MAX), recall_tool }
                }
                _ => continue,
            };
            changed.push((number, self.masks[number]));
        }
        self.set_masks(&changed);
    }
}
