//! A project's running totals, which reports read in place of its entries.
//!
//! A booking changes one small open [`Sheet`], in the batch that holds its entry. When that fills, it is merged into
//! the stored sheets of about its own size. So a booking writes little, and a report reads few sheets. The totals
//! follow from the entries, and are made again from them if they are missing, unreadable or of another format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::sheet::{COLUMNS, Sheet};
use super::{Count, Entry, Ledger, State, Sum};
use crate::clock;
use crate::store::{Batch, StoreError};

const FORMAT: u32 = 2;
const OPEN_ROWS: usize = 8;
/// A sheet of this many rows never changes again.
const FULL_ROWS: usize = 16_384;

/// What an account says of its totals.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    format: u32,
    /// Of the whole project.
    pub sum: Sum,
    /// The rows in each stored sheet.
    sheets: Vec<usize>,
    open_rows: usize,
}

impl Totals {
    fn new() -> Self {
        Self { format: FORMAT, ..Self::default() }
    }
}

fn names<'a>(entry: &'a Entry, day: &'a str) -> [&'a str; COLUMNS] {
    let label = &entry.label;
    [day, &label.agent, &label.model, &label.phase, &label.unit, &label.session, &label.branch]
}

/// The rows of a sheet with these sums added, each under its entry's names: how many, and packed.
fn with_changes(sheet: Sheet<'_>, changes: &[(&Entry, Sum)]) -> (usize, Vec<u8>) {
    let days: Vec<_> = changes.iter().map(|(entry, _)| entry.label.day.to_string()).collect();
    let changes = changes.iter().zip(&days).map(|((entry, sum), day)| (names(entry, day), *sum));
    let sheet = Sheet::of(sheet.into_rows().chain(changes));
    (sheet.rows.len(), sheet.pack())
}

impl State {
    pub(super) fn load_totals(&mut self) -> Result<(), StoreError> {
        let open = self.store.get_bytes(&self.keys.open_sheet())?;
        match open.filter(|open| self.account.totals.format == FORMAT && Sheet::unpack(open).is_ok()) {
            Some(open) => self.open_sheet = open,
            None => self.recount()?,
        }
        Ok(())
    }

    pub(super) fn add_to_totals(&mut self, batch: &mut Batch, changes: &[(&Entry, Sum)]) {
        changes.iter().for_each(|(_, sum)| self.account.totals.sum += *sum);
        let (rows, packed) = with_changes(Sheet::unpack(&self.open_sheet).unwrap_or_default(), changes);
        self.set_open_sheet(batch, rows, packed);
    }

    fn set_open_sheet(&mut self, batch: &mut Batch, rows: usize, packed: Vec<u8>) {
        (self.account.totals.open_rows, self.open_sheet) = (rows, packed.into());
        batch.put_bytes(self.keys.open_sheet(), Arc::clone(&self.open_sheet));
    }

    /// Stores the open sheet if it is full. It reads the store, so every earlier batch must have been committed.
    pub(super) fn turn_sheet(&mut self, batch: &mut Batch) -> Result<(), StoreError> {
        let Totals { sheets, open_rows, .. } = &self.account.totals;
        if *open_rows < OPEN_ROWS {
            return Ok(());
        }
        let (mut first, mut rows) = (sheets.len(), *open_rows);
        while first > 0 && sheets[first - 1] < FULL_ROWS.min(2 * rows) {
            first -= 1;
            rows += sheets[first];
        }
        let packed = self.sheets_from(first)?;
        let Ok(parts) = packed.iter().map(|bytes| Sheet::unpack(bytes)).collect::<Result<Vec<_>, _>>() else {
            return self.recount();
        };
        let merged = Sheet::of(parts.into_iter().flat_map(Sheet::into_rows));
        for index in first + 1..sheets.len() {
            batch.delete(self.keys.sheet(index));
        }
        batch.put_bytes(self.keys.sheet(first), merged.pack().into());
        self.account.totals.sheets.splice(first.., [merged.rows.len()]);
        self.set_open_sheet(batch, 0, Sheet::default().pack());
        self.save_account(batch);
        Ok(())
    }

    /// The stored sheets from this one on, and the open one. One that is missing is empty, which does not unpack.
    fn sheets_from(&self, first: usize) -> Result<Vec<Arc<[u8]>>, StoreError> {
        let stored =
            (first..self.account.totals.sheets.len()).map(|index| self.store.get_bytes(&self.keys.sheet(index)));
        stored.map(|sheet| Ok(sheet?.unwrap_or_default())).chain([Ok(Arc::clone(&self.open_sheet))]).collect()
    }

    /// Makes the totals, and the count against the ceiling, from the entries.
    pub(super) fn recount(&mut self) -> Result<(), StoreError> {
        let (store, now, mut batch) = (Arc::clone(&self.store), clock::now(), Batch::default());
        if self.account.totals.format < FORMAT {
            self.upgrade_sessions(&mut batch)?;
        }
        let (mut totals, mut count) = (Totals::new(), Count::default());
        let mut entries = store.scan::<Entry>(&self.keys.entries()).map(|row| row.map(|(_, entry)| entry)).peekable();
        while entries.peek().is_some() {
            let some = entries.by_ref().take(FULL_ROWS).collect::<Result<Vec<_>, _>>()?;
            let changes: Vec<_> = some.iter().map(|entry| (entry, entry.whole())).collect();
            for (entry, sum) in &changes {
                totals.sum += *sum;
                if self.account.counts(entry) {
                    count.add(entry.at, entry.against_ceilings(), now);
                }
            }
            let (rows, packed) = with_changes(Sheet::default(), &changes);
            batch.put_bytes(self.keys.sheet(totals.sheets.len()), packed.into());
            totals.sheets.push(rows);
        }
        for index in totals.sheets.len()..self.account.totals.sheets.len() {
            batch.delete(self.keys.sheet(index));
        }
        self.account.totals = totals;
        self.set_count(&mut batch, count);
        self.set_open_sheet(&mut batch, 0, Sheet::default().pack());
        self.save_account(&mut batch);
        drop(store.commit(batch));
        Ok(())
    }
}

impl Ledger {
    /// Shows each sheet as it was at one moment. Calls wait only while those that can still change are read.
    pub(super) fn each_sheet(&self, mut show: impl FnMut(&Sheet<'_>)) -> Result<(), StoreError> {
        let (full, rest) = {
            let state = self.lock()?;
            let full = state.account.totals.sheets.iter().rposition(|rows| *rows >= FULL_ROWS).map_or(0, |at| at + 1);
            (full, state.sheets_from(full)?)
        };
        let full = (0..full).map(|index| Ok(self.store.get_bytes(&self.keys.sheet(index))?.unwrap_or_default()));
        for packed in full.chain(rest.into_iter().map(Ok::<_, StoreError>)) {
            let packed = packed?;
            match Sheet::unpack(&packed) {
                Ok(sheet) => show(&sheet),
                Err(damage) => return self.lock()?.recount().and(Err(damage)),
            }
        }
        Ok(())
    }
}
