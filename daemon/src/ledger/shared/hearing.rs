//! What the one that exchanges tells the ledger. Those that return a result block.

use std::collections::HashMap;
use std::time::Instant;

use super::{Change, Known, Lease, Link, Others, Shared, count_rows, line, stored};
use crate::ledger::count::quarter_of;
use crate::ledger::pool::Shares;
use crate::ledger::{Ledgers, Sum};
use crate::store::{Batch, Key, StoreError};

/// What one exchange brought.
#[derive(Default)]
pub struct Heard {
    pub known: Known,
    /// By scope, the quarters of an hour whose spend has changed. Quarter 0 is all time.
    pub counts: Vec<(String, i64, Sum)>,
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
        Ok(self.pool.loaded(&self.store)?.shared.known.clone())
    }

    /// Forgets all that was heard, and starts afresh from `known`. With none, this machine leaves.
    pub fn forget(&self, known: Option<Known>) -> Result<(), StoreError> {
        let (ledgers, _alone, mut batch) = (self.all()?, self.pool.hearing.write(), Batch::default());
        self.store.clear(&mut batch, &stored())?;
        let mut shares = self.pool.loaded(&self.store)?;
        let Shared { link, unsent, .. } = std::mem::take(&mut shares.shared);
        if known.is_some() {
            batch.put(Known::key(), &known);
            shares.shared = Shared { known, link, unsent, ..Shared::default() };
            drop(shares);
        } else {
            drop(shares);
            // A change that is being made has been queued once its ledger can be locked.
            ledgers.iter().for_each(|ledger| drop(ledger.lock()));
            self.store.clear(&mut batch, &line::journal())?;
        }
        self.store.commit(batch).wait()
    }

    /// Takes in what an exchange brought, all at once, and sends the alerts that it sets off.
    pub fn hear(&self, Heard { known, counts, mut others, sent, mut batch }: Heard) -> Result<(), StoreError> {
        let before = self.known()?.unwrap_or_default();
        let is_news = !(counts.is_empty() && sent.is_empty())
            || (&before.rules, &before.projects, before.days_seq) != (&known.rules, &known.projects, known.days_seq);
        // Hearing nothing new is written down once in each quarter of an hour.
        let is_due = before.heard_at.map(quarter_of) != known.heard_at.map(quarter_of);
        let apply = || {
            let (_alone, mut shares) = (self.pool.hearing.write(), self.pool.lock());
            let shared = &mut shares.shared;
            for (scope, quarter, sum) in counts {
                *shared.counts.entry(scope).or_default().quarter_mut(quarter) = sum;
            }
            for (project, key, change) in sent {
                let unsent = shared.unsent.entry(project).or_default();
                change.counted().for_each(|(at, sum)| unsent.add(at, -sum));
                batch.delete(key);
            }
            for scope in known.rules.keys() {
                shared.counts.entry(scope.clone()).or_default().save(&mut batch, &count_rows(scope));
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
            drop(self.pool.alerting(None, Shares::all_ceilings, apply))
        } else {
            apply()
        }
        Ok(())
    }
}
