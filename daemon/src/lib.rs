//! `forged`: the one process that holds the clock, the sockets and the store.
//!
//! [`Forge`] is what every call shares. It hands out each [`projects::Project`], whose books hold the ledger and the
//! routing history. The decisions themselves are made in the pure crates.

mod archive;
mod books;
mod budgets;
mod context;
mod error;
mod events;
mod forge;
mod gateway;
mod lifecycle;
mod logging;
mod projects;
mod prompts;
mod replay;
mod rpc;
mod runs;
mod store;

use error::{Error, blocking};
use forge::Forge;
pub use lifecycle::main;
