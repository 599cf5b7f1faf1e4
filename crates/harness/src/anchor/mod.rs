//! Anchors: what one phase hands to the phases after it.

mod derive;
mod file;

pub use derive::from_artifact;
pub use file::{Anchor, AnchorPhase};
use forge_sf::{Milestone, SfDir, Unit, UnitId};
use itertools::Itertools;
use jiff::Timestamp;

use crate::Error;

/// Called when any unit succeeds. Returns the path of the anchor, if the unit's type has one.
pub fn write_after(sf: &SfDir, unit: &Unit, given: Anchor, now: Timestamp) -> Result<Option<String>, Error> {
    let Some((phase, id)) = AnchorPhase::parse(unit.kind.as_str()).zip(unit.id.as_ref()) else { return Ok(None) };
    let (given, milestone) = (given.checked()?, Milestone::of(sf, id)?);
    let artifact = sf.modified(&milestone.artifact(&phase.subject(id)?, phase.kind()));
    // An anchor that is newer than the artifact was written for it, by a caller or by hand, and must not be lost.
    let stored = Anchor::find(&milestone, phase, id).ok().flatten();
    let stored = stored.filter(|stored| !stored.is_blank() && sf.modified(&stored.path) > artifact);
    let anchor = given.or(stored).or(from_artifact(sf, phase, id)?);
    Ok(Some(sf.shown(&anchor.save(&milestone, phase, id, now)?.path)))
}

pub fn write(sf: &SfDir, phase: AnchorPhase, id: &UnitId, given: Anchor, now: Timestamp) -> Result<Anchor, Error> {
    let (given, derived, milestone) = (given.checked()?, from_artifact(sf, phase, id)?, Milestone::of(sf, id)?);
    if derived.is_none() && given == Anchor::default() {
        let artifact = sf.shown(&milestone.artifact(&phase.subject(id)?, phase.kind()));
        return Err(Error::Missing(format!("{artifact} does not exist. Check the id, or give the anchor's fields")));
    }
    given.or(derived).save(&milestone, phase, id, now)
}

/// The anchors of one unit or of every milestone, and what is wrong with those that cannot be read.
pub fn list(sf: &SfDir, id: Option<UnitId>, only: Option<AnchorPhase>) -> Result<(Vec<Anchor>, Vec<String>), Error> {
    let mut found = Vec::new();
    for id in &id.map_or_else(|| Milestone::all(sf), |id| Ok([id].into()))? {
        let milestone = Milestone::of(sf, id)?;
        for phase in AnchorPhase::ALL.into_iter().filter(|phase| only.is_none_or(|only| only == *phase)) {
            match phase.subject(id) {
                Ok(_) => found.push(Anchor::find(&milestone, phase, id)),
                Err(_) => found.extend(Anchor::of_each_slice(&milestone, phase)?),
            }
        }
    }
    Ok(found.into_iter().flatten_ok().map(|anchor| anchor.map_err(|error| error.to_string())).partition_result())
}
