//! Private files, of which those that the disk refuses stay in memory. So a full disk costs no agent its notes.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Cursor, Seek, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The oldest go first.
const UNSAVED_BYTES: usize = 16 << 20;

pub(super) trait Input: BufRead + Seek {}
impl<T: BufRead + Seek> Input for T {}

#[derive(Default)]
pub(super) struct Files {
    unsaved: Mutex<VecDeque<(PathBuf, Bytes)>>,
}

impl Files {
    /// The error says why it is only in memory.
    pub fn put(&self, path: &Path, content: Vec<u8>) -> io::Result<()> {
        let write = || {
            let folder = path.parent().unwrap_or(path);
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(&content)?;
            draft.persist(path)?;
            io::Result::Ok(())
        };
        let (written, mut unsaved) = (write(), self.unsaved.lock());
        unsaved.retain(|(held, _)| held != path);
        if written.is_err() {
            while unsaved.iter().map(|(_, held)| held.len()).sum::<usize>() > UNSAVED_BYTES {
                unsaved.pop_front();
            }
            unsaved.push_back((path.to_owned(), content.into()));
        }
        written
    }

    pub fn put_json(&self, path: &Path, value: &impl Serialize) {
        if let Err(error) = serde_json::to_vec(value).map_err(Into::into).and_then(|json| self.put(path, json)) {
            tracing::warn!("cannot write {}: {error}", path.display());
        }
    }

    /// Only a plain file, since a pipe would never end.
    pub fn open(&self, path: &Path) -> Option<Box<dyn Input>> {
        match self.held(path) {
            Some(held) => Some(Box::new(Cursor::new(held))),
            None if path.is_file() => Some(Box::new(BufReader::new(File::open(path).ok()?))),
            None => None,
        }
    }

    pub fn lines(&self, path: &Path) -> impl Iterator<Item = Vec<u8>> + use<> {
        self.open(path).into_iter().flat_map(|file| file.split(b'\n').map_while(Result::ok))
    }

    /// One that cannot be read counts as absent.
    pub fn json<T: DeserializeOwned>(&self, path: &Path) -> Option<T> {
        serde_json::from_reader(self.open(path)?).ok()
    }

    pub fn size(&self, path: &Path) -> u64 {
        self.held(path).map_or_else(|| fs::metadata(path).map_or(0, |file| file.len()), |held| held.len() as u64)
    }

    pub fn forget(&self, folder: &Path) {
        self.unsaved.lock().retain(|(path, _)| !path.starts_with(folder));
    }

    fn held(&self, path: &Path) -> Option<Bytes> {
        self.unsaved.lock().iter().find(|(held, _)| held == path).map(|(_, content)| content.clone())
    }
}

pub(super) fn list(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
