//! Masking, scheduling, budgeting and compacting a conversation. All of it is deterministic and free of I/O.
//!
//! The two main types are [`Life`], which says when an agent compacts and how its cache is kept, and [`Plan`], the edits
//! that [`decide`] makes for one request. A life needs only usage. Where the request can be edited too, it goes like this:
//!
//! 1. [`Analyzer::read`] the request, or [`Conversation::push`] the blocks that are new.
//! 2. Find the prior [`State`] under the first of [`Conversation::keys`] that has one, and [`decide`].
//! 3. Store [`Plan::hidden`], then the plan's state. If that fails, decide again without [`CallContext::can_store`].
//! 4. [`Plan::apply`] it and send the request.
//! 5. [`settle`] with the reported usage, and store the state again.
//! 6. Tell the [`Life`], which adds its own levers to the saving.
//!
//! Apart from that path, [`inspect`] says where a request's tokens go.

mod apply;
mod cache;
mod conversation;
pub mod inspect;
mod keep;
mod levers;
mod life;
mod mask;
mod plan;
mod policy;
mod settings;
mod settle;
mod sizes;
mod state;
mod surprises;
pub mod text;

pub use cache::Matching;
pub use conversation::{
    Analyzer, Conversation, Entry, Facts, Input, Key, Output, Piece, Preamble, PreamblePart, Source, ToolResult,
    cost_of_first, estimate_tokens, estimate_unread,
};
pub use keep::KeepReadings;
pub use levers::Levers;
pub use life::{
    Abilities, Actions, Agent, Answer, Baseline, CLAUDE_CODE_WINDOW, Compaction, Course, Event, Fetched, Habits, Life,
    Login, Purpose, Steering, Terms, Thresholds, cached, written_for,
};
pub use mask::Mask;
pub use plan::{CLEARING_BETA, Change, ClearingEdit, Hidden, Original, Plan};
pub use policy::decide;
pub use settings::{CallContext, Settings, Technique};
pub use settle::{Forecast, Reported, Settled, settle};
pub use state::State;
pub use text::{
    BadReference, Reference, STUB_PREFIX, Stub, Term, evidence, holds_user_words, looks_like_error, mentions,
};
