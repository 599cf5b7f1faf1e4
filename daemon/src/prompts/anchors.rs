//! Writing and listing anchors.

use forge_api::v1;
use forge_prompt::anchor::{from_artifact, overlay};
use forge_sf::anchor::{Anchor, AnchorError, AnchorPhase, StoredAnchor};
use forge_sf::{SF_FOLDER, SfDir, Unit, UnitId};
use jiff::Timestamp;

use super::Prompts;
use crate::projects::Project;
use crate::{Error, Forge};

/// An anchor goes into every later prompt, so it must stay a note.
const MAX_HANDOFF_BYTES: usize = 256 << 10;

impl From<AnchorError> for Error {
    fn from(error: AnchorError) -> Self {
        match error {
            AnchorError::Phase(_) | AnchorError::NeedsSlice(..) => Self::invalid(error),
            AnchorError::Invalid { .. } | AnchorError::Unowned { .. } | AnchorError::File(_) => Self::unmet(error),
        }
    }
}

/// Called on a blocking thread when any unit succeeds. Returns the anchor's path, if the unit's type has one.
pub fn write_anchor(
    forge: &Forge,
    project: &Project,
    unit: &Unit,
    handoff: Option<v1::Handoff>,
) -> Result<Option<String>, Error> {
    let (Some(phase), Some(id)) = (AnchorPhase::of(&unit.kind), &unit.id) else {
        return Ok(None);
    };
    let (sf, given) = (project.sf(), given(handoff)?);
    let _turn = forge.prompts.anchor_turn.lock();
    let fields = overlay(given, written_since_artifact(sf, phase, id).unwrap_or_default());
    let anchor = overlay(fields, from_artifact(sf, phase, id)?.unwrap_or_default());
    Ok(Some(save(sf, phase, id, anchor)?.path))
}

/// An anchor that is newer than the artifact was written for it, by a caller or by hand, and must not be lost.
fn written_since_artifact(sf: &SfDir, phase: AnchorPhase, id: &UnitId) -> Option<Anchor> {
    let stored = Anchor::load(sf, phase, id).ok()?.filter(|stored| !stored.anchor.is_blank())?;
    let modified = |path: &str| sf.stamp(path).ok()??.modified;
    (modified(&stored.path) > modified(&phase.artifact(&phase.subject(id).ok()?))).then_some(stored.anchor)
}

pub(super) fn write(prompts: &Prompts, sf: &SfDir, request: v1::WriteAnchorRequest) -> Result<v1::Anchor, Error> {
    let (phase, id): (AnchorPhase, UnitId) = (request.phase.parse()?, request.unit_id.parse()?);
    let (given, derived) = (given(request.handoff)?, from_artifact(sf, phase, &id)?);
    if derived.is_none() && given == Anchor::default() {
        let artifact = phase.artifact(&phase.subject(&id)?);
        return Err(Error::NotFound(format!(
            "{SF_FOLDER}/{artifact} does not exist. Check the id, or give the anchor's fields"
        )));
    }
    let _turn = prompts.anchor_turn.lock();
    save(sf, phase, &id, overlay(given, derived.unwrap_or_default()))
}

fn given(handoff: Option<v1::Handoff>) -> Result<Anchor, Error> {
    let v1::Handoff { intent, decisions, blockers, next_steps } = handoff.unwrap_or_default();
    let bytes: usize = [&decisions, &blockers, &next_steps].into_iter().flatten().map(|item| item.len() + 1).sum();
    if intent.len() + bytes > MAX_HANDOFF_BYTES {
        return Err(Error::Invalid(format!(
            "an anchor can hold at most {} KiB. Leave the detail in the artifact",
            MAX_HANDOFF_BYTES >> 10
        )));
    }
    Ok(Anchor { intent, decisions, blockers, next_steps, ..Anchor::default() })
}

fn save(sf: &SfDir, phase: AnchorPhase, id: &UnitId, mut anchor: Anchor) -> Result<v1::Anchor, Error> {
    if anchor.intent.is_empty() {
        anchor.intent = format!("Completed {phase} for {}", phase.subject(id)?);
    }
    anchor.generated_at = format!("{:.3}", Timestamp::now());
    Ok(reply(phase, id, anchor.save(sf, phase, id)?))
}

pub(super) fn list(sf: &SfDir, request: &v1::ListAnchorsRequest) -> Result<v1::Anchors, Error> {
    let only: Option<AnchorPhase> =
        Some(&request.phase).filter(|name| !name.is_empty()).map(|name| name.parse()).transpose()?;
    let ids: Vec<UnitId> = match request.unit_id.as_str() {
        "" => sf.list("milestones")?.iter().filter_map(|name| name.parse().ok()).collect(),
        id => vec![id.parse()?],
    };
    let mut found = v1::Anchors::default();
    for id in &ids {
        for phase in AnchorPhase::ALL.into_iter().filter(|phase| only.is_none_or(|only| only == *phase)) {
            let loaded = if phase.subject(id).is_ok() {
                vec![Anchor::load(sf, phase, id)]
            } else {
                of_all_slices(sf, phase, id)?
            };
            for result in loaded {
                match result {
                    Ok(stored) => found.anchors.extend(stored.map(|stored| reply(phase, id, stored))),
                    Err(error) => found.warnings.push(error.to_string()),
                }
            }
        }
    }
    Ok(found)
}

type Loaded = Result<Option<StoredAnchor>, AnchorError>;

/// The displaced anchors that are still in force, and then the newest.
fn of_all_slices(sf: &SfDir, phase: AnchorPhase, milestone: &UnitId) -> Result<Vec<Loaded>, Error> {
    let path = phase.path(milestone);
    let newest = Anchor::read(sf, &path);
    let displaced = phase.displaced_slices(sf, milestone)?.into_iter().map(|slice| Anchor::load(sf, phase, &slice));
    let displaced = displaced.filter(|loaded| !matches!(loaded, Ok(Some(stored)) if stored.path == path));
    Ok(displaced.chain([newest]).collect())
}

fn reply(phase: AnchorPhase, id: &UnitId, StoredAnchor { path, anchor }: StoredAnchor) -> v1::Anchor {
    let slice = anchor.slice(&id.milestone_id()).filter(|_| phase.is_per_slice());
    v1::Anchor {
        phase: phase.to_string(),
        milestone_id: id.milestone().to_owned(),
        slice_id: slice.as_ref().and_then(UnitId::slice).map(str::to_owned),
        generated_at: anchor.generated_at,
        intent: anchor.intent,
        decisions: anchor.decisions,
        blockers: anchor.blockers,
        next_steps: anchor.next_steps,
        path: format!("{SF_FOLDER}/{path}"),
    }
}
