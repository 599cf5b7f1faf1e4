//! Inspecting made-up conversations.

mod advice;
mod cache;
mod preamble;
#[allow(dead_code, reason = "the tests of compaction use the rest")]
mod script;
