//! Looking through a month of transcripts for what is paid for and never used.

use std::fs::File;
use std::path::PathBuf;

use forge_models::{Catalog, Usd};
use forge_replay::{Survey, Unused};
use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;

use super::files::{self, ending};
use crate::error::Error;

const MONTH: SignedDuration = SignedDuration::from_hours(30 * 24);

pub struct Month {
    pub calls: u64,
    pub cost: Usd,
    pub unused: Vec<Unused>,
}

/// It blocks. What it returns after `stop` is incomplete.
pub fn month(paths: &[PathBuf], catalog: &Catalog, now: Timestamp, stop: &CancellationToken) -> Result<Month, Error> {
    let (mut survey, (sources, _)) = (Survey::new(catalog, now - MONTH), files::find(paths, stop)?);
    let changed = |file: &File| Timestamp::try_from(file.metadata().ok()?.modified().ok()?).ok();
    let transcripts = sources.iter().filter(|source| ending(&source.path).as_deref() == Some("jsonl"));
    let files = transcripts.take_while(|_| !stop.is_cancelled()).filter_map(|source| File::open(&source.path).ok());
    files.filter(|file| changed(file) >= Some(now - MONTH)).for_each(|file| survey.read(file));
    Ok(Month { calls: survey.calls, cost: survey.cost, unused: survey.finish() })
}
