//! Ways to make a document smaller. Each is a pure function of its text.

pub(crate) mod abridge;
pub(crate) mod compact;
pub(crate) mod compress;
pub(crate) mod select;
pub(crate) mod truncate;
