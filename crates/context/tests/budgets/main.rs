//! Inspecting and compacting made-up conversations.

mod advice;
mod cache;
mod compact;
mod preamble;
mod script;
