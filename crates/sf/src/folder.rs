//! Which of its two names a project's folder has.

use std::path::{Path, PathBuf};

use crate::milestone::NESTED;
use crate::phases::FLAT;
use crate::sf_dir::names_in;

/// The names under which the folder is found. A new one gets the first.
pub const FOLDERS: [&str; 2] = [".sf", ".gsd"];

/// The folders that a project may use. `~/.gsd/` is the harness's own home, and no project's.
pub(crate) fn candidates(root: &Path) -> Vec<PathBuf> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let names = if home.as_deref() == Some(root) { &FOLDERS[..1] } else { &FOLDERS };
    names.iter().map(|name| root.join(name)).collect()
}

/// The one that is there. If both are, the first that has plans: a `.sf/` that only Forge wrote to hides none.
pub(crate) fn in_use(candidates: &[PathBuf]) -> &Path {
    match candidates {
        [sf, gsd] if gsd.is_dir() && (!sf.is_dir() || !has_plans(sf) && has_plans(gsd)) => gsd,
        _ => &candidates[0],
    }
}

fn has_plans(folder: &Path) -> bool {
    let names = |folder: &Path| names_in(folder).unwrap_or_default();
    let has_more_than_anchors = |name: &String| names(&folder.join(NESTED).join(name)).iter().any(|n| n != "anchors");
    folder.join(FLAT).is_dir() || names(&folder.join(NESTED)).iter().any(has_more_than_anchors)
}
