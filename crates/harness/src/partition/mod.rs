//! Splitting work among sub-agents when one context would grow too large, and merging what they report.
//!
//! [`Work`] is what there is to do. [`Builder::partition`](crate::Builder::partition) gives its [`Plan`], and
//! [`Builder::merge`](crate::Builder::merge) checks and joins the [`Report`]s.

mod groups;
mod merge;
mod plan;
mod work;

pub use merge::{Conflict, Merged, Report};
pub use plan::{DEFAULT_STARTUP_TOKENS, Group, Plan};
pub use work::{Subtask, Work};
