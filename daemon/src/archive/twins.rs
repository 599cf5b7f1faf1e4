//! Finding the other projects that hold an export's entries already, as the folder that it was made in does.

use crate::ledger::{Entry, Ledger};
use crate::store::StoreError;

/// Of each batch of entries, every ledger is asked for about this many.
const SAMPLES: usize = 4;

/// The same entry, as a ledger has it. An id is a time, which alone could be another entry's.
pub fn copy_in(ledger: &Ledger, id: &str, entry: &Entry) -> Result<Option<Entry>, StoreError> {
    let held: Option<Entry> = ledger.store.get(&ledger.keys.entries().with(id))?;
    Ok(held.filter(|held| held.at == entry.at && held.label == entry.label && held.at.as_second() != 0))
}

pub fn holds_some(ledger: &Ledger, entries: &[(String, Entry)]) -> Result<bool, StoreError> {
    let mut samples = entries.iter().step_by(entries.len().div_ceil(SAMPLES).max(1)).chain(entries.last());
    samples.try_fold(false, |holds, (id, entry)| Ok(holds || copy_in(ledger, id, entry)?.is_some()))
}
