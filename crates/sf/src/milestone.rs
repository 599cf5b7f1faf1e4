//! Where a milestone's artifacts are, in either layout.
//!
//! Under `milestones/` each slice has a folder, and [`UnitId::artifact`] gives the paths. Under `phases/` a milestone's
//! files lie side by side in one folder or more: `02-ROADMAP.md`, `02-01-PLAN.md`, `S01-T01-SUMMARY.md`.

use std::collections::BTreeSet;

use regex::regex;

use crate::markdown::split_frontmatter;
use crate::phases::{self, Phases};
use crate::{FileError, SfDir, UnitId};

pub(crate) const NESTED: &str = "milestones";
/// The folder that each layout keeps its milestones in.
pub const LAYOUTS: [&str; 2] = [NESTED, phases::FLAT];

pub struct Milestone<'a> {
    pub sf: &'a SfDir,
    pub id: UnitId,
    flat: Option<Phases>,
}

/// A task's plan or summary.
pub struct TaskFile {
    /// Such as `T01`, or `T01-T03` for a file that covers several.
    pub task: String,
    pub path: String,
    /// The place in the order of the last task that it covers.
    pub last: (u64, String),
}

impl<'a> Milestone<'a> {
    /// The milestone that `id` is or is part of. It need not exist.
    pub fn of(sf: &'a SfDir, id: &UnitId) -> Result<Self, FileError> {
        let id = id.milestone_id();
        Ok(Self { flat: Phases::of(sf, &id)?, sf, id })
    }

    /// The ids of all milestones that have a folder.
    pub fn all(sf: &SfDir) -> Result<BTreeSet<UnitId>, FileError> {
        let nested = sf.list(NESTED)?.into_iter().filter_map(|name| name.parse().ok());
        Ok(nested.chain(phases::milestones(sf)?).collect())
    }

    /// Whether it is in the `phases/` layout, where a task's plan is its entry in the slice's.
    pub fn is_flat(&self) -> bool {
        self.flat.is_some()
    }

    /// Where an artifact of the milestone, or of one of its slices or tasks, is or should be written.
    pub fn artifact(&self, id: &UnitId, kind: &str) -> String {
        self.flat.as_ref().map_or_else(|| id.artifact(kind), |flat| flat.artifact(id, kind))
    }

    /// That artifact's text.
    pub fn read(&self, id: &UnitId, kind: &str) -> Result<Option<String>, FileError> {
        self.sf.read(&self.artifact(id, kind))
    }

    /// The path that is missing, if nothing has been written for this milestone or slice.
    pub fn missing(&self, id: &UnitId) -> Result<Option<String>, FileError> {
        if let Some((flat, slice)) = self.flat.as_ref().zip(id.slice()) {
            return Ok((!flat.slices().iter().any(|name| name == slice)).then(|| flat.artifact(id, "PLAN")));
        }
        let folder = self.flat.as_ref().map_or_else(|| id.folder(), |flat| flat.folder.clone());
        Ok((!self.sf.has(&folder)?).then_some(folder))
    }

    /// The names of the slices that have files.
    pub fn slices(&self) -> Result<Vec<String>, FileError> {
        match &self.flat {
            Some(flat) => Ok(flat.slices()),
            None => self.sf.list(&format!("{}/slices", self.id.folder())),
        }
    }

    /// The folder of its anchors. One under `milestones/` is used if it is there, and never made beside `phases/`.
    pub fn anchors(&self) -> String {
        let nested = format!("{}/anchors", self.id.folder());
        match &self.flat {
            Some(flat) if !matches!(self.sf.has(&nested), Ok(true)) => flat.find("anchors"),
            _ => nested,
        }
    }

    /// The task files of one kind in the slice of `id`, in the order of their tasks.
    pub fn task_files(&self, id: &UnitId, kind: &str) -> Result<Vec<TaskFile>, FileError> {
        let tasks = regex!(r"^T[0-9][0-9A-Z.]*(?:-T[0-9][0-9A-Z.]*)?$");
        let (Some(slice), Some(name)) = (id.slice_id(), id.slice()) else { return Ok(Vec::new()) };
        let suffix = format!("-{kind}.MD");
        let file = |path: &String, prefix: &str| {
            let name = path.rsplit('/').next()?.to_ascii_uppercase();
            let task = name.strip_prefix(prefix)?.strip_suffix(&suffix).filter(|task| tasks.is_match(task))?;
            Some(TaskFile { last: natural_order(task.rsplit('-').next()?), path: path.clone(), task: task.to_owned() })
        };
        let mut found: Vec<_> = match &self.flat {
            None => {
                let folder = format!("{}/tasks", slice.folder());
                self.sf.list(&folder)?.iter().filter_map(|name| file(&format!("{folder}/{name}"), "")).collect()
            }
            Some(flat) => {
                let prefix = format!("{}-", name.to_ascii_uppercase());
                let named = flat.paths.iter().filter_map(|path| file(path, &prefix));
                // All slices share a name with no slice in it. A summary says whose it is, and a plan does not.
                let loose = flat.paths.iter().filter(|_| kind == "SUMMARY").filter_map(|path| file(path, ""));
                named.chain(loose.filter(|file| self.has_parent(&file.path, name))).collect()
            }
        };
        found.sort_by(|a, b| a.last.cmp(&b.last));
        found.dedup_by(|a, b| a.task == b.task);
        Ok(found)
    }

    fn has_parent(&self, path: &str, slice: &str) -> bool {
        let text = self.sf.read(path).ok().flatten().unwrap_or_default();
        let mut fields = split_frontmatter(&text).0.unwrap_or_default().lines().filter_map(|line| line.split_once(':'));
        let parent = fields.find(|(key, _)| key.trim_end().eq_ignore_ascii_case("parent"));
        parent.is_some_and(|(_, value)| value.split(['/', '"', '\'', ' ']).any(|word| word.eq_ignore_ascii_case(slice)))
    }
}

/// Orders `T2` before `T10`.
pub fn natural_order(name: &str) -> (u64, String) {
    let digits = name.trim_start_matches(|c: char| !c.is_ascii_digit()).split(|c: char| !c.is_ascii_digit()).next();
    (digits.and_then(|digits| digits.parse().ok()).unwrap_or(u64::MAX), name.to_ascii_uppercase())
}
