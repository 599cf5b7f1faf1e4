//! Sharing the ledger, ceilings and what routing learns with other machines, through PostgreSQL. Only this folder knows
//! that database, and without a URL from the user it does nothing.
//!
//! [`Syncer`] joins, leaves, and makes an exchange every two seconds. `ledger/shared` says why nothing counts twice.

mod address;
mod database;
mod joined;
mod lessons;
mod member;
mod messages;
mod orders;
mod outbox;
mod reading;
mod remote;
mod tls;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use address::Address;
use database::Failure;
use forge_api::Home;
use joined::Joined;
use member::{Member, Occasion};
use messages::Ask;
pub use messages::Machine;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::{Error, blocking};
use crate::ledger::shared::{Known, Link};
use crate::ledger::{Ledger, Query, Report};
use crate::projects::Projects;
use crate::store::Store;
use crate::store::files::unless_missing;
use crate::words::host_name;

const EVERY: Duration = Duration::from_secs(2);
/// The least time between two exchanges that calls ask for.
const GAP: Duration = Duration::from_millis(50);
/// While the database refuses this machine the pause doubles, up to this, since hosts ban those who keep trying.
const LONGEST_PAUSE: Duration = Duration::from_secs(16);
/// How long a stop waits for the last exchange.
const LAST_CHANCE: Duration = Duration::from_secs(2);
/// A clock that is off by more puts spend in the wrong period often enough to matter.
const SKEW_SECONDS: i64 = 5 * 60;

pub struct Syncer {
    projects: Arc<Projects>,
    store: Arc<Store>,
    file: PathBuf,
    /// Stands for this daemon's leases.
    holder: u64,
    /// Ends every wait for the network.
    ended: CancellationToken,
    /// Held for the whole of an exchange.
    member: Mutex<Option<Member>>,
}

pub struct State {
    pub database: String,
    pub known: Known,
    pub link: Link,
    pub machines: Vec<Machine>,
    pub warnings: Vec<String>,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        if let Failure::Store(failure) = failure { failure.into() } else { Self::unmet(failure) }
    }
}

impl Syncer {
    pub fn new(home: &Home, store: &Arc<Store>, projects: &Arc<Projects>) -> Self {
        let (projects, store, file) = (Arc::clone(projects), Arc::clone(store), home.data_dir().join("sync.json"));
        let holder = getrandom::u64().unwrap_or_default();
        Self { projects, store, file, holder, ended: CancellationToken::new(), member: Mutex::default() }
    }

    pub fn start(self: &Arc<Self>, shutdown: &CancellationToken, tasks: &TaskTracker) {
        let ledgers = &self.projects.ledgers;
        match Joined::given(&self.file) {
            Ok(Some(joined)) => {
                ledgers.asking(&joined.machine());
                *self.member.lock() = Some(Member::new(joined));
            }
            // It had joined by the environment.
            Ok(None) if ledgers.known().is_ok_and(|known| known.is_some()) => {
                tokio::task::block_in_place(|| drop(self.projects.ledgers.forget(None)));
            }
            Ok(None) => {}
            Err(fault) => {
                ledgers.asking(&host_name());
                ledgers.answered(Some(fault));
            }
        }
        let (stopped, ended) = (shutdown.clone().cancelled_owned(), self.ended.clone());
        tokio::spawn(async move {
            stopped.await;
            tokio::time::sleep(LAST_CHANCE).await;
            ended.cancel();
        });
        tasks.spawn(Arc::clone(self).run(shutdown.clone()));
    }

    async fn run(self: Arc<Self>, shutdown: CancellationToken) {
        let (ledgers, mut pause) = (&self.projects.ledgers, EVERY);
        loop {
            let (syncer, is_last) = (Arc::clone(&self), shutdown.is_cancelled());
            let occasion = if is_last { Occasion::Last } else { Occasion::Routine };
            let round = move || Ok(syncer.member.lock().as_mut().map(|it| syncer.exchange(it, occasion)).transpose());
            let done = if ledgers.link().is_some() { blocking(round).await } else { Ok(Ok(None)) };
            let done = done.unwrap_or_else(|panic| Err(Failure::Other(panic.to_string())));
            pause = if matches!(done, Err(Failure::Other(_))) { (pause * 2).min(LONGEST_PAUSE) } else { EVERY };
            let has_more = matches!(done, Ok(Some(true)));
            if is_last {
                return;
            }
            tokio::select! {
                () = shutdown.cancelled() => {}
                () = tokio::time::sleep(if has_more { Duration::from_millis(1) } else { pause }), if !matches!(done, Ok(None)) => {}
                _ = async { tokio::join!(ledgers.wanted(), tokio::time::sleep(GAP)) } => {}
            }
        }
    }

    /// Changes nothing unless the database takes this role. Without `keeps`, it lasts until the daemon stops. It blocks.
    pub fn join(&self, address: Address, machine: Option<String>, keeps: bool) -> Result<(), Error> {
        let mut member = self.member.lock();
        let old = member.as_ref().map(|member| &member.joined);
        if !keeps && (self.file.exists() || old.is_some_and(|old| old.address == address && machine.is_none())) {
            return Ok(());
        }
        let machine = machine.or_else(|| old?.machine.clone());
        let mut new = Member::new(Joined { address, machine });
        self.send(&mut new, Ask::default())?;
        if keeps {
            new.joined.save(&self.file)?;
            new.is_new = true;
        }
        member.as_mut().map(|old| self.exchange(old, Occasion::Last));
        self.projects.ledgers.asking(&new.joined.machine());
        *member = Some(new);
        self.projects.ledgers.want();
        Ok(())
    }

    /// Sends what it can, and forgets the database and all that came from it but what routing learned. It blocks.
    pub fn leave(&self) -> Result<Vec<String>, Error> {
        let (mut member, mut warnings) = (self.member.lock(), Vec::new());
        if let Some(Err(failure)) = member.as_mut().map(|member| self.exchange(member, Occasion::Last)) {
            warnings.push(format!("the latest spend was not sent, and will be if this machine joins again: {failure}"));
        }
        let undeleted = |error| Error::Unmet(format!("cannot delete {}: {error}", self.file.display()));
        unless_missing(fs::remove_file(&self.file)).map_err(undeleted)?;
        *member = None;
        self.projects.ledgers.forget(None)?;
        Ok(warnings)
    }

    /// Exchanges until nothing is left, and tells `progress` how many earlier calls have gone. It blocks.
    pub fn catch_up(&self, machine: Option<String>, progress: impl Fn(u64)) -> Result<Option<State>, Error> {
        if let Some((member, machine)) = self.member.lock().as_mut().zip(machine) {
            member.joined.machine = Some(machine);
            self.file.exists().then(|| member.joined.save(&self.file)).transpose()?;
        }
        let ledgers = &self.projects.ledgers;
        loop {
            let mut held = self.member.lock();
            let Some(member) = &mut *held else {
                // The URL that the daemon started with may be of no use.
                return ledgers.link().and_then(|link| link.failure).map_or(Ok(None), |fault| Err(Error::Unmet(fault)));
            };
            if self.exchange(member, Occasion::Asked(&[]))? {
                progress(member.earlier_calls);
            } else if std::mem::take(&mut member.is_new) {
                drop(held);
                self.read_team()?;
            } else {
                let (known, link) = (ledgers.known()?.unwrap_or_default(), ledgers.link().unwrap_or_default());
                let mut warnings = [member.skipped.0.clone(), self.unshared_ceilings(&known)].concat();
                if member.skew.abs() > SKEW_SECONDS {
                    let (minutes, way) = (member.skew.abs() / 60, if member.skew > 0 { "behind" } else { "ahead of" });
                    warnings
                        .push(format!("this machine's clock is {minutes} minutes {way} the database's; set it right"));
                }
                let (database, machines) = (member.joined.address.to_string(), member.machines.clone());
                return Ok(Some(State { database, known, link, machines, warnings }));
            }
        }
    }

    /// A report for a user who waits, and its warnings. The team's totals are fetched for it. It blocks.
    pub fn report(&self, here: &Ledger, query: &Query) -> Result<(Report, Vec<String>), Error> {
        let (ledgers, advice) = (&self.projects.ledgers, "join its database with `forgectl sync URL`");
        tokio::runtime::Handle::current().block_on(here.heard(true));
        let failure = match ledgers.link() {
            _ if !query.team => None,
            None => return Err(Error::Unmet(format!("this machine knows of no team; {advice}"))),
            Some(link) if link.is_down() => Some("the database cannot be reached".into()),
            Some(_) => self.read_team().err().map(|failure| failure.to_string()),
        };
        let stale = |cause| format!("other people's figures are as of the last report --team, if any: {cause}");
        Ok((ledgers.report(query)?, failure.map(stale).into_iter().collect()))
    }
}
