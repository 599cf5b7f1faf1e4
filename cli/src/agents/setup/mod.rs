//! Making a plain `claude` or `codex`, and the editors' panels, go through `forgectl run`.
//!
//! [`survey`] finds what is wanted, [`plan`] does or undoes it, and [`launcher`] writes the scripts that stand in for
//! the agents. No agent gets a lasting base URL, which would strand it whenever Forge is away.

pub mod edit;
pub mod files;
mod json;
pub mod launcher;
pub mod plan;
mod standing;
pub mod survey;

pub use self::standing::{Standing, standing};
