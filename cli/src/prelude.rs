//! What nearly every command uses: its context, the API's messages, and the words for figures.

pub use std::path::{Path, PathBuf};
pub use std::process::ExitCode;

pub use anyhow::{Context, Result, bail, ensure};
pub use forge_api::cells;
pub use forge_api::v1::*;
pub use forge_api::view::figures::{LIST_PRICES, count, or_dash, percent, plural, usd};

pub(crate) use crate::render::{
    self, BAD, BOLD, CAUTION, DIM, GOOD, choice_name, line, local_time, paint, plain, unit_name,
};
pub(crate) use crate::{Cx, input};
