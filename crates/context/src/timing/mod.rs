//! The levers that edit no history: when the agent compacts, and how its cache is kept through a pause.
//!
//! The main type is [`Pause`], the time between two calls of one agent. It sets no timer: it says when it next wants a
//! keep-alive sent ([`Pause::poll_timeout`]), and whether the agent should compact before it goes on
//! ([`Pause::weigh_compaction`]). Costs are in units of the price of one input token.

mod compaction;
mod course;
mod outlook;
mod pause;
mod upkeep;

pub use compaction::{LEAST_ROOM, Verdict, compaction_threshold};
pub(crate) use compaction::{calls_until_compaction, rereading};
pub(crate) use course::Course;
pub(crate) use outlook::Outlook;
pub use pause::Pause;
pub(crate) use upkeep::Upkeep;
