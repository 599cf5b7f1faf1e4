//! Masking, scheduling, budgeting and compacting a conversation. All of it is deterministic and free of I/O.
//!
//! The two main types are [`Conversation`], a request in no format, and [`Plan`], the edits that [`decide`] makes for it.
//! One call goes like this:
//!
//! 1. [`Analyzer::read`] the request, or [`Conversation::push`] the blocks that are new.
//! 2. Find the prior [`State`] under the first of [`Conversation::keys`] that has one, and [`decide`].
//! 3. Store [`Plan::hidden`], then the plan's state. If that fails, decide again without [`Call::can_store`].
//! 4. [`Plan::apply`] it and send the request.
//! 5. [`settle`] with the reported usage, and store the state again.
//! 6. Until the next call, a [`Pause`] says when to keep the cache warm and whether the agent should compact.
//!
//! Apart from that path, [`inspect`] says where a request's tokens go, and [`compact`] makes a request smaller.

mod apply;
mod baseline;
mod cache;
pub mod compact;
mod conversation;
mod habits;
pub mod inspect;
mod keep;
mod levers;
mod mask;
mod plan;
mod policy;
mod settings;
mod settle;
mod sizes;
mod state;
mod surprises;
pub mod text;
mod timing;

pub use baseline::{NEW_HISTORY_TOKENS, REREAD_TOKENS, SUMMARY_TOKENS, UNNOTICED_REREADS};
pub use cache::Matching;
pub use conversation::{
    Analyzer, Conversation, Entry, Facts, Input, Key, Output, Piece, Preamble, PreamblePart, Source, ToolResult,
    cost_of_first, estimate_tokens, estimate_unread,
};
pub use habits::{Habits, Lesson};
pub use keep::KeepReadings;
pub use levers::Levers;
pub use mask::Mask;
pub use plan::{CLEARING_BETA, Change, ClearingEdit, Hidden, Original, Plan};
pub use policy::decide;
pub use settings::{Call, Login, Settings, Technique};
pub use settle::{Forecast, Reported, Settled, settle};
pub use state::State;
pub use text::{
    BadReference, Reference, STUB_PREFIX, Stub, Term, evidence, holds_user_words, looks_like_error, mentions,
};
pub use timing::{LEAST_ROOM, Pause, Verdict, compaction_threshold};
