//! The one thread that writes: it takes all that is queued, syncs once, and then acknowledges.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem};

use parking_lot::RwLockWriteGuard;
use tokio::sync::oneshot;

use super::disk::Disk;
use super::folder::Folder;
use super::redo::Redo;
use super::{Key, Shared, StoreError, Value};

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// How long logged batches that nobody waits for are gathered. A power cut loses them.
const GATHER_FOR: Duration = Duration::from_millis(200);

/// Makes the first attempt to open before it returns.
pub(super) fn spawn(shared: Arc<Shared>) -> io::Result<JoinHandle<()>> {
    let mut writer = Writer { folder: Folder::new(shared.dir.clone()), shared, broken: true };
    let opened = writer.write(&BTreeMap::new());
    writer.record(opened.err());
    thread::Builder::new().name("store".into()).spawn(move || writer.run())
}

struct Writer {
    shared: Arc<Shared>,
    folder: Folder,
    /// After an error, sled works again only once it is reopened.
    broken: bool,
}

impl Writer {
    fn run(mut self) {
        let shared = Arc::clone(&self.shared);
        loop {
            let mut queue = shared.queue.lock();
            while queue.waiters.is_empty() && !queue.closing {
                if !self.broken {
                    shared.work.wait(&mut queue);
                } else if shared.work.wait_for(&mut queue, RETRY_AFTER).timed_out() {
                    break;
                }
            }
            shared.work.wait_while_for(&mut queue, |queue| !queue.is_urgent && !queue.closing, GATHER_FOR);
            queue.is_urgent = false;
            let (writes, waiters, closing) = (queue.pending.clone(), mem::take(&mut queue.waiters), queue.closing);
            drop(queue);

            let outcome = self.write(&writes);
            if outcome.is_ok() {
                // A scan holds the disk while it reads `pending`, and must find each row in one or the other.
                let _scans = shared.disk.write();
                let mut queue = shared.queue.lock();
                queue.pending.retain(|key, value| writes.get(key) != Some(value));
                if queue.pending.is_empty() {
                    queue.redo.iter_mut().for_each(Redo::rewind);
                }
            }
            self.record(outcome.clone().err());
            for waiter in waiters {
                let _ = waiter.send(outcome.clone());
            }
            if closing {
                return self.close();
            }
        }
    }

    fn write(&mut self, writes: &BTreeMap<Key, Value>) -> Result<(), StoreError> {
        let mut disk = self.shared.disk.write();
        // Checked first too, so that the open file keeps its inode from being given to another.
        self.folder.check_in_place()?;
        if self.broken {
            *disk = None;
            let opened = self.folder.open()?;
            self.recover(&opened)?;
            *disk = Some(opened);
        }
        if writes.is_empty() {
            return Ok(());
        }
        let commits = disk.as_ref().ok_or(StoreError::Closed)?.apply(writes)?;
        RwLockWriteGuard::downgrade(disk).as_ref().ok_or(StoreError::Closed)?.sync()?;
        self.folder.check_in_place()?;
        self.folder.seal(commits);
        Ok(())
    }

    /// On the first opening, queues what an earlier daemon logged and did not get to write.
    fn recover(&self, disk: &Disk) -> Result<(), StoreError> {
        let mut queue = self.shared.queue.lock();
        if queue.redo.is_none() {
            let (redo, mut lost) = Redo::open(&self.shared.dir, disk, !queue.pending.is_empty())?;
            lost.append(&mut queue.pending);
            (queue.redo, queue.pending) = (Some(redo), lost);
            // A waiter that nobody awaits makes the writer take a turn.
            queue.waiters.push(oneshot::channel().0);
        }
        Ok(())
    }

    fn record(&mut self, failure: Option<StoreError>) {
        self.broken = failure.is_some();
        let before = mem::replace(&mut self.shared.queue.lock().failure, failure.clone());
        match (before, failure) {
            (None, Some(failure)) => tracing::error!("{failure}"),
            (Some(_), None) => tracing::info!("the store works again"),
            _ => {}
        }
    }

    fn close(self) {
        let commits = self.shared.disk.write().take().and_then(|disk| disk.commits().ok());
        if let Some(commits) = commits.filter(|_| !self.broken) {
            self.folder.seal(commits);
        }
    }
}
