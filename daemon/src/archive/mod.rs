//! History, ledger and ceilings as one JSON document, written by [`export`] and read by [`import`] a record at a time.

mod ceilings;
mod document;
mod export;
mod import;
mod twins;

pub use export::export;
pub use import::{Imported, import};
