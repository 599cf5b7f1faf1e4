//! The life of a unit of work: route, prompt, start, finish, rate. An [`Ask`] names the unit, and a ledger's `Run` is
//! one attempt at it. An agent's own [`turns`] are units too.
//!
//! All of it may read the project's files, so it belongs on a blocking thread.

mod decide;
mod finish;
pub mod history;
mod past;
mod prune;
mod rate;
mod retry;
pub mod saving;
mod start;
pub mod turns;

pub use decide::{Ask, Routed, model_id, route};
pub use finish::{Claim, Finished, finish};
pub use past::{Past, Target};
pub use rate::{Rated, is_routed, rate};
pub use retry::{Check, Retry};
pub use start::start;
