//! What every service uses. A bare name is that of the API's message, unless a file imports the daemon's own type.

pub use std::path::{Path, PathBuf};
pub use std::sync::Arc;

pub use forge_api::v1::{self, *};
pub use forge_models::{Tokens, Usd};
pub use tonic::{Request, Response};

pub(super) use super::convert::*;
pub(super) use super::{Api, Replies, Reply};
pub(crate) use crate::clock;
pub use crate::error::{Error, blocking};
