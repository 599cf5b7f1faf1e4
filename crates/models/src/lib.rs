//! What models cost and what they can do. All of it is deterministic and free of I/O.
//!
//! A [`Catalog`] describes a [`Model`] from its id, and turns a call as it was [`Served`] into a [`Bill`] in [`Usd`].

mod bill;
mod builtin;
mod catalog;
mod effort;
mod money;
mod name;
mod price;
mod prices;
mod scores;
mod tier;
mod tokens;
mod usage;

pub use bill::{Bill, Extras, Line, Pass, Served, Service};
pub use catalog::{Catalog, Model, ModelOverride, Overrides, Vendor};
pub use effort::{Effort, UnknownEffort};
pub use money::{BadAmount, Usd};
pub use name::LOCAL_PREFIX;
pub use price::{LongContext, Medium, Price, PriceOverride, Rate};
pub use prices::{BadTable, PRICES_URL, PriceSource, Prices, Table};
pub use scores::{ScoreOverride, Scores};
pub use tier::{Tier, UnknownTier};
pub use tokens::{Tokens, approximate_tokens, count_tokens};
pub use usage::Usage;
