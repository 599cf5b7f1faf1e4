//! A project's running totals, which reports read in place of its entries.
//!
//! A booking changes one small open [`Sheet`], in the batch that holds its entry. When that fills, it is merged into
//! the stored sheets of about its own size. So a booking writes little, and a report reads few sheets. The totals
//! follow from the entries, and are made again from them if they are missing, unreadable or of another format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::sheet::Sheet;
use super::{Count, Entry, Ledger, State, Sum};
use crate::store::{Batch, Key, StoreError};

pub(super) const COUNT: &str = "count";
const FORMAT: u32 = 3;
const OPEN: &str = "open";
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

/// A sheet with these entries added: its number of rows, and packed. It names no project, machine or person.
fn with_entries(sheet: Sheet<'_>, entries: &[Entry]) -> (usize, Arc<[u8]>) {
    let days: Vec<_> = entries.iter().map(|entry| entry.label.day.to_string()).collect();
    let rows = entries.iter().zip(&days).map(|(entry @ Entry { label: it, .. }, day)| {
        (["", &it.agent, &it.model, &it.phase, &it.session, &it.unit, &it.branch, "", "", day], entry.whole())
    });
    let sheet = Sheet::of(sheet.into_rows().chain(rows));
    (sheet.rows.len(), sheet.pack())
}

impl State {
    /// Sheets are packed, and not JSON.
    fn sheet_key(&self, name: impl ToString) -> Key {
        self.keys.table("sheet").with(name.to_string())
    }

    pub(super) fn load_totals(&mut self) -> Result<(), StoreError> {
        self.open_sheet = self.store.get_bytes(&self.sheet_key(OPEN))?.unwrap_or_default();
        let is_sound = self.account.totals.format == FORMAT && Sheet::unpack(&self.open_sheet).is_ok();
        if is_sound { Ok(()) } else { self.recount() }
    }

    /// Adds entries to the totals, and to the count against ceilings.
    pub(super) fn add_to_totals(&mut self, batch: &mut Batch, entries: &[Entry]) {
        self.set_open_sheet(batch, with_entries(Sheet::unpack(&self.open_sheet).unwrap_or_default(), entries));
        self.account.totals.sum += entries.iter().map(Entry::whole).sum();
        let mut shares = self.pool.lock();
        let count = &mut shares.of(self.keys.project()).count;
        self.count(count, entries);
        count.save(batch, &self.keys.table(COUNT));
    }

    fn count(&self, count: &mut Count, entries: &[Entry]) {
        entries
            .iter()
            .filter(|entry| self.account.counts(entry))
            .for_each(|it| count.add(it.at, it.against_ceilings()));
    }

    /// Puts another count in the place of the project's.
    pub(super) fn set_count(&self, batch: &mut Batch, mut count: Count) -> Result<(), StoreError> {
        self.store.clear(batch, &self.keys.table(COUNT))?;
        count.save(batch, &self.keys.table(COUNT));
        self.pool.lock().of(self.keys.project()).count = count;
        Ok(())
    }

    fn set_open_sheet(&mut self, batch: &mut Batch, sheet: (usize, Arc<[u8]>)) {
        (self.account.totals.open_rows, self.open_sheet) = sheet;
        batch.put_bytes(self.sheet_key(OPEN), Arc::clone(&self.open_sheet));
    }

    /// Puts these in the place of the stored sheets from `first` on, and of the open one.
    fn replace_sheets(&mut self, batch: &mut Batch, first: usize, sheets: Vec<(usize, Arc<[u8]>)>) {
        (first..self.account.totals.sheets.len()).for_each(|index| _ = batch.delete(self.sheet_key(index)));
        self.account.totals.sheets.splice(first.., sheets.iter().map(|(rows, _)| *rows));
        (first..).zip(sheets).for_each(|(index, (_, packed))| _ = batch.put_bytes(self.sheet_key(index), packed));
        self.set_open_sheet(batch, (0, Sheet::default().pack()));
        self.save_account(batch);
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
        self.replace_sheets(batch, first, vec![(merged.rows.len(), merged.pack())]);
        Ok(())
    }

    /// The stored sheets from this one on, and the open one. One that is missing is empty, which does not unpack.
    fn sheets_from(&self, first: usize) -> Result<Vec<Arc<[u8]>>, StoreError> {
        let stored = (first..self.account.totals.sheets.len()).map(|at| self.store.get_bytes(&self.sheet_key(at)));
        stored.map(|sheet| Ok(sheet?.unwrap_or_default())).chain([Ok(Arc::clone(&self.open_sheet))]).collect()
    }

    /// Makes the totals, and the count against the ceiling, from the entries.
    fn recount(&mut self) -> Result<(), StoreError> {
        let (store, mut batch) = (Arc::clone(&self.store), Batch::default());
        if self.account.totals.format < FORMAT {
            self.upgrade_sessions(&mut batch)?;
        }
        let (mut sum, mut sheets, mut count) = (Sum::default(), Vec::new(), Count::default());
        let mut entries = store.scan::<Entry>(&self.keys.entries()).map(|row| row.map(|(_, entry)| entry)).peekable();
        while entries.peek().is_some() {
            let some = entries.by_ref().take(FULL_ROWS).collect::<Result<Vec<_>, _>>()?;
            sum += some.iter().map(Entry::whole).sum();
            self.count(&mut count, &some);
            sheets.push(with_entries(Sheet::default(), &some));
        }
        self.set_count(&mut batch, count)?;
        (self.account.totals.format, self.account.totals.sum) = (FORMAT, sum);
        self.replace_sheets(&mut batch, 0, sheets);
        drop(store.commit(batch));
        Ok(())
    }
}

impl Ledger {
    /// Shows each sheet as it was at one moment. Calls wait only while those that can still change are read.
    pub(super) fn each_sheet(&self, mut show: impl FnMut(Sheet<'_>)) -> Result<(), StoreError> {
        let state = self.lock()?;
        let full = state.account.totals.sheets.iter().rposition(|rows| *rows >= FULL_ROWS).map_or(0, |at| at + 1);
        let (keys, rest): (Vec<_>, _) = ((0..full).map(|at| state.sheet_key(at)).collect(), state.sheets_from(full)?);
        drop(state);
        let full = keys.iter().map(|key| Ok(self.store.get_bytes(key)?.unwrap_or_default()));
        for packed in full.chain(rest.into_iter().map(Ok::<_, StoreError>)) {
            match Sheet::unpack(&packed?) {
                Ok(sheet) => show(sheet),
                Err(damage) => return self.lock()?.recount().and(Err(damage)),
            }
        }
        Ok(())
    }
}
