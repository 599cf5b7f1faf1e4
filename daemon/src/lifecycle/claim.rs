//! The files by which clients find the daemon: its [`Lock`] and each [`Socket`]. One that is deleted is made again.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{process, thread};

use forge_api::{Home, HomeError, Instance, VERSION};
use futures_util::{Stream, stream};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{Interval, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use super::{LONGEST_STOP, StartError};

/// How often the files are looked for, and so the longest that a client waits for a deleted socket.
const PATROL: Duration = Duration::from_secs(2);

/// All keep one beat, so that an idle daemon wakes once for them.
fn patrol() -> Interval {
    static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
    let mut patrol = tokio::time::interval_at((*FIRST).into(), PATROL);
    patrol.set_missed_tick_behavior(MissedTickBehavior::Skip);
    patrol
}

fn inode(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|file| file.ino())
}

/// Makes this the only daemon of a home.
pub struct Lock {
    home: Home,
    file: File,
    /// Kept open, so that its inode tells it from a new folder of the same name.
    folder: File,
}

impl Lock {
    /// Waits for a daemon that is starting or stopping.
    pub fn take(home: &Home) -> Result<Self, StartError> {
        let unwritable = |source| HomeError::Unwritable { path: home.lock(), source };
        let started = Instant::now();
        loop {
            if let Some(file) = try_lock(home).map_err(unwritable)? {
                return Ok(Self { home: home.clone(), file, folder: File::open(home.data_dir())? });
            }
            if std::os::unix::net::UnixStream::connect(home.socket()).is_ok() || started.elapsed() > LONGEST_STOP {
                return Err(StartError::Running);
            }
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Returns when the home has been deleted, or another daemon has it.
    pub async fn lost(&mut self) {
        let is_at = |file: &File, path: &Path| file.metadata().ok().map(|file| file.ino()) == inode(path);
        let mut patrol = patrol();
        while is_at(&self.folder, self.home.data_dir()) {
            if !is_at(&self.file, &self.home.lock()) {
                let Ok(Some(file)) = try_lock(&self.home) else { return };
                self.file = file;
            } else if self.home.instance().is_none() {
                sign(&self.file);
            }
            patrol.tick().await;
        }
    }
}

fn try_lock(home: &Home) -> io::Result<Option<File>> {
    let file = OpenOptions::new().create(true).write(true).truncate(false).open(home.lock())?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file).inspect(sign)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Overwriting in place needs no new block, and a full disk is no reason not to forward requests.
fn sign(lock: &File) {
    let line = format!("{}\n", Instance { pid: process::id(), version: VERSION.into() });
    let _ = lock.write_all_at(line.as_bytes(), 0).and_then(|()| lock.set_len(line.len() as u64));
}

/// Its file is removed when it is dropped.
pub struct Socket {
    home: Home,
    path: PathBuf,
    listener: UnixListener,
    inode: Option<u64>,
}

impl Socket {
    /// Only for the holder of the lock, who knows that a socket left here is stale.
    pub fn bind(home: &Home, path: PathBuf) -> Result<Self, HomeError> {
        home.prepare()?;
        let _ = fs::remove_file(&path);
        match UnixListener::bind(&path) {
            Ok(listener) => Ok(Self { home: home.clone(), inode: inode(&path), path, listener }),
            Err(source) => Err(HomeError::Unwritable { path, source }),
        }
    }

    pub fn incoming(self, until: CancellationToken) -> impl Stream<Item = UnixStream> + Send + 'static {
        stream::unfold((self, patrol(), until), async |(mut socket, mut patrol, until)| {
            loop {
                tokio::select! {
                    Ok((stream, _)) = socket.listener.accept() => return Some((stream, (socket, patrol, until))),
                    _ = patrol.tick() => socket.mend(),
                    () = until.cancelled() => return None,
                }
            }
        })
    }

    fn mend(&mut self) {
        let is_our_home = || self.home.instance().is_some_and(|daemon| daemon.pid == process::id());
        if inode(&self.path) != self.inode
            && is_our_home()
            && let Ok(socket) = Self::bind(&self.home, self.path.clone())
        {
            tracing::warn!("{} was deleted, and has been made again", self.path.display());
            *self = socket;
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if inode(&self.path) == self.inode {
            let _ = fs::remove_file(&self.path);
        }
    }
}
