//! Where a request's tokens go, what to do about it, and what broke its cache.
//!
//! A [`Survey`] reads a request. Its [`Breakdown`] leads to the [`Advice`], and [`classify`] finds a
//! [`Miss`] in the usage of two calls.

mod advice;
mod breakdown;
mod cache;
mod cause;
mod changes;
mod difference;
pub mod documents;
mod miss;
mod signals;
mod survey;

pub use advice::{Advice, advise};
pub use breakdown::{Breakdown, Category, Pressure};
pub use cache::{Diagnosis, TARGET_HIT_RATE, continues, diagnose};
pub use cause::{Cause, CauseKind};
pub use changes::{edits, risks};
pub use miss::{Earlier, Miss, SLACK, billed_lifetime, classify};
pub use survey::{DEBUGGING_TURNS, Part, Survey};
