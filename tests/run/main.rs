//! `forgectl run`, `mcp` and `statusline`, with shell scripts in place of agents. `checks/agents` has the real ones.

mod fake;
mod hosts;
mod launch;
mod lifecycle;
mod network;
mod overview;
mod setup;
mod tools;
mod units;
mod wiring;
