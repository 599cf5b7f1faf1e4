//! The life of a unit of work: route, prompt, start, finish, rate. An [`Ask`] names the unit, and a ledger's `Run` is
//! one attempt at it. All of it may read the project's files, so it belongs on a blocking thread.

mod decide;
mod dispatch;
mod finish;
pub mod history;
mod rate;
mod start;

pub use decide::{Ask, Routed, model_id, route};
pub use dispatch::Dispatcher;
pub use finish::{Claim, Finished, finish};
pub use rate::rate;
pub use start::start;
