//! Whole prompts and partitions, from a made-up project, and compacting made-up conversations.

mod budgets;
mod compact;
mod contents;
mod fixture;
mod huge;
mod partition;
mod phases;
mod properties;
#[path = "../../../context/tests/budgets/script.rs"]
#[allow(dead_code, reason = "the tests of inspection use the rest")]
mod script;
