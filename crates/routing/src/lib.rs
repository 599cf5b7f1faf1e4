//! Classifying units, learning from outcomes and choosing a model. All of it is deterministic and free of I/O.
//!
//! [`route`] turns its [`Inputs`] into a [`Decision`]. A project's [`History`] holds the outcomes and ratings that
//! it learns from.

mod attempts;
mod capability;
mod classify;
mod history;
mod learn;
mod model;
mod route;
mod sf_format;
mod view;
mod window;

pub use attempts::Attempts;
pub use history::{Changed, FEEDBACK_LIMIT, Feedback, Finished, History, Rated};
pub use route::{Decision, Inputs, route};
pub use view::{Decline, PatternView, TierView};
pub use window::{Rating, UnknownRating, WINDOW_LIMIT, Window};

/// A share as a whole percentage, for a reason.
fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
