//! Telling cheaply that a file has changed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Of the file that a path leads to, through any links. The default is that of a missing file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub size: u64,
    inode: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: impl AsRef<Path>) -> Self {
        let stamp = |file: fs::Metadata| Self {
            size: file.size(),
            inode: file.ino(),
            changed: (file.ctime(), file.ctime_nsec()),
        };
        fs::metadata(path).map(stamp).unwrap_or_default()
    }
}
