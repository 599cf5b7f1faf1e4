//! What models cost and what they can do. All of it is deterministic and free of I/O.
//!
//! A [`Catalog`] describes a [`Model`] from its id, and turns a call as it was [`Served`] into a [`Bill`] in [`Usd`].

mod arithmetic;
mod bill;
mod builtin;
mod catalog;
mod choice;
mod levels;
mod money;
mod name;
mod price;
mod prices;
mod tokens;
mod usage;

pub use bill::{Bill, Extras, Line, Pass, Served, Service};
pub use catalog::{Catalog, Model, ModelOverride, Overrides, Vendor};
pub use choice::UnknownWord;
pub use levels::{Effort, Scores, Skill, Tier};
pub use money::{BadAmount, Usd};
pub use name::LOCAL_PREFIX;
pub use price::{LongContext, Medium, Price, PriceOverride, Rate};
pub use prices::{BadTable, PRICES_URL, PriceSource, Prices, Table};
pub use tokens::{Tokens, approximate_tokens, count_tokens};
pub use usage::Usage;
