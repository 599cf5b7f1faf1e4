//! Where the artifacts around a unit are.

use std::collections::HashSet;

use forge_sf::{FileError, Milestone, UnitId, natural_order};

use super::recipe::{Input, Source};
use crate::Layer;
use crate::read::roadmap::Roadmap;

/// A unit that has an id, and what surrounds it.
pub(super) struct Place<'a> {
    pub id: &'a UnitId,
    pub milestone: Milestone<'a>,
    pub roadmap: Roadmap<'a>,
}

impl Place<'_> {
    /// Where an input's files would be.
    pub fn paths(&self, input: Input) -> Result<Vec<String>, FileError> {
        let (Self { id, milestone, roadmap }, slice) = (self, self.id.slice_id());
        let of_milestone = |kind| milestone.artifact(&milestone.id, kind);
        let of_slice = |kind| slice.iter().map(|slice| milestone.artifact(slice, kind)).collect();
        Ok(match input.source {
            Source::Own(kind) if input.layer == Layer::Milestone => vec![of_milestone(kind)],
            Source::Own(kind) => of_slice(kind),
            Source::RoadmapExcerpt => vec![of_milestone("ROADMAP")],
            Source::Context if milestone.sf.has(&of_milestone("CONTEXT"))? => vec![of_milestone("CONTEXT")],
            Source::Context => vec![of_milestone("CONTEXT-DRAFT")],
            Source::Dependencies => {
                // A dependency can be in another milestone.
                let other =
                    |it: &UnitId| (it.milestone() != id.milestone()).then(|| Milestone::of(milestone.sf, it).ok())?;
                let summary = |it: &UnitId| other(it).as_ref().unwrap_or(milestone).artifact(it, "SUMMARY");
                roadmap.dependencies(id).iter().map(summary).collect()
            }
            Source::LastSlice if slice.is_some() => of_slice("SUMMARY"),
            Source::LastSlice => self.of_each_slice("SUMMARY")?,
            Source::EachSlice(kind) => self.of_each_slice(kind)?,
            Source::Tasks => {
                let (own, files) = (id.task().map(natural_order), milestone.task_files(id, "SUMMARY")?.into_iter());
                files.filter(|file| own.as_ref().is_none_or(|own| file.last < *own)).map(|file| file.path).collect()
            }
            _ => Vec::new(),
        })
    }

    /// In the roadmap's order if it lists every slice, else by number.
    fn of_each_slice(&self, kind: &str) -> Result<Vec<String>, FileError> {
        let mut names: Vec<_> = self.roadmap.slices.iter().map(|slice| slice.id.clone()).collect();
        let listed: HashSet<_> = names.iter().cloned().collect();
        let has_files = self.milestone.slices()?.into_iter().filter(|name| name.contains(|c: char| c.is_ascii_digit()));
        names.extend(has_files.filter(|name| !listed.contains(&name.to_uppercase())));
        if names.len() > listed.len() {
            names.sort_by_cached_key(|name| natural_order(name));
        }
        let slices = names.iter().flat_map(|name| self.milestone.id.child(name));
        Ok(slices.map(|slice| self.milestone.artifact(&slice, kind)).collect())
    }
}
