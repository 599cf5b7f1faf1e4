//! Classifying units, learning from outcomes and choosing a model and an effort. All of it is deterministic and free
//! of I/O.
//!
//! [`route`] turns its [`Inputs`] into a [`Decision`]. A project's [`History`] holds the outcomes and ratings that
//! it learns from. A turn of an agent's session adds its [`TurnInputs`].

mod attempts;
mod capability;
mod choice;
mod classify;
mod decision;
mod history;
mod inputs;
mod learn;
mod lessons;
mod measured;
mod merge;
mod model;
mod route;
mod sf_format;
mod tally;
mod turn;
mod view;
mod votes;
mod window;

pub use attempts::Attempts;
pub use choice::Choice;
pub use decision::{Basis, Decision, Expected};
pub use history::{Changed, FEEDBACK_LIMIT, Feedback, Finished, History, Rated};
pub use inputs::{Inputs, Quota};
pub use lessons::{Body, Lesson, without_path};
pub use route::{retry, route};
pub use turn::{Last, TURN, TURN_ON, TurnInputs};
pub use view::{ChoiceView, Decline, PatternView, TierView};
pub use votes::{SessionId, Vote};
pub use window::{Rating, WINDOW_LIMIT, Window};

/// A share as a whole percentage, for a reason.
fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
