//! Which files have changed, and what is new in one. A [`Mark`] in the store says how far it has been read.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use forge_replay::{Bookmark, Quota, Total};
use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{HOOKS_WAIT, Place, Transcripts};
use crate::error::Error;
use crate::replay::{ending, opencode};
use crate::store::{Batch, Key, StoreError};

/// How far a file's time can lag behind that of what it holds.
const LAG: SignedDuration = SignedDuration::from_secs(5);
/// A file with no call is read from its start again, so that the first call comes with the session's title. Not past this.
const OPENING_BYTES: u64 = 1 << 20;
const TAIL_BYTES: u64 = 1 << 20;
const BLOCK_BYTES: u64 = 4096;
/// A backlog waits for the disk after this many calls, and does not pile up in memory.
const CALLS_PER_SYNC: u64 = 256;

/// When a file last changed, and its size. A database's log counts as part of it.
type Stamp = (Timestamp, u64);

pub(super) struct Source<'a> {
    pub place: &'a Place,
    path: PathBuf,
    pub stamp: Stamp,
    /// Earlier calls are not booked.
    since: Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
struct Mark<B = Bookmark> {
    stamp: Stamp,
    /// The end of the last whole line, and a digest of what comes before it, which shows that the file only grew.
    end: (u64, String),
    bookmark: B,
}

fn marks() -> Key {
    Key::new("bookmark")
}

fn key_of(path: &Path) -> Key {
    marks().with(path.to_string_lossy())
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?.try_into().ok()?, metadata.len()))
}

impl Place {
    fn stamp(&self, path: &Path) -> Option<Stamp> {
        if !self.is_flat() {
            return stamp_of(path).filter(|_| ending(path).as_deref() == Some("jsonl"));
        }
        let ((changed, bytes), mut log) = (stamp_of(path)?, path.as_os_str().to_owned());
        log.push("-wal");
        let (logged, more) = stamp_of(log.as_ref()).unwrap_or_default();
        (path == self.root() || path.extension()? == "db").then_some((changed.max(logged), bytes + more))
    }
}

impl Transcripts {
    /// The transcripts at or below `paths` that are not as they were last read, the oldest first, so that a call is
    /// found where it was made before it is in a copy. None is opened.
    pub(super) fn changed_files<'a>(
        &self,
        places: &'a [Place],
        paths: BTreeSet<PathBuf>,
        horizon: Timestamp,
    ) -> Result<Vec<Source<'a>>, StoreError> {
        let (roots, mut sources): (Vec<_>, _) =
            (places.iter().map(|place| (place, place.root())).collect(), Vec::new());
        for path in paths {
            let within = |path: PathBuf| Some((roots.iter().find(|(_, root)| path.starts_with(root))?, path));
            let Some(((place, root), path)) = path.canonicalize().ok().and_then(within).or_else(|| within(path)) else {
                continue;
            };
            let depth = if place.is_flat() { usize::from(path == *root) } else { usize::MAX };
            let since = place.since.max(horizon);
            let entries = WalkDir::new(path).follow_links(true).max_depth(depth).into_iter().flatten();
            for path in entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path) {
                let Some(stamp) = place.stamp(&path).filter(|(changed, _)| *changed >= since - LAG) else { continue };
                let known = self.store.get::<Mark<IgnoredAny>>(&key_of(&path));
                if !known.is_ok_and(|known| known.is_some_and(|mark| mark.stamp == stamp)) {
                    sources.push(Source { place, path, stamp, since });
                }
            }
        }
        sources.sort_by_cached_key(|Source { path, .. }| {
            (path.metadata().and_then(|file| file.created()).ok(), path.clone())
        });
        sources.dedup_by(|one, other| one.path == other.path);
        Ok(sources)
    }

    /// Books the calls first, and a call that is read twice is booked once, so a crash loses and doubles nothing.
    pub(super) fn read(&self, source: &Source<'_>) -> Result<Option<Total>, Error> {
        let Source { place, path, stamp, since } = source;
        let unreadable = |error: io::Error| {
            tracing::debug!("cannot read {}: {error}", path.display());
            Ok(None)
        };
        // One that another version wrote, and that this one cannot read, costs a second reading.
        let mut mark = self.store.get::<Mark>(&key_of(path)).ok().flatten().unwrap_or_default();
        let lines = match new_lines(source, &mut mark) {
            Ok(lines) => lines,
            Err(error) => return unreadable(error),
        };
        let (is_opening, heard) =
            (mark.bookmark.is_at_start(), mark.bookmark.quota().map(|quota| (quota.at, quota.limits.clone())));
        let (mut reader, mut calls, mut last_call, mut outcome) = (self.reader(place, is_opening), 0, None, Ok(()));
        let reading = mark.bookmark.read_on(lines, |call| {
            calls += 1;
            if call.at >= *since {
                last_call = last_call.max(Some(call.at));
                outcome = reader.book(&call).and_then(|()| self.keep_pace(calls));
            }
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        outcome?;
        if let Some(error) = reading.error {
            return unreadable(error);
        }
        let is_new = |quota: &Quota<'_>| quota.at >= *since && heard != Some((quota.at, quota.limits.clone()));
        mark.bookmark.quota().filter(is_new).map_or(Ok(()), |quota| reader.note_quota(&quota))?;
        let total = mark.bookmark.take_total().filter(|total| total.began >= *since);
        let waits = is_opening && calls == 0 && mark.end.0 < OPENING_BYTES;
        let (mark, mut batch) =
            (Mark { stamp: *stamp, ..if waits { Mark::default() } else { mark } }, Batch::default());
        batch.put(key_of(path), &mark);
        drop(self.store.commit(batch));
        // Agents keep other files of lines beside their transcripts.
        let damaged = if waits || is_opening && reading.known_lines == 0 { 0 } else { reading.damaged_lines };
        if let Some(damage) = reading.first_damage.filter(|_| damaged > 0) {
            tracing::warn!("skipped {damaged} damaged lines of {} (among the new ones, {damage})", path.display());
        }
        if damaged > 0 || last_call.is_some() {
            drop(self.change_places(|places| {
                for known in places.iter_mut().filter(|known| known.path == place.path) {
                    (known.last_call, known.damaged_lines) =
                        (known.last_call.max(last_call), known.damaged_lines + damaged);
                }
            })?);
        }
        Ok(total)
    }

    fn keep_pace(&self, calls: u64) -> Result<(), Error> {
        match calls.is_multiple_of(CALLS_PER_SYNC) {
            _ if self.shutdown.is_cancelled() => Err(StoreError::Closed.into()),
            true => Ok(self.store.commit(Batch::default()).wait()?),
            false => Ok(()),
        }
    }

    pub(super) fn sweep_bookmarks(&self, horizon: Timestamp, batch: &mut Batch) -> Result<(), StoreError> {
        for row in self.store.scan::<Mark<IgnoredAny>>(&marks()) {
            row.map(|(key, mark)| (mark.stamp.0 < horizon).then(|| batch.delete(key)))?;
        }
        Ok(())
    }
}

/// Claude Code writes its transcript a moment late, so its hook may come before the reply that it follows.
pub async fn await_mention(transcript: &Path, id: &str) {
    let tail = || {
        let (mut file, mut tail) = (File::open(Some(transcript).filter(|path| path.is_file())?).ok()?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL_BYTES))).ok()?;
        file.read_to_end(&mut tail).ok().map(|_| tail)
    };
    let began = Instant::now();
    while began.elapsed() < HOOKS_WAIT && !String::from_utf8_lossy(&tail().unwrap_or_default()).contains(id) {
        tokio::time::sleep(HOOKS_WAIT / 100).await;
    }
}

/// What follows the mark, which it moves. A file that was compressed or written anew is read from its start.
fn new_lines(Source { place, path, since, .. }: &Source<'_>, mark: &mut Mark) -> io::Result<Box<dyn Read>> {
    if place.is_flat() {
        return Ok(Box::new(opencode::Store::open(path, Some(mark.stamp.0.max(*since) - LAG))?));
    }
    let mut file = File::open(path)?;
    let is_plain = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("jsonl"));
    if !is_plain || digest_before(&file, mark.end.0).ok().as_ref() != Some(&mark.end.1) {
        *mark = Mark::default();
    }
    if !is_plain {
        return Ok(Box::new(file));
    }
    let (start, mut end) = (mark.end.0, file.metadata()?.len());
    while end > start {
        let block = block_before(&file, end)?;
        let unfinished = block.iter().rev().take_while(|byte| **byte != b'\n').count();
        end -= unfinished as u64;
        if unfinished < block.len() {
            break;
        }
    }
    mark.end = (end, digest_before(&file, end)?);
    file.seek(SeekFrom::Start(start))?;
    Ok(Box::new(file.take(end.saturating_sub(start))))
}

fn block_before(file: &File, end: u64) -> io::Result<Vec<u8>> {
    let mut block = vec![0; end.min(BLOCK_BYTES) as usize];
    file.read_exact_at(&mut block, end.saturating_sub(BLOCK_BYTES)).map(|()| block)
}

fn digest_before(file: &File, end: u64) -> io::Result<String> {
    Ok(blake3::hash(&block_before(file, end)?).to_hex()[..16].to_owned())
}
