//! The files of a slice's tasks.

use std::sync::LazyLock;

use forge_sf::{FileError, UnitId};
use regex::Regex;

use super::part::{Part, Role};
use crate::cache::Cache;
use crate::files::from_root;
use crate::read::{natural_order, pattern, slice_plan};
use crate::{Error, Files, Layer, Step};

/// A plan or summary in a slice's `tasks` folder.
pub(crate) struct TaskFile {
    /// Such as `T01`, or `T01-T03` for a file that covers several.
    pub task: String,
    pub path: String,
    /// The place in the order of the last task that it covers.
    pub last: (u64, String),
}

impl TaskFile {
    /// The files of one kind in the slice of `id`, in the order of their tasks.
    pub fn list(files: &dyn Files, id: &UnitId, kind: &str) -> Result<Vec<Self>, FileError> {
        static TASKS: LazyLock<Regex> = pattern!(r"^T[0-9][0-9A-Z.]*(?:-T[0-9][0-9A-Z.]*)?$");
        let Some(slice) = id.slice_id() else { return Ok(Vec::new()) };
        let (folder, suffix) = (format!("{}/tasks", slice.folder()), format!("-{kind}.MD"));
        let file = |name: String| {
            let task = name.to_ascii_uppercase().strip_suffix(&suffix).filter(|task| TASKS.is_match(task))?.to_owned();
            Some(Self { last: natural_order(task.rsplit('-').next()?), path: format!("{folder}/{name}"), task })
        };
        let mut found: Vec<_> = files.list(&folder)?.into_iter().filter_map(file).collect();
        found.sort_by(|a, b| a.last.cmp(&b.last));
        Ok(found)
    }
}

/// A task's own plan, verbatim. A task that has no file of its own has its entry in the slice's plan.
pub(crate) fn task_plan(files: &dyn Files, cache: &Cache, id: &UnitId) -> Result<Part, Error> {
    let part = |mut text: String, path: &str| {
        if !text.ends_with('\n') {
            text.push('\n');
        }
        Part::new("task plan", Layer::Unit, Role::Fixed, cache.text(text)).at(path)
    };
    let path = id.artifact("PLAN");
    if let Some(text) = files.read(&path)?.filter(|text| !text.trim().is_empty()) {
        return Ok(part(text, &path));
    }
    let slice_path = id.slice_id().map(|slice| slice.artifact("PLAN")).unwrap_or_default();
    let entries = slice_plan::tasks(&files.read(&slice_path)?.unwrap_or_default());
    match entries.into_iter().find(|entry| id.task().is_some_and(|task| task.eq_ignore_ascii_case(&entry.id))) {
        Some(entry) => {
            Ok(Part { steps: vec![Step::Excerpt], ..part(slice_plan::without_ticks(&entry.text), &slice_path) })
        }
        None => Err(Error::Missing { path: from_root(&path), remedy: "plan the slice first" }),
    }
}
