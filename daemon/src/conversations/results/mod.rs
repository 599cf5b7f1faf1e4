//! The originals of masked results: private files named by content hash, in a folder for each project.
//!
//! Every method blocks.

mod check;
mod excerpt;
mod index;
mod pack;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

pub use excerpt::Selection;
use forge_config::StoredResults;
use forge_context::{Original, Reference};
use index::Origin;
use pack::Found;
use parking_lot::RwLock;

use crate::clock::Clock;

/// A file takes at least this much of the disk.
const BLOCK_BYTES: u64 = 4096;
/// Eviction goes down to this share of the cap, so that it runs seldom.
const EVICT_TO_PERCENT: u64 = 80;

/// What was deleted.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Purged {
    pub results: u64,
    pub bytes: u64,
}

pub struct Results {
    root: PathBuf,
    clock: Clock,
    /// Shared by those who add and renew files, and exclusive to those who delete them.
    files: RwLock<()>,
    /// Disk use at the last sweep, and what was added since.
    bytes: AtomicU64,
    deletions: AtomicU64,
}

impl Results {
    pub fn new(root: PathBuf, clock: &Clock) -> Self {
        Self {
            root,
            clock: clock.clone(),
            files: RwLock::default(),
            bytes: AtomicU64::default(),
            deletions: AtomicU64::default(),
        }
    }

    /// Changes whenever results are deleted. While it stays the same, what was stored is still there.
    pub fn deletions(&self) -> u64 {
        self.deletions.load(Ordering::Acquire)
    }

    pub fn is_over_cap(&self, limits: StoredResults) -> bool {
        self.bytes.load(Ordering::Relaxed) > limits.max_bytes
    }

    /// Stores results. They are on the disk when it returns.
    pub fn put(&self, project: &str, session: &str, results: &[Original]) -> io::Result<()> {
        if results.is_empty() {
            return Ok(());
        }
        let _adding = self.files.read();
        let folder = self.root.join(project);
        if !folder.is_dir() {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            folder.ancestors().skip(1).take(2).try_for_each(|parent| File::open(parent)?.sync_all())?;
        }
        let mut new = Vec::new();
        for result in results {
            let path = folder.join(result.reference.to_string());
            match pack::read(&folder, result.reference)? {
                Found::Text(_) => self.touch(&path)?,
                Found::Missing => new.push(result),
                Found::Damaged => {
                    unless_missing(fs::remove_file(path))?;
                    new.push(result);
                }
            }
        }
        for batch in new.chunks(pack::MAX_RESULTS) {
            self.bytes.fetch_add(on_disk(pack::write(&folder, batch)?), Ordering::Relaxed);
        }
        let added = index::append(&folder, results.iter().map(|result| Origin::new(result, session)))?;
        self.bytes.fetch_add(added, Ordering::Relaxed);
        File::open(&folder)?.sync_all()
    }

    /// Marks a result as in use, and says whether it is stored.
    pub fn renew(&self, project: &str, reference: Reference) -> bool {
        let _renewing = self.files.read();
        self.touch(&self.root.join(project).join(reference.to_string())).is_ok()
    }

    /// The result with this reference, else the newest whose call has this id, path or command.
    ///
    /// A named session's own results come first, and follow it into any folder. Others' stay in their project.
    pub fn find(&self, project: &str, session: &str, query: &str) -> io::Result<Option<Original>> {
        let here = self.root.join(project);
        if !session.is_empty() {
            let projects = unless_missing(fs::read_dir(&self.root))?.into_iter().flatten().flatten();
            let elsewhere = projects.map(|entry| entry.path()).filter(|folder| *folder != here && folder.is_dir());
            for folder in [here.clone()].into_iter().chain(elsewhere) {
                if let Some(own) = self.find_in(&folder, query, |origin| origin.session == session)? {
                    return Ok(Some(own));
                }
            }
        }
        self.find_in(&here, query, |_| true)
    }

    /// A file that no longer matches its hash is deleted, so that the next request stores it again.
    fn find_in(&self, folder: &Path, query: &str, wanted: impl Fn(&Origin) -> bool) -> io::Result<Option<Original>> {
        for origin in index::search(folder, query)?.into_iter().filter(wanted) {
            let path = folder.join(origin.reference.to_string());
            match pack::read(folder, origin.reference)? {
                Found::Text(text) => {
                    let _ = self.touch(&path);
                    return Ok(Some(origin.with_text(text)));
                }
                Found::Missing => {}
                Found::Damaged => drop(self.deleting(|| unless_missing(fs::remove_file(path)))?),
            }
        }
        Ok(None)
    }

    /// Keeps a file beside a project's results and under the same limits, if that is possible. It is not synced.
    pub fn keep_beside(&self, project: &str, name: &str, content: &[u8]) {
        if fs::write(self.root.join(project).join(name), content).is_ok() {
            self.bytes.fetch_add(on_disk(content.len() as u64), Ordering::Relaxed);
        }
    }

    pub fn read_beside(&self, project: &str, name: &str) -> Option<Vec<u8>> {
        fs::read(self.root.join(project).join(name)).ok()
    }

    /// Of one project, or of all that there ever were.
    pub fn purge(&self, project: Option<&str>) -> io::Result<Purged> {
        let folder = self.root.join(project.unwrap_or_default());
        self.deleting(|| {
            let results: Vec<_> = list(&folder).filter(|file| file.reference().is_some()).collect();
            unless_missing(fs::remove_dir_all(&folder))?;
            Ok(Purged { results: results.len() as u64, bytes: results.iter().map(|file| file.bytes).sum() })
        })
    }

    /// Deletes what is past the age limit, then the least recently used until the rest is well under the cap.
    pub fn sweep(&self, limits: StoredResults, now: SystemTime) -> io::Result<()> {
        let counted = self.bytes.load(Ordering::Relaxed);
        let mut files: Vec<_> = list(&self.root).collect();
        let mut total: u64 = files.iter().map(|file| file.bytes).sum();
        let target = if total > limits.max_bytes { room(limits) } else { total };
        files.retain(|file| !file.path.ends_with(index::FILE));
        files.sort_by_key(|file| file.used);
        let mut thinned = HashSet::new();
        for file in &files {
            if total <= target && now.duration_since(file.used).unwrap_or_default() <= limits.max_age {
                break;
            }
            self.deleting(|| {
                if fs::metadata(&file.path).and_then(|found| found.modified()).is_ok_and(|used| used == file.used) {
                    fs::remove_file(&file.path)?;
                    total -= file.bytes;
                    thinned.extend(file.path.parent());
                }
                io::Result::Ok(())
            })?;
        }
        for folder in thinned {
            let _rewriting = self.files.write();
            let stored = list(folder).filter_map(|file| file.reference()).collect();
            total = total.saturating_sub(index::retain(folder, &stored)?);
        }
        self.bytes.fetch_add(total.wrapping_sub(counted), Ordering::Relaxed);
        Ok(())
    }

    fn touch(&self, path: &Path) -> io::Result<()> {
        // On a read-only disk the file cannot be renewed, but it is there.
        let _ = File::open(path)?.set_modified(self.clock.file_time());
        Ok(())
    }

    fn deleting<T>(&self, delete: impl FnOnce() -> T) -> T {
        let _deleting = self.files.write();
        self.deletions.fetch_add(1, Ordering::Release);
        delete()
    }
}

struct Listed {
    path: PathBuf,
    /// Its share of the disk.
    bytes: u64,
    used: SystemTime,
}

impl Listed {
    fn reference(&self) -> Option<Reference> {
        self.path.file_name()?.to_str()?.parse().ok()
    }
}

fn list(folder: &Path) -> impl Iterator<Item = Listed> {
    walkdir::WalkDir::new(folder).into_iter().filter_map(|entry| {
        let entry = entry.ok().filter(|entry| entry.file_type().is_file())?;
        let found = entry.metadata().ok()?;
        Some(Listed {
            path: entry.into_path(),
            bytes: on_disk(found.len()) / found.nlink().max(1),
            used: found.modified().ok()?,
        })
    })
}

/// What eviction leaves, and so the most that one conversation can count on.
pub fn room(limits: StoredResults) -> u64 {
    limits.max_bytes / 100 * EVICT_TO_PERCENT
}

fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK_BYTES)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
