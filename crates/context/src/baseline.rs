//! What the agent would have sent without Forge, which every saving is measured against.
//!
//! That is the client's own request, but for when the agent compacts. Masks put its compaction off, so that the history
//! in the request can be longer than the agent would ever have let it grow. A compaction that Forge chose leaves it
//! shorter.

use forge_models::{Tokens, Usage};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    Call, Conversation, ToolResult,
    cache::Cache,
    sizes::{Prefixes, Scale},
};

/// What a compaction takes: the summary that the model writes, the new history that starts from it, and what the agent
/// then reads again.
pub const SUMMARY_TOKENS: Tokens = Tokens(8_000);
pub const NEW_HISTORY_TOKENS: Tokens = Tokens(17_000);
pub const REREAD_TOKENS: Tokens = Tokens(13_000);
/// The calls of that reading which repeat no earlier result, and so cannot be told from the agent's work.
pub const UNNOTICED_REREADS: f64 = 2.0;
/// How many results are remembered past a compaction, and in how many bits each.
const KNOWN_RESULTS: usize = 320;
const MARK_BITS: u32 = 19;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Baseline {
    /// The cache as it would be without Forge.
    #[serde(rename = "plain_cache")]
    pub cache: Cache,
    /// Forge's count of what the agent's history would hold beyond the client's. It is negative once the agent would
    /// have compacted.
    pub surplus: f64,
    /// Forge's count of the messages that the agent would last have sent.
    history: f64,
    /// The provider's count of the largest prompt that the agent has let pass without compacting.
    largest: f64,
    /// It goes on from before a compaction that Forge chose.
    pub inherited: bool,
    /// Marks of the latest results with their calls, which such a run would still have in sight.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    known: Vec<u32>,
}

impl Baseline {
    /// The same run without Forge, beside the `conversation` that starts from a summary.
    pub fn after_compaction(&self, conversation: &Conversation, scale: Scale) -> Self {
        let messages =
            conversation.entries()[conversation.head()..].iter().map(|e| e.facts.tokens.as_f64()).sum::<f64>();
        let surplus = self.history - messages - REREAD_TOKENS.as_f64() / scale.ratio;
        Self { cache: self.cache.moved_to(conversation), surplus, inherited: true, ..self.clone() }
    }

    /// Takes in a new result, and says whether the same call has given it before.
    pub fn has_seen(&mut self, result: &ToolResult) -> bool {
        let mark = (xxh3_64_with_seed(result.output().reference.to_string().as_bytes(), result.call.signature)
            >> (u64::BITS - MARK_BITS)) as u32;
        let earlier = self.known.iter().position(|known| *known == mark);
        if let Some(at) = earlier.or((self.known.len() >= KNOWN_RESULTS).then_some(0)) {
            self.known.remove(at);
        }
        self.known.push(mark);
        earlier.is_some()
    }

    /// Follows one more call, whose prompt is `own` from the client and `sent` through Forge, both by Forge's count.
    /// If the agent would have compacted first, this gives the usage of its call for the summary.
    pub fn follow(
        &mut self,
        conversation: &Conversation,
        (own, sent): (&Prefixes, f64),
        scale: Scale,
        call: &Call<'_>,
    ) -> Option<Usage> {
        let (head, window) = (own.of(conversation.head()), call.model.window_or_assumed().as_f64());
        let opens = self.history == 0.0;
        self.largest = self.largest.max(scale.prefix(sent));
        if opens && scale.prefix(own.total()) <= window {
            self.largest = self.largest.max(scale.prefix(own.total()));
        }
        let limit = [call.compaction_limit().as_f64(), window].into_iter().find(|limit| *limit >= self.largest);
        let limit = limit.filter(|limit| scale.prefix(own.total() + self.surplus) > *limit);
        let summary = limit.filter(|_| !opens).map(|limit| {
            let (prompt, output) = (Tokens(scale.prefix(head + self.history).min(limit) as u64), SUMMARY_TOKENS);
            match self.cache.reach() > conversation.head() {
                true => Usage { cache_read: prompt, output, ..Usage::default() },
                false => Usage { input: prompt, output, ..Usage::default() },
            }
        });
        if limit.is_some() {
            // How long ago a history that is first seen would have been compacted is unknown, so it saves nothing yet.
            let afresh = head + (NEW_HISTORY_TOKENS + REREAD_TOKENS).as_f64() / scale.ratio;
            self.surplus = if opens { sent } else { afresh.min(own.total() + self.surplus) } - own.total();
            self.cache.keep_first(conversation.head());
        }
        self.history = (own.total() + self.surplus - head).max(1.0);
        summary
    }
}
