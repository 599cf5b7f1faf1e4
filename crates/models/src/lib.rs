//! What models cost and what they can do. All of it is deterministic and free of I/O.
//!
//! The two main types are [`Catalog`], which describes a model from its id, and [`Usd`], in which a [`Price`] bills
//! a [`Usage`].

mod builtin;
mod catalog;
mod long_tail;
mod money;
mod name;
mod price;
mod scores;
mod tier;
mod tokens;
mod usage;

pub use catalog::{Catalog, Model, ModelOverride, Overrides, Vendor};
pub use money::{BadAmount, Usd};
pub use price::{LongContext, Price, PriceOverride, Rate};
pub use scores::{ScoreOverride, Scores};
pub use tier::{Tier, UnknownTier};
pub use tokens::{Tokens, count_tokens};
pub use usage::Usage;
