//! What serves only harnesses: prompts, anchors, partitions and `compact`. An agent's own session needs none of it,
//! and no step calls a model.
//!
//! The two main types are [`Builder`], which reads a project's `.sf/`, and the [`Prompt`] that it gives.
//! The result depends on nothing but the files and the [`Settings`]; a [`Cache`] only makes it quicker.
//! [`anchor`] keeps what a phase hands on, [`partition`] splits work among sub-agents, and [`compact`] shortens a request.

pub mod anchor;
mod build;
mod cache;
pub mod compact;
mod error;
pub mod partition;
mod prompt;
mod read;
mod reduce;
mod settings;

pub use build::Builder;
pub use build::fit::{SMART_MIN_BYTES, SMART_SHARE};
pub use cache::Cache;
pub use error::Error;
pub use forge_context::text::Query;
pub use prompt::{Boundary, Layer, LeftOut, Omission, Prompt, Section, Step};
pub use read::register::Register;
pub use reduce::compact::compact;
pub use reduce::compress::compress;
pub use reduce::select::select;
pub use reduce::truncate::{Truncated, truncate};
pub use settings::Settings;
