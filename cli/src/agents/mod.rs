//! How Forge reaches each agent.
//!
//! [`known`] has all that is particular to one agent. [`setup`] installs Forge in it for good. Under `run`, a
//! [`session`] points one [`Invocation`] of it at the gateway, and runs that.

pub mod background;
pub mod invocation;
pub mod known;
mod link;
pub mod mcp;
mod network;
mod plugins;
mod port;
pub mod process;
pub mod session;
pub mod setup;
pub mod steering;
pub mod summary;
pub mod unit;

use std::fmt::Display;

use self::invocation::Invocation;
pub use self::network::authorities_in_environment;
use crate::render::{self, DIM, paint, plain};

/// What is lost when calls do not pass the gateway.
const UNMETERED: &str = "nothing is masked or metered, and no ceiling applies";

/// Forge's own words, among the agent's output.
fn say(message: impl Display) {
    render::note(format!("{} {}", paint(DIM, "forge:"), plain(message)));
}

/// As one word of a POSIX shell.
fn quote(text: impl Display) -> String {
    format!("'{}'", text.to_string().replace('\'', r"'\''"))
}
