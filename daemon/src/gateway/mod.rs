//! The loopback HTTP gateway, which masks and meters the calls of an unchanged agent.
//!
//! A URL's token stands for a [`Binding`], and [`Urls`] keeps them. The [`Gateway`] listens on its own lasting port
//! and on those that launches lend it. [`serve`] checks each request, [`call`]
//! forwards a model call, and [`relay`] passes the response back while reading its usage.

mod address;
mod bindings;
mod call;
mod coding;
mod headers;
mod listen;
mod provider;
mod relay;
mod serve;
mod urls;

use std::collections::HashSet;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use address::Address;
pub use bindings::Binding;
use forge_api::Home;
pub use listen::Launched;
use listen::Ports;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use urls::{List, Urls};

use crate::calls::Calls;
use crate::clock;
use crate::error::{Error, blocking};
use crate::projects::Projects;
use crate::sessions::Sessions;
use crate::upstream::{Provider, Upstream};

const SWEEP_EVERY: Duration = Duration::from_secs(3600);

pub struct Gateway {
    urls: Urls,
    /// The tokens that have been given or used since the last sweep.
    used: Mutex<HashSet<String>>,
    /// Held while the URLs change.
    changing: tokio::sync::Mutex<()>,
    ports: Mutex<Ports>,
    projects: Arc<Projects>,
    sessions: Arc<Sessions>,
    calls: Arc<Calls>,
    shutdown: CancellationToken,
    tasks: TaskTracker,
}

impl Gateway {
    pub fn new(
        home: &Home,
        projects: &Arc<Projects>,
        sessions: &Arc<Sessions>,
        calls: &Arc<Calls>,
        shutdown: &CancellationToken,
        tasks: &TaskTracker,
    ) -> Self {
        Self {
            urls: Urls::in_folder(home.data_dir()),
            used: Mutex::default(),
            changing: tokio::sync::Mutex::default(),
            ports: Mutex::default(),
            projects: Arc::clone(projects),
            sessions: Arc::clone(sessions),
            calls: Arc::clone(calls),
            shutdown: shutdown.clone(),
            tasks: tasks.clone(),
        }
    }

    /// Serves the URLs that earlier daemons gave out. With none, no port is opened.
    pub fn start(self: &Arc<Self>) {
        match self.urls.list() {
            Ok(list) => list.ports.iter().for_each(|port| _ = self.resume(*port)),
            Err(error) => tracing::error!("{error}"),
        }
        let gateway = Arc::clone(self);
        self.tasks.spawn(async move {
            // At the shutdown too, so that no use is forgotten.
            let mut goes_on = true;
            while goes_on {
                goes_on = tokio::time::timeout(SWEEP_EVERY, gateway.shutdown.cancelled()).await.is_err();
                let _ = gateway.change(|_| Ok(())).await;
            }
        });
    }

    /// Serves a port that a service manager holds while no daemon runs. New lasting URLs name it.
    pub async fn adopt(self: &Arc<Self>, held: TcpListener) -> io::Result<()> {
        let port = self.listen(held)?;
        let listed = self.change(|list| {
            list.ports.retain(|known| *known != port);
            list.ports.insert(0, port);
            Ok(())
        });
        listed.await.unwrap_or_else(|error| tracing::error!("{error}"));
        Ok(())
    }

    /// Saves the change, without the URLs that are no longer needed.
    async fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut List) -> Result<T, Error>) -> Result<T, Error> {
        let _changing = self.changing.lock().await;
        let before = self.urls.list()?;
        let mut list = List::clone(&before);
        let outcome = change(&mut list)?;
        let (used, launched) = (mem::take(&mut *self.used.lock()), self.launched());
        let is_used = |token: &String, binding: &Binding| {
            used.contains(token) || launched.iter().any(|launch| launch.dir.starts_with(&binding.root))
        };
        list.sweep(clock::today(), is_used);
        if list != *before {
            self.save(list).await?;
        }
        Ok(outcome)
    }

    /// Why the file of URLs cannot be used, if that is so.
    pub fn file_error(&self) -> Option<String> {
        self.urls.list().err().map(|error| error.to_string())
    }

    /// The base URL for a binding, on a lent port or else on a lasting one. It is on the disk when this returns.
    pub async fn open(
        self: &Arc<Self>,
        binding: &Binding,
        lent_port: Option<u16>,
        session: Option<&str>,
        run: Option<&str>,
    ) -> Result<String, Error> {
        let opened = self.change(|list| {
            let token = list.token_for(binding, lent_port.is_some()).map_err(Error::unmet)?;
            self.used.lock().insert(token.clone());
            if let Some(port) = lent_port.or_else(|| list.ports.iter().copied().find(|port| self.resume(*port))) {
                return Ok((port, token));
            }
            let port =
                self.listen_anywhere().map_err(|error| Error::Unmet(format!("cannot listen on 127.0.0.1: {error}")))?;
            Ok((*list.ports.push_mut(port), token))
        });
        let (port, token) = opened.await?;
        Ok(Address::base_url(port, &token, session, run))
    }

    /// Returns how many URLs there were.
    pub async fn revoke(self: &Arc<Self>) -> Result<usize, Error> {
        let _changing = self.changing.lock().await;
        let before = self.urls.list().unwrap_or_default();
        self.save(before.emptied()).await?;
        self.calls.forget_callers();
        Ok(before.by_token.len())
    }

    async fn save(self: &Arc<Self>, list: List) -> Result<(), Error> {
        let gateway = Arc::clone(self);
        blocking(move || gateway.urls.save(list)).await
    }

    /// What one of the gateway's own URLs leads to. Through itself, each call would be masked and booked twice.
    pub fn behind(&self, upstream: Upstream, provider: Provider) -> Upstream {
        let inner = upstream.path_on_loopback().and_then(|path| {
            let address = Address::parse(path);
            let inner = self.binding(address.token)?.upstream(provider);
            // A trailing slash makes `/v1` count as the path's start, and parsing takes it off again.
            inner.url_for(&format!("{}/", address.upstream_path().trim_end_matches('/')))?.as_str().parse().ok()
        });
        inner.unwrap_or(upstream)
    }

    fn binding(&self, token: &str) -> Option<Arc<Binding>> {
        let binding = self.urls.list().ok()?.by_token.get(token).cloned()?;
        self.used.lock().insert(token.to_owned());
        Some(binding)
    }
}
