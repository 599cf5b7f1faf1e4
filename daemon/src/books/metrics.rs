//! Booking the units in a project's `.sf/metrics.json`.

use forge_models::{Catalog, Tokens, Usd};
use forge_project::Unit;
use forge_project::metrics::MetricsUnit;
use forge_project::preferences::Budget;
use jiff::{SignedDuration, Timestamp};

use super::{Books, Entry, Label, State, UnitRecord};
use crate::store::{Batch, StoreError};

/// How far the harness's times for a unit may lie from Forge's own for the same run.
const SLACK: SignedDuration = SignedDuration::from_mins(5);
/// How many units are booked before other calls get the lock.
const UNITS_AT_ONCE: usize = 1000;

impl Books {
    /// Books each unit once, at its latest cost. Returns false if some must wait for an open run to finish.
    pub fn import_metrics(
        &self,
        units: &[MetricsUnit],
        catalog: &Catalog,
        budget: &Budget,
    ) -> Result<bool, StoreError> {
        let mut complete = true;
        for units in units.chunks(UNITS_AT_ONCE) {
            let mut state = self.lock_to_change()?;
            let mut changes = Vec::new();
            for metrics in units {
                let id = entry_id(metrics);
                let old: Option<Entry> = self.store.get(&self.keys.entries().with(&id))?;
                let unit = Unit::parse(&metrics.kind, Some(&metrics.id)).ok();
                if let Some(unit) = unit.as_ref().filter(|_| old.is_none()) {
                    if is_running(&state, unit, metrics) {
                        complete = false;
                        continue;
                    }
                    let record: Option<UnitRecord> = self.store.get(&self.keys.unit(unit))?;
                    if record.is_some_and(|record| record.booked.iter().any(|span| overlaps(metrics, *span))) {
                        continue;
                    }
                }
                let mut new = entry(metrics, unit.as_ref(), catalog);
                new.earlier =
                    old.as_ref().map_or(metrics.started_at < state.account.first_seen - CLOCK_GRAIN, |old| old.earlier);
                new.written_off = old.as_ref().is_some_and(|old| old.written_off);
                if old.as_ref() != Some(&new) {
                    changes.push((id, old, new));
                }
            }
            let mut batch = Batch::default();
            self.alerting(&mut state, budget, |state| {
                for (id, old, new) in &changes {
                    state.rebook(&mut batch, id, old.as_ref(), Some(new));
                }
            });
            let written = self.store.commit(batch);
            drop(state);
            written.wait()?;
        }
        Ok(complete)
    }
}

/// The file's times are in whole milliseconds.
const CLOCK_GRAIN: SignedDuration = SignedDuration::from_millis(1);

fn entry_id(unit: &MetricsUnit) -> String {
    let digest = blake3::hash(format!("{}\0{}", unit.kind, unit.id).as_bytes()).to_hex();
    format!("sf-{}-{}", unit.started_at.as_millisecond(), &digest[..16])
}

fn is_running(state: &State, unit: &Unit, metrics: &MetricsUnit) -> bool {
    let now = Timestamp::now();
    state
        .open_runs
        .values()
        .any(|run| run.unit == *unit && run.lease_until > now && overlaps(metrics, (run.started_at, now)))
}

fn overlaps(unit: &MetricsUnit, (from, to): (Timestamp, Timestamp)) -> bool {
    unit.started_at.duration_since(to) <= SLACK
        && from.duration_since(unit.finished_at.unwrap_or(unit.started_at)) <= SLACK
}

fn entry(metrics: &MetricsUnit, unit: Option<&Unit>, catalog: &Catalog) -> Entry {
    let (at, model) = (metrics.finished_at.unwrap_or(metrics.started_at), metrics.model.as_deref().unwrap_or_default());
    let mut label = Label::new(at, "", model);
    if let Some(unit) = unit {
        label.set_unit(unit);
    }
    // A harness writes 0 for a model whose price it does not know.
    let recorded = metrics.cost.filter(|cost| *cost > Usd::ZERO || metrics.usage.total() == Tokens::ZERO);
    let cost = recorded.or_else(|| Some(catalog.model(model).price?.base_cost(&metrics.usage)));
    Entry::single(at, label, metrics.usage, cost)
}
