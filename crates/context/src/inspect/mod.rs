//! Where a request's tokens go, what to do about it, and what broke its cache.
//!
//! A [`Survey`] reads a request. Its [`Breakdown`] and [`Signals`] give the [`Advice`], and [`classify`] finds a
//! [`Miss`] in the usage of two calls.

mod advice;
mod breakdown;
mod budgets;
mod cache;
mod cause;
mod changes;
mod difference;
pub mod documents;
mod miss;
mod signals;
mod survey;

pub use advice::{Action, Advice, Decline, Finding, advise};
pub use breakdown::{Breakdown, Pressure};
pub use budgets::{Budgets, Category};
pub use cache::{Diagnosis, TARGET_HIT_RATE, continues, diagnose, edits};
pub use cause::{Cause, CauseKind};
pub use changes::risks;
pub use miss::{Earlier, Miss, SLACK, billed_lifetime, classify};
pub use signals::Signals;
pub use survey::Survey;
pub use survey::{DEBUGGING_TURNS, Part};
