//! The names of the `phases/` layout.
//!
//! `M004` is in the folders `04-<slug>`, and `M006-k3x9qa` in `06-k3x9qa-<slug>`. A slug's first word can look like a
//! suffix, so only a roadmap shows that a folder has one.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::milestone::NESTED;
use crate::{FileError, Files, UnitId};

pub(crate) const FLAT: &str = "phases";

static MILESTONE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i-u)\bM([0-9]{1,9})(?:-([a-z0-9]{6}))?\b").unwrap());

/// A milestone's number, and its suffix in lower case.
type Name = (u32, Option<String>);

fn names(text: &str) -> impl Iterator<Item = Name> {
    let name = |found: regex::Captures| Some((found[1].parse().ok()?, found.get(2).map(|s| s.as_str().to_lowercase())));
    MILESTONE.captures_iter(text).filter_map(name)
}

fn number_of(folder: &str) -> Option<u32> {
    folder.split('-').next()?.parse().ok()
}

fn has_word(folder: &str, word: &str) -> bool {
    folder.split('-').any(|other| other.eq_ignore_ascii_case(word))
}

/// The suffix of each folder's milestone, as far as a roadmap or `known` names it. All have the same `number`.
fn suffixes(files: &dyn Files, number: u32, folders: &[&String], known: Option<&String>) -> Vec<Option<String>> {
    let read = |path: &str| files.read(path).ok().flatten().unwrap_or_default();
    let titled = |folder: &&String| {
        let roadmap = read(&format!("{FLAT}/{folder}/{number:02}-ROADMAP.md"));
        names(roadmap.lines().find(|line| line.starts_with('#'))?).next().filter(|name| name.0 == number)?.1
    };
    let titled: Vec<_> = folders.iter().map(titled).collect();
    let listed: BTreeSet<_> =
        names(&read("ROADMAP.md")).filter(|name| name.0 == number).flat_map(|name| name.1).collect();
    let known: Vec<_> = titled.iter().flatten().chain(&listed).chain(known).cloned().collect();
    let named = |folder: &str| known.iter().find(|suffix| has_word(folder, suffix)).cloned();
    folders.iter().zip(titled).map(|(folder, titled)| titled.or_else(|| named(folder))).collect()
}

pub(crate) fn milestones(files: &dyn Files) -> Result<Vec<UnitId>, FileError> {
    let (folders, mut ids) = (files.list(FLAT)?, Vec::new());
    for number in folders.iter().filter_map(|folder| number_of(folder)).collect::<BTreeSet<_>>() {
        let folders: Vec<_> = folders.iter().filter(|folder| number_of(folder) == Some(number)).collect();
        for suffix in suffixes(files, number, &folders, None) {
            ids.extend(format!("M{number:03}{}", suffix.map_or(String::new(), |suffix| format!("-{suffix}"))).parse());
        }
    }
    Ok(ids)
}

/// One milestone's files.
pub(crate) struct Phases {
    /// What its files' names start with.
    prefix: String,
    /// Never empty. A milestone that is yet to be written has the folder that its id gives.
    folders: Vec<String>,
    /// What those folders and their `tasks/` hold.
    pub paths: Vec<String>,
}

impl Phases {
    /// `None` for a milestone that belongs under `milestones/`.
    pub fn of(files: &dyn Files, id: &UnitId) -> Result<Option<Self>, FileError> {
        let all = files.list(FLAT)?;
        if all.is_empty() && (!files.exists(FLAT)? || files.exists(NESTED)?) {
            return Ok(None);
        }
        let (prefix, mut folders) = match names(id.as_str()).next() {
            Some(name) => (format!("{:02}", name.0), own_folders(files, &all, name)),
            None => (id.to_string(), all.into_iter().filter(|folder| folder == id.as_str()).collect()),
        };
        if folders.is_empty() {
            if files.exists(&id.folder())? {
                return Ok(None);
            }
            folders.push(match names(id.as_str()).next() {
                Some((number, Some(suffix))) => format!("{prefix}-{suffix}-m{number:03}"),
                Some((number, None)) => format!("{prefix}-m{number:03}"),
                None => id.to_string(),
            });
        }
        let folders: Vec<_> = folders.iter().map(|folder| format!("{FLAT}/{folder}")).collect();
        let mut paths = Vec::new();
        for folder in folders.iter().flat_map(|folder| [folder.clone(), format!("{folder}/tasks")]) {
            paths.extend(files.list(&folder)?.iter().map(|name| format!("{folder}/{name}")));
        }
        Ok(Some(Self { prefix, folders, paths }))
    }

    pub fn folder(&self) -> &str {
        &self.folders[0]
    }

    /// The path of the file with this name in any of the folders, else its path in the first.
    pub fn find(&self, name: &str) -> String {
        self.beside(name).map_or_else(|| format!("{}/{name}", self.folder()), |(path, _)| path.clone())
    }

    /// The path of the file with this name, and its folder.
    fn beside(&self, name: &str) -> Option<(&String, &str)> {
        self.paths.iter().find_map(|path| {
            let (folder, file) = path.rsplit_once('/')?;
            file.eq_ignore_ascii_case(name).then_some((path, folder))
        })
    }

    /// A slice's new file goes beside its plan.
    pub fn artifact(&self, id: &UnitId, kind: &str) -> String {
        let Some(slice) = id.slice() else { return self.find(&format!("{}-{kind}.md", self.prefix)) };
        let number = slice.strip_prefix('S').and_then(|digits| digits.parse::<u32>().ok());
        let stem =
            format!("{}-{}", self.prefix, number.map_or_else(|| slice.to_owned(), |number| format!("{number:02}")));
        let name = id.task().map_or_else(|| format!("{stem}-{kind}.md"), |task| format!("{slice}-{task}-{kind}.md"));
        match self.beside(&format!("{stem}-PLAN.md")) {
            Some((_, folder)) if self.beside(&name).is_none() => format!("{folder}/{name}"),
            _ => self.find(&name),
        }
    }

    pub fn slices(&self) -> BTreeSet<String> {
        let slice = |path: &String| {
            let (name, _kind) =
                path.rsplit('/').next()?.strip_prefix(&self.prefix)?.strip_prefix('-')?.split_once('-')?;
            match name.parse::<u32>() {
                Ok(_) => Some(format!("S{name}")),
                Err(_) => name.contains(|c: char| c.is_ascii_digit()).then(|| name.to_owned()),
            }
        };
        self.paths.iter().filter_map(slice).collect()
    }
}

/// An id with no suffix takes the folders with its number that are no other milestone's or, failing those, the one
/// milestone's that has the number.
fn own_folders(files: &dyn Files, all: &[String], (number, suffix): Name) -> Vec<String> {
    let folders: Vec<_> = all.iter().filter(|folder| number_of(folder) == Some(number)).collect();
    let suffixes = suffixes(files, number, &folders, suffix.as_ref());
    let is_only_one = suffix.is_none() && suffixes.windows(2).all(|pair| pair[0] == pair[1]);
    let own = folders.into_iter().zip(suffixes).filter(|(_, other)| is_only_one || *other == suffix);
    own.map(|(folder, _)| folder.clone()).collect()
}
