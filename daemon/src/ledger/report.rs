//! Summing the ledger for `report`.

use std::cmp::Reverse;
use std::collections::HashMap;

use forge_models::Usd;

use super::{Entry, Ledger};
use crate::store::StoreError;

const MAX_ROWS: usize = 1000;

/// Sums of entries, each with the name of its group.
type Rows = Vec<(String, Box<Entry>)>;

pub struct Report {
    pub project: String,
    pub total: Entry,
    /// Spent before Forge first saw the project.
    pub earlier: Usd,
    pub by_day: Rows,
    pub by_model: Rows,
    pub by_phase: Rows,
    pub by_unit: Rows,
    pub by_session: Rows,
}

#[derive(Default)]
struct Groups(HashMap<String, Box<Entry>>);

impl Groups {
    fn add(&mut self, name: String, entry: &Entry) {
        self.0.entry(name).or_default().add(entry);
    }

    fn by_name(self) -> Rows {
        let mut rows: Vec<_> = self.0.into_iter().collect();
        rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        rows
    }

    fn dearest_first(self) -> Rows {
        let mut rows: Vec<_> = self.0.into_iter().collect();
        rows.sort_unstable_by(|a, b| (Reverse(a.1.cost), &a.0).cmp(&(Reverse(b.1.cost), &b.0)));
        if rows.len() > MAX_ROWS {
            let mut others = Box::<Entry>::default();
            rows.drain(MAX_ROWS..).for_each(|(_, sum)| others.add(&sum));
            rows.push(("(others)".into(), others));
        }
        rows
    }
}

impl Ledger {
    /// Reads every entry, so it belongs on a blocking thread.
    pub fn report(&self, session: Option<&str>) -> Result<Report, StoreError> {
        let project = self.lock()?.account.path.clone();
        let (mut total, mut earlier) = (Entry::default(), Usd::ZERO);
        let [mut days, mut models, mut phases, mut units, mut sessions] = <[Groups; 5]>::default();
        for row in self.store.scan::<Entry>(&self.keys.entries()) {
            let (_, mut entry) = row?;
            if entry.duplicate || session.is_some_and(|session| session != entry.label.session) {
                continue;
            }
            let label = std::mem::take(&mut entry.label);
            total.add(&entry);
            if entry.earlier {
                earlier += entry.cost;
            }
            days.add(label.day.to_string(), &entry);
            models.add(label.model, &entry);
            phases.add(label.phase, &entry);
            units.add(label.unit, &entry);
            sessions.add(label.session, &entry);
        }
        Ok(Report {
            project,
            total,
            earlier,
            by_day: days.by_name(),
            by_model: models.dearest_first(),
            by_phase: phases.dearest_first(),
            by_unit: units.dearest_first(),
            by_session: sessions.dearest_first(),
        })
    }
}
