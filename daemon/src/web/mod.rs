//! Pages: the dashboard, and those that `--html` saves.
//!
//! [`Dashboard`] keeps the dashboard's address, and [`serve`] answers its requests. [`pages`] render what the ledger,
//! the journal and routing hold, out of the parts in [`html`].

mod activity;
mod html;
mod pages;
mod serve;
mod timeline;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use forge_api::Home;
pub use pages::{replay::page as replay_page, report::page as report_page};
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::calls::Calls;
use crate::conversations::Conversations;
use crate::error::Error;
use crate::gateway::Gateway;
use crate::loopback;
use crate::projects::Projects;
use crate::store::Store;

/// How long the first page waits for projects to be opened. The rest appear in it as they come.
const OPENING: Duration = Duration::from_millis(100);

/// All that the dashboard shows comes from these.
pub struct Sources {
    /// The folder of the user's own preferences.
    config_dir: PathBuf,
    store: Arc<Store>,
    projects: Arc<Projects>,
    calls: Arc<Calls>,
    conversations: Arc<Conversations>,
    gateway: Arc<Gateway>,
    rendered: serve::Rendered,
    has_opened_projects: AtomicBool,
}

impl Sources {
    pub fn new(
        home: &Home,
        store: &Arc<Store>,
        projects: &Arc<Projects>,
        calls: &Arc<Calls>,
        conversations: &Arc<Conversations>,
        gateway: &Arc<Gateway>,
    ) -> Self {
        Self {
            config_dir: home.config_dir().to_owned(),
            store: Arc::clone(store),
            projects: Arc::clone(projects),
            calls: Arc::clone(calls),
            conversations: Arc::clone(conversations),
            gateway: Arc::clone(gateway),
            rendered: serve::Rendered::default(),
            has_opened_projects: AtomicBool::new(false),
        }
    }

    /// A project's ceiling and turns are known only once it has been opened.
    async fn open_projects(&self) {
        if !self.has_opened_projects.swap(true, Relaxed) {
            let _ = tokio::time::timeout(OPENING, tokio::spawn(Arc::clone(&self.projects).open_all())).await;
        }
    }
}

pub struct Dashboard {
    /// Holds the port and the token, so that an open page and a bookmark outlast the daemon.
    file: PathBuf,
    sources: Arc<Sources>,
    /// Dropping the guard closes the port and its connections.
    serving: Mutex<Option<(Address, DropGuard)>>,
    shutdown: CancellationToken,
    tasks: TaskTracker,
}

#[derive(Clone)]
struct Address {
    port: u16,
    token: String,
    /// Good for the token, once.
    ticket: Arc<Mutex<Option<String>>>,
}

impl Dashboard {
    pub fn new(file: PathBuf, sources: Sources, shutdown: &CancellationToken, tasks: &TaskTracker) -> Self {
        let (shutdown, tasks) = (shutdown.clone(), tasks.clone());
        Self { file, sources: Arc::new(sources), serving: Mutex::default(), shutdown, tasks }
    }

    /// Serves the address that an earlier daemon gave out. With none, no port is opened.
    pub fn start(&self) {
        let Some(address) = self.saved() else { return };
        match loopback::bind(address.port) {
            Ok(listener) => *self.serving.lock() = self.serve(listener, address).ok(),
            // Whoever holds the port may have been sent the token.
            Err(_) => drop(fs::remove_file(&self.file)),
        }
    }

    /// The dashboard's URL, and a link that leads there once. With `renew` the URL is new, and the old one stops working.
    pub fn urls(&self, renew: bool) -> Result<[String; 2], Error> {
        let mut serving = self.serving.lock();
        let open = || self.open().map_err(|error| Error::Unmet(format!("cannot open the dashboard: {error}")));
        let current = serving.take().filter(|_| !renew).map_or_else(open, Ok)?;
        let (Address { port, token, ticket }, _) = serving.insert(current);
        let once = loopback::new_token().map_err(Error::unmet)?;
        *ticket.lock() = Some(once.clone());
        Ok([&*token, &once].map(|secret| format!("http://127.0.0.1:{port}/{secret}/")))
    }

    fn saved(&self) -> Option<Address> {
        let text = fs::read_to_string(&self.file).ok()?;
        let (port, token) = text.trim().split_once(' ').filter(|(_, token)| loopback::is_token(token))?;
        Some(Address {
            port: port.parse().ok().filter(|port| *port != 0)?,
            token: token.to_owned(),
            ticket: Arc::default(),
        })
    }

    fn open(&self) -> io::Result<(Address, DropGuard)> {
        let listener = loopback::bind_anywhere()?;
        let address = Address {
            port: listener.local_addr()?.port(),
            token: loopback::new_token().map_err(io::Error::other)?,
            ticket: Arc::default(),
        };
        // On a full disk the address still works until the daemon stops.
        let _ = fs::File::create(&self.file).and_then(|mut file| writeln!(file, "{} {}", address.port, address.token));
        self.serve(listener, address)
    }

    fn serve(&self, listener: std::net::TcpListener, address: Address) -> io::Result<(Address, DropGuard)> {
        let (site, closed) = (Arc::new((Arc::clone(&self.sources), address.clone())), self.shutdown.child_token());
        let answer = move |request| {
            let site = Arc::clone(&site);
            async move { Ok::<_, io::Error>(serve::answer(&site.0, &site.1, request).await) }
        };
        tokio::spawn(closed.clone().run_until_cancelled_owned(loopback::accept(
            listener,
            &closed,
            &self.tasks,
            answer,
        )?));
        Ok((address, closed.drop_guard()))
    }
}
