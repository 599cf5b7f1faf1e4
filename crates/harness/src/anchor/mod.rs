//! Writing and listing anchors.

mod derive;
mod file;

pub(crate) use derive::render;
pub use derive::{from_artifact, overlay};
pub use file::{Anchor, AnchorError, AnchorPhase, StoredAnchor};
use forge_sf::{Files, Milestone, SfDir, Unit, UnitId};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::Error;

/// An anchor goes into every later prompt, so it must stay a note.
const MAX_HANDOFF_BYTES: usize = 256 << 10;

/// Held while an anchor is written, since slices share a file.
static TURN: Mutex<()> = Mutex::new(());

/// An anchor on the disk, and the phase and the unit that it is of.
pub struct Found {
    pub phase: AnchorPhase,
    pub id: UnitId,
    /// Its path is from the project's root.
    pub stored: StoredAnchor,
}

impl Found {
    fn new(sf: &SfDir, phase: AnchorPhase, id: &UnitId, stored: StoredAnchor) -> Self {
        Self { phase, id: id.clone(), stored: StoredAnchor { path: sf.shown(&stored.path), ..stored } }
    }
}

/// Called on a blocking thread when any unit succeeds. Returns the anchor, if the unit's type has one.
pub fn write_after(sf: &SfDir, unit: &Unit, given: Anchor, now: Timestamp) -> Result<Option<Found>, Error> {
    let (Some(phase), Some(id)) = (AnchorPhase::of(&unit.kind), &unit.id) else {
        return Ok(None);
    };
    check_size(&given)?;
    let _turn = TURN.lock();
    let fields = overlay(given, written_since_artifact(sf, phase, id).unwrap_or_default());
    let anchor = overlay(fields, from_artifact(sf, phase, id)?.unwrap_or_default());
    save(sf, phase, id, anchor, now).map(Some)
}

/// An anchor that is newer than the artifact was written for it, by a caller or by hand, and must not be lost.
fn written_since_artifact(sf: &SfDir, phase: AnchorPhase, id: &UnitId) -> Option<Anchor> {
    let stored = Anchor::load(sf, phase, id).ok()?.filter(|stored| !stored.anchor.is_blank())?;
    let modified = |path: &str| sf.stamp(path).ok()??.modified;
    (modified(&stored.path) > modified(&phase.artifact(sf, id).ok()?)).then_some(stored.anchor)
}

pub fn write(sf: &SfDir, phase: AnchorPhase, id: &UnitId, given: Anchor, now: Timestamp) -> Result<Found, Error> {
    check_size(&given)?;
    let derived = from_artifact(sf, phase, id)?;
    if derived.is_none() && given == Anchor::default() {
        let artifact = sf.shown(&phase.artifact(sf, id)?);
        return Err(AnchorError::NoArtifact(artifact).into());
    }
    let _turn = TURN.lock();
    save(sf, phase, id, overlay(given, derived.unwrap_or_default()), now)
}

fn check_size(Anchor { intent, decisions, blockers, next_steps, .. }: &Anchor) -> Result<(), Error> {
    let bytes: usize = [decisions, blockers, next_steps].into_iter().flatten().map(|item| item.len() + 1).sum();
    if intent.len() + bytes > MAX_HANDOFF_BYTES {
        return Err(AnchorError::TooLarge.into());
    }
    Ok(())
}

fn save(sf: &SfDir, phase: AnchorPhase, id: &UnitId, mut anchor: Anchor, now: Timestamp) -> Result<Found, Error> {
    if anchor.intent.is_empty() {
        anchor.intent = format!("Completed {phase} for {}", phase.subject(id)?);
    }
    anchor.generated_at = format!("{now:.3}");
    Ok(Found::new(sf, phase, id, anchor.save(sf, phase, id)?))
}

/// The anchors of one unit or of every milestone, and what is wrong with those that cannot be read.
pub fn list(sf: &SfDir, id: Option<UnitId>, only: Option<AnchorPhase>) -> Result<(Vec<Found>, Vec<String>), Error> {
    let ids: Vec<UnitId> = match id {
        None => Milestone::all(sf)?.into_iter().collect(),
        Some(id) => vec![id],
    };
    let (mut found, mut warnings) = (Vec::new(), Vec::new());
    for id in &ids {
        for phase in AnchorPhase::ALL.into_iter().filter(|phase| only.is_none_or(|only| only == *phase)) {
            let loaded = if phase.subject(id).is_ok() {
                vec![Anchor::load(sf, phase, id)]
            } else {
                of_all_slices(sf, phase, id)?
            };
            for result in loaded {
                match result {
                    Ok(stored) => found.extend(stored.map(|stored| Found::new(sf, phase, id, stored))),
                    Err(error) => warnings.push(error.to_string()),
                }
            }
        }
    }
    Ok((found, warnings))
}

type Loaded = Result<Option<StoredAnchor>, AnchorError>;

/// The displaced anchors that are still in force, and then the newest.
fn of_all_slices(sf: &SfDir, phase: AnchorPhase, milestone: &UnitId) -> Result<Vec<Loaded>, Error> {
    let path = phase.newest(&Milestone::of(sf, milestone)?);
    let newest = Anchor::read(sf, &path);
    let displaced = phase.displaced_slices(sf, milestone)?.into_iter().map(|slice| Anchor::load(sf, phase, &slice));
    let displaced = displaced.filter(|loaded| !matches!(loaded, Ok(Some(stored)) if stored.path == path));
    Ok(displaced.chain([newest]).collect())
}
