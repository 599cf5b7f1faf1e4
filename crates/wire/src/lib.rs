//! Each provider's requests and streams, behind one view of a conversation. No I/O.
//!
//! A [`Request`] borrows a body in any [`Format`] and lists its [`Block`]s in the order that the provider caches them.
//! A [`Splice`] edits that body and copies every other byte as it came. [`response`] reads what comes back.
//!
//! What is particular to one API is in its folder under `dialect`. How a response is cut into messages is `framing`.

mod dialect;
mod error;
mod format;
mod framing;
mod json;
mod request;
pub mod response;
mod rewrite;
mod splice;

pub use dialect::{Route, response_in};
pub use error::{Error, MAX_DEPTH, MAX_REQUEST_BYTES, MAX_VALUES};
pub use format::Format;
pub use json::{Document, Json, quote};
pub use request::{Block, Breakpoint, Kind, Message, Request, Role, Ttl};
pub use splice::Splice;
