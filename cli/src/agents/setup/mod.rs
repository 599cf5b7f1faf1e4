//! Installing Forge into each agent, by the agent's own means. No agent gets a base URL, and no shell file is edited.
//!
//! A [`survey`] finds what each agent needs, and a [`plan`] works that out in a [`draft`] and then does or undoes it.

mod claude;
mod codex;
mod draft;
pub mod edit;
pub mod files;
mod json;
pub mod launchers;
pub mod plan;
mod standing;
mod survey;
mod toml;

pub use self::claude::WITHOUT_MOD;
pub use self::codex::wrote_for_codex;
pub use self::standing::{NO_AGENT, Standing, Way, standing};
pub use self::survey::{Choices, Threshold};
