//! What each source says of a call, as a [`Telling`], and what is booked of one that a transcript has [`Told`].

use forge_models::{Tokens, Usage, Usd};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::ledger::{Charge, Entry, Origin, Sum};

/// How far apart the two times of one call can be, where no session tells that it is one.
const LONGEST_CALL: SignedDuration = SignedDuration::from_mins(20);

/// What one source says of one call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Telling {
    /// Its id in the journal.
    pub call: String,
    pub at: Timestamp,
    /// The agent's ids for the session and for the sub-agent. A client of the gateway may give none.
    pub sessions: Vec<String>,
    /// From an id of the reply that no other has.
    pub distinctive: Option<u64>,
    pub prompt: Tokens,
    pub origin: Origin,
    /// One for each model that ran.
    pub charges: Vec<Charge>,
    /// It knows of a surcharge, or of the provider's own figure.
    pub has_extras: bool,
}

/// A call that has been read from a transcript.
#[derive(Serialize, Deserialize)]
pub(super) struct Told {
    pub project: String,
    pub read: Telling,
    pub metered: Option<Telling>,
}

impl Telling {
    /// Of two with prompts of one size.
    pub(super) fn may_be(&self, other: &Self) -> bool {
        match (self.distinctive, other.distinctive) {
            (Some(own), Some(its)) => own == its,
            _ if self.sessions.is_empty() || other.sessions.is_empty() => {
                self.at.duration_since(other.at).abs() < LONGEST_CALL
            }
            _ => self.sessions.iter().any(|id| other.sessions.contains(id)),
        }
    }

    pub(super) fn fullness(&self) -> (Tokens, bool) {
        (self.charges.iter().map(|charge| charge.usage).sum::<Usage>().total(), self.has_extras)
    }

    /// What it saved stays as it was.
    pub(super) fn take_figures(&mut self, mut fuller: Self) {
        for (new, old) in fuller.charges.iter_mut().zip(&self.charges) {
            *new = Charge { model: new.model.clone(), usage: new.usage, cost: new.cost, ..old.clone() };
        }
        (self.prompt, self.charges, self.has_extras) = (fuller.prompt, fuller.charges, fuller.has_extras);
    }

    /// Sub-agents that start side by side can have prompts of one size, so the nearest in all is taken.
    pub(super) fn distance(&self, other: &Self) -> (u64, SignedDuration) {
        (self.fullness().0.0.abs_diff(other.fullness().0.0), self.at.duration_since(other.at).abs())
    }
}

impl Told {
    pub(super) fn entries(&self) -> Vec<Entry> {
        let Self { read, metered, .. } = self;
        let Some(metered) = metered else {
            return read.charges.iter().map(|charge| charge.entry(&read.origin)).collect();
        };
        let origin = Origin { run: None, at: read.origin.at, ..metered.origin.clone() };
        let excess = |(line, charge): (usize, &Charge)| {
            let booked =
                metered.charges.get(line).cloned().unwrap_or(Charge { cost: Some(Usd::ZERO), ..Charge::default() });
            let mut entry = Charge { model: charge.model.clone(), ..Charge::default() }.entry(&origin);
            let [whole, part] = [charge, &booked].map(|charge| Sum::single(charge.usage, charge.cost));
            entry.label.model = Some(booked.model).filter(|model| !model.is_empty()).unwrap_or(entry.label.model);
            entry.sum = if read.fullness() > metered.fullness() { whole - part } else { Sum::default() };
            Entry { duplicate: true, ..entry }
        };
        read.charges.iter().enumerate().map(excess).collect()
    }
}
