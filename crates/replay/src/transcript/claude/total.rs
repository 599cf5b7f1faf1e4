//! Claude Code's own [`Total`] of a session, which it writes as it leaves.

use std::{collections::BTreeMap, sync::Arc};

use forge_models::{Tokens, Usage};
use jiff::Timestamp;
use serde::Deserialize;

use crate::transcript::{Field, Thread};

/// It includes the sub-agents' calls, and those that have no line: titles, suggestions, recaps and summaries. A resume
/// and a fork go on from it.
#[derive(Clone, Debug)]
pub struct Total {
    pub thread: Arc<Thread>,
    pub began: Timestamp,
    pub by_model: BTreeMap<String, Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Counts {
    input_tokens: Tokens,
    cache_read_input_tokens: Tokens,
    cache_creation_input_tokens: Tokens,
    cache_creation_ephemeral1h_input_tokens: Tokens,
    output_tokens: Tokens,
}

impl Total {
    pub(super) fn read<'a>(line: Field<'_>, mut threads: impl Iterator<Item = &'a Arc<Thread>>) -> Option<Self> {
        let thread = threads.find(|thread| !thread.subagent && thread.session == line.at("sessionId").string())?;
        let usage = |counts: Counts| Usage {
            input: counts.input_tokens,
            cache_read: counts.cache_read_input_tokens,
            cache_write_short: counts.cache_creation_input_tokens - counts.cache_creation_ephemeral1h_input_tokens,
            cache_write_long: counts.cache_creation_ephemeral1h_input_tokens,
            output: counts.output_tokens,
        };
        let by_model = line.at("modelUsage").parse::<BTreeMap<String, Counts>>().ok()?.into_iter();
        Some(Self {
            thread: thread.clone(),
            began: line.at("startTime").time()?,
            by_model: by_model.map(|(model, counts)| (model, usage(counts))).collect(),
        })
    }
}
