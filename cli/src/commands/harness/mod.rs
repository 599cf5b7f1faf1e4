//! The commands that serve only harnesses.

pub mod anchor;
pub mod compact;
pub mod optimize;
pub mod partition;
pub mod prompt;
