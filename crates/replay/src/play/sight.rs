//! Whether a recorded reply could have been written with some results hidden.

use std::collections::{BTreeSet, HashMap};

use forge_context::{Conversation, Mask, Plan, Term, evidence};

use super::blocks;
use crate::transcript::Item;

/// Where the model could have copied each long line and compound name from.
#[derive(Default)]
pub(super) struct Sources {
    /// The newest result that holds the term, or none once it is in a message, where it stays in sight.
    newest: HashMap<Term, Option<u32>>,
    blocks: usize,
    results: u32,
}

impl Sources {
    /// Takes in the blocks that were pushed since the last time.
    pub fn follow(&mut self, conversation: &Conversation) {
        for entry in &conversation.entries()[self.blocks..] {
            let source = entry.facts.output.as_ref().map(|_| self.results);
            self.results += u32::from(source.is_some());
            for term in &entry.facts.terms {
                self.newest.entry(*term).and_modify(|known| *known = known.and(source)).or_insert(source);
            }
        }
        self.blocks = conversation.entries().len();
    }

    /// The results, by number, that the reply's tool calls copy from and that `plan` leaves nowhere in sight.
    pub fn lost(&self, conversation: &Conversation, plan: &Plan, reply: &[Item]) -> BTreeSet<usize> {
        if !plan.masks.iter().any(|mask| mask.hides()) {
            return BTreeSet::new();
        }
        let calls = reply.iter().filter(|item| matches!(item, Item::ToolCall { .. }));
        let used = calls.flat_map(|call| blocks::facts(call, 1.0).terms);
        let sourced = used.filter_map(|term| Some((term, (*self.newest.get(&term)?)? as usize)));
        let lost = sourced.filter(|(term, source)| plan.masks[*source].hides() && !shown(conversation, plan, *term));
        lost.map(|(_, source)| source).collect()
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
