//! The one way to list, read and write below a project's `.sf/`.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use crate::folder;

/// The largest plan, summary or other artifact that is read.
pub const MAX_ARTIFACT_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{path:?} leads outside the project, so it was not used. Replace the link with a copy of the file")]
    Outside { path: PathBuf },
    #[error("{path:?} is over the limit of {} MiB, so it was not read. Shorten or split it", limit >> 20)]
    TooLarge { path: PathBuf, limit: u64 },
    #[error("{path:?} is not a regular file. Move it out of the way")]
    NotAFile { path: PathBuf },
    #[error("cannot use {path:?}: {source}")]
    Io { path: PathBuf, source: io::Error },
}

impl FileError {
    fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }
}

/// A project's `.sf/` or `.gsd/`, which need not exist. Either may appear at any time, so each call looks.
///
/// Paths are relative to it and use `/`. A name is found in another letter case when the exact one is missing.
/// The folder may itself be a link; a link inside it is followed only within the project or the folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SfDir {
    root: PathBuf,
    candidates: Vec<PathBuf>,
}

impl SfDir {
    pub fn new(project_root: impl Into<PathBuf>) -> Self {
        let root = project_root.into();
        Self { candidates: folder::candidates(&root), root }
    }

    /// The folder that has this file at its top, `.sf/` if both do, or else the one in use.
    #[must_use]
    pub fn with_file(&self, name: &str) -> Self {
        let holder = match &self.candidates[..] {
            [_, second] if second.is_dir() => self.candidates.iter().find(|folder| child(folder, name).is_some()),
            _ => self.candidates.first(),
        };
        Self { root: self.root.clone(), candidates: vec![holder.map_or_else(|| self.path(), AsRef::as_ref).to_owned()] }
    }

    pub fn project_root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self) -> &Path {
        folder::in_use(&self.candidates)
    }

    /// Each place where it may be.
    pub fn candidates(&self) -> &[PathBuf] {
        &self.candidates
    }

    /// `.sf` or `.gsd`.
    pub fn name(&self) -> &str {
        self.path().file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn exists(&self) -> bool {
        self.path().is_dir()
    }

    /// The file's text with LF line ends, or `None` if it is missing.
    pub fn read(&self, relative: &str) -> Result<Option<String>, FileError> {
        self.read_at_most(relative, MAX_ARTIFACT_BYTES)
    }

    pub fn read_at_most(&self, relative: &str, limit: u64) -> Result<Option<String>, FileError> {
        self.resolve(relative)?.map_or(Ok(None), |path| read_text(&path, limit))
    }

    /// The path by which a user or an agent in the project's root finds a file.
    pub fn shown(&self, relative: &str) -> String {
        format!("{}/{relative}", self.name())
    }

    pub fn has(&self, relative: &str) -> Result<bool, FileError> {
        Ok(self.resolve(relative)?.is_some())
    }

    pub fn modified(&self, relative: &str) -> Option<SystemTime> {
        self.resolve(relative).ok()??.metadata().ok()?.modified().ok()
    }

    /// The sorted names in a folder (`""` for `.sf/` itself); none if it is missing.
    pub fn list(&self, relative: &str) -> Result<Vec<String>, FileError> {
        let Some(path) = self.resolve(relative)?.filter(|path| path.is_dir()) else { return Ok(Vec::new()) };
        names_in(&path).map_err(FileError::io(&path))
    }

    /// Replaces the file in one step, making its folders. A link in its place is replaced, not written through.
    pub fn write(&self, relative: &str, text: &str) -> Result<(), FileError> {
        let (staged, target) = self.stage(relative, text)?;
        staged.persist(&target).map(drop).map_err(|failure| FileError::io(&target)(failure.error))
    }

    /// Writes the file unless it exists, and says whether it did.
    pub fn create(&self, relative: &str, text: &str) -> Result<bool, FileError> {
        let (staged, target) = self.stage(relative, text)?;
        match staged.persist_noclobber(&target).map_err(|failure| failure.error) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            written => written.map(|_| true).map_err(FileError::io(&target)),
        }
    }

    fn stage(&self, relative: &str, text: &str) -> Result<(tempfile::NamedTempFile, PathBuf), FileError> {
        let mut names = self.names(relative)?;
        let file_name = names.pop().ok_or_else(|| FileError::NotAFile { path: self.path().to_owned() })?;
        let mut folder = self.path().to_owned();
        make_folder(&folder)?;
        for name in names {
            folder = child(&folder, name).unwrap_or_else(|| folder.join(name));
            make_folder(&folder)?;
            folder = self.confine(&folder)?.ok_or(FileError::Outside { path: folder })?;
        }
        let target = child(&folder, file_name).unwrap_or_else(|| folder.join(file_name));
        let write = || {
            // These are the project's own files, so the umask decides who may read them.
            let shared = Permissions::from_mode(0o666);
            let mut staged = tempfile::Builder::new().prefix(".forge-").permissions(shared).tempfile_in(&folder)?;
            staged.write_all(text.as_bytes())?;
            staged.as_file().sync_data().map(|()| staged)
        };
        Ok((write().map_err(FileError::io(&target))?, target))
    }

    fn names<'a>(&self, relative: &'a str) -> Result<Vec<&'a str>, FileError> {
        let names = Path::new(relative).components();
        let names: Option<_> =
            names.map(|it| if let Component::Normal(name) = it { name.to_str() } else { None }).collect();
        names.ok_or_else(|| FileError::Outside { path: self.path().join(relative) })
    }

    fn resolve(&self, relative: &str) -> Result<Option<PathBuf>, FileError> {
        let names = self.names(relative)?;
        let exact = self.path().join(relative);
        if exact.symlink_metadata().is_ok() {
            return self.confine(&exact);
        }
        let found = names.iter().try_fold(self.path().to_owned(), |folder, name| child(&folder, name));
        found.map_or(Ok(None), |path| self.confine(&path))
    }

    /// Follows links, and refuses a path that they lead out of bounds.
    fn confine(&self, path: &Path) -> Result<Option<PathBuf>, FileError> {
        let Some(real) = unless_missing(path, path.canonicalize())? else { return Ok(None) };
        let within = |bound: &Path| bound.canonicalize().is_ok_and(|bound| real.starts_with(bound));
        let is_inside = real.starts_with(&self.root) || within(&self.root) || within(self.path());
        if is_inside { Ok(Some(real)) } else { Err(FileError::Outside { path: path.to_owned() }) }
    }
}

/// Reads a text file of at most `limit` bytes, with LF line ends. `None` if it is missing.
pub fn read_text(path: &Path, limit: u64) -> Result<Option<String>, FileError> {
    let Some(metadata) = unless_missing(path, path.metadata())? else { return Ok(None) };
    // Opening a named pipe would block.
    if !metadata.is_file() {
        return Err(FileError::NotAFile { path: path.to_owned() });
    }
    if metadata.len() > limit {
        return Err(FileError::TooLarge { path: path.to_owned(), limit });
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)).map_err(FileError::io(path))?;
    Ok(Some(decode(&bytes)))
}

/// Text as editors save it, without its byte-order mark and with LF line ends.
pub fn decode(bytes: &[u8]) -> String {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() }
}

pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    let mut names: Vec<_> = entries.iter().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    Ok(names)
}

fn child(folder: &Path, name: &str) -> Option<PathBuf> {
    let exact = folder.join(name);
    if exact.symlink_metadata().is_ok() {
        return Some(exact);
    }
    names_in(folder).ok()?.into_iter().find(|other| other.eq_ignore_ascii_case(name)).map(|other| folder.join(other))
}

fn make_folder(path: &Path) -> Result<(), FileError> {
    match fs::create_dir(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(FileError::io(path)(error)),
        _ => Ok(()),
    }
}

fn unless_missing<T>(path: &Path, found: io::Result<T>) -> Result<Option<T>, FileError> {
    match found {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        found => found.map(Some).map_err(FileError::io(path)),
    }
}
