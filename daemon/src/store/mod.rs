//! The durable record: JSON values under ordered keys, in sled.
//!
//! [`Store::commit`] makes a [`Batch`] visible to readers at once, and one writer thread puts it on disk. While the
//! disk fails, batches wait in memory and land when it works again.

mod batch;
mod disk;
pub mod files;
mod folder;
mod keys;
mod line_log;
mod redo;
mod table;
mod titles;
mod writer;

use std::collections::BTreeMap;
use std::future::Future;
use std::io;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread::JoinHandle;
use std::time::Duration;

pub use batch::{Batch, Key};
use disk::Disk;
pub use keys::Keys;
pub use line_log::LineLog;
use parking_lot::{Condvar, Mutex, RwLock};
use redo::Redo;
use serde::de::DeserializeOwned;
pub use table::{Row, Table};
pub use titles::Titles;
use tokio::sync::oneshot;

/// How many rows a scan reads before it lets the writer in.
const PAGE_ROWS: usize = 256;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot record, because the disk that holds {0} is full; free some space, and Forge carries on")]
    DiskFull(PathBuf),
    #[error("cannot record in {path}: {cause}; make it writable, and Forge carries on")]
    Io { path: PathBuf, cause: String },
    #[error(
        "the store in {path} is damaged ({cause}) and has been left as it is; restore it from a backup, or move it \
         aside to start afresh and load an export with `forgectl import`"
    )]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "the store in {path} has format {found}, from a newer Forge, and has been left as it is; upgrade Forge, or \
         set FORGE_HOME to another folder"
    )]
    Newer { path: PathBuf, found: u32 },
    #[error("the store in {0} was moved or replaced while forged had it open; run `forgectl stop`, and try again")]
    Replaced(PathBuf),
    #[error("a stored record cannot be read ({0}); restore the store from a backup")]
    Record(String),
    #[error("the daemon is stopping; try again")]
    Closed,
}

/// `None` deletes.
type Value = Option<Arc<[u8]>>;
type RawRow = (Key, Arc<[u8]>);
type Waiter = oneshot::Sender<Result<(), StoreError>>;

#[derive(Default)]
struct Queue {
    /// Writes that are not yet on disk. Readers look here first.
    pending: BTreeMap<Key, Value>,
    waiters: Vec<Waiter>,
    /// Someone waits for the disk, or a batch is in memory alone.
    is_urgent: bool,
    /// `None` until the disk has been opened.
    redo: Option<Redo>,
    failure: Option<StoreError>,
    closing: bool,
    commits: u64,
}

struct Shared {
    dir: PathBuf,
    disk: RwLock<Option<Disk>>,
    queue: Mutex<Queue>,
    work: Condvar,
}

impl Shared {
    fn hurry(&self) {
        self.queue.lock().is_urgent = true;
        self.work.notify_one();
    }
}

pub struct Store {
    shared: Arc<Shared>,
    writer: Mutex<Option<JoinHandle<()>>>,
    /// Of each table that expires: its prefix, and how many rows it keeps for how long.
    expiring: Mutex<Vec<(Key, usize, Duration)>>,
}

impl Store {
    /// Succeeds even when the store cannot be opened: see [`Store::failure`].
    pub fn open(dir: PathBuf) -> io::Result<Self> {
        let shared = Arc::new(Shared { dir, disk: RwLock::default(), queue: Mutex::default(), work: Condvar::new() });
        let writer = writer::spawn(Arc::clone(&shared))?;
        Ok(Self { shared, writer: Mutex::new(Some(writer)), expiring: Mutex::default() })
    }

    /// Why the last attempt to open or write failed. The writer keeps trying.
    pub fn failure(&self) -> Option<StoreError> {
        self.shared.queue.lock().failure.clone()
    }

    /// Returns at once if all is well. After a failure it tries again, and says how that went.
    pub async fn ready(&self) -> Result<(), StoreError> {
        match self.failure() {
            Some(_) => self.commit(Batch::default()).await,
            None => Ok(()),
        }
    }

    /// Queues the batch now, in the order of the calls, to land whole or not at all. The returned future ends when
    /// it and all before it are on disk; dropping the future cancels nothing. After an error it may still land.
    pub fn commit(&self, batch: Batch) -> Commit {
        let (waiter, done) = oneshot::channel();
        let mut queue = self.shared.queue.lock();
        let (mut writes, mut logged) = (batch.into_writes(), false);
        if !queue.closing {
            queue.commits += 1;
            logged = queue.redo.as_mut().is_some_and(|redo| redo.append(&mut writes));
            queue.pending.extend(writes);
            queue.waiters.push(waiter);
            queue.is_urgent |= !logged;
            if queue.is_urgent || queue.waiters.len() == 1 {
                self.shared.work.notify_one();
            }
        }
        Commit { done, logged, to_hurry: logged.then(|| Arc::clone(&self.shared)) }
    }

    /// Commits the batch that `fill` makes.
    pub fn write<T>(&self, fill: impl FnOnce(&mut Batch) -> T) -> Commit {
        let mut batch = Batch::default();
        fill(&mut batch);
        self.commit(batch)
    }

    /// Grows whenever something is written.
    pub fn commits(&self) -> u64 {
        self.shared.queue.lock().commits
    }

    pub fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>, StoreError> {
        self.get_bytes(key)?.map(|bytes| decode(&bytes)).transpose()
    }

    pub fn get_bytes(&self, key: &Key) -> Result<Option<Arc<[u8]>>, StoreError> {
        let pending = self.shared.queue.lock().pending.get(key).cloned();
        pending.map_or_else(|| Ok(self.read(|disk| disk.get(key))?.map(Arc::from)), Ok)
    }

    /// The values at and below `prefix`, in key order, a page at a time. A long scan belongs on a blocking thread.
    pub fn scan<'a, T: DeserializeOwned>(
        &'a self,
        prefix: &Key,
    ) -> impl Iterator<Item = Result<(Key, T), StoreError>> + use<'a, T> {
        self.scan_bytes(prefix, prefix.clone()).map(|row| row.and_then(|(key, bytes)| Ok((key, decode(&bytes)?))))
    }

    /// The same as they are stored, from this key on.
    pub fn scan_bytes(&self, prefix: &Key, first: Key) -> impl Iterator<Item = Result<RawRow, StoreError>> + use<'_> {
        let (prefix, mut from) = (prefix.clone(), Some(first));
        let pages = std::iter::from_fn(move || {
            let page = self.page(&prefix, &from.take()?).map(|(rows, next)| {
                from = next;
                rows.into_iter().filter_map(|(key, value)| Some(Ok((key, value?)))).collect()
            });
            Some(page.unwrap_or_else(|error| vec![Err(error)]))
        });
        pages.flatten()
    }

    /// Has the batch delete all that is now at and below `prefix`.
    pub fn clear(&self, batch: &mut Batch, prefix: &Key) -> Result<(), StoreError> {
        self.scan_bytes(prefix, prefix.clone()).try_for_each(|row| row.map(|(key, _)| _ = batch.delete(key)))
    }

    /// Writes what is queued, and lets go of the files.
    pub fn close(&self) {
        self.shared.queue.lock().closing = true;
        self.shared.work.notify_one();
        if let Some(writer) = self.writer.lock().take() {
            let _ = writer.join();
        }
    }

    /// Rows from `from` on, with pending writes laid over them, and where the next page starts.
    fn page(&self, prefix: &Key, from: &Key) -> Result<(BTreeMap<Key, Value>, Option<Key>), StoreError> {
        // Holding the disk keeps the writer from moving rows out of `pending` between the two reads.
        self.read(|disk| {
            let mut rows = disk.page(prefix, from, PAGE_ROWS + 1)?;
            let next = if rows.len() > PAGE_ROWS { rows.pop_last().map(|(key, _)| key) } else { None };
            let in_page = |key: &Key| key.is_under(prefix) && next.as_ref().is_none_or(|next| key < next);
            let queue = self.shared.queue.lock();
            let pending = queue.pending.range(from..).take_while(|(key, _)| in_page(key));
            rows.extend(pending.map(|(key, value)| (key.clone(), value.clone())));
            Ok((rows, next))
        })
    }

    fn read<T>(&self, read: impl FnOnce(&Disk) -> Result<T, StoreError>) -> Result<T, StoreError> {
        match &*self.shared.disk.read() {
            Some(disk) => read(disk),
            None => Err(self.failure().unwrap_or(StoreError::Closed)),
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    serde_json::from_slice(bytes).map_err(|error| StoreError::Record(error.to_string()))
}

/// Ends when a batch is on disk. Batches that nobody waits for are gathered for a moment, to share a sync.
pub struct Commit {
    done: oneshot::Receiver<Result<(), StoreError>>,
    logged: bool,
    to_hurry: Option<Arc<Shared>>,
}

impl Commit {
    /// Whether the batch would already outlive the process, though not yet a power cut.
    pub fn survives_a_kill(&self) -> bool {
        self.logged
    }

    /// For blocking threads.
    pub fn wait(self) -> Result<(), StoreError> {
        self.to_hurry.inspect(|shared| shared.hurry());
        self.done.blocking_recv().unwrap_or(Err(StoreError::Closed))
    }
}

impl Future for Commit {
    type Output = Result<(), StoreError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.to_hurry.take().inspect(|shared| shared.hurry());
        Pin::new(&mut self.done).poll(context).map(|answer| answer.unwrap_or(Err(StoreError::Closed)))
    }
}

#[cfg(test)]
mod tests;
