//! The files that Forge shares with the SF harness: its metrics, its routing history ([`HistoryFile`]) and changes to anchors.

pub mod anchor_watch;
mod history_file;
pub mod metrics;

pub use history_file::HistoryFile;
