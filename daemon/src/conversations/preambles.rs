//! What the tools and instructions that begin each call have cost. [`Preambles`] books it, and adds up a [`Week`].

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use forge_context::{PreamblePart, Source, cost_of_first};
use forge_models::{Model, Tokens, Usage, Usd};
use jiff::ToSpan;
use jiff::civil::Date;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::clock;
use crate::store::{Batch, Row, Store, StoreError, Table};

const WEEK_DAYS: i32 = 7;
const KEPT: Duration = Duration::from_hours(24 * (WEEK_DAYS as u64 + 1));
const ROWS_IN_MEMORY: usize = 256;
const STORED_ROWS: usize = 20_000;

/// One project's calls of one day that began alike. It is written at every call, so the parts are stored apart.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Spend {
    day: Date,
    calls: u64,
    cost: Option<Usd>,
    /// The numbers of the parts that are tools which have been called.
    called: BTreeSet<usize>,
}

/// One part of a preamble, or several together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Item {
    /// In the latest call that had it.
    pub tokens: Tokens,
    /// `None` if no priced call of the week had it.
    pub cost: Option<Usd>,
    pub called: bool,
}

/// A project's last seven days, today included.
#[derive(Default)]
pub struct Week {
    pub calls: u64,
    pub items: BTreeMap<Source, Item>,
}

pub struct Preambles {
    /// By project, day and the hash of the parts.
    spends: Table<Spend>,
    /// By their hash, with the model's count of each.
    parts: Table<Vec<(Source, Tokens)>>,
    booking: Mutex<()>,
    store: Arc<Store>,
}

impl Preambles {
    pub fn new(store: &Arc<Store>) -> Self {
        Self {
            spends: Table::new(store, "preamble-spend", ROWS_IN_MEMORY, STORED_ROWS).expiring(KEPT),
            parts: Table::new(store, "preamble-parts", 1, STORED_ROWS).expiring(KEPT),
            booking: Mutex::default(),
            store: Arc::clone(store),
        }
    }

    /// Adds a call that began with `preamble` and was billed `usage`.
    pub fn book(&self, batch: &mut Batch, project: &str, preamble: &[PreamblePart], model: &Model, usage: &Usage) {
        if preamble.is_empty() {
            return;
        }
        let sized = || preamble.iter().map(|part| (&part.source, part.tokens.times(model.token_ratio)));
        let mut hasher = DefaultHasher::new();
        sized().for_each(|(source, tokens)| (source, tokens.0).hash(&mut hasher));
        let (day, hash) = (clock::today(), format!("{:016x}", hasher.finish()));
        let key = self.spends.key([project, &day.to_string(), &hash]);
        let cost = model.price.map(|price| cost_of_first(sized().map(|(_, tokens)| tokens).sum(), &price, usage));

        let _booking = self.booking.lock();
        let mut spend = self.spends.get(&key).map(|row| row.value.clone()).unwrap_or_else(|| {
            let parts = sized().map(|(source, tokens)| (source.clone(), tokens)).collect();
            self.parts.put(batch, self.parts.key([hash.as_str()]), parts);
            Spend { day, ..Spend::default() }
        });
        (spend.calls, spend.cost) = (spend.calls + 1, plus(spend.cost, cost));
        spend.called.extend((0..preamble.len()).filter(|number| preamble[*number].called));
        self.spends.put(batch, key, spend);
    }

    /// It blocks.
    pub fn week(&self, project: &str) -> Result<Week, StoreError> {
        let mut rows = self.store.scan::<Row<Spend>>(&self.spends.key([project])).collect::<Result<Vec<_>, _>>()?;
        let (before, mut week) = (clock::today().saturating_sub(WEEK_DAYS.days()), Week::default());
        rows.sort_by_key(|(_, row)| row.written);
        for (key, Row { value: spend, .. }) in rows.into_iter().filter(|(_, row)| row.value.day > before) {
            let Some(parts) = self.parts.get(&self.parts.key([key.last_part()])) else { continue };
            let whole = parts.value.iter().map(|(_, tokens)| tokens.as_f64()).sum::<f64>().max(1.0);
            week.calls += spend.calls;
            for (number, (source, tokens)) in parts.value.iter().enumerate() {
                let item = week.items.entry(source.clone()).or_default();
                let cost = plus(item.cost, spend.cost.map(|cost| cost.times(tokens.as_f64() / whole)));
                *item = Item { tokens: *tokens, cost, called: item.called || spend.called.contains(&number) };
            }
        }
        Ok(week)
    }
}

impl Item {
    pub fn and(self, other: Self) -> Self {
        Self {
            tokens: self.tokens + other.tokens,
            cost: plus(self.cost, other.cost),
            called: self.called || other.called,
        }
    }
}

impl Week {
    /// Only the parts of one request's preamble, at its sizes.
    pub fn narrowed_to(self, preamble: &[PreamblePart], model: &Model) -> Self {
        let item = |part: &PreamblePart| {
            let own = Item { tokens: part.tokens.times(model.token_ratio), cost: None, called: part.called };
            let week = Item { tokens: Tokens::ZERO, ..self.items.get(&part.source).copied().unwrap_or_default() };
            (part.source.clone(), own.and(week))
        };
        Self { items: preamble.iter().map(item).collect(), calls: self.calls }
    }
}

fn plus(one: Option<Usd>, other: Option<Usd>) -> Option<Usd> {
    one.into_iter().chain(other).reduce(|sum, cost| sum + cost)
}
