//! How Forge reaches each agent.
//!
//! [`setup`] installs it there. Under `run`, an [`Invocation`] is the agent's command line, [`wiring`] points that at
//! the gateway, and a [`session`] runs it.

pub mod background;
pub mod invocation;
pub mod mcp;
mod network;
mod port;
pub mod process;
pub mod session;
pub mod setup;
pub mod summary;
pub mod unit;
pub mod wiring;

use std::fmt::Display;

use self::invocation::Invocation;
use crate::render::{self, DIM, paint, plain};

/// What is lost when calls do not pass the gateway.
const UNMETERED: &str = "nothing is masked or metered, and no ceiling applies";

/// The authorities that a program started here would trust.
pub fn authorities_in_environment() -> Vec<String> {
    network::authorities(&Invocation::new("".into(), Vec::new(), std::env::current_dir().unwrap_or_default()))
}

/// Forge's own words, among the agent's output.
fn say(message: impl Display) {
    render::note(format!("{} {}", paint(DIM, "forge:"), plain(message)));
}

/// As one word of a POSIX shell.
fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
