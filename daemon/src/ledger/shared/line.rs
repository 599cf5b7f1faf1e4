//! An entry as other machines know it, and the journal of those that are still to be sent.

use forge_models::Usd;
use forge_routing::without_path;
use jiff::Timestamp;
use jiff::civil::{Date, date};
use serde::{Deserialize, Serialize};

use crate::clock;
use crate::ledger::sum::Parts;
use crate::ledger::{Count, Entry, Ledger, State, Sum};
use crate::store::{Batch, Key};

/// Every machine that reads the same harness's file or transcript gives its entries these same ids.
const COMMON_IDS: [&str; 2] = ["sf-", "call-"];
/// Any other program's name is a command of the user's.
const AGENTS: [&str; 8] = ["", "claude", "codex", "gemini", "opencode", "pi", "sf", "gsd"];
const MAX_NAME_BYTES: usize = 256;
/// Nine million dollars. It leaves room to add lines up.
const MAX_PART: i64 = 1 << 53;
/// The first parts, which are the counts and the cost, never shrink from one version of a line to the next.
const GROWING_PARTS: usize = 9;

/// It has no session, unit or run, whose names are the user's own words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub id: String,
    pub revision: u32,
    /// In seconds.
    pub at: i64,
    pub day: Date,
    pub agent: String,
    pub model: String,
    pub phase: String,
    pub branch: String,
    pub subscription: bool,
    pub parts: Parts,
    /// The cost that counts against ceilings, if anything of it does.
    pub counted: Option<Usd>,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    old: Option<Line>,
    /// `None` if it has gone to another project, which is no news. One that is taken back becomes a duplicate.
    pub new: Option<Line>,
}

/// A name of bounded length, with no control character.
pub fn plain(name: &str) -> String {
    name[..name.floor_char_boundary(MAX_NAME_BYTES)].replace(char::is_control, " ")
}

pub(super) fn journal() -> Key {
    Key::new("unsent")
}

impl Line {
    pub fn of(id: &str, entry: &Entry, counts: bool) -> Self {
        let (label, is_common) = (&entry.label, COMMON_IDS.iter().any(|start| id.starts_with(start)));
        // Other ids are times, which two machines may have in common.
        let own = if is_common {
            String::new()
        } else {
            format!("{} {} {}", entry.at.as_nanosecond(), label.session, label.model)
        };
        let mut sum = entry.whole();
        (sum.guessed, sum.subscription_guessed) = (sum.guessed.max(Usd::ZERO), sum.subscription_guessed.max(Usd::ZERO));
        let mut parts = sum.parts().map(|part| part.clamp(-MAX_PART, MAX_PART));
        // What a transcript adds to a metered call may move tokens between buckets, but frees no money.
        parts[6..GROWING_PARTS].iter_mut().for_each(|part| *part = (*part).max(0));
        Self {
            id: blake3::hash(format!("{id} {own}").as_bytes()).to_hex()[..32].to_owned(),
            revision: if entry.duplicate { u32::MAX } else { entry.revision },
            at: entry.at.as_second().max(0),
            day: label.day.max(date(1970, 1, 1)),
            agent: if AGENTS.contains(&label.agent.as_str()) { label.agent.clone() } else { "other".into() },
            model: plain(without_path(&label.model)),
            phase: plain(&label.phase),
            branch: plain(&label.branch),
            subscription: label.subscription,
            parts,
            counted: counts.then(|| entry.against_ceilings().cost.clamp(Usd::ZERO, Usd::from_nanos(MAX_PART))),
        }
    }
}

impl Change {
    /// What it adds to reports.
    pub(super) fn sums(&self) -> impl Iterator<Item = (&Line, Sum)> {
        self.net(|line| Some(Sum::of_parts(line.parts)))
    }

    /// What it adds to the count against ceilings.
    pub(super) fn counted(&self) -> impl Iterator<Item = (Timestamp, Sum)> {
        let counted = self.net(|line| {
            let Sum { unpriced, guessed, .. } = Sum::of_parts(line.parts);
            Some(Sum { cost: line.counted?, unpriced, guessed, ..Sum::default() }.covered(line.subscription))
        });
        counted.map(|(line, sum)| (Timestamp::from_second(line.at).unwrap_or_default(), sum))
    }

    fn net(&self, sum: fn(&Line) -> Option<Sum>) -> impl Iterator<Item = (&Line, Sum)> {
        let old = self.old.as_ref().and_then(|old| Some((old, -sum(old)?)));
        old.into_iter().chain(self.new.as_ref().and_then(|new| Some((new, sum(new)?))))
    }
}

impl State {
    /// Notes a change to an entry, if this machine has joined. Both are as the store has them.
    pub(in crate::ledger) fn note_change(&self, batch: &mut Batch, id: &str, old: Option<&Entry>, new: Option<&Entry>) {
        let shared = &mut self.pool.lock().shared;
        if shared.known.is_none() {
            return;
        }
        let [old, new] = [old, new].map(|entry| entry.map(|entry| Line::of(id, entry, self.account.counts(entry))));
        let (change, unsent) = (Change { old, new }, shared.unsent.entry(self.keys.project().to_owned()).or_default());
        change.counted().for_each(|(at, sum)| unsent.add(at, sum));
        batch.put(journal().with(self.keys.project()).with(clock::new_id()), &change);
    }
}

impl Ledger {
    /// The changes that are still to be sent. One that cannot be read is left out.
    pub fn unsent(&self) -> impl Iterator<Item = (Key, Change)> {
        self.store.scan(&journal().with(self.keys.project())).flatten()
    }

    pub(in crate::ledger) fn load_unsent(&self) {
        let mut unsent = Count::default();
        self.unsent().for_each(|(_, change)| change.counted().for_each(|(at, sum)| unsent.add(at, sum)));
        self.pool.lock().shared.unsent.insert(self.keys.project().to_owned(), unsent);
    }
}
