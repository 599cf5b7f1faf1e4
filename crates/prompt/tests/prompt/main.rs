//! Whole prompts and partitions, from a project held in memory.

mod budgets;
mod contents;
mod fixture;
mod huge;
mod partition;
mod phases;
mod properties;
