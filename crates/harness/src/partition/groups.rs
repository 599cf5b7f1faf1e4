//! Which subtasks must stay together.

use std::collections::HashMap;

use itertools::Itertools;

use super::work::{Subtask, key};

/// The subtasks in sets that share no written file and no dependency, each with its members in the order given.
pub(super) fn independent<'a>(subtasks: &[&'a Subtask]) -> Vec<Vec<&'a Subtask>> {
    let mut sets = Sets((0..subtasks.len()).collect());
    let by_id: HashMap<_, _> = subtasks.iter().enumerate().map(|(index, subtask)| (key(&subtask.id), index)).collect();
    // For each place, the subtasks that write it, and those that write something which it covers.
    let (mut written, mut covered) = (HashMap::<String, Vec<usize>>::new(), HashMap::<String, Vec<usize>>::new());
    for (index, subtask) in subtasks.iter().enumerate() {
        for place in subtask.writes.iter().map(|path| place(path)) {
            wider(&place).for_each(|wider| covered.entry(wider.to_owned()).or_default().push(index));
            written.entry(place).or_default().push(index);
        }
    }
    for (index, subtask) in subtasks.iter().enumerate() {
        for other in subtask.depends.iter().filter_map(|id| by_id.get(&key(id))) {
            sets.join(index, *other);
        }
        for place in subtask.writes.iter().chain(&subtask.reads).map(|path| place(path)) {
            for same in wider(&place).chain([place.as_str()]) {
                sets.join_all(index, written.get_mut(same));
            }
            sets.join_all(index, covered.get_mut(&place));
        }
    }
    let groups = subtasks.iter().enumerate().map(|(index, subtask)| (sets.first(index), *subtask)).into_group_map();
    groups.into_iter().sorted_by_key(|(first, _)| *first).map(|(_, members)| members).collect()
}

/// A path as it is compared: in lower case, since some file systems ignore case, and cut before any wildcard.
pub(super) fn place(path: &str) -> String {
    let path = path.trim().to_lowercase().replace('\\', "/");
    let mut names = Vec::new();
    for name in path.split('/').take_while(|name| !name.contains(['*', '{'])).filter(|name| !matches!(*name, "" | "."))
    {
        if name != ".." || names.pop().is_none() {
            names.push(name);
        }
    }
    names.join("/")
}

/// The other ways in which a plan could refer to a place: by a folder above it, or by its name alone.
fn wider(place: &str) -> impl Iterator<Item = &str> {
    let folders = place.match_indices('/').map(|(at, _)| &place[..at]);
    let name = place.rsplit_once('/').map(|(_, name)| name).filter(|name| name.contains('.'));
    folders.chain(name).chain(Some("").filter(|_| !place.is_empty()))
}

/// Disjoint sets of indices, each known by its smallest.
struct Sets(Vec<usize>);

impl Sets {
    fn first(&mut self, mut index: usize) -> usize {
        while self.0[index] != index {
            self.0[index] = self.0[self.0[index]];
            index = self.0[index];
        }
        index
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.first(a), self.first(b));
        self.0[a.max(b)] = a.min(b);
    }

    /// Once joined, one of the others stands for them all.
    fn join_all(&mut self, index: usize, others: Option<&mut Vec<usize>>) {
        if let Some(others) = others {
            others.iter().for_each(|other| self.join(index, *other));
            others.truncate(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(files: &[(&str, &str)]) -> usize {
        let list = |paths: &str| paths.split_whitespace().map(str::to_owned).collect();
        let subtask =
            |(writes, reads): &(&str, &str)| Subtask { writes: list(writes), reads: list(reads), ..Subtask::default() };
        let subtasks: Vec<_> = files.iter().map(subtask).collect();
        independent(&subtasks.iter().collect::<Vec<_>>()).len()
    }

    #[test]
    fn a_file_is_shared_however_it_is_named() {
        for other in ["src/a/x.rs", "./src/A/x.rs", "src\\a\\x.rs", "src/b/../a/x.rs", "src/a/", "src/**/*.rs", "x.rs"]
        {
            assert_eq!(count(&[("src/a/x.rs", ""), (other, "")]), 1, "{other}");
            assert_eq!(count(&[("y.rs", other), ("src/a/x.rs", "")]), 1, "{other}");
        }
    }

    #[test]
    fn a_folder_a_name_or_a_file_that_is_only_read_is_not_shared() {
        assert_eq!(count(&[("src/a/mod.rs", "README.md"), ("src/b/mod.rs", "README.md"), ("src/a/y.rs", "")]), 3);
    }
}
