//! The usage that a recording would have had, by the policy's model of the provider's cache.

use std::sync::Arc;

use forge_context::{CallContext, Conversation, State, decide};
use forge_models::Usage;
use forge_wire::Ttl;

use super::blocks;
use crate::transcript::{NodeId, Recorded, Tree};

/// One recording, sent as it is.
#[derive(Default)]
pub(super) struct Baseline {
    conversation: Conversation,
    tip: Option<NodeId>,
    state: Option<State>,
}

impl Baseline {
    pub fn usage(&mut self, tree: &Tree, call: &Recorded, token_ratio: f64, context: &CallContext<'_>) -> Usage {
        if self.state.is_none() || call.request < self.tip {
            *self = Self::default();
            let head = blocks::head(call.left_out.unwrap_or_default());
            head.into_iter().for_each(|facts| self.conversation.push(Arc::new(facts)));
        }
        for item in tree.items_after(self.tip, call.request) {
            self.conversation.push(Arc::new(blocks::facts(item, token_ratio)));
        }
        self.conversation.breakpoints = blocks::breakpoints(&self.conversation, Ttl::Short);
        let plan = decide(&self.conversation, self.state.as_ref(), &CallContext { observe: true, ..*context });
        (self.tip, self.state) = (call.request, Some(plan.state));
        let output = tree.items(call.reply).iter().map(|item| blocks::facts(item, token_ratio).tokens).sum();
        Usage { output, ..plan.forecast.usage }
    }
}
