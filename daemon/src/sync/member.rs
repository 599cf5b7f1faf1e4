//! A [`Member`]: this machine while it has joined a database, and each exchange with that. All of it blocks.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::civil::Date;
use serde::de::IgnoredAny;
use tokio_util::sync::CancellationToken;

use super::Joined;
use super::database::{Database, Failure, VERSION};
use super::lessons::{self, Course};
use super::messages::{Ask, DaysAsk, Machine, News, Order};
use super::outbox::{self, Outbox};
use super::reading::{self, Skipped};
use crate::clock;
use crate::ledger::shared::{Days, Heard, Known};
use crate::ledger::{KEPT_DAYS, QUARTER_SECONDS};
use crate::projects::Projects;
use crate::store::{Batch, Store, StoreError};

/// How soon a project's new remote is noticed.
const NAMED_EVERY: Duration = Duration::from_secs(60);
/// The days of the team's totals that one exchange brings.
const DAYS_AT_ONCE: usize = 31;

pub struct Member {
    pub joined: Joined,
    pub skipped: Skipped,
    /// Of the person's, as of the last exchange that a user asked for.
    pub machines: Vec<Machine>,
    /// How many seconds this machine's clock is behind the server's.
    pub skew: i64,
    /// The calls in the earlier entries that have been sent.
    pub earlier_calls: u64,
    parts: Parts,
    database: Option<Database>,
    holder: String,
    may_hold_leases: bool,
    named: Option<Instant>,
    /// By the project's key.
    courses: HashMap<String, Course>,
}

/// What a member works with.
#[derive(Clone)]
pub struct Parts {
    pub projects: Arc<Projects>,
    pub store: Arc<Store>,
    /// Ends every wait for the network.
    pub ended: CancellationToken,
}

/// Why an exchange is made.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    Routine,
    /// A user waits for it.
    Asked(&'a [Order]),
    /// It gives the leases back.
    Last,
}

#[derive(Default)]
pub struct TeamPage {
    after: Option<Date>,
    /// The last change when the first page was read.
    first_seq: Option<i64>,
}

impl Parts {
    /// See [`crate::ledger::Ledgers::forget`].
    pub fn forget(&self, person: Option<&str>) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        for row in self.store.scan::<IgnoredAny>(&lessons::stored()) {
            batch.delete(row?.0);
        }
        drop(self.store.commit(batch));
        self.projects.ledgers.forget(person)
    }
}

impl Member {
    pub fn new(joined: Joined, parts: &Parts) -> Self {
        let (skipped, machines, skew, earlier_calls, database, may_hold_leases, named, courses) = Default::default();
        let (holder, parts) = (format!("{:x}", getrandom::u64().unwrap_or_default()), parts.clone());
        Self {
            joined,
            skipped,
            machines,
            skew,
            earlier_calls,
            parts,
            database,
            holder,
            may_hold_leases,
            named,
            courses,
        }
    }

    /// Connects, and finds out whether the role has the rights. Nothing here changes.
    pub fn try_out(&mut self) -> Result<(), Failure> {
        let database = Database::open(&self.joined.address, &self.parts.ended)?;
        database.exchange(&self.ask(), false)?;
        self.database = Some(database);
        Ok(())
    }

    /// Returns whether there is more to exchange at once.
    pub fn exchange(&mut self, occasion: Occasion<'_>) -> Result<bool, Failure> {
        let (ledgers, was_connected) = (Arc::clone(&self.parts.projects.ledgers), self.database.is_some());
        ledgers.asking(&self.joined.machine());
        let done = match self.attempt(occasion) {
            // Poolers and servers end idle connections.
            Err(Failure::Cut(_)) if was_connected => self.attempt(occasion),
            Err(rewound @ Failure::Rewound) => {
                self.skipped
                    .note(format!("{rewound}; all was sent again, but check its ceilings with `forgectl budget`"));
                self.start_afresh().and_then(|()| self.attempt(occasion))
            }
            done => done,
        };
        let failure = done.as_ref().err().filter(|it| !matches!(it, Failure::Refused(_))).map(ToString::to_string);
        if let Some(failure) = failure.as_ref().filter(|_| ledgers.link().is_some_and(|link| link.failure != failure)) {
            tracing::warn!("{failure}");
        }
        ledgers.answered(failure);
        done
    }

    /// Reads some of the rest of the team's totals, which only `report --team` needs. Returns the next page.
    pub fn read_team(&mut self, TeamPage { after, first_seq }: TeamPage) -> Result<Option<TeamPage>, Failure> {
        let (mut days, mut batch) = (Days::load(&self.parts.store, false)?, Batch::default());
        let page = DaysAsk { own: false, since: days.seq, after, limit: Some(DAYS_AT_ONCE) };
        let news = self.send(&Ask { days: Some(page), ..self.ask() }, false)?;
        let after =
            self.skipped.take_days(&news.days, &mut days, &mut batch).filter(|_| news.days.len() == DAYS_AT_ONCE);
        let first_seq = first_seq.or(Some(news.seq));
        days.seq = first_seq.filter(|_| after.is_none()).unwrap_or(days.seq);
        days.save(&mut batch);
        drop(self.parts.store.commit(batch));
        Ok(after.map(|_| TeamPage { after, first_seq }))
    }

    fn start_afresh(&mut self) -> Result<(), Failure> {
        self.courses.clear();
        Ok(self.parts.forget(self.database.as_ref().map(|database| database.person.as_str()))?)
    }

    fn ask(&self) -> Ask {
        let (machine, holder, now) = (self.joined.machine(), self.holder.clone(), clock::now().as_second());
        let quarter = (now - KEPT_DAYS as i64 * 86_400) / QUARTER_SECONDS;
        Ask { version: VERSION, machine, holder, now, quarter, ..Ask::default() }
    }

    fn connect(&mut self) -> Result<&Database, Failure> {
        let open = || Database::open(&self.joined.address, &self.parts.ended);
        let database = self.database.take().map_or_else(open, Ok)?;
        Ok(self.database.insert(database))
    }

    fn send(&mut self, ask: &Ask, is_long: bool) -> Result<News, Failure> {
        let news = self.connect()?.exchange(ask, is_long);
        self.database.take_if(|_| matches!(news, Err(Failure::Cut(_) | Failure::Other(_))));
        news
    }

    fn attempt(&mut self, occasion: Occasion<'_>) -> Result<bool, Failure> {
        let Parts { projects, store, .. } = self.parts.clone();
        store.failure().map_or(Ok(()), Err)?;
        let person = self.connect()?.person.clone();
        if projects.ledgers.known()?.is_none_or(|known| known.person != person) {
            self.start_afresh()?;
        }
        let (mut known, ledgers) = (projects.ledgers.known()?.unwrap_or_default(), projects.ledgers.all()?);
        let orders = if let Occasion::Asked(orders) = occasion { Some(orders) } else { None };
        let names_all = orders.is_some() || self.named.is_none_or(|named| named.elapsed() > NAMED_EVERY);
        outbox::name(&mut known, &ledgers, names_all, &mut self.skipped)?;
        let mut outbox = Outbox::fill(&mut known, &ledgers, &mut self.skipped)?;

        // The ceilings come first, and the totals once they have stopped changing.
        let mut days = Days::load(&store, true)?;
        let reads_days = known.seq > 0 && known.projects.values().all(|place| place.sent_until.is_none());
        let claims = projects.ledgers.claims(&outbox.changes, matches!(occasion, Occasion::Last));
        let has_claims = !claims.is_empty();
        self.may_hold_leases |= has_claims;
        let mut ask = Ask {
            since: known.seq,
            entries: outbox.take_lines(),
            orders: orders.unwrap_or_default().to_vec(),
            leases: self.may_hold_leases.then_some(claims),
            scopes: reading::scopes(&known),
            days: reads_days.then_some(DaysAsk { own: true, since: days.seq, after: None, limit: None }),
            machines: orders.is_some(),
            ..self.ask()
        };
        let mut taught = Vec::new();
        for ledger in &ledgers {
            let key = ledger.keys.project();
            let folder = PathBuf::from(ledger.path());
            let Some(place) = known.projects.get(key).filter(|it| it.has_remote && folder.is_dir()) else { continue };
            let learning = projects.records(&folder).learning;
            let course = match self.courses.entry(key.into()) {
                Entry::Occupied(course) => course.into_mut(),
                Entry::Vacant(slot) => slot.insert(Course::open(&learning)?),
            };
            course.add_to(&learning, &mut ask, &place.name)?;
            taught.push((key, learning));
        }

        let began = clock::now();
        let news = self.send(&ask, reads_days && days.seq == 0)?;
        (self.skew, self.may_hold_leases) = (news.skew, has_claims);
        self.earlier_calls += outbox.earlier_calls;
        self.named = if names_all { Some(Instant::now()) } else { self.named };
        if ask.machines {
            self.machines = news.machines.iter().filter_map(|row| self.skipped.read("forge.contacts", row)).collect();
        }

        let mut heard = Heard { sent: outbox.changes, ..Heard::default() };
        if reads_days && (days.seq == 0 || !news.days.is_empty()) {
            self.skipped.take_days(&news.days, &mut days, &mut heard.batch);
            days.seq = news.seq;
            days.save(&mut heard.batch);
        }
        self.skipped.take_scopes(news.scopes, &mut known, &mut heard);
        heard.known = Known { seq: news.seq, heard_at: Some(began), ..known };
        projects.ledgers.hear(heard)?;

        for ((key, learning), rows) in taught.into_iter().zip(news.histories) {
            let Some(course) = self.courses.get_mut(key) else { continue };
            if course.take(&learning, rows, news.seq, &mut self.skipped)? {
                projects.with_key(key).inspect(|project| project.history_file.update());
            }
        }
        Ok(outbox.is_full || !reads_days)
    }
}
