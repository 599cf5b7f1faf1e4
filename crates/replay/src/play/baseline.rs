//! The usage that a recording would have had, by the policy's model of the provider's cache.

use std::sync::Arc;

use forge_context::{Conversation, State, decide};
use forge_models::{Tokens, Usage};
use forge_wire::Ttl;

use super::blocks;
use crate::transcript::{Call, NodeId, Tree};

/// One recording, sent as it is.
#[derive(Default)]
pub(super) struct Baseline {
    conversation: Conversation,
    tip: Option<NodeId>,
    state: Option<State>,
}

impl Baseline {
    pub fn usage(
        &mut self,
        tree: &Tree,
        call: &Call,
        preamble: u64,
        token_ratio: f64,
        context: &forge_context::CallContext,
    ) -> Usage {
        if self.state.is_none() || call.request < self.tip {
            *self = Self::default();
            blocks::head(Tokens(preamble)).into_iter().for_each(|facts| self.conversation.push(Arc::new(facts)));
        }
        for item in tree.items_after(self.tip, call.request) {
            self.conversation.push(Arc::new(blocks::facts(item, token_ratio)));
        }
        self.conversation.breakpoints = blocks::breakpoints(&self.conversation, Ttl::Short);
        let plan =
            decide(&self.conversation, self.state.as_ref(), &forge_context::CallContext { observe: true, ..*context });
        (self.tip, self.state) = (call.request, Some(plan.state));
        let output = tree.items(call.reply).iter().map(|item| blocks::facts(item, token_ratio).tokens).sum();
        Usage { output, ..plan.forecast.usage }
    }
}
