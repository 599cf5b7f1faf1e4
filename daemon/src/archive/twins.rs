//! Finding the other projects that hold an export's entries already, as the folder that it was made in does.

use std::sync::Arc;

use super::document::Record;
use crate::ledger::{Entry, Ledger};
use crate::store::StoreError;

/// Of each batch of entries, every ledger is asked for about this many.
const SAMPLES: usize = 4;

#[derive(Default)]
pub struct Twins(Vec<Arc<Ledger>>);

impl Twins {
    /// The same entry, as a ledger has it. An id is a time, which alone could be another entry's.
    pub fn copy_in(ledger: &Ledger, id: &str, entry: &Entry) -> Result<Option<Entry>, StoreError> {
        let held: Option<Entry> = ledger.store.get(&ledger.keys.entries().with(id))?;
        Ok(held.filter(|held| held.at == entry.at && held.label == entry.label && held.at.as_second() != 0))
    }

    /// Returns those that are new.
    pub fn find(
        &mut self,
        all: &[Arc<Ledger>],
        own: &Arc<Ledger>,
        records: &[Record],
    ) -> Result<&[Arc<Ledger>], StoreError> {
        let entries: Vec<_> = (records.iter())
            .filter_map(|record| if let Record::Entry { id, entry } = record { Some((id, entry)) } else { None })
            .collect();
        let known = self.0.len();
        for (id, entry) in entries.iter().step_by(entries.len().div_ceil(SAMPLES).max(1)).chain(entries.last()) {
            for ledger in all {
                let is_new = !self.0.iter().chain([own]).any(|known| Arc::ptr_eq(known, ledger));
                if is_new && Self::copy_in(ledger, id, entry)?.is_some() {
                    self.0.push(Arc::clone(ledger));
                }
            }
        }
        Ok(&self.0[known..])
    }

    pub fn ledgers(&self) -> Vec<Arc<Ledger>> {
        self.0.clone()
    }
}
