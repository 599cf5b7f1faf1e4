//! The names of the `phases/` layout.
//!
//! `M004` is in the folders `04-<slug>`, and `M006-k3x9qa` in `06-k3x9qa-<slug>`. A slug's first word can look like a
//! suffix, so only a roadmap shows that a folder has one.

use std::collections::BTreeSet;

use regex::regex;

use crate::milestone::NESTED;
use crate::{FileError, SfDir, UnitId};

pub(crate) const FLAT: &str = "phases";

/// A milestone's number, and its suffix in lower case.
type Name = (u32, Option<String>);

fn names(text: &str) -> impl Iterator<Item = Name> {
    let name = |found: regex::Captures| Some((found[1].parse().ok()?, found.get(2).map(|s| s.as_str().to_lowercase())));
    regex!(r"(?i-u)\bM([0-9]{1,9})(?:-([a-z0-9]{6}))?\b").captures_iter(text).filter_map(name)
}

fn dashed(suffix: Option<&String>) -> String {
    suffix.map_or_else(String::new, |suffix| format!("-{suffix}"))
}

fn number_of(folder: &str) -> Option<u32> {
    folder.split('-').next()?.parse().ok()
}

/// The folders with a number, each with its milestone's suffix as far as a roadmap or `known` names it.
fn numbered<'a>(sf: &SfDir, all: &'a [String], (number, known): Name) -> Vec<(&'a String, Option<String>)> {
    let read = |path: &str| sf.read(path).ok().flatten().unwrap_or_default();
    let titled = |folder: &String| {
        let roadmap = read(&format!("{FLAT}/{folder}/{number:02}-ROADMAP.md"));
        names(roadmap.lines().find(|line| line.starts_with('#'))?).next().filter(|name| name.0 == number)?.1
    };
    let folders = all.iter().filter(|folder| number_of(folder) == Some(number));
    let folders: Vec<_> = folders.map(|folder| (folder, titled(folder))).collect();
    let listed: BTreeSet<_> =
        names(&read("ROADMAP.md")).filter(|name| name.0 == number).flat_map(|name| name.1).collect();
    let known: Vec<_> = folders.iter().flat_map(|(_, titled)| titled.clone()).chain(listed).chain(known).collect();
    let named = |folder: &str| known.iter().find(|it| folder.split('-').any(|word| word.eq_ignore_ascii_case(it)));
    folders.into_iter().map(|(folder, titled)| (folder, titled.or_else(|| named(folder).cloned()))).collect()
}

pub(crate) fn milestones(sf: &SfDir) -> Result<Vec<UnitId>, FileError> {
    let (folders, mut ids) = (sf.list(FLAT)?, Vec::new());
    for number in folders.iter().filter_map(|folder| number_of(folder)).collect::<BTreeSet<_>>() {
        let suffixes = numbered(sf, &folders, (number, None)).into_iter().map(|(_, suffix)| dashed(suffix.as_ref()));
        ids.extend(suffixes.flat_map(|suffix| format!("M{number:03}{suffix}").parse()));
    }
    Ok(ids)
}

/// One milestone's files.
pub(crate) struct Phases {
    /// What its files' names start with.
    prefix: String,
    /// The first of its folders. A milestone that is yet to be written has the one that its id gives.
    pub folder: String,
    /// What its folders and their `tasks/` hold.
    pub paths: Vec<String>,
}

impl Phases {
    /// `None` for a milestone that belongs under `milestones/`.
    pub fn of(sf: &SfDir, id: &UnitId) -> Result<Option<Self>, FileError> {
        let all = sf.list(FLAT)?;
        if all.is_empty() && (!sf.has(FLAT)? || sf.has(NESTED)?) {
            return Ok(None);
        }
        let (prefix, unwritten, folders) = match names(id.as_str()).next() {
            Some((number, suffix)) => {
                let unwritten = format!("{number:02}{}-m{number:03}", dashed(suffix.as_ref()));
                (format!("{number:02}"), unwritten, own_folders(sf, &all, (number, suffix)))
            }
            None => (id.to_string(), id.to_string(), all.iter().filter(|folder| *folder == id.as_str()).collect()),
        };
        if folders.is_empty() && sf.has(&id.folder())? {
            return Ok(None);
        }
        let mut paths = Vec::new();
        for folder in folders.iter().flat_map(|folder| [format!("{FLAT}/{folder}"), format!("{FLAT}/{folder}/tasks")]) {
            paths.extend(sf.list(&folder)?.iter().map(|name| format!("{folder}/{name}")));
        }
        Ok(Some(Self { prefix, folder: format!("{FLAT}/{}", folders.first().unwrap_or(&&unwritten)), paths }))
    }

    /// The path of the file with this name in any of the folders, else its path in the first.
    pub fn find(&self, name: &str) -> String {
        self.beside(name).map_or_else(|| format!("{}/{name}", self.folder), |(path, _)| path.clone())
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

    pub fn slices(&self) -> Vec<String> {
        let slice = |path: &String| {
            let (name, _kind) =
                path.rsplit('/').next()?.strip_prefix(&self.prefix)?.strip_prefix('-')?.split_once('-')?;
            match name.parse::<u32>() {
                Ok(_) => Some(format!("S{name}")),
                Err(_) => name.contains(|c: char| c.is_ascii_digit()).then(|| name.to_owned()),
            }
        };
        Vec::from_iter(self.paths.iter().filter_map(slice).collect::<BTreeSet<_>>())
    }
}

/// An id with no suffix takes the folders with its number that are no other milestone's or, failing those, the one
/// milestone's that has the number.
fn own_folders<'a>(sf: &SfDir, all: &'a [String], name: Name) -> Vec<&'a String> {
    let folders = numbered(sf, all, name.clone());
    let is_only_one = name.1.is_none() && folders.windows(2).all(|pair| pair[0].1 == pair[1].1);
    folders.into_iter().filter(|(_, suffix)| is_only_one || *suffix == name.1).map(|(folder, _)| folder).collect()
}
