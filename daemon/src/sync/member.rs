//! A [`Member`]: this machine while it has joined a database, and each exchange with that. All of it blocks.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::database::{Database, Failure, VERSION};
use super::lessons::Course;
use super::messages::{Ask, DaysAsk, Machine, News, Order};
use super::outbox::{self, Outbox};
use super::reading::{self, Skipped};
use super::{Joined, Syncer};
use crate::clock;
use crate::ledger::shared::{self, Heard, Known};
use crate::ledger::{KEPT_DAYS, QUARTER_SECONDS};
use crate::store::Batch;

/// How soon a project's new remote is noticed.
const NAMED_EVERY: Duration = Duration::from_secs(60);
/// The days of the team's totals that one exchange brings.
const DAYS_AT_ONCE: usize = 31;

#[derive(Default)]
pub struct Member {
    pub joined: Joined,
    pub skipped: Skipped,
    /// Of the person's, as of the last exchange that a user asked for.
    pub machines: Vec<Machine>,
    /// How many seconds this machine's clock is behind the server's.
    pub skew: i64,
    /// The calls in the earlier entries that have been sent.
    pub earlier_calls: u64,
    /// A user has just joined, and the team's totals are still to be read.
    pub is_new: bool,
    database: Option<Database>,
    may_hold_leases: bool,
    named: Option<Instant>,
    /// By the project's key.
    courses: HashMap<String, Course>,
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

impl Member {
    pub fn new(joined: Joined) -> Self {
        Self { joined, ..Self::default() }
    }
}

impl Syncer {
    /// Returns whether there is more to exchange at once.
    pub(super) fn exchange(&self, member: &mut Member, occasion: Occasion<'_>) -> Result<bool, Failure> {
        let (ledgers, was_connected) = (&self.projects.ledgers, member.database.is_some());
        ledgers.asking(&member.joined.machine());
        let done = match self.attempt(member, occasion) {
            // Poolers and servers end idle connections.
            Err(Failure::Cut(_)) if was_connected => self.attempt(member, occasion),
            Err(rewound @ Failure::Rewound) => {
                member.skipped.note(format!("{rewound}; all was sent again, with the ceilings that you set"));
                let Known { person, rules, .. } = ledgers.known().unwrap_or_default().unwrap_or_default();
                let afresh = self.start_afresh(member, Known { person, rules, ..Known::default() });
                afresh.and_then(|()| self.attempt(member, occasion))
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

    /// Reads the rest of the team's totals, which only `report --team` needs. It takes a month at a time, so that
    /// leases are renewed meanwhile.
    pub(super) fn read_team(&self) -> Result<(), Failure> {
        let (read_until, mut held) = (shared::stored().with("team-seq"), self.member.lock());
        let (since, mut after, mut first_seq) = (self.store.get(&read_until)?.unwrap_or(0), None, None);
        while let Some(member) = &mut *held {
            let page = DaysAsk { own: false, since, after, limit: Some(DAYS_AT_ONCE) };
            let (news, mut batch) = (self.send(member, Ask { days: Some(page), ..Ask::default() })?, Batch::default());
            after = member.skipped.take_days(&news.days, false, &mut batch).filter(|_| news.days.len() == DAYS_AT_ONCE);
            let seq = *first_seq.get_or_insert(news.seq);
            batch.put(read_until.clone(), &if after.is_none() { seq } else { since });
            drop(self.store.commit(batch));
            if after.is_none() {
                break;
            }
            MutexGuard::bump(&mut held);
        }
        Ok(())
    }

    fn start_afresh(&self, member: &mut Member, known: Known) -> Result<(), Failure> {
        member.courses.clear();
        Ok(self.projects.ledgers.forget(Some(known))?)
    }

    fn connect<'a>(&self, member: &'a mut Member) -> Result<&'a Database, Failure> {
        let database =
            member.database.take().map_or_else(|| Database::open(&member.joined.address, &self.ended), Ok)?;
        Ok(member.database.insert(database))
    }

    /// It adds who asks, and when. With nothing asked, it finds out whether the role has the rights.
    pub(super) fn send(&self, member: &mut Member, ask: Ask) -> Result<News, Failure> {
        let (machine, holder, now) = (member.joined.machine(), self.holder, clock::now().as_second());
        let quarter = (now - KEPT_DAYS as i64 * 86_400) / QUARTER_SECONDS;
        let news = self.connect(member)?.exchange(&Ask { version: VERSION, machine, holder, now, quarter, ..ask });
        member.database.take_if(|_| matches!(news, Err(Failure::Cut(_) | Failure::Other(_))));
        news
    }

    fn attempt(&self, member: &mut Member, occasion: Occasion<'_>) -> Result<bool, Failure> {
        let projects = &self.projects;
        self.store.failure().map_or(Ok(()), Err)?;
        let person = self.connect(member)?.person.clone();
        if projects.ledgers.known()?.is_none_or(|known| known.person != person) {
            self.start_afresh(member, Known { person, ..Known::default() })?;
        }
        let (mut known, ledgers) = (projects.ledgers.known()?.unwrap_or_default(), projects.ledgers.all()?);
        let orders = if let Occasion::Asked(orders) = occasion { Some(orders) } else { None };
        let names_all = orders.is_some() || member.named.is_none_or(|named| named.elapsed() > NAMED_EVERY);
        outbox::name(&mut known, &ledgers, names_all, &mut member.skipped)?;
        let outbox = Outbox::fill(&mut known, &ledgers, &mut member.skipped)?;

        // The ceilings come first, and the totals once they have stopped changing.
        let reads_days = known.seq > 0 && !known.is_catching_up();
        let claims = projects.ledgers.claims(&outbox.changes, matches!(occasion, Occasion::Last));
        let has_claims = !claims.is_empty();
        member.may_hold_leases |= has_claims;
        let mut ask = Ask {
            since: known.seq,
            entries: outbox.lines,
            orders: Order::restoring(&known).chain(orders.unwrap_or_default().to_vec()).collect(),
            leases: member.may_hold_leases.then_some(claims),
            scopes: reading::scopes(&known),
            days: reads_days.then_some(DaysAsk { own: true, since: known.days_seq, after: None, limit: None }),
            machines: orders.is_some(),
            ..Ask::default()
        };
        let mut taught = Vec::new();
        for ledger in &ledgers {
            let (key, folder) = (ledger.keys.project(), PathBuf::from(ledger.path()));
            let Some(place) = known.projects.get(key).filter(|it| it.has_remote && folder.is_dir()) else { continue };
            let learning = projects.records(&folder).learning;
            member.courses.entry(key.into()).or_default().add_to(&learning, &mut ask, &place.name)?;
            taught.push((key, learning));
        }

        let began = clock::now();
        let news = self.send(member, ask)?;
        let Member { skipped, machines, courses, .. } = member;
        (member.skew, member.may_hold_leases) = (news.skew, has_claims);
        member.earlier_calls += outbox.earlier_calls;
        member.named = if names_all { Some(Instant::now()) } else { member.named };
        if orders.is_some() {
            *machines = news.machines.iter().filter_map(|row| skipped.read("forge.contacts", row)).collect();
        }

        let mut heard = Heard { sent: outbox.changes, ..Heard::default() };
        if reads_days && (known.days_seq == 0 || !news.days.is_empty()) {
            skipped.take_days(&news.days, true, &mut heard.batch);
            known.days_seq = news.seq;
        }
        skipped.take_scopes(news.scopes, &mut known, &mut heard);
        heard.known = Known { seq: news.seq, heard_at: Some(began), ..known };
        projects.ledgers.hear(heard)?;

        for ((key, learning), rows) in taught.into_iter().zip(news.histories) {
            let (Some(course), Some(rows)) = (courses.get_mut(key), rows) else { continue };
            if course.take(&learning, &rows, news.seq, skipped)? {
                projects.with_key(key).inspect(|project| project.history_file.update());
            }
        }
        Ok(outbox.is_full || !reads_days)
    }
}
