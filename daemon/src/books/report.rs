//! Summing the ledger for `report`.

use std::cmp::Reverse;
use std::collections::HashMap;

use forge_api::v1::{Report, Spend, TokenCounts};
use forge_models::{Tokens, Usage, Usd};

use super::{Books, Entry};
use crate::store::StoreError;

const MAX_ROWS: usize = 1000;

#[derive(Default)]
struct Groups(HashMap<String, Box<Entry>>);

impl Groups {
    fn add(&mut self, name: String, entry: &Entry) {
        self.0.entry(name).or_default().add(entry);
    }

    fn by_name(self) -> Vec<Spend> {
        let mut rows: Vec<_> = self.0.into_iter().collect();
        rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        rows.into_iter().map(|(name, sum)| spend(name, &sum)).collect()
    }

    fn dearest_first(self) -> Vec<Spend> {
        let mut rows: Vec<_> = self.0.into_iter().collect();
        rows.sort_unstable_by(|a, b| (Reverse(a.1.cost), &a.0).cmp(&(Reverse(b.1.cost), &b.0)));
        if rows.len() > MAX_ROWS {
            let mut others = Box::<Entry>::default();
            rows.drain(MAX_ROWS..).for_each(|(_, sum)| others.add(&sum));
            rows.push(("(others)".into(), others));
        }
        rows.into_iter().map(|(name, sum)| spend(name, &sum)).collect()
    }
}

/// Reads every entry, so it belongs on a blocking thread.
pub fn report(books: &Books, session: Option<&str>) -> Result<Report, StoreError> {
    let project = books.lock()?.account.path.clone();
    let (mut total, mut earlier) = (Entry::default(), Usd::ZERO);
    let [mut days, mut models, mut phases, mut units, mut sessions] = <[Groups; 5]>::default();
    for row in books.store.scan::<Entry>(&books.keys.entries()) {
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
        total: Some(spend(String::new(), &total)),
        earlier_usd: earlier.dollars(),
        by_day: days.by_name(),
        by_model: models.dearest_first(),
        by_phase: phases.dearest_first(),
        by_unit: units.dearest_first(),
        by_session: sessions.dearest_first(),
    })
}

fn spend(name: String, sum: &Entry) -> Spend {
    Spend {
        name,
        cost_usd: sum.priced_cost().map(Usd::dollars),
        estimated_usd: sum.estimated.dollars(),
        saved_usd: sum.saved.dollars(),
        tokens: Some(token_counts(&sum.usage)),
        unpriced_tokens: sum.unpriced.0,
        cache_hit_rate: sum.usage.cache_hit_rate(),
        calls: sum.calls,
    }
}

pub fn token_counts(usage: &Usage) -> TokenCounts {
    TokenCounts {
        input: usage.input.0,
        cache_read: usage.cache_read.0,
        cache_write: usage.cache_write_short.0,
        cache_write_long: usage.cache_write_long.0,
        output: usage.output.0,
    }
}

pub fn usage(counts: &TokenCounts) -> Usage {
    Usage {
        input: Tokens(counts.input),
        cache_read: Tokens(counts.cache_read),
        cache_write_short: Tokens(counts.cache_write),
        cache_write_long: Tokens(counts.cache_write_long),
        output: Tokens(counts.output),
    }
}
