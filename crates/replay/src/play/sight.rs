//! Whether a recorded reply could have been written with some results hidden or summarised.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use forge_context::{Conversation, Facts, Mask, Plan, Term, evidence};

use super::blocks;
use crate::transcript::Item;

/// A result and its call.
#[derive(Clone)]
pub(super) struct Source {
    pub call: Arc<Facts>,
    pub result: Arc<Facts>,
}

/// Where the model could have copied each long line and compound name from.
#[derive(Default)]
pub(super) struct Sources {
    results: Vec<Source>,
    /// How many of those a compaction has taken out of the history.
    summarised: usize,
    /// The newest result that holds each term.
    newest: HashMap<Term, u32>,
    /// The terms of messages and calls, which stay in sight.
    said: HashSet<Term>,
    blocks: usize,
}

impl Sources {
    /// Takes in the blocks that were pushed since the last time.
    pub fn follow(&mut self, conversation: &Conversation) {
        for entry in &conversation.entries()[self.blocks..] {
            if entry.facts.output.is_some() {
                let number = self.results.len();
                self.newest.extend(entry.facts.terms.iter().map(|term| (*term, number as u32)));
                let call = conversation.results()[number - self.summarised].call.clone();
                self.results.push(Source { call, result: entry.facts.clone() });
            } else {
                self.said.extend(&entry.facts.terms);
            }
        }
        self.blocks = conversation.entries().len();
    }

    /// From now on the conversation is one that starts from a summary, which is taken to hold no term.
    pub fn summarise(&mut self) {
        (self.summarised, self.blocks) = (self.results.len(), 0);
        self.said.clear();
    }

    /// The results that the reply's tool calls copy from and that `plan` leaves nowhere in sight.
    pub fn lost(&self, conversation: &Conversation, plan: &Plan, reply: &[Item]) -> Vec<Source> {
        if self.summarised == 0 && !plan.masks.iter().any(|mask| mask.hides()) {
            return Vec::new();
        }
        let calls = reply.iter().filter(|item| item.is_call());
        let used = calls.flat_map(|call| blocks::facts(call, 1.0).terms).filter(|term| !self.said.contains(term));
        let sourced = used.filter_map(|term| Some((term, *self.newest.get(&term)? as usize)));
        let lost = sourced.filter(|(term, source)| match source.checked_sub(self.summarised) {
            Some(number) => plan.masks[number].hides() && !shown(conversation, plan, *term),
            None => true,
        });
        let numbers: BTreeSet<_> = lost.map(|(_, source)| source).collect();
        numbers.into_iter().map(|number| self.results[number].clone()).collect()
    }
}

fn shown(conversation: &Conversation, plan: &Plan, term: Term) -> bool {
    let results = conversation.results();
    let holds = |number: usize| conversation.entries()[results[number].block].facts.terms.binary_search(&term).is_ok();
    plan.masks.iter().enumerate().any(|(number, mask)| match mask {
        Mask::Whole => holds(number),
        _ => holds(number) && plan.stub(conversation, number).is_some_and(|stub| evidence(&stub).contains(&term)),
    })
}
