//! Finding the project that a folder belongs to.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::FOLDERS;

/// Git's pointer files hold one path.
const MAX_POINTER_BYTES: u64 = 4096;

/// Where a project is, and which ledger and history it uses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// The folder that holds `.sf/`, or would. Canonical.
    pub root: PathBuf,
    /// The same folder in the repository's main checkout, so equal for all worktrees. Elsewhere it is `root`.
    pub identity: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {dir:?} as a project folder: {source}. Name an existing folder with -C")]
pub struct LocateError {
    dir: PathBuf,
    source: io::Error,
}

/// The nearest folder with a `.sf/` or `.gsd/` up to the git root, else the git root, else `dir` itself.
///
/// The search from below `home` stops short of it, whether it holds one of those or a repository of dotfiles.
pub fn locate(dir: &Path, home: Option<&Path>) -> Result<Location, LocateError> {
    let refuse = |source| LocateError { dir: dir.to_owned(), source };
    let dir = dir.canonicalize().map_err(refuse)?;
    if !dir.is_dir() {
        return Err(refuse(io::ErrorKind::NotADirectory.into()));
    }
    let home = home.and_then(|home| home.canonicalize().ok());

    let (mut with_sf, mut git_root) = (None, None);
    for folder in dir.ancestors() {
        let is_home = home.as_deref() == Some(folder);
        if is_home && folder != dir {
            break;
        }
        if with_sf.is_none() && FOLDERS.iter().any(|name| folder.join(name).is_dir()) {
            with_sf = Some(folder);
        }
        if folder.join(".git").exists() {
            git_root = Some(folder);
        }
        if is_home || git_root.is_some() {
            break;
        }
    }

    let root = with_sf.or(git_root).unwrap_or(&dir);
    let shared = git_root.and_then(|git_root| {
        let mut main = main_checkout(git_root)?;
        main.extend(root.strip_prefix(git_root).ok()?);
        Some(main)
    });
    Ok(Location { root: root.to_owned(), identity: shared.unwrap_or_else(|| root.to_owned()) })
}

/// The project around this one's repository, as around a submodule or a vendored clone. It is never the home folder.
pub fn locate_outer(inner: &Location, home: Option<&Path>) -> Option<Location> {
    let is_repository = |folder: &Path| folder.join(".git").exists();
    let repository = inner.identity.ancestors().find(|folder| is_repository(folder))?;
    let outer = locate(repository.parent()?, home).ok()?;
    let is_project = is_repository(&outer.root) || FOLDERS.iter().any(|name| outer.root.join(name).is_dir());
    let holds_home = home.and_then(|home| home.canonicalize().ok()).is_some_and(|home| home.starts_with(&outer.root));
    // A repository may lie in a worktree of its own, or of one that lies in it.
    (is_project && !holds_home && !outer.identity.starts_with(repository)).then_some(outer)
}

/// The branch that is checked out at a project's root, or that is being rebased there. It reads git's files alone.
pub fn branch(root: &Path, home: Option<&Path>) -> Option<String> {
    let mut below_home = root.ancestors().take_while(|folder| *folder == root || home != Some(folder));
    let top = below_home.find(|folder| folder.join(".git").exists())?;
    let linked = read_pointer(&top.join(".git")).and_then(|link| Some(top.join(link.strip_prefix("gitdir:")?.trim())));
    let git = linked.unwrap_or_else(|| top.join(".git"));
    let named = ["HEAD", "rebase-merge/head-name", "rebase-apply/head-name"].into_iter().find_map(|file| {
        let text = read_pointer(&git.join(file))?;
        Some(text.trim_start_matches("ref:").trim().strip_prefix("refs/heads/")?.to_owned())
    });
    // The HEAD of a repository in the reftable format names no real branch.
    named.filter(|name| name != ".invalid")
}

/// The main checkout of a linked worktree, or the repository itself when it is bare.
///
/// Anyone can write a `.git` file, so the claim counts only if the repository that it names lists this worktree.
fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let dot_git = worktree.join(".git");
    let entry = follow(worktree, read_pointer(&dot_git)?.strip_prefix("gitdir:")?)?;
    let listed = follow(&entry, &read_pointer(&entry.join("gitdir"))?)?;
    let worktrees = entry.parent().filter(|parent| parent.ends_with("worktrees"))?;
    let repository = worktrees.parent().filter(|repository| repository.join("HEAD").is_file())?;
    if listed != dot_git {
        return None;
    }
    if repository.ends_with(".git") { repository.parent().map(Path::to_owned) } else { Some(repository.to_owned()) }
}

fn read_pointer(file: &Path) -> Option<String> {
    let mut text = String::new();
    file.is_file().then_some(())?;
    fs::File::open(file).ok()?.take(MAX_POINTER_BYTES).read_to_string(&mut text).ok()?;
    Some(text)
}

fn follow(base: &Path, pointer: &str) -> Option<PathBuf> {
    base.join(pointer.trim()).canonicalize().ok()
}
