//! What a provider answers.
//!
//! A [`Reader`] is fed a response's bytes as they pass and gives a [`Report`] of what the call used. [`Refusal`] words
//! Forge's own errors as each API does, and [`UsageChunkFilter`] hides a chunk that the client did not ask for.

mod events;
mod filter;
mod reader;
mod refusal;
mod usage;

#[cfg(test)]
mod tests;

pub use filter::UsageChunkFilter;
pub use reader::{Cleared, Output, Reader, Report};
pub use refusal::Refusal;
pub use usage::SideUsage;
