//! The subtasks to be shared out: given by the caller, or read from a slice's plans.

use std::collections::{BTreeSet, HashMap, HashSet};

use forge_models::Tokens;
use forge_sf::{Milestone, Outline, SfDir, TaskPlan, UnitId, natural_order};
use itertools::Itertools;
use regex::regex;

use crate::Error;
use crate::read::{field, slice_plan};
use crate::reduce::abridge::PARSED_BYTES;

const MAX_SUBTASKS: usize = 20_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subtask {
    pub id: String,
    /// What to do.
    pub text: String,
    /// Paths from the project's root. One that ends in `/` or holds `*` stands for all that it covers.
    pub writes: Vec<String>,
    pub reads: Vec<String>,
    /// The ids of subtasks that must be done first.
    pub depends: Vec<String>,
    /// The context that it will take, if the caller knows better than the estimate.
    pub tokens: Option<Tokens>,
}

#[derive(Clone, Debug, Default)]
pub struct Work {
    pub(super) slice: Option<UnitId>,
    pub(super) subtasks: Vec<Subtask>,
    pub(super) finished: HashSet<String>,
}

impl Work {
    /// A subtask without an id gets its number in the list.
    pub fn of_subtasks(mut subtasks: Vec<Subtask>) -> Result<Self, Error> {
        let refuse = |message| Err(Error::Invalid(message));
        if subtasks.is_empty() || subtasks.len() > MAX_SUBTASKS {
            return refuse(format!("there are {} subtasks. Give from 1 to {MAX_SUBTASKS}", subtasks.len()));
        }
        let mut ids = HashSet::new();
        for (index, subtask) in subtasks.iter_mut().enumerate() {
            let id = subtask.id.trim();
            subtask.id = if id.is_empty() { (index + 1).to_string() } else { id.to_owned() };
            if subtask.id.contains('+') || subtask.id.contains(char::is_control) {
                return refuse(format!("the id {:?} holds a + or a control character. Choose another", subtask.id));
            }
            if !ids.insert(key(&subtask.id)) {
                return refuse(format!("two subtasks have the id {:?}. Give each its own", subtask.id));
            }
        }
        for Subtask { id, depends, .. } in &subtasks {
            if let Some(unknown) = depends.iter().find(|id| !ids.contains(&key(id))) {
                let advice = "Add it, or drop the dependency";
                return refuse(format!("{id:?} depends on {unknown:?}, which is not in the list. {advice}"));
            }
        }
        Ok(Self { subtasks, ..Self::default() })
    }

    /// The tasks of the slice that `id` names.
    pub fn of_slice(sf: &SfDir, id: &UnitId) -> Result<Self, Error> {
        let needs_slice = || Error::Invalid(format!("{id} is not a slice. Name one, as in {}/S01", id.milestone()));
        let slice = id.slice_id().filter(|_| id.task().is_none()).ok_or_else(needs_slice)?;
        let milestone = Milestone::of(sf, id)?;
        let entries = slice_plan::tasks(&milestone.read(&slice, "PLAN")?.unwrap_or_default());
        let summarised = milestone.task_files(id, "SUMMARY")?.into_iter().map(|file| file.task);
        let finished = entries.iter().filter(|it| it.ticked).map(|entry| entry.id.clone()).chain(summarised).collect();
        let entries: HashMap<_, _> = entries.into_iter().map(|entry| (entry.id, entry.text)).collect();
        let plans: HashMap<_, _> = milestone.task_files(id, "PLAN")?.into_iter().map(|it| (it.task, it.path)).collect();
        let mut subtasks: Vec<Subtask> = Vec::new();
        for name in entries.keys().chain(plans.keys()).unique().sorted_by_cached_key(|name| natural_order(name)) {
            let entry = entries.get(name).map_or("", String::as_str);
            let own = plans.get(name).map_or(Ok(None), |path| sf.read(path))?;
            let mut subtask = from_plan(name, own.unwrap_or_else(|| entry.to_owned()), entry);
            // Nothing shows that a task with no known files is independent of the one before it.
            let last = subtasks.last().filter(|last| subtask.writes.is_empty() || last.writes.is_empty());
            subtask.depends.extend(last.map(|last| last.id.clone()));
            subtasks.push(subtask);
        }
        if subtasks.is_empty() {
            let plan = sf.shown(&milestone.artifact(&slice, "PLAN"));
            return Err(Error::Invalid(format!("{plan} lists no tasks. Check the id, or plan the slice first")));
        }
        Ok(Self { slice: Some(slice), subtasks, finished })
    }
}

/// The paths in a Markdown list of files.
pub(super) fn listed_paths(list: &str) -> BTreeSet<String> {
    TaskPlan::parse(&format!("## Files\n\n{list}")).files
}

/// Ids are compared without regard to case or surrounding space.
pub(super) fn key(id: &str) -> String {
    id.trim().to_uppercase()
}

/// A task reads every file that its plan names. It depends on every earlier task that the plan names, and on any
/// that it says it depends on.
fn from_plan(name: &str, text: String, entry: &str) -> Subtask {
    let task_id = regex!(r"(?i)(?-u:\b)(S[0-9]+[/ ])?(T[0-9]+[a-z]?)(?-u:\b)");
    let task_number = regex!(r"(?i-u)\b(?:task|plan) ([0-9]{1,4})\b");
    let declared = regex!(r"(?i)(?:depends(?:[ _]on)?|blocked[ _]by|依赖)\W{0,6}((?:T[0-9]+[a-z]?(?:\W|and){0,6})+)");
    let named = |text: &str| -> Vec<String> {
        task_id.captures_iter(text).filter(|found| found.get(1).is_none()).map(|found| key(&found[2])).collect()
    };
    let outline = Outline::parse(&text[..text.floor_char_boundary(PARSED_BYTES)]);
    let mut writes = TaskPlan::parse(&text).files;
    writes.extend(
        field(entry, "Files").iter().flat_map(|it| it.split(',')).flat_map(|it| listed_paths(&format!("- {it}"))),
    );
    let mut reads = outline.find("Inputs").map(|section| listed_paths(outline.content(section))).unwrap_or_default();
    reads.extend(regex!(r"(?-u)[\w@./-]*\w\.[A-Za-z]\w*").find_iter(&text).map(|path| path.as_str().to_owned()));
    let mut depends = BTreeSet::new();
    for source in [text.as_str(), entry] {
        let numbered = task_number.captures_iter(source).map(|found| format!("T{:0>2}", &found[1]));
        depends.extend(named(source).into_iter().chain(numbered).filter(|it| natural_order(it) < natural_order(name)));
        depends.extend(declared.captures_iter(source).flat_map(|found| named(&found[1])));
    }
    let (writes, reads, depends) = (Vec::from_iter(writes), Vec::from_iter(reads), Vec::from_iter(depends));
    Subtask { id: name.to_owned(), text, writes, reads, depends, tokens: None }
}
