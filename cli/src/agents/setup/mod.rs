//! Installing Forge into each agent, by the agent's own means. No agent gets a base URL, and no shell file is edited.
//!
//! Each agent names every [`Need`] that it has. A [`Draft`] meets them in memory, and is then written or only shown.

mod draft;
mod edit;
pub mod json;
pub mod launchers;
mod plan;
mod record;
pub mod toml;

pub use self::draft::{Choices, Draft, MARK, Need, PLUGIN, Plan};
pub use self::edit::Edit;
pub use self::plan::{HOOKS, NO_AGENT, Standing, Way, can_route, set_up, standing, undo};
pub use self::record::Record;

/// Below the user's home and apart from Forge's data, since the agents read it after Forge has been deleted.
pub const FOLDER: &str = ".local/share/forge-plugins";
/// How a shell, on any of the user's machines, runs `forgectl`.
pub const FORGECTL: &str = "~/.local/share/forge-plugins/forgectl";
