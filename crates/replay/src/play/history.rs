//! One conversation as it was recorded and as the gateway would have seen it, through its branches.

use std::{sync::Arc, time::Duration};

use forge_context::inspect::SLACK;
use forge_context::{Conversation, Facts, Mask, State, written_for};
use forge_models::{Model, Tokens, Usage};
use forge_wire::{Format, Role, Ttl};

use super::{blocks, sight::Sources, stage::Stage};
use crate::transcript::{NodeId, Recorded, Tree};

/// No context window holds this many blocks. What lies before them is taken as fixed, which keeps the work linear.
const MOST_BLOCKS: usize = 20_000;
/// A branch can start from any of this many latest calls, and from one in [`OLDER_CALLS_STEP`] before them.
const RECENT_CALLS: usize = 64;
const OLDER_CALLS_STEP: u32 = 32;
/// A prompt that lacks this share of its old results has had them hidden.
const HIDDEN_SHARE: f64 = 0.3;

/// The conversation after one call.
pub(super) struct Checkpoint {
    number: u32,
    request: Option<NodeId>,
    /// How many blocks were recorded, how many stages there were, and the blocks of the last.
    extent: [usize; 3],
    pub at: Duration,
    pub recorded: Usage,
    pub masks: Vec<Mask>,
    pub state: State,
}

/// How a call follows the one before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Extends,
    /// It extends it, yet its recorded prompt lacks much of the old results.
    Shrinks,
    Branches,
    Starts,
}

#[derive(Default)]
pub(super) struct History {
    pub recorded: Conversation,
    /// The stages that compactions have ended, and the one that goes on.
    earlier: Vec<Stage>,
    pub stage: Stage,
    pub sources: Sources,
    checkpoints: Vec<Checkpoint>,
    /// The lifetime of the client's latest cache write, and the longest of any.
    pub ttl: Ttl,
    pub longest_ttl: Ttl,
    /// The output since the user last spoke. Some models drop the reasoning in it when they speak again.
    droppable: Tokens,
    /// What prompts have held beyond the transcript. At OpenAI that is mostly web searches, whose results come and go.
    unrecorded: Tokens,
}

impl History {
    pub fn last(&self) -> Option<&Checkpoint> {
        self.checkpoints.last()
    }

    pub fn is_summarised(&self) -> bool {
        !self.earlier.is_empty()
    }

    /// Makes the conversation that of `call`: back to the last call that it extends, then on with what is new. Results
    /// are old after `old_after`.
    pub fn advance(&mut self, tree: &Tree, call: &Recorded, token_ratio: f64, old_after: u32) -> Step {
        let (mut ancestors, mut step) = (tree.ancestry(call.request).map(|(id, _)| id).peekable(), Step::Extends);
        while let Some(last) = self.checkpoints.last() {
            while ancestors.next_if(|id| Some(*id) > last.request).is_some() {}
            if ancestors.peek().is_some_and(|id| Some(*id) == last.request) {
                break;
            }
            self.checkpoints.pop();
            step = Step::Branches;
        }
        let items = tree.items_after(self.last().and_then(|last| last.request), call.request);
        let oldest = items.len().saturating_sub(MOST_BLOCKS / 2);
        let mut new: Vec<Facts> = items[oldest..].iter().map(|item| blocks::facts(item, token_ratio)).collect();
        let last = self.last().filter(|last| last.extent[0] + new.len() <= MOST_BLOCKS);
        if let Some((extent, before)) = last.map(|last| (last.extent, last.recorded)) {
            if step == Step::Branches {
                self.go_back(extent);
            } else if self.has_shrunk(&new, &before, call.usage.prompt(), old_after) {
                step = Step::Shrinks;
            }
            blocks::fit_growth(&mut new, call.usage.prompt() - before.prompt(), before.output);
        } else {
            (*self, step) = (Self { ttl: self.ttl, longest_ttl: self.longest_ttl, ..Self::default() }, Step::Starts);
            let head = blocks::head(blocks::fit_opening(&mut new, call.usage.prompt()));
            new.splice(..0, head);
        }
        for facts in new.into_iter().map(Arc::new) {
            self.recorded.push(facts.clone());
            self.stage.conversation.push(facts);
        }
        self.recorded.format = call.format;
        step
    }

    fn has_shrunk(&mut self, new: &[Facts], before: &Usage, prompt: Tokens, old_after: u32) -> bool {
        self.droppable += before.output;
        let user_spoke = new.iter().any(|facts| facts.role == Role::User);
        let dropped = if user_spoke { std::mem::take(&mut self.droppable) } else { Tokens::ZERO };
        let missing = before.prompt() + blocks::total(new).times(0.5) - dropped - prompt - self.unrecorded;
        if self.recorded.format == Format::Responses {
            let gone = before.prompt() - prompt - dropped;
            self.unrecorded = self.unrecorded + (prompt - before.prompt() - before.output - blocks::total(new)) - gone;
        }
        let (entries, replies) = (self.recorded.entries(), self.recorded.replies());
        let old = self.recorded.results().iter().take_while(|result| replies - result.reply >= old_after);
        let old = || blocks::total(old.map(|result| &*entries[result.block].facts));
        missing > SLACK.times(4.0) && (missing.times(0.5)..=missing.times(1.0 / HIDDEN_SHARE)).contains(&old())
    }

    fn go_back(&mut self, [recorded, stages, blocks]: [usize; 3]) {
        self.recorded.truncate(recorded);
        if let Some(stage) = self.earlier.drain(stages..).next() {
            self.stage = stage;
        }
        self.stage.truncate(blocks);
        self.sources = Sources::default();
        for stage in &self.earlier {
            self.sources.follow(&stage.conversation);
            self.sources.summarise();
        }
    }

    /// Goes on from a summary, with a history of this size.
    pub fn summarise(&mut self, tokens: Tokens) {
        let next = self.stage.summarised(self.earlier.len(), tokens);
        self.earlier.push(std::mem::replace(&mut self.stage, next));
        self.sources.summarise();
    }

    /// Makes the stage ready to send, with the breakpoints that the recorded usage implies. Agents send their own key.
    pub fn mark(&mut self, recorded: &Usage, model: &Model) {
        self.ttl = written_for(recorded).unwrap_or(self.ttl);
        self.longest_ttl = self.longest_ttl.max(self.ttl);
        let conversation = &mut self.stage.conversation;
        let caches = recorded.input < recorded.prompt() || recorded.prompt() < model.min_cacheable;
        (conversation.format, conversation.has_cache_key) = (self.recorded.format, true);
        conversation.breakpoints = match conversation.format {
            Format::Anthropic if caches => blocks::breakpoints(conversation, self.ttl),
            _ => Vec::new(),
        };
        self.sources.follow(conversation);
    }

    pub fn remember(&mut self, call: &Recorded, at: Duration, masks: Vec<Mask>, state: State) {
        let (number, recorded) = (self.last().map_or(0, |last| last.number + 1), call.usage);
        let extent = [self.recorded.entries().len(), self.earlier.len(), self.stage.blocks()];
        self.checkpoints.push(Checkpoint { number, request: call.request, extent, at, recorded, masks, state });
        let leaving = self.checkpoints.len().checked_sub(RECENT_CALLS + 1);
        if let Some(at) = leaving.filter(|at| !self.checkpoints[*at].number.is_multiple_of(OLDER_CALLS_STEP)) {
            self.checkpoints.remove(at);
        }
    }
}
