//! Booking the units in a project's `.sf/metrics.json`.

use std::collections::HashMap;

use forge_config::Budget;
use forge_models::Catalog;
use forge_sf::Unit;
use forge_sf::metrics::MetricsUnit;
use jiff::{SignedDuration, Timestamp};

use crate::clock;
use crate::ledger::{Account, Claims, Entry, Label, Ledger, State, UnitRecord};
use crate::store::{Batch, StoreError};

/// How far the harness's times for a unit may lie from Forge's own for the same run.
const SLACK: SignedDuration = SignedDuration::from_mins(5);
/// The file's times are in whole milliseconds.
const CLOCK_GRAIN: SignedDuration = SignedDuration::from_millis(1);
/// How many units are booked before other calls get the lock.
const UNITS_AT_ONCE: usize = 1000;

/// A unit of the file that is new or has grown.
struct Row<'a> {
    metrics: &'a MetricsUnit,
    unit: Option<Unit>,
    id: String,
    old: Option<Entry>,
    new: Entry,
}

/// Books each unit once, at its highest cost. Returns false if some must wait for an open run to finish.
pub fn import(ledger: &Ledger, units: &[MetricsUnit], catalog: &Catalog, budget: &Budget) -> Result<bool, StoreError> {
    let mut complete = true;
    for units in units.chunks(UNITS_AT_ONCE) {
        let (mut state, mut batch, mut rows) = (ledger.lock_to_change()?, Batch::default(), Vec::new());
        for metrics in units {
            match row(ledger, &state.account, metrics, catalog)? {
                Some(row) if is_running(&state, &row, clock::now()) => complete = false,
                row => rows.extend(row),
            }
        }
        pair_with_runs(ledger, &mut rows, &mut batch)?;
        pair_with_calls(&state, &mut rows, catalog, &mut batch)?;
        ledger.alerting(&mut state, budget, |state| {
            state.rebook_all(&mut batch, rows.iter().map(|row| (row.id.as_str(), row.old.as_ref(), Some(&row.new))));
        });
        let written = ledger.store.commit(batch);
        drop(state);
        written.wait()?;
    }
    Ok(complete)
}

fn row<'a>(
    ledger: &Ledger,
    account: &Account,
    metrics: &'a MetricsUnit,
    catalog: &Catalog,
) -> Result<Option<Row<'a>>, StoreError> {
    let (id, unit) = (entry_id(metrics), Unit::parse(&metrics.kind, Some(&metrics.id)).ok());
    let old: Option<Entry> = ledger.store.get(&ledger.keys.entries().with(&id))?;
    let mut new = entry(metrics, unit.as_ref(), catalog);
    new.written_off = account.was_reset_since(new.at, clock::now());
    match &old {
        None => new.earlier = metrics.started_at < account.first_seen - CLOCK_GRAIN,
        // A worktree or a branch can hold an older copy of the file.
        Some(old)
            if old.duplicate || (new.sum.cost, new.sum.usage.total()) <= (old.sum.cost, old.sum.usage.total()) =>
        {
            return Ok(None);
        }
        Some(old) => {
            new.earlier = old.earlier;
            new.carried = if account.counts(old) { old.carried } else { old.sum.cost };
        }
    }
    Ok(Some(Row { metrics, unit, id, old, new }))
}

/// Marks the rows that a run has booked already. Each run stands for one row: the one that began nearest to it.
fn pair_with_runs(ledger: &Ledger, rows: &mut [Row<'_>], batch: &mut Batch) -> Result<(), StoreError> {
    let (mut records, mut pairs) = (HashMap::new(), Vec::new());
    for (index, row) in rows.iter().enumerate() {
        let Some(unit) = &row.unit else { continue };
        let Some(record) = ledger.store.get::<UnitRecord>(&ledger.keys.unit(unit))? else { continue };
        for span in record.booked.iter().filter(|span| overlaps(row.metrics, **span)) {
            pairs.push((row.metrics.started_at.duration_since(span.0).abs(), index, *span, unit.clone()));
        }
        records.insert(unit.clone(), record);
    }
    pairs.sort();
    for (_, index, span, unit) in pairs {
        if let Some(record) = records.get_mut(&unit).filter(|record| record.booked.contains(&span))
            && !rows[index].new.duplicate
        {
            record.booked.retain(|other| *other != span);
            batch.put(ledger.keys.unit(&unit), record);
            rows[index].new = Entry { at: span.0, duplicate: true, ..Entry::default() };
        }
    }
    Ok(())
}

/// Marks the rows whose calls went through the gateway outside any run.
fn pair_with_calls(
    state: &State,
    rows: &mut [Row<'_>],
    catalog: &Catalog,
    batch: &mut Batch,
) -> Result<(), StoreError> {
    let mut claims = Claims::default();
    for Row { new, metrics, .. } in rows.iter_mut().filter(|row| !row.new.duplicate) {
        let could_be_metered = new.at >= state.account.first_seen - SLACK;
        if could_be_metered && claims.claim(state, new, metrics.started_at, catalog)? {
            *new = Entry { at: new.at, duplicate: true, ..Entry::default() };
        }
    }
    claims.save(batch);
    Ok(())
}

fn entry_id(unit: &MetricsUnit) -> String {
    let digest = blake3::hash(format!("{}\0{}", unit.kind, unit.id).as_bytes()).to_hex();
    format!("sf-{}-{}", unit.started_at.as_millisecond(), &digest[..16])
}

fn is_running(state: &State, row: &Row<'_>, now: Timestamp) -> bool {
    let mut runs = state.open_runs.values().filter(|run| Some(&run.unit) == row.unit.as_ref() && run.lease_until > now);
    runs.any(|run| overlaps(row.metrics, (run.started_at, now)))
}

fn overlaps(unit: &MetricsUnit, (from, to): (Timestamp, Timestamp)) -> bool {
    unit.started_at.duration_since(to) <= SLACK && from.duration_since(unit.finished_at) <= SLACK
}

fn entry(metrics: &MetricsUnit, unit: Option<&Unit>, catalog: &Catalog) -> Entry {
    let (at, model) = (metrics.finished_at, metrics.model.as_deref().unwrap_or_default());
    let mut label = Label::new(clock::day_of(at), "", model);
    if let Some(unit) = unit {
        label.set_unit(unit);
    }
    let cost = metrics.cost.or_else(|| Some(catalog.model(model).price?.base_cost(&metrics.usage)));
    Entry::single(at, label, metrics.usage, cost)
}
