//! What the one that exchanges tells the ledger. Those that return a result block.

use std::collections::HashMap;
use std::time::Instant;

use jiff::Timestamp;

use super::{Change, Known, Lease, Link, Others, Shared, count_keys, line, totals};
use crate::clock;
use crate::ledger::count::quarter_of;
use crate::ledger::{Count, Ledgers, Sum};
use crate::store::{Batch, Key, StoreError};

/// What one exchange brought.
#[derive(Default)]
pub struct Heard {
    pub known: Known,
    /// By scope, the quarters of an hour whose spend has changed. `None` is all time.
    pub counts: Vec<(String, Option<Timestamp>, Sum)>,
    pub others: HashMap<String, Others>,
    /// What the exchange delivered, by the project's key.
    pub sent: Vec<(String, Key, Change)>,
    pub batch: Batch,
}

impl Ledgers {
    pub fn link(&self) -> Option<Link> {
        self.pool.lock().shared.link()
    }

    /// Ends when a call wants an exchange.
    pub async fn wanted(&self) {
        self.pool.wanted.notified().await;
    }

    pub fn want(&self) {
        self.pool.wanted.notify_one();
    }

    /// Notes that an exchange begins.
    pub fn asking(&self, machine: &str) {
        let mut shares = self.pool.lock();
        let link = shares.shared.link.get_or_insert_default();
        link.asked.get_or_insert_with(Instant::now);
        machine.clone_into(&mut link.machine);
    }

    /// Notes how it ended, and lets the calls that waited for it look again.
    pub fn answered(&self, failure: Option<String>) {
        let shared = &mut self.pool.lock().shared;
        if failure.is_some() {
            shared.leases.values_mut().for_each(Lease::lapse);
        }
        if let Some(link) = &mut shared.link {
            (link.failure, link.asked, link.has_tried) = (failure, None, true);
        }
        self.pool.turn.notify_waiters();
    }

    pub fn known(&self) -> Result<Option<Known>, StoreError> {
        let shared = &mut self.pool.lock().shared;
        shared.load(&self.store)?;
        Ok(shared.known.clone())
    }

    /// Forgets all that was heard. With a person, it starts afresh as theirs. With none, this machine leaves.
    pub fn forget(&self, person: Option<&str>) -> Result<(), StoreError> {
        let (_alone, mut batch) = (self.pool.hearing.write(), Batch::default());
        totals::forget(&self.store, &mut batch)?;
        let mut shares = self.pool.lock();
        shares.shared.load(&self.store)?;
        let old = std::mem::take(&mut shares.shared);
        for (scope, old) in &old.counts {
            let mut none = Count::default();
            none.replaces(old);
            none.save(&count_keys(scope), &mut batch);
            batch.delete(count_keys(scope).counted());
        }
        let known = person.map(|person| Known { person: person.into(), ..Known::default() });
        batch.put(Known::key(), &known);
        let (link, unsent) = if known.is_some() { (old.link, old.unsent) } else { Default::default() };
        shares.shared = Shared { is_loaded: true, known, link, unsent, ..Shared::default() };
        drop(shares);
        if person.is_none() {
            // A change that is being made has been queued once its ledger can be locked.
            self.all()?.iter().for_each(|ledger| drop(ledger.lock()));
            for row in self.store.scan::<serde::de::IgnoredAny>(&line::journal()) {
                batch.delete(row?.0);
            }
            batch.delete(Known::key());
        }
        self.store.commit(batch).wait()
    }

    /// Takes in what an exchange brought, all at once, and sends the alerts that it sets off.
    pub fn hear(&self, Heard { known, counts, mut others, sent, mut batch }: Heard) -> Result<(), StoreError> {
        let now = clock::now();
        let before = self.known()?.unwrap_or_default();
        let is_news = !(counts.is_empty() && sent.is_empty())
            || (&before.rules, &before.projects) != (&known.rules, &known.projects);
        // Hearing nothing new is written down once in each quarter of an hour.
        let is_due = before.heard_at.map(quarter_of) != known.heard_at.map(quarter_of);
        let apply = || {
            let (_alone, mut shares) = (self.pool.hearing.write(), self.pool.lock());
            let shared = &mut shares.shared;
            for scope in known.rules.keys().filter(|scope| !before.rules.contains_key(*scope)) {
                shared.counts.entry(scope.clone()).or_default();
            }
            for (scope, quarter, sum) in &counts {
                shared.counts.entry(scope.clone()).or_default().set(*quarter, *sum, now);
            }
            for (scope, count) in
                shared.counts.iter_mut().filter(|(scope, _)| counts.iter().any(|new| new.0 == **scope))
            {
                count.save(&count_keys(scope), &mut batch);
            }
            for (project, key, change) in sent {
                let unsent = shared.unsent.entry(project).or_default();
                change.counted().for_each(|(at, sum)| unsent.add(at, Sum::default() - sum, now));
                batch.delete(key);
            }
            for scope in known.rules.keys() {
                shared.leases.entry(scope.clone()).or_default().renew(others.remove(scope).unwrap_or_default());
            }
            if is_news || is_due || !batch.is_empty() {
                batch.put(Known::key(), &known);
                drop(self.store.commit(batch));
            }
            shared.known = Some(known);
        };
        // What was reached before this machine joined is no alert.
        if is_news && before.seq > 0 {
            self.alerting_all(apply)
        } else {
            apply()
        }
        Ok(())
    }
}
