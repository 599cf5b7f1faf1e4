//! What a project's folder is known by when its path changes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

const MAX_LINE_BYTES: u64 = 4096;

/// Empty if the folder is gone. A copy can share one with its original.
pub fn of(folder: &Path) -> Vec<String> {
    let marks = [on_this_disk(folder), in_git(folder)].into_iter().flatten();
    marks.map(|mark| blake3::hash(mark.as_bytes()).to_hex()[..16].to_owned()).collect()
}

/// Survives a rename. The time of birth keeps a new folder that is given the same inode from passing for the old one.
fn on_this_disk(folder: &Path) -> Option<String> {
    let metadata = fs::metadata(folder).ok()?;
    let born = metadata.created().ok()?.duration_since(UNIX_EPOCH).ok().filter(|born| !born.is_zero())?;
    Some(format!("{} {born:?}", metadata.ino()))
}

/// Survives a move to another disk: git's note of the clone or of the first commit, and the folder's place in the tree.
fn in_git(folder: &Path) -> Option<String> {
    let root = folder.ancestors().find(|above| above.join(".git").exists()).filter(|_| folder.is_dir())?;
    let (log, mut first) = (Some(root.join(".git/logs/HEAD")).filter(|log| log.is_file())?, String::new());
    BufReader::new(File::open(log).ok()?.take(MAX_LINE_BYTES)).read_line(&mut first).ok().filter(|read| *read > 0)?;
    Some(format!("{first}{}", folder.strip_prefix(root).ok()?.display()))
}
