//! What the policy decided for one call.
//!
//! A [`Plan`] holds the edits, with a [`Change`] to explain each new one, and names the [`Hidden`] results to store.

use std::borrow::Cow;

use forge_models::Tokens;
use forge_wire::{Breakpoint, Request, Ttl};

use crate::{Conversation, Facts, Forecast, Key, Mask, Preamble, Reference, State, Technique, mentions};

/// The beta that the provider's clearing needs in `anthropic-beta`.
pub const CLEARING_BETA: &str = "context-management-2025-06-27";

/// The edits for one request, the state after it, and the reasons.
#[derive(Clone, Debug)]
pub struct Plan {
    pub state: State,
    /// File `state` under each of these.
    pub keys: Vec<Key>,
    /// The next request depends on this state: store the new originals and then the state before sending.
    pub must_persist: bool,
    /// How each of [`Conversation::results`] is shown.
    pub masks: Vec<Mask>,
    /// All the breakpoints of the request as it is sent.
    pub breakpoints: Vec<Breakpoint>,
    /// Send [`CLEARING_BETA`] with this.
    pub clearing: Option<ClearingEdit>,
    pub cache_key: Option<String>,
    /// For `prompt_cache_options`, in place of the client's.
    pub lifetime: Option<Ttl>,
    /// The kinds of edit in this request, the likeliest to be rejected first.
    pub techniques: Vec<Technique>,
    /// What this call changes that the one before had not.
    pub changes: Vec<Change>,
    /// Why the policy acted or waited.
    pub reasons: Vec<String>,
    /// About how many tokens the hidden results no longer take.
    pub removed_tokens: Tokens,
    pub forecast: Forecast,
    pub preamble: Preamble,
    /// The results that this call hides for the first time, in order.
    pub(crate) newly_hidden: Vec<usize>,
}

/// The options of the provider's `clear_tool_uses` edit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClearingEdit {
    pub keep: usize,
    pub exclude_tools: Vec<String>,
}

/// One new edit, for `explain`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// `mask`, `pointer`, `restore`, `trim`, `clear`, `breakpoint`, `lifetime` or `cache_key`.
    pub kind: &'static str,
    pub detail: String,
    pub reference: Option<Reference>,
}

/// A hidden result, which must be in the store before the request is sent.
#[derive(Clone, Copy, Debug)]
pub struct Hidden<'c> {
    pub reference: Reference,
    /// The block that holds its text.
    pub block: usize,
    call: &'c Facts,
    /// This call hides it for the first time.
    pub new: bool,
}

/// A result to store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Original {
    pub reference: Reference,
    pub text: String,
    pub call_id: String,
    pub tool: String,
    /// The call's path or command.
    pub subject: String,
}

impl Hidden<'_> {
    /// Decodes its text from the request that the conversation was read from.
    pub fn original(&self, request: &Request<'_>) -> Original {
        let [call_id, tool, subject] =
            [&self.call.call_id, &self.call.tool, &self.call.subject].map(|text| text.to_string());
        let text = request.text(&request.blocks()[self.block]).into_owned();
        Original { reference: self.reference, text, call_id, tool, subject }
    }
}

impl Plan {
    /// Every result that the request hides, by this call's edits or earlier ones.
    pub fn hidden<'c>(&self, conversation: &'c Conversation) -> impl Iterator<Item = Hidden<'c>> {
        self.masks.iter().enumerate().filter(|(_, mask)| mask.hides()).map(move |(number, mask)| {
            let (source, new) =
                (conversation.shown_by(number, *mask), self.newly_hidden.binary_search(&number).is_ok());
            Hidden {
                reference: source.output().reference,
                block: source.block,
                call: &conversation.results()[number].call,
                new,
            }
        })
    }

    /// The stub or pointer that stands for result `number`, if it has one.
    pub fn stub<'c>(&self, conversation: &'c Conversation, number: usize) -> Option<Cow<'c, str>> {
        let results = conversation.results();
        match self.masks[number] {
            mask @ Mask::Stub { recall_tool } => Some(conversation.shown_by(number, mask).masked(recall_tool).into()),
            Mask::Pointer { copy, recall_tool } => {
                Some(results[number].stub(recall_tool).pointer(&results.get(copy as usize)?.call.call_id).into())
            }
            _ => None,
        }
    }

    /// The text that result `number` is sent with, if it is not its own.
    pub(crate) fn replacement<'r>(
        &self,
        conversation: &'r Conversation,
        request: &'r Request<'_>,
        number: usize,
    ) -> Option<Cow<'r, str>> {
        let text = |number: usize| request.text(&request.blocks()[conversation.results()[number].block]);
        let result = &conversation.results()[number];
        match self.masks[number] {
            Mask::Whole | Mask::Cleared => None,
            Mask::Stub { .. } | Mask::Pointer { .. } => self.stub(conversation, number),
            Mask::Restored => result.stands_for.map(text),
            Mask::Trimmed { chars, recall_tool } => {
                Some(crate::text::trim(&text(number), chars as usize, &result.stub(recall_tool).trimmed()).into())
            }
        }
    }

    /// The edit of this request that an error's own words point to.
    pub fn named_by(&self, error: &str) -> Option<Technique> {
        let words = |technique: &Technique| match technique {
            Technique::Masks => &["bound to a different conversation", "signature"][..],
            Technique::Clearing => &["context_management", "context-management", "clear_tool_uses", "beta", "betas"],
            Technique::Lifetime => &["ttl", "prompt_cache_options"],
            Technique::KeepAlive => &[],
            Technique::Breakpoints => &["cache_control", "breakpoint", "breakpoints"],
            Technique::CacheKey => &["prompt_cache_key"],
            Technique::Usage => &["stream_options", "include_usage"],
            Technique::Model => &["model"],
        };
        self.techniques.iter().find(|technique| words(technique).iter().any(|word| mentions(error, word))).copied()
    }
}
