//! A history as the gateway would have seen it, from its start or from a compaction that Forge chose.

use std::{ops::Range, sync::Arc};

use forge_context::{Conversation, Facts, Piece};
use forge_models::Tokens;
use forge_wire::{Kind, Role};

use super::sight::Source;

#[derive(Default)]
pub(super) struct Stage {
    pub conversation: Conversation,
    /// The blocks that only a run through Forge has.
    pub added: Vec<Range<usize>>,
}

impl Stage {
    pub fn blocks(&self) -> usize {
        self.conversation.entries().len()
    }

    pub fn truncate(&mut self, blocks: usize) {
        self.conversation.truncate(blocks);
        self.added.retain(|span| span.end <= blocks);
    }

    fn add(&mut self, blocks: impl IntoIterator<Item = Facts>) {
        let start = self.blocks();
        blocks.into_iter().for_each(|facts| self.conversation.push(Arc::new(facts)));
        self.added.push(start..self.blocks());
    }

    /// Adds a reply that repeats the calls of the `lost` results.
    pub fn fetch_again(&mut self, lost: &[Source]) {
        let start = self.blocks();
        let again = |(number, facts): (usize, &Arc<Facts>)| {
            let mut copy = Facts::clone(facts);
            copy.call_id = format!("again-{start}-{number}").into();
            copy.digest = crate::fingerprint((facts.digest, start));
            copy
        };
        // A result whose call is not in the transcript stands in for it.
        let calls = lost.iter().map(|source| &source.call).enumerate().filter(|(_, call)| call.output.is_none());
        self.add(calls.chain(lost.iter().map(|source| &source.result).enumerate()).map(again));
    }

    /// The history that the agent goes on with, once it has read its way back in.
    pub fn summarised(&self, number: usize, tokens: Tokens) -> Self {
        let (old, mut new) = (&self.conversation, Self::default());
        old.entries()[..old.head()].iter().for_each(|entry| new.conversation.push(entry.facts.clone()));
        new.add([words(&format!("Summary {number}."), tokens)]);
        new
    }
}

fn words(text: &str, tokens: Tokens) -> Facts {
    Facts::new(&Piece::new(Kind::Text, Role::User, text), |_| tokens)
}
