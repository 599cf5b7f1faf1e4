//! A call is booked [`Once`], whoever gives the first [`Telling`] of it.
//!
//! What the gateway or a plugin meters is always booked, since two of those are never one call. A transcript's call is an
//! entry of its own, named by its identity. Once it is paired with a metered call, that entry holds only what the
//! transcript adds, which is mostly nothing.

mod telling;

use std::num::NonZeroUsize;
use std::sync::Arc;

use forge_config::Budget;
use forge_models::Tokens;
use jiff::{SignedDuration, Timestamp};
use lru::LruCache;
use parking_lot::Mutex;
pub use telling::Telling;
use telling::Told;

use super::charges::UNSETTLED;
use super::{Entry, Ledger, Ledgers};
use crate::clock;
use crate::store::{Batch, Key, Keys, Store, StoreError, Table};

/// A transcript's line comes within moments of the metered call, or never.
const UNPAIRED_FOR: SignedDuration = SignedDuration::from_hours(24);
const PLANS: usize = 64;
const SESSIONS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const TOLD: &str = "transcript-call";
const METERED: &str = "unpaired-metered";
const READ: &str = "unpaired-read";

/// What a reading does to a call.
pub struct Change<'a> {
    pub earlier: Option<Telling>,
    pub now: &'a mut Telling,
    /// It is the first, or says more than the earlier one.
    pub is_news: bool,
    /// The gateway or a plugin has told of the call, or is about to.
    pub is_metered: bool,
}

pub struct Once {
    ledgers: Arc<Ledgers>,
    /// By agent and family of models, whether a subscription covered the last call that showed it.
    plans: Table<bool>,
    metering: Mutex<LruCache<String, ()>>,
    /// Held from looking for a call's pair until the result is committed.
    pairing: Mutex<()>,
}

fn told_key(identity: u64) -> Key {
    Key::new(TOLD).with(format!("{identity:016x}"))
}

fn identity_in(key: &Key) -> u64 {
    u64::from_str_radix(key.last_part(), 16).unwrap_or_default()
}

fn entry_id(identity: u64, line: usize) -> String {
    if line == 0 { format!("call-{identity:016x}") } else { format!("call-{identity:016x}-{line}") }
}

/// Each row under it is a [`Telling`], by its id in the journal or, for one that was read, by its identity.
fn unpaired(source: &str, prompt: Tokens) -> Key {
    Key::new(source).with(prompt.0.to_string())
}

impl Once {
    pub fn new(ledgers: &Arc<Ledgers>) -> Self {
        let plans = Table::new(&ledgers.store, "on-plan", PLANS, PLANS);
        let metering = Mutex::new(LruCache::new(SESSIONS));
        Self { ledgers: Arc::clone(ledgers), plans, metering, pairing: Mutex::default() }
    }

    /// Where the places that are followed are stored.
    pub fn followed() -> Key {
        Key::new("followed")
    }

    fn store(&self) -> &Store {
        &self.ledgers.store
    }

    /// Takes back what a transcript has booked of this call, or else remembers it for when one tells of it. The caller
    /// books it, with `booking`. Nothing is kept while no transcripts are followed.
    ///
    /// While the store cannot be read, it is remembered all the same. Else its line would be booked too.
    pub fn metered(
        &self,
        ledger: &Ledger,
        booking: &mut Batch,
        telling: impl FnOnce() -> Telling,
    ) -> Result<(), StoreError> {
        if matches!(self.store().get_bytes(&Self::followed()), Ok(None)) {
            return Ok(());
        }
        let (_alone, metered, mut batch) = (self.pairing.lock(), telling(), Batch::default());
        self.on_plan(&mut batch, &metered, Some(metered.origin.subscription));
        // A crash before the caller's booking must not lose the call.
        let unsettled = ledger.keys.table(UNSETTLED).with(format!("{}-told", metered.call));
        batch.put(unsettled.clone(), &metered.charges[0].entry(&metered.origin));
        booking.delete(unsettled);
        if let Some((key, _)) = self.pair(READ, &metered)
            && let Ok(Some(told)) = self.store().get(&told_key(identity_in(&key)))
        {
            batch.delete(key.clone());
            return self.restate(identity_in(&key), &Told { metered: Some(metered), ..told }, None, batch);
        }
        batch.put(unpaired(METERED, metered.prompt).with(&metered.call), &metered);
        drop(self.store().commit(batch));
        Ok(())
    }

    /// The nearest of a source's unpaired calls that may be this one.
    fn pair(&self, source: &str, call: &Telling) -> Option<(Key, Telling)> {
        let rows = self.store().scan::<Telling>(&unpaired(source, call.prompt)).flatten();
        rows.filter(|(_, other)| other.may_be(call)).min_by_key(|(_, other)| other.distance(call))
    }

    /// Books a transcript's call, or what is new of it. `on_plan` is what the transcript shows. `also` sees the change
    /// before it is booked, and its writes land with it.
    pub fn read(
        &self,
        (ledger, budget): (&Ledger, &Budget),
        identity: u64,
        read: Telling,
        on_plan: Option<bool>,
        also: impl FnOnce(Change<'_>, &mut Batch),
    ) -> Result<(), StoreError> {
        let (_alone, mut batch) = (self.pairing.lock(), Batch::default());
        let awaiting = |prompt| unpaired(READ, prompt).with(format!("{identity:016x}"));
        let (known, project) = (self.store().get::<Told>(&told_key(identity))?, ledger.keys.project());
        let earlier = known.as_ref().map(|told| told.read.clone());
        let mut told = known.unwrap_or_else(|| Told { project: project.to_owned(), read: read.clone(), metered: None });
        let on_plan = on_plan.or(earlier.as_ref().map(|earlier| earlier.origin.subscription));
        told.read.origin.subscription = self.on_plan(&mut batch, &read, on_plan);
        if read.fullness() > told.read.fullness() {
            batch.delete(awaiting(told.read.prompt));
            told.read.take_figures(read);
        }
        let state = |telling: &Telling| (telling.fullness(), telling.origin.subscription);
        let is_news = earlier.as_ref().is_none_or(|earlier| state(earlier) != state(&told.read));
        if is_news && told.metered.is_none() {
            // A store that cannot be read must not pass for one without the pair.
            self.store().failure().map_or(Ok(()), Err)?;
            match self.pair(METERED, &told.read) {
                Some((key, metered)) => (_, told.metered) = (batch.delete(key), Some(metered)),
                None => _ = batch.put(awaiting(told.read.prompt), &told.read),
            }
        }
        let is_metered = told.metered.is_some() || told.read.sessions.iter().any(|id| self.is_metered(id));
        also(Change { earlier, now: &mut told.read, is_news, is_metered }, &mut batch);
        if is_news {
            return self.restate(identity, &told, Some(budget).filter(|_| told.project == project), batch);
        }
        drop((!batch.is_empty()).then(|| self.store().commit(batch)));
        Ok(())
    }

    /// A call has begun at the gateway or in a plugin, in the session with this id of an agent's.
    pub fn meters(&self, agent_session: &str) {
        self.metering.lock().get_or_insert_ref(agent_session, || ());
    }

    pub fn is_metered(&self, agent_session: &str) -> bool {
        self.metering.lock().contains(agent_session)
    }

    /// Remembers what is `shown`, and else gives what was last shown. With neither, a call is taken to be billed.
    fn on_plan(&self, batch: &mut Batch, call: &Telling, shown: Option<bool>) -> bool {
        let family = call.charges.first().and_then(|charge| charge.model.rsplit('/').next()?.split('-').next());
        let key = self.plans.key([call.origin.agent.as_deref(), family].map(Option::unwrap_or_default));
        let last = self.plans.get(&key).is_some_and(|row| row.value);
        if let Some(shown) = shown.filter(|shown| *shown != last) {
            self.plans.put(batch, key, shown);
        }
        shown.unwrap_or(last)
    }

    /// Puts the call's entries in the place of those that it had.
    fn restate(&self, identity: u64, told: &Told, budget: Option<&Budget>, mut batch: Batch) -> Result<(), StoreError> {
        let Some(ledger) = self.ledgers.with_key(&told.project) else { return Ok(()) };
        let (mut state, mut changes) = (ledger.lock()?, Vec::new());
        for (line, mut new) in told.entries().into_iter().enumerate() {
            let id = entry_id(identity, line);
            new.written_off = state.account.was_reset_since(new.at, clock::now());
            changes.push((self.store().get::<Entry>(&ledger.keys.entries().with(&id))?, new, id));
        }
        let mut change = || {
            for (old, new, id) in &changes {
                state.session_mut(&new.label.session).generated |= told.read.sessions.contains(&new.label.session);
                if let Some(old) = old {
                    state.post_to_session(&mut batch, &old.negative());
                }
                state.post_to_session(&mut batch, new);
                state.rebook(&mut batch, id, old.as_ref(), Some(new));
            }
        };
        match budget {
            Some(budget) => drop(ledger.alerting_in(Some(&told.read.origin.session), budget, change)),
            None => change(),
        }
        batch.put(told_key(identity), told);
        drop(self.store().commit(batch));
        Ok(())
    }

    /// Forgets the calls before `horizon`, which must not be read again. Every transcript must have been read to its end.
    pub fn sweep(&self, horizon: Timestamp, batch: &mut Batch) -> Result<(), StoreError> {
        let (store, stale) = (self.store(), clock::now() - UNPAIRED_FOR);
        let unpaired =
            [METERED, READ].into_iter().flat_map(|source| store.scan::<Telling>(&Key::new(source))).flatten();
        unpaired.filter(|(_, call)| call.at < stale).for_each(|(key, _)| _ = batch.delete(key));
        for row in store.scan::<Told>(&Key::new(TOLD)) {
            let (key, told) = row?;
            if told.read.at < horizon {
                if told.metered.is_some_and(|metered| told.read.fullness() <= metered.fullness()) {
                    batch.delete(Keys::named(&told.project).entries().with(entry_id(identity_in(&key), 0)));
                }
                batch.delete(key);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use forge_config::{Layer, resolve};
    use forge_models::{Usage, Usd};

    use super::*;
    use crate::ledger::{Charge, Query};

    #[test]
    fn a_call_that_is_metered_while_the_store_cannot_be_read_is_booked_once() {
        let dir = tempfile::tempdir().unwrap();
        let (path, format) = (dir.path().join("store"), dir.path().join("store/FORMAT"));
        Store::open(path.clone()).unwrap().write(|batch| _ = batch.put(Once::followed(), &["claude"])).wait().unwrap();
        let sound = fs::read(&format).unwrap();
        fs::write(&format, "damaged").unwrap();
        let store = Arc::new(Store::open(path).unwrap());
        let ledgers = Arc::new(Ledgers::new(&store));
        let (ledger, once) = (ledgers.of(dir.path()), Once::new(&ledgers));
        let budget = resolve(&Layer::default(), &Layer::default()).preferences.budget;
        let (usage, cost) = (Usage { input: Tokens(9), ..Usage::default() }, Usd::from_dollars(1.0));
        let charge = Charge { usage, cost: Some(cost), ..Charge::default() };
        let call = Telling { prompt: usage.input, charges: vec![charge.clone()], ..Telling::default() };

        let mut booking = Batch::default();
        let _ = once.metered(&ledger, &mut booking, || call.clone());
        assert!(ledger.book(&budget, &call.origin, &charge, booking).wait().is_err());
        fs::write(&format, sound).unwrap();
        store.commit(Batch::default()).wait().unwrap();
        once.read((&ledger, &budget), 1, call, None, |_, _| {}).unwrap();
        assert_eq!(ledgers.report(&Query::default()).unwrap().total.cost, cost);
    }
}
