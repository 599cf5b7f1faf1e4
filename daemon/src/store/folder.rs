//! The store's folder, and opening it without harming it.
//!
//! sled "recovers" a damaged file by cutting it short, in silence. So after each commit a seal records the number of
//! commits and how the files looked. Files that look different are opened as a copy first, and are refused if the
//! copy has lost commits. There are two seals, so that losing one hides nothing.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::StoreError;
use super::disk::{Disk, damaged, io_error};
use super::files::{replace, unless_missing};

/// Raise this, with a migration, when older releases could no longer read what is written.
const FORMAT: u32 = 2;
const FORMAT_FILE: &str = "FORMAT";
const SEAL_FILES: [&str; 2] = ["seal", "spare-seal"];
const SLED_DIR: &str = "sled";

type Fingerprint = [u8; 32];

pub(super) struct Folder {
    dir: PathBuf,
    seals: Vec<File>,
    /// The last refusal and the files that it was about, so that retrying does not copy them again.
    refused: Option<(Fingerprint, StoreError)>,
    /// The inode of the database, once this process has opened it. Reopening that after a full disk must not need
    /// room for a copy, and no other may take its place, since the books in memory describe it.
    ours: Option<u64>,
}

impl Folder {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, seals: Vec::new(), refused: None, ours: None }
    }

    pub fn open(&mut self) -> Result<Disk, StoreError> {
        self.check_in_place()?;
        if !self.dir.exists() || fs::remove_dir(&self.dir).is_ok() {
            self.create()?;
        }
        let format = self.format()?;
        let (commits, sealed) = match SEAL_FILES.into_iter().filter_map(|name| self.read_seal(name)).max() {
            Some((commits, files)) => (commits, Some(files)),
            None if self.ours.is_none() && SEAL_FILES.iter().any(|name| self.dir.join(name).exists()) => {
                let cause = "no seal shows that it is whole; to use it as it is, delete `seal` and `spare-seal` there";
                return Err(damaged(&self.dir, cause));
            }
            None => (1, None),
        };
        let files = self.fingerprint().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => damaged(&self.dir, "its files are missing"),
            _ => self.io(&error),
        })?;
        if self.ours.is_none() && sealed != Some(files) {
            self.try_a_copy(files, commits)?;
        }
        let seals = SEAL_FILES.into_iter().map(|name| self.open_seal(name, commits, files));
        self.seals = seals.collect::<io::Result<_>>().map_err(|error| self.io(&error))?;
        let disk = Disk::open(&self.dir, &self.dir.join(SLED_DIR))?;
        let commits = self.holds(&disk, commits)?;
        if format < FORMAT {
            self.raise_format().map_err(|error| self.io(&error))?;
        }
        self.ours = self.inode();
        self.seal(commits);
        Ok(disk)
    }

    /// Writes to a file that is no longer the store's would be acknowledged and lost.
    pub fn check_in_place(&self) -> Result<(), StoreError> {
        if self.ours.is_none() || self.ours == self.inode() {
            Ok(())
        } else {
            Err(StoreError::Replaced(self.dir.clone()))
        }
    }

    fn inode(&self) -> Option<u64> {
        fs::metadata(self.dir.join(SLED_DIR).join("db")).ok().map(|file| file.ino())
    }

    /// A seal is not synced: one that lags behind only causes a check.
    pub fn seal(&self, commits: u64) {
        if let Ok(files) = self.fingerprint() {
            self.seals.iter().for_each(|seal| drop(seal.write_all_at(&seal_of(commits, files), 0)));
        }
    }

    fn open_seal(&self, name: &str, commits: u64, files: Fingerprint) -> io::Result<File> {
        let path = self.dir.join(name);
        if self.read_seal(name).is_none() {
            replace(&path, &seal_of(commits, files))?;
        }
        OpenOptions::new().write(true).open(path)
    }

    fn read_seal(&self, name: &str) -> Option<(u64, Fingerprint)> {
        let seal = fs::read(self.dir.join(name)).ok()?;
        let (commits, rest) = seal.split_first_chunk()?;
        let (inverse, files) = rest.split_first_chunk()?;
        let commits = u64::from_be_bytes(*commits);
        (!commits == u64::from_be_bytes(*inverse)).then_some((commits, files.try_into().ok()?))
    }

    /// Built aside and renamed, so that a crash leaves a whole store or none.
    fn create(&mut self) -> Result<(), StoreError> {
        let draft = self.scratch("new")?;
        let disk = Disk::open(&self.dir, &draft.join(SLED_DIR))?;
        disk.apply(&BTreeMap::new())?;
        disk.sync()?;
        drop(disk);
        let publish = || {
            replace(&draft.join(FORMAT_FILE), format!("{FORMAT}\n").as_bytes())?;
            for path in [draft.join(SLED_DIR), draft.clone()] {
                File::open(path)?.sync_all()?;
            }
            fs::rename(&draft, &self.dir)?;
            File::open(self.dir.join(".."))?.sync_all()
        };
        publish().map_err(|error| self.io(&error))?;
        self.ours = self.inode();
        Ok(())
    }

    /// Shuts older releases out before anything is written that they would misread. Each kind of record is then brought
    /// up to date by its reader. One byte is overwritten, which cannot be torn and needs no room on the disk.
    fn raise_format(&self) -> io::Result<()> {
        let file = OpenOptions::new().write(true).open(self.dir.join(FORMAT_FILE))?;
        file.write_all_at(FORMAT.to_string().as_bytes(), 0).and_then(|()| file.sync_all())
    }

    fn format(&self) -> Result<u32, StoreError> {
        let text = unless_missing(fs::read(self.dir.join(FORMAT_FILE))).map_err(|error| self.io(&error))?;
        match String::from_utf8_lossy(&text.unwrap_or_default()).trim().parse() {
            Ok(found @ 1..=FORMAT) => Ok(found),
            Ok(found) if found > FORMAT => Err(StoreError::Newer { path: self.dir.clone(), found }),
            _ => Err(damaged(&self.dir, "its FORMAT file is missing or unreadable")),
        }
    }

    fn try_a_copy(&mut self, files: Fingerprint, commits: u64) -> Result<(), StoreError> {
        if let Some((_, refusal)) = self.refused.as_ref().filter(|(refused, _)| *refused == files) {
            return Err(refusal.clone());
        }
        let copy = self.scratch("check")?;
        let verdict = copy_tree(&self.dir.join(SLED_DIR), &copy).map_err(|error| self.io(&error)).and_then(|()| {
            let disk = Disk::open(&self.dir, &copy)?;
            self.holds(&disk, commits)?;
            disk.verify()
        });
        let _ = fs::remove_dir_all(copy);
        if let Err(refusal @ StoreError::Damaged { .. }) = &verdict {
            self.refused = Some((files, refusal.clone()));
        }
        verdict
    }

    fn holds(&self, disk: &Disk, sealed: u64) -> Result<u64, StoreError> {
        let found = disk.commits()?;
        if found < sealed {
            return Err(damaged(&self.dir, &format!("only {found} of its {sealed} commits can be read")));
        }
        Ok(found)
    }

    fn fingerprint(&self) -> io::Result<Fingerprint> {
        let mut files = Vec::new();
        for entry in fs::read_dir(self.dir.join(SLED_DIR))? {
            let file = entry?.metadata()?;
            files.push([file.ino(), file.size(), file.mtime() as u64, file.mtime_nsec() as u64].map(u64::to_be_bytes));
        }
        files.sort_unstable();
        Ok(blake3::hash(files.as_flattened().as_flattened()).into())
    }

    /// An empty folder beside the store.
    fn scratch(&self, extension: &str) -> Result<PathBuf, StoreError> {
        let path = self.dir.with_extension(extension);
        let _ = fs::remove_dir_all(&path);
        fs::create_dir_all(&path).map(|()| path).map_err(|error| self.io(&error))
    }

    fn io(&self, error: &io::Error) -> StoreError {
        io_error(&self.dir, error)
    }
}

fn seal_of(commits: u64, files: Fingerprint) -> Vec<u8> {
    [&commits.to_be_bytes()[..], &(!commits).to_be_bytes(), &files].concat()
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(from).min_depth(1) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() { fs::create_dir(target)? } else { fs::copy(entry.path(), target).map(drop)? }
    }
    Ok(())
}
