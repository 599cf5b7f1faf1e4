//! Replacing the user's files, and the [`Record`] of what was done to them.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::edit::{Edit, Made};

/// It holds what was added and never a copy of a file, since settings hold keys.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    /// Oldest first.
    pub edits: Vec<(PathBuf, Edit, Made)>,
    /// Files and folders. Each sorts after the folder that holds it.
    pub created: BTreeSet<PathBuf>,
}

impl Record {
    const FILE: &str = "changes.json";

    /// Empty if there is none, or it is damaged.
    pub fn load(folder: &Path) -> Self {
        serde_json::from_slice(&fs::read(folder.join(Self::FILE)).unwrap_or_default()).unwrap_or_default()
    }

    pub fn has(&self, file: &Path, edit: &Edit) -> bool {
        self.edits.iter().any(|made| made.0 == file && made.1 == *edit)
    }

    pub fn forget(&mut self, file: &Path, edit: &Edit) {
        self.edits.retain(|made| made.0 != file || made.1 != *edit);
    }

    pub fn save(&self, folder: &Path) -> io::Result<()> {
        write(&folder.join(Self::FILE), &serde_json::to_vec_pretty(self)?)
    }

    pub fn will_write(&mut self, path: &Path) {
        self.created.extend(path.ancestors().take_while(|path| !path.exists()).map(Path::to_owned));
    }

    /// Those that hold nothing of the user's.
    pub fn remove_created(&self) {
        for path in self.created.iter().rev() {
            let is_empty = |file: Vec<u8>| matches!(file.trim_ascii(), b"" | b"{}" | b"{\n}");
            let _ = if fs::read(path).is_ok_and(is_empty) { fs::remove_file(path) } else { fs::remove_dir(path) };
        }
    }
}

/// One file may be linked under two names.
pub fn real(file: &Path) -> PathBuf {
    file.canonicalize().unwrap_or_else(|_| file.to_owned())
}

/// Replaces a file whole or not at all. A link stays a link, and a new file is private.
pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    let (path, mode) = (real(path), if content.starts_with(b"#!") { 0o755 } else { 0o600 });
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().set_permissions(path.metadata().map_or(Permissions::from_mode(mode), |old| old.permissions()))?;
    file.as_file().sync_data()?;
    file.persist(&path)?;
    Ok(())
}
