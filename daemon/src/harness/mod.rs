//! What serves only harnesses: a unit's prompt and model ([`Dispatcher`]), and [`compact`]. An agent's own session
//! uses none of it. The decisions are in `forge_harness`.

mod compaction;
mod dispatch;
mod summariser;

pub use compaction::compact;
pub use dispatch::Dispatcher;
pub use summariser::Summariser;
