use std::fs;
use std::path::{Path, PathBuf};

use forge_sf::{Location, locate};

struct Tree {
    _guard: tempfile::TempDir,
    top: PathBuf,
}

impl Tree {
    fn with(folders: &[&str]) -> Self {
        let guard = tempfile::tempdir().unwrap();
        let top = guard.path().canonicalize().unwrap();
        for folder in folders.iter().chain(&["home"]) {
            fs::create_dir_all(top.join("home").join(folder)).unwrap();
        }
        Self { _guard: guard, top: top.join("home") }
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.top.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("TOP", self.top.to_str().unwrap())).unwrap();
    }

    /// Lays out what `git worktree add` does.
    fn add_worktree(&self, repository: &str, name: &str) {
        self.write(&format!("{repository}/HEAD"), "ref: refs/heads/main\n");
        self.write(&format!("{repository}/worktrees/{name}/gitdir"), &format!("TOP/{name}/.git\n"));
        self.write(&format!("{name}/.git"), &format!("gitdir: TOP/{repository}/worktrees/{name}\n"));
    }

    /// The root and the identity, relative to the home folder.
    fn locate(&self, dir: &str) -> [String; 2] {
        let Location { root, identity } = locate(&self.top.join(dir), Some(&self.top)).unwrap();
        [root, identity].map(|path| path.strip_prefix(&self.top).unwrap().display().to_string())
    }
}

#[test]
fn the_nearest_sf_folder_is_the_project() {
    let tree = Tree::with(&["repo/.git", "repo/.sf", "repo/app/.sf", "repo/app/src", "repo/lib"]);
    assert_eq!(tree.locate("repo/app/src"), ["repo/app", "repo/app"]);
    assert_eq!(tree.locate("repo/lib"), ["repo", "repo"]);
}

#[test]
fn the_search_stops_at_the_git_root() {
    let tree = Tree::with(&["outer/.sf", "outer/repo/.git", "outer/repo/src"]);
    assert_eq!(tree.locate("outer/repo/src")[0], "outer/repo");
}

#[test]
fn the_home_folder_is_never_the_project_of_one_below_it() {
    let tree = Tree::with(&[".sf", ".git", "notes/today", "repo/.git"]);
    assert_eq!(tree.locate("notes/today")[0], "notes/today");
    assert_eq!(tree.locate("repo")[0], "repo");
    assert_eq!(tree.locate("")[0], "");
}

#[test]
fn worktrees_share_their_repositorys_identity() {
    let tree = Tree::with(&["feature/app/.sf", "feature/lib"]);
    tree.add_worktree("repo/.git", "feature");
    assert_eq!(tree.locate("feature/lib"), ["feature", "repo"]);
    assert_eq!(tree.locate("feature/app"), ["feature/app", "repo/app"]);
}

#[test]
fn worktrees_of_a_bare_repository_share_an_identity() {
    let tree = Tree::with(&[]);
    tree.add_worktree("repo.git", "one");
    tree.add_worktree("repo.git", "two");
    assert_eq!(tree.locate("one")[1], tree.locate("two")[1]);
}

#[test]
fn a_worktree_may_use_relative_paths() {
    let tree = Tree::with(&[]);
    tree.add_worktree("repo/.git", "feature");
    tree.write("feature/.git", "gitdir: ../repo/.git/worktrees/feature\n");
    tree.write("repo/.git/worktrees/feature/gitdir", "../../../../feature/.git\n");
    assert_eq!(tree.locate("feature")[1], "repo");
}

#[test]
fn a_forged_git_file_borrows_no_identity() {
    let tree = Tree::with(&[]);
    tree.add_worktree("repo/.git", "feature");
    tree.write("forged/fake/worktrees/x/gitdir", "TOP/forged/.git\n");
    tree.write("forged/fake/worktrees/x/commondir", "TOP/repo/.git\n");
    for claim in ["TOP/repo/.git", "TOP/repo/.git/worktrees/feature", "fake/worktrees/x", "/nowhere"] {
        tree.write("forged/.git", &format!("gitdir: {claim}\n"));
        assert_eq!(tree.locate("forged"), ["forged", "forged"], "{claim}");
    }
}

#[test]
fn a_missing_folder_is_an_error_that_says_what_to_do() {
    let error = locate(Path::new("/no/such/folder"), None).unwrap_err().to_string();
    assert!(error.contains("/no/such/folder") && error.contains("-C"), "{error}");
}
