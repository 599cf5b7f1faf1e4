//! Where artifacts come from.

use std::collections::{BTreeMap, BTreeSet};

use crate::{FileError, SF_FOLDER, SfDir};

/// A project's files. Paths are relative to `.sf/`.
pub trait Files {
    /// The text with LF line ends, or `None` if the file is missing.
    fn read(&self, path: &str) -> Result<Option<String>, FileError>;

    /// The sorted names in a folder.
    fn list(&self, folder: &str) -> Result<Vec<String>, FileError>;

    fn exists(&self, path: &str) -> Result<bool, FileError>;

    /// The size of one of the project's own files, by its path from the project's root.
    fn source_bytes(&self, path: &str) -> Option<u64>;

    /// The path by which a user or an agent in the project's root finds an artifact.
    fn shown(&self, path: &str) -> String {
        format!("{SF_FOLDER}/{path}")
    }
}

impl Files for SfDir {
    fn read(&self, path: &str) -> Result<Option<String>, FileError> {
        SfDir::read(self, path)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, FileError> {
        SfDir::list(self, folder)
    }

    fn exists(&self, path: &str) -> Result<bool, FileError> {
        Ok(self.stamp(path)?.is_some())
    }

    fn source_bytes(&self, path: &str) -> Option<u64> {
        let root = self.project_root().canonicalize().ok()?;
        let file = root.join(path).canonicalize().ok().filter(|file| file.starts_with(&root))?;
        file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len())
    }

    fn shown(&self, path: &str) -> String {
        format!("{}/{path}", self.name())
    }
}

/// Texts by path, for a project held in memory. A source file's key starts with `../`.
impl Files for BTreeMap<String, String> {
    fn read(&self, path: &str) -> Result<Option<String>, FileError> {
        Ok(self.get(path).cloned())
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, FileError> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let names = self.keys().filter_map(|path| path.strip_prefix(&prefix)?.split('/').next());
        Ok(names.map(str::to_owned).collect::<BTreeSet<_>>().into_iter().collect())
    }

    fn exists(&self, path: &str) -> Result<bool, FileError> {
        Ok(self.contains_key(path) || !Files::list(self, path)?.is_empty())
    }

    fn source_bytes(&self, path: &str) -> Option<u64> {
        self.get(&format!("../{path}")).map(|text| text.len() as u64)
    }
}
