//! Classifying units, learning from outcomes and choosing a model and an effort. All of it is deterministic and free
//! of I/O.
//!
//! [`route`] turns its [`Inputs`] into a [`Decision`]. A project's [`History`] holds the outcomes and ratings of
//! the [`Work`] that it learns from. A turn of an agent's session adds its [`TurnInputs`].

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
mod work;

pub use attempts::Attempts;
pub use choice::Choice;
pub use decision::{Basis, Decision, Expected};
pub use history::{FEEDBACK_LIMIT, Feedback, History};
pub use inputs::{Inputs, Quota};
pub use lessons::{Lesson, without_path};
pub use route::{retry, route};
pub use tally::Tally;
pub use turn::{Last, TURN, TURN_ON, TurnInputs};
pub use view::{Decline, PatternView};
pub use votes::Vote;
pub use window::{Rating, WINDOW_LIMIT, Window};
pub use work::{SessionId, Work};

/// A share as a whole percentage, for a reason.
fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
