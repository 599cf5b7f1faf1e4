//! `forged`: the one process that holds the clock, the sockets and the store. The decisions are made in the pure crates.
//!
//! Each group of modules below uses only the groups after it. To follow a model call, read [`calls`].

// Starting and stopping.
mod lifecycle;
mod logging;

// The public API, and all that knows protobuf.
mod rpc;

// Everything that is running, and the other ways in.
mod forge;
mod gateway;
mod plugins;
mod transcripts;
mod web;

// What those two share as HTTP servers.
mod loopback;

// What the terminal and the pages both show.
mod views;

// What serves only harnesses.
mod harness;

// Work on a request or a file that a user hands in.
mod archive;
mod inspection;
mod prices;
mod replay;

// Other machines, and all that knows PostgreSQL.
mod sync;

// One model call, and one unit of work, from start to end.
mod calls;
mod runs;

// What outlives a call.
mod conversations;
mod sessions;
mod upstream;

// A folder, its settings, and its files.
mod projects;
mod sf;

// What a project has spent and learned.
mod learning;
mod ledger;

mod clock;
mod error;
mod events;
mod recent;
mod scheduler;
mod store;
mod words;

pub use lifecycle::main;
