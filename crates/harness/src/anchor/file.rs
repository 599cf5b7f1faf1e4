//! Anchors: what one phase hands to the phases after it.
//!
//! SF keeps one file per milestone and phase, so the slices of a milestone share `plan-slice.json`. That file
//! holds the newest anchor and names its slice; the anchor that it displaces moves to `plan-slice.<slice>.json`.

use std::fmt;
use std::str::FromStr;

use forge_sf::{FileError, Files, Milestone, SfDir, UnitId, UnitType, shortened};
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Debug, thiserror::Error)]
pub enum AnchorError {
    #[error("{0:?} has no anchor. Use research-milestone, plan-milestone, research-slice or plan-slice")]
    Phase(String),
    #[error("a {0} anchor belongs to one slice. Name it, as in {1}/S01")]
    NeedsSlice(AnchorPhase, UnitId),
    #[error("{path} is not a valid anchor: {source}. Correct the file, or delete it")]
    Invalid { path: String, source: serde_json::Error },
    #[error("{path} does not say which slice it is for, so it was not used. Add a field such as \"sliceId\": \"S01\"")]
    Unowned { path: String },
    #[error("an anchor can hold at most {} KiB. Leave the detail in the artifact", super::MAX_HANDOFF_BYTES >> 10)]
    TooLarge,
    #[error("{0} does not exist. Check the id, or give the anchor's fields")]
    NoArtifact(String),
    #[error(transparent)]
    File(#[from] FileError),
}

/// The unit types that leave an anchor, in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AnchorPhase {
    ResearchMilestone,
    PlanMilestone,
    ResearchSlice,
    PlanSlice,
}

impl AnchorPhase {
    pub const ALL: [Self; 4] = [Self::ResearchMilestone, Self::PlanMilestone, Self::ResearchSlice, Self::PlanSlice];

    pub fn of(kind: &UnitType) -> Option<Self> {
        kind.as_str().parse().ok()
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ResearchMilestone => "research-milestone",
            Self::PlanMilestone => "plan-milestone",
            Self::ResearchSlice => "research-slice",
            Self::PlanSlice => "plan-slice",
        }
    }

    pub fn is_per_slice(self) -> bool {
        matches!(self, Self::ResearchSlice | Self::PlanSlice)
    }

    /// The milestone or slice of `id` that this phase works on.
    pub fn subject(self, id: &UnitId) -> Result<UnitId, AnchorError> {
        if self.is_per_slice() {
            id.slice_id().ok_or_else(|| AnchorError::NeedsSlice(self, id.clone()))
        } else {
            Ok(id.milestone_id())
        }
    }

    /// The file that the phase produces for the milestone or slice of `id`.
    pub fn artifact(self, files: &dyn Files, id: &UnitId) -> Result<String, AnchorError> {
        Ok(Milestone::of(files, id)?.artifact(&self.subject(id)?, self.kind()))
    }

    /// The kind of artifact that the phase produces for its subject.
    pub fn kind(self) -> &'static str {
        match self {
            Self::ResearchMilestone | Self::ResearchSlice => "RESEARCH",
            Self::PlanMilestone => "ROADMAP",
            Self::PlanSlice => "PLAN",
        }
    }

    /// Where the phase's newest anchor in this milestone is.
    pub fn newest(self, milestone: &Milestone) -> String {
        format!("{}/{self}.json", milestone.anchors())
    }

    /// The slices of a milestone that have a displaced anchor of this phase.
    pub fn displaced_slices(self, sf: &SfDir, milestone: &UnitId) -> Result<Vec<UnitId>, FileError> {
        let slice =
            |name: &String| milestone.child(name.strip_prefix(&format!("{self}."))?.strip_suffix(".json")?).ok();
        Ok(sf.list(&Milestone::of(sf, milestone)?.anchors())?.iter().filter_map(slice).collect())
    }

    fn displaced(self, milestone: &Milestone, slice: &str) -> String {
        format!("{}/{self}.{slice}.json", milestone.anchors())
    }
}

impl FromStr for AnchorPhase {
    type Err = AnchorError;

    fn from_str(text: &str) -> Result<Self, AnchorError> {
        let named = Self::ALL.into_iter().find(|phase| phase.as_str().eq_ignore_ascii_case(text.trim()));
        named.ok_or_else(|| AnchorError::Phase(shortened(text)))
    }
}

impl fmt::Display for AnchorPhase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// An anchor file, in SF's format with the slice added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a JSON object with intent, decisions, blockers and nextSteps")]
pub struct Anchor {
    pub phase: String,
    pub milestone_id: String,
    #[serde(skip_serializing_if = "Option::is_none", alias = "slice_id")]
    pub slice_id: Option<String>,
    pub generated_at: String,
    #[serde(deserialize_with = "null_as_empty", alias = "Intent")]
    pub intent: String,
    #[serde(deserialize_with = "null_as_empty", alias = "Decisions")]
    pub decisions: Vec<String>,
    #[serde(deserialize_with = "null_as_empty", alias = "Blockers")]
    pub blockers: Vec<String>,
    #[serde(deserialize_with = "null_as_empty", alias = "next_steps", alias = "nextsteps", alias = "NextSteps")]
    pub next_steps: Vec<String>,
}

fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(field: D) -> Result<T, D::Error> {
    Option::deserialize(field).map(Option::unwrap_or_default)
}

/// An anchor and the file that holds it, relative to `.sf/`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredAnchor {
    pub path: String,
    pub anchor: Anchor,
}

impl Anchor {
    /// `path` only names the file in an error.
    pub fn parse(path: &str, text: &str) -> Result<Self, AnchorError> {
        serde_json::from_str(text).map_err(|source| AnchorError::Invalid { path: path.to_owned(), source })
    }

    /// Whether it says no more than that the phase is over, as SF's own anchors do.
    pub fn is_blank(&self) -> bool {
        let stock_intent =
            matches!(self.intent.split_whitespace().collect::<Vec<_>>()[..], [] | ["Completed", _, "for", _]);
        stock_intent && self.decisions.is_empty() && self.blockers.is_empty() && self.next_steps.is_empty()
    }

    /// The slice that it is for: `sliceId`, else the one id such as `M001/S02` that its intent names.
    pub fn slice(&self, milestone: &UnitId) -> Option<UnitId> {
        if let Some(name) = self.slice_id.as_deref().filter(|name| !name.trim().is_empty()) {
            return milestone.child(name.trim().rsplit('/').next()?).ok();
        }
        let words = self.intent.split(|c: char| !(c.is_ascii_alphanumeric() || matches!(c, '/' | '-')));
        let mut named = words.filter_map(|word| word.parse::<UnitId>().ok()?.slice_id());
        let slice = named.next().filter(|slice| slice.milestone_id() == *milestone)?;
        named.all(|other| other == slice).then_some(slice)
    }

    /// The anchor in one file, whichever slice it is for.
    pub fn read(files: &dyn Files, path: &str) -> Result<Option<StoredAnchor>, AnchorError> {
        let Some(text) = files.read(path)? else { return Ok(None) };
        Ok(Some(StoredAnchor { anchor: Self::parse(&files.shown(path), &text)?, path: path.to_owned() }))
    }

    /// The phase's anchor for the milestone or slice of `id`. It is never another slice's.
    pub fn load(files: &dyn Files, phase: AnchorPhase, id: &UnitId) -> Result<Option<StoredAnchor>, AnchorError> {
        Self::find(files, &Milestone::of(files, id)?, phase, id)
    }

    /// As [`Anchor::load`], in a milestone that has been found.
    pub fn find(
        files: &dyn Files,
        milestone: &Milestone,
        phase: AnchorPhase,
        id: &UnitId,
    ) -> Result<Option<StoredAnchor>, AnchorError> {
        let subject = phase.subject(id)?;
        let newest = Self::read(files, &phase.newest(milestone));
        let Some(slice) = subject.slice() else { return newest };
        let owner = |found: &StoredAnchor| found.anchor.slice(&id.milestone_id());
        match newest {
            Ok(Some(found)) if owner(&found).as_ref() == Some(&subject) => Ok(Some(found)),
            newest => match (Self::read(files, &phase.displaced(milestone, slice))?, newest) {
                (Some(displaced), _) => Ok(Some(displaced)),
                (None, Ok(Some(found))) if owner(&found).is_none() && !found.anchor.is_blank() => {
                    Err(AnchorError::Unowned { path: files.shown(&found.path) })
                }
                (None, newest) => newest.map(|_| None),
            },
        }
    }

    /// Writes it as the phase's anchor for the milestone or slice of `id`, keeping whatever it displaces.
    /// Callers take turns: two saves at once could each displace the same anchor.
    pub fn save(mut self, sf: &SfDir, phase: AnchorPhase, id: &UnitId) -> Result<StoredAnchor, AnchorError> {
        let subject = phase.subject(id)?;
        let milestone = Milestone::of(sf, id)?;
        let path = phase.newest(&milestone);
        self.phase = phase.to_string();
        self.milestone_id = id.milestone().to_owned();
        self.slice_id = subject.slice().map(str::to_owned);
        if phase.is_per_slice()
            && let Some(text) = sf.read(&path)?
        {
            let owner = Self::parse(&path, &text).ok().and_then(|previous| previous.slice(&id.milestone_id()));
            match owner.as_ref().and_then(UnitId::slice) {
                Some(slice) if Some(slice) == subject.slice() => {}
                Some(slice) => sf.write(&phase.displaced(&milestone, slice), &text)?,
                None => sf.write(&format!("{path}.bak"), &text)?,
            }
        }
        let text = serde_json::to_string_pretty(&self).expect("an anchor is only strings");
        sf.write(&path, &(text + "\n"))?;
        Ok(StoredAnchor { path, anchor: self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: AnchorPhase = AnchorPhase::PlanSlice;

    fn id(text: &str) -> UnitId {
        text.parse().unwrap()
    }

    fn project() -> (tempfile::TempDir, SfDir) {
        let folder = tempfile::tempdir().unwrap();
        let sf = SfDir::new(folder.path());
        (folder, sf)
    }

    fn intent_of(sf: &SfDir, unit: &str) -> Option<String> {
        Anchor::load(sf, PLAN, &id(unit)).unwrap().map(|found| found.anchor.intent)
    }

    #[test]
    fn each_slice_keeps_its_own_anchor() {
        let (_folder, sf) = project();
        for (slice, intent) in [("M001/S01", "first"), ("M001/S02", "second"), ("M001/S01", "first again")] {
            Anchor { intent: intent.into(), ..Anchor::default() }.save(&sf, PLAN, &id(slice)).unwrap();
        }
        assert_eq!(intent_of(&sf, "M001/S01/T03").as_deref(), Some("first again"));
        assert_eq!(intent_of(&sf, "M001/S02").as_deref(), Some("second"));
        assert_eq!(intent_of(&sf, "M001/S03"), None);
    }

    #[test]
    fn an_anchor_written_by_sf_belongs_to_the_slice_in_its_intent() {
        let (_folder, sf) = project();
        let text =
            r#"{"phase": "plan-slice", "intent": "Completed plan-slice for M008-g7jk8d/S04", "decisions": null}"#;
        sf.write("milestones/M008-g7jk8d/anchors/plan-slice.json", &format!("\u{feff}{text}\r\n")).unwrap();
        assert!(Anchor::load(&sf, PLAN, &id("M008-g7jk8d/S04")).unwrap().unwrap().anchor.is_blank());
        assert_eq!(intent_of(&sf, "M008-g7jk8d/S01"), None);
    }

    #[test]
    fn an_anchor_that_names_no_slice_goes_to_none_and_is_not_lost() {
        let (_folder, sf) = project();
        let (path, text) = ("milestones/M001/anchors/plan-slice.json", r#"{"decisions": ["use sled"]}"#);
        sf.write(path, text).unwrap();
        assert!(Anchor::load(&sf, PLAN, &id("M001/S01")).unwrap_err().to_string().contains("sliceId"));
        Anchor::default().save(&sf, PLAN, &id("M001/S01")).unwrap();
        assert_eq!(sf.read(&format!("{path}.bak")).unwrap().as_deref(), Some(text));
    }

    #[test]
    fn an_anchor_never_makes_a_milestones_folder_beside_phases() {
        let folder = tempfile::tempdir().unwrap();
        let sf = SfDir::new(folder.path());
        std::fs::create_dir(folder.path().join(".gsd")).unwrap();
        sf.write("phases/01-shop/01-ROADMAP.md", "# M001: Shop").unwrap();
        for (slice, path) in [("M001/S01", "phases/01-shop"), ("M002/S01", "phases/02-m002")] {
            let stored = Anchor::default().save(&sf, AnchorPhase::PlanSlice, &id(slice)).unwrap();
            assert_eq!(stored.path, format!("{path}/anchors/plan-slice.json"));
            assert_eq!(Anchor::load(&sf, AnchorPhase::PlanSlice, &id(slice)).unwrap(), Some(stored));
        }
        assert_eq!(sf.list("").unwrap(), ["phases"]);
    }

    #[test]
    fn a_broken_anchor_names_its_file_and_line() {
        let message = Anchor::parse(".sf/a.json", "{\n\"decisions\": \"one\"\n}").unwrap_err().to_string();
        assert!(message.contains(".sf/a.json") && message.contains("line 2"), "{message}");
    }
}
