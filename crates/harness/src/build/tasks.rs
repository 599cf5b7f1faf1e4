//! A task's own plan.

use forge_sf::{Milestone, UnitId};

use super::part::{Part, Role};
use crate::cache::Cache;
use crate::read::slice_plan;
use crate::{Error, Files, Layer, Step};

/// A task's own plan, verbatim. A task that has no file of its own has its entry in the slice's plan.
pub(crate) fn task_plan(files: &dyn Files, milestone: &Milestone, cache: &Cache, id: &UnitId) -> Result<Part, Error> {
    let part = |mut text: String, path: &str| {
        if !text.ends_with('\n') {
            text.push('\n');
        }
        Part::new("task plan", Layer::Unit, Role::Fixed, cache.text(text)).at(files.shown(path))
    };
    let path = milestone.artifact(id, "PLAN");
    if let Some(text) = files.read(&path)?.filter(|text| !text.trim().is_empty()) {
        return Ok(part(text, &path));
    }
    let slice_path = id.slice_id().map(|slice| milestone.artifact(&slice, "PLAN")).unwrap_or_default();
    let entries = slice_plan::tasks(&files.read(&slice_path)?.unwrap_or_default());
    match entries.into_iter().find(|entry| id.task().is_some_and(|task| task.eq_ignore_ascii_case(&entry.id))) {
        Some(entry) => {
            Ok(Part { steps: vec![Step::Excerpt], ..part(slice_plan::without_ticks(&entry.text), &slice_path) })
        }
        None if milestone.is_flat() => {
            let path = format!("the entry of {id} in {}", files.shown(&slice_path));
            Err(Error::Missing { path, remedy: "plan the slice first" })
        }
        None => Err(Error::Missing { path: files.shown(&path), remedy: "plan the slice first" }),
    }
}
