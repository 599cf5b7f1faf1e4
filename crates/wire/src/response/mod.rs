//! What a provider answers.
//!
//! A [`Reader`] is fed a response's bytes as they pass and gives a [`Report`] of what the call used. [`Refusal`] words
//! Forge's own errors as each API does, and [`UsageChunkFilter`] hides a chunk that the client did not ask for.

mod reader;
mod refusal;
mod report;

pub use reader::Reader;
pub use refusal::Refusal;
pub use report::{Output, Report};

pub use crate::dialect::UsageChunkFilter;
pub use crate::framing::MAX_PAYLOAD_BYTES;
