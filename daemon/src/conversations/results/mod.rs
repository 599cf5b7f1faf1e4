//! The originals of masked results: private files named by content hash, in a folder for each project.
//!
//! Every method blocks.

mod check;
mod excerpt;
mod index;
mod pack;
mod sweep;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

pub use excerpt::Selection;
use forge_config::StoredResults;
use forge_context::{Original, Reference};
pub use index::{Origin, Owner};
use pack::Found;
use parking_lot::RwLock;

use crate::clock;
use crate::store::files::{create_folder, unless_missing};

/// A file takes at least this much of the disk.
const BLOCK_BYTES: u64 = 4096;
/// Eviction goes down to this share of the cap, so that it runs seldom.
const EVICT_TO_PERCENT: u64 = 80;
/// A result that is used again is written again, but at most this often.
const RENEW_AFTER: Duration = Duration::from_secs(3600);

/// What was deleted.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Purged {
    pub results: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Results {
    root: PathBuf,
    /// The files of conversations, which share the results' limits and are purged with them.
    conversations: PathBuf,
    /// Shared by those who add and renew files, and exclusive to those who delete them.
    files: RwLock<()>,
    /// Disk use at the last sweep, and what was added since.
    bytes: AtomicU64,
    deletions: AtomicU64,
}

impl Results {
    pub fn new(root: PathBuf, conversations: PathBuf) -> Self {
        Self { root, conversations, ..Self::default() }
    }

    /// Changes whenever results are deleted. While it stays the same, what was stored is still there.
    pub fn deletions(&self) -> u64 {
        self.deletions.load(Ordering::Acquire)
    }

    pub fn is_over_cap(&self, limits: StoredResults) -> bool {
        self.bytes.load(Ordering::Relaxed) > limits.max_bytes
    }

    /// Stores results. They are on the disk when it returns.
    pub fn put(&self, project: &str, owner: Owner<'_>, results: &[Original]) -> io::Result<()> {
        if results.is_empty() {
            return Ok(());
        }
        let _adding = self.files.read();
        let folder = self.root.join(project);
        if !folder.is_dir() {
            create_folder(&folder)?;
            folder.ancestors().skip(1).take(2).try_for_each(|parent| File::open(parent)?.sync_all())?;
        }
        let mut new = Vec::new();
        for result in results {
            if self.is_stale(&folder, result.reference)
                || !matches!(pack::read(&folder, result.reference)?, Found::Text(_))
            {
                new.push((result.reference, result.text.as_str()));
            }
        }
        self.write(&folder, &new)?;
        let origins: Vec<_> = results.iter().map(|result| Origin::new(result, owner, clock::now())).collect();
        let added = index::log(&folder).append(&origins)?;
        File::open(folder.join(index::FILE))?.sync_data()?;
        self.bytes.fetch_add(added, Ordering::Relaxed);
        File::open(&folder)?.sync_all()
    }

    /// Marks results as in use, and says of each whether it is stored.
    pub fn renew(&self, project: &str, references: &[Reference]) -> Vec<bool> {
        let folder = self.root.join(project);
        let stale = references.iter().filter(|reference| self.is_stale(&folder, **reference));
        let texts: Vec<_> =
            stale.filter_map(|reference| Some((*reference, self.text(project, *reference).ok()??))).collect();
        let _renewing = self.files.read();
        // On a full disk they cannot be renewed, but they are there.
        let _ = self.write(&folder, &texts.iter().map(|(reference, text)| (*reference, &**text)).collect::<Vec<_>>());
        references.iter().map(|reference| folder.join(reference.to_string()).exists()).collect()
    }

    /// A named session's own results follow it into any folder. Others' stay in their project.
    pub fn find(&self, project: &str, session: &str, reference: Reference) -> io::Result<Option<Original>> {
        let folders = unless_missing(fs::read_dir(&self.root))?.into_iter().flatten().flatten();
        let others = folders.filter_map(|folder| folder.file_name().into_string().ok()).filter(|_| !session.is_empty());
        for key in [project.to_owned()].into_iter().chain(others) {
            let Some(text) = self.text(&key, reference)? else { continue };
            let origins = self.origins(&key, &[&reference.to_string()])?.filter(|origin| origin.reference == reference);
            match origins.filter(|origin| key == project || origin.session == session).last() {
                Some(origin) => return Ok(Some(origin.with_text(text))),
                None if key == project => {
                    let (call_id, tool, subject) = Default::default();
                    return Ok(Some(Original { reference, text, call_id, tool, subject }));
                }
                None => {}
            }
        }
        Ok(None)
    }

    /// The calls of a project's results, the oldest first: all that have any of these values, and perhaps others.
    pub fn origins(&self, project: &str, values: &[&str]) -> io::Result<impl Iterator<Item = Origin> + use<>> {
        index::having(&self.root.join(project), values).map(Vec::into_iter)
    }

    pub fn text(&self, project: &str, reference: Reference) -> io::Result<Option<String>> {
        Ok(if let Found::Text(text) = self.read(&self.root.join(project), reference)? { Some(text) } else { None })
    }

    /// A file that no longer matches its hash is deleted, so that the next request stores it again.
    fn read(&self, folder: &Path, reference: Reference) -> io::Result<Found> {
        let found = pack::read(folder, reference)?;
        if found == Found::Damaged {
            self.deleting(|| unless_missing(fs::remove_file(folder.join(reference.to_string()))))?;
        }
        Ok(found)
    }

    /// Counts a new file toward the cap.
    pub fn count(&self, bytes: usize) {
        self.bytes.fetch_add(on_disk(bytes as u64), Ordering::Relaxed);
    }

    /// Keeps a file beside a project's results and under the same limits, if that is possible. It is not synced.
    pub fn keep_beside(&self, project: &str, name: &str, content: &[u8]) {
        if fs::write(self.root.join(project).join(name), content).is_ok() {
            self.count(content.len());
        }
    }

    pub fn read_beside(&self, project: &str, name: &str) -> Option<Vec<u8>> {
        fs::read(self.root.join(project).join(name)).ok()
    }

    fn write(&self, folder: &Path, results: &[(Reference, &str)]) -> io::Result<()> {
        results
            .chunks(pack::MAX_RESULTS)
            .try_for_each(|batch| pack::write(folder, batch).map(|bytes| self.count(bytes as usize)))
    }

    fn is_stale(&self, folder: &Path, reference: Reference) -> bool {
        let written = fs::metadata(folder.join(reference.to_string())).and_then(|file| file.modified());
        written.is_ok_and(|at| clock::file_time().duration_since(at).is_ok_and(|age| age > RENEW_AFTER))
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
    inode: u64,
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
            inode: found.ino(),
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
