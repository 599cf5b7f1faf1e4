//! An anchor's file.
//!
//! SF keeps one file per milestone and phase, so the slices of a milestone share `plan-slice.json`. That file
//! holds the newest anchor and names its slice; the anchor that it displaces moves to `plan-slice.<slice>.json`.

use forge_sf::{Milestone, SfDir, UnitId};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize};

use crate::Error;
use crate::read::one_line;

/// An anchor goes into every later prompt, so it must stay a note.
const MAX_KIB: usize = 256;

forge_models::choice! {
    /// The unit types that leave an anchor, in the order in which they run.
    AnchorPhase "a phase that has an anchor" {
        ResearchMilestone = "research-milestone",
        PlanMilestone = "plan-milestone",
        ResearchSlice = "research-slice",
        PlanSlice = "plan-slice",
    }
}

impl AnchorPhase {
    pub fn is_per_slice(self) -> bool {
        self >= Self::ResearchSlice
    }

    /// The milestone or slice of `id` that this phase works on.
    pub(super) fn subject(self, id: &UnitId) -> Result<UnitId, Error> {
        let unnamed = || Error::Invalid(format!("a {self} anchor belongs to one slice. Name it, as in {id}/S01"));
        if self.is_per_slice() { id.slice_id().ok_or_else(unnamed) } else { Ok(id.milestone_id()) }
    }

    /// The kind of artifact that the phase produces for its subject.
    pub(super) fn kind(self) -> &'static str {
        match self {
            Self::ResearchMilestone | Self::ResearchSlice => "RESEARCH",
            Self::PlanMilestone => "ROADMAP",
            Self::PlanSlice => "PLAN",
        }
    }

    /// Where a slice's displaced anchor is, or the newest.
    fn path(self, milestone: &Milestone, slice: Option<&str>) -> String {
        format!("{}/{self}{}.json", milestone.anchors(), slice.map(|slice| format!(".{slice}")).unwrap_or_default())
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
    /// Of its file, relative to `.sf/`.
    #[serde(skip)]
    pub path: String,
}

fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(field: D) -> Result<T, D::Error> {
    Option::deserialize(field).map(Option::unwrap_or_default)
}

type Found = Result<Option<Anchor>, Error>;

impl Anchor {
    /// Whether it says no more than that the phase is over, as SF's own anchors do.
    pub fn is_blank(&self) -> bool {
        matches!(self.intent.split_whitespace().collect::<Vec<_>>()[..], [] | ["Completed", _, "for", _])
            && self.lists().next().is_none()
    }

    /// Those that are not empty, with their titles.
    fn lists(&self) -> impl Iterator<Item = (&str, &Vec<String>)> {
        let titles = ["Decisions", "Blockers and risks", "Next steps"].into_iter();
        titles.zip([&self.decisions, &self.blockers, &self.next_steps]).filter(|(_, items)| !items.is_empty())
    }

    pub(super) fn checked(self) -> Result<Self, Error> {
        let bytes: usize = self.lists().flat_map(|(_, items)| items).map(|item| item.len() + 1).sum();
        let refusal = format!("an anchor can hold at most {MAX_KIB} KiB. Leave the detail in the artifact");
        if self.intent.len() + bytes > MAX_KIB << 10 { Err(Error::Invalid(refusal)) } else { Ok(self) }
    }

    /// With each field that it leaves empty taken from `other`.
    pub(super) fn or(self, other: Option<Self>) -> Self {
        let other = other.unwrap_or_default();
        let either = |own: Vec<String>, other| if own.is_empty() { other } else { own };
        Self {
            intent: if self.intent.trim().is_empty() { other.intent } else { self.intent },
            decisions: either(self.decisions, other.decisions),
            blockers: either(self.blockers, other.blockers),
            next_steps: either(self.next_steps, other.next_steps),
            ..self
        }
    }

    /// As a prompt holds it: without its time, which would break the cache.
    pub(crate) fn render(&self, phase: AnchorPhase) -> String {
        let mut text = format!("Handed over by {phase}: {}", one_line(&self.intent)).trim_end().to_owned() + "\n";
        for (title, items) in self.lists() {
            text += &items.iter().fold(format!("## {title}\n"), |list, item| list + "- " + &one_line(item) + "\n");
        }
        text
    }

    /// The slice that it is for: `sliceId`, else the one id such as `M001/S02` that its intent names.
    fn slice(&self, milestone: &UnitId) -> Option<UnitId> {
        if let Some(name) = self.slice_id.as_deref().filter(|name| !name.trim().is_empty()) {
            return milestone.child(name.trim().rsplit('/').next()?).ok();
        }
        let words = self.intent.split(|c: char| !(c.is_ascii_alphanumeric() || matches!(c, '/' | '-')));
        let mut named = words.filter_map(|word| word.parse::<UnitId>().ok()?.slice_id());
        let slice = named.next().filter(|slice| slice.milestone_id() == *milestone)?;
        named.all(|other| other == slice).then_some(slice)
    }

    /// The anchor in one file, as it is written there.
    pub fn read(sf: &SfDir, path: &str) -> Found {
        let invalid =
            |error| format!("{} is not a valid anchor: {error}. Correct the file, or delete it", sf.shown(path));
        let anchor = sf.read(path)?.map(|text| serde_json::from_str(&text)).transpose();
        Ok(anchor.map_err(invalid).map_err(Error::Unusable)?.map(|anchor| Self { path: path.to_owned(), ..anchor }))
    }

    /// A slice's displaced anchor or the newest, with the phase and the ids that it is really of.
    fn stored(milestone: &Milestone, phase: AnchorPhase, slice: Option<&str>) -> Found {
        let Some(anchor) = Self::read(milestone.sf, &phase.path(milestone, slice))? else { return Ok(None) };
        let subject = anchor.slice(&milestone.id).filter(|_| phase.is_per_slice());
        Ok(Some(anchor.of(phase, subject.as_ref().unwrap_or(&milestone.id))))
    }

    fn of(self, phase: AnchorPhase, subject: &UnitId) -> Self {
        let (milestone_id, slice_id) = (subject.milestone().to_owned(), subject.slice().map(str::to_owned));
        Self { phase: phase.to_string(), milestone_id, slice_id, ..self }
    }

    /// The phase's anchor for the milestone or slice of `id`. It is never another slice's.
    pub(crate) fn find(milestone: &Milestone, phase: AnchorPhase, id: &UnitId) -> Found {
        let (subject, newest) = (phase.subject(id)?, Self::stored(milestone, phase, None));
        let is_own = matches!(&newest, Ok(Some(found)) if found.slice_id.as_deref() == subject.slice());
        if is_own || !phase.is_per_slice() {
            return newest;
        }
        match (Self::stored(milestone, phase, subject.slice())?, newest) {
            (None, Ok(Some(found))) if found.slice_id.is_none() && !found.is_blank() => Err(Error::Unusable(format!(
                "{} does not say which slice it is for, so it was not used. Add a field such as \"sliceId\": \"S01\"",
                milestone.sf.shown(&found.path)
            ))),
            (None, Err(error)) => Err(error),
            (displaced, _) => Ok(displaced),
        }
    }

    /// The displaced anchors that are still in force, and then the newest.
    pub(super) fn of_each_slice(milestone: &Milestone, phase: AnchorPhase) -> Result<Vec<Found>, Error> {
        let (newest, names) = (Self::stored(milestone, phase, None), milestone.sf.list(&milestone.anchors())?);
        let current = newest.as_ref().ok().and_then(|newest| newest.as_ref()?.slice_id.clone());
        let slices = names.iter().filter_map(|name| name.strip_prefix(&format!("{phase}."))?.strip_suffix(".json"));
        let displaced = slices.flat_map(|name| milestone.id.child(name)).filter(|id| id.slice() != current.as_deref());
        Ok(displaced.map(|slice| Self::find(milestone, phase, &slice)).chain([newest]).collect())
    }

    /// Writes it as the phase's anchor for the milestone or slice of `id`, keeping whatever it displaces.
    pub(super) fn save(
        self,
        milestone: &Milestone,
        phase: AnchorPhase,
        id: &UnitId,
        now: Timestamp,
    ) -> Result<Self, Error> {
        /// Two saves at once could each displace the same anchor.
        static SAVING: Mutex<()> = Mutex::new(());
        let (_alone, sf, subject, path) =
            (SAVING.lock(), milestone.sf, phase.subject(id)?, phase.path(milestone, None));
        if phase.is_per_slice()
            && let Some(text) = sf.read(&path)?
        {
            match Self::stored(milestone, phase, None).ok().and_then(|previous| previous?.slice_id) {
                Some(slice) if Some(&*slice) == subject.slice() => {}
                Some(slice) => sf.write(&phase.path(milestone, Some(&slice)), &text)?,
                None => sf.write(&format!("{path}.bak"), &text)?,
            }
        }
        let stock = Self { intent: format!("Completed {phase} for {subject}"), ..Self::default() };
        let anchor = Self { generated_at: format!("{now:.3}"), path, ..self.or(Some(stock)).of(phase, &subject) };
        sf.write(&anchor.path, &(serde_json::to_string_pretty(&anchor).expect("an anchor is only strings") + "\n"))?;
        Ok(anchor)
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

    fn load(sf: &SfDir, phase: AnchorPhase, id: &UnitId) -> Found {
        Anchor::find(&Milestone::of(sf, id)?, phase, id)
    }

    fn save(anchor: Anchor, sf: &SfDir, id: &UnitId) -> Anchor {
        anchor.save(&Milestone::of(sf, id).unwrap(), PLAN, id, Timestamp::UNIX_EPOCH).unwrap()
    }

    fn intent_of(sf: &SfDir, unit: &str) -> Option<String> {
        load(sf, PLAN, &id(unit)).unwrap().map(|found| found.intent)
    }

    #[test]
    fn each_slice_keeps_its_own_anchor() {
        let (_folder, sf) = project();
        for (slice, intent) in [("M001/S01", "first"), ("M001/S02", "second"), ("M001/S01", "first again")] {
            save(Anchor { intent: intent.into(), ..Anchor::default() }, &sf, &id(slice));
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
        assert!(load(&sf, PLAN, &id("M008-g7jk8d/S04")).unwrap().unwrap().is_blank());
        assert_eq!(intent_of(&sf, "M008-g7jk8d/S01"), None);
    }

    #[test]
    fn an_anchor_that_names_no_slice_goes_to_none_and_is_not_lost() {
        let (_folder, sf) = project();
        let (path, text) = ("milestones/M001/anchors/plan-slice.json", r#"{"decisions": ["use sled"]}"#);
        sf.write(path, text).unwrap();
        assert!(load(&sf, PLAN, &id("M001/S01")).unwrap_err().to_string().contains("sliceId"));
        save(Anchor::default(), &sf, &id("M001/S01"));
        assert_eq!(sf.read(&format!("{path}.bak")).unwrap().as_deref(), Some(text));
    }

    #[test]
    fn an_anchor_never_makes_a_milestones_folder_beside_phases() {
        let folder = tempfile::tempdir().unwrap();
        let sf = SfDir::new(folder.path());
        std::fs::create_dir(folder.path().join(".gsd")).unwrap();
        sf.write("phases/01-shop/01-ROADMAP.md", "# M001: Shop").unwrap();
        for (slice, path) in [("M001/S01", "phases/01-shop"), ("M002/S01", "phases/02-m002")] {
            let stored = save(Anchor::default(), &sf, &id(slice));
            assert_eq!(stored.path, format!("{path}/anchors/plan-slice.json"));
            assert_eq!(load(&sf, AnchorPhase::PlanSlice, &id(slice)).unwrap(), Some(stored));
        }
        assert_eq!(sf.list("").unwrap(), ["phases"]);
    }

    #[test]
    fn a_broken_anchor_names_its_file_and_line() {
        let (_folder, sf) = project();
        sf.write("a.json", "{\n\"decisions\": \"one\"\n}").unwrap();
        let message = Anchor::read(&sf, "a.json").unwrap_err().to_string();
        assert!(message.contains(".sf/a.json") && message.contains("line 2"), "{message}");
    }
}
