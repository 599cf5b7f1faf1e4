//! The loopback HTTP gateway, which masks and meters the calls of an unchanged agent.
//!
//! A URL's token stands for a [`Binding`], and the [`Gateway`] keeps them. [`serve`] checks each request, [`call`]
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

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use address::Address;
pub use bindings::Binding;
use bindings::Bindings;
use forge_api::Home;
use parking_lot::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::calls::Calls;
use crate::error::{Error, blocking};
use crate::projects::{Project, Projects};
use crate::sessions::Sessions;
use crate::upstream::{Provider, Upstream};

pub struct Gateway {
    file: PathBuf,
    bindings: RwLock<Bindings>,
    /// Whether the file has been read. It is held while the bindings or the ports change.
    loaded: tokio::sync::Mutex<bool>,
    serving: Mutex<HashSet<u16>>,
    /// The project that each root was last seen to be.
    last_seen: Mutex<HashMap<PathBuf, Arc<Project>>>,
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
            file: home.data_dir().join("gateway.json"),
            bindings: RwLock::default(),
            loaded: tokio::sync::Mutex::default(),
            serving: Mutex::default(),
            last_seen: Mutex::default(),
            projects: Arc::clone(projects),
            sessions: Arc::clone(sessions),
            calls: Arc::clone(calls),
            shutdown: shutdown.clone(),
            tasks: tasks.clone(),
        }
    }

    /// Serves the URLs that earlier daemons gave out. With none, no port is opened.
    pub async fn start(self: &Arc<Self>) {
        if let Err(error) = self.load(&mut *self.loaded.lock().await).await {
            tracing::error!("the gateway is closed: {error}");
        }
    }

    async fn load(self: &Arc<Self>, loaded: &mut bool) -> Result<(), Error> {
        if !*loaded {
            let bindings = Bindings::load(&self.file).map_err(Error::unmet)?;
            let ports = bindings.ports.clone();
            *self.bindings.write() = bindings;
            for port in ports {
                listen::resume(self, port).await;
            }
            *loaded = true;
        }
        Ok(())
    }

    /// The base URL for a binding. Its port and its token are on the disk when it returns.
    pub async fn open(
        self: &Arc<Self>,
        binding: &Binding,
        session: Option<&str>,
        run: Option<&str>,
    ) -> Result<String, Error> {
        let mut loaded = self.loaded.lock().await;
        self.load(&mut loaded).await?;
        let mut bindings = self.bindings.read().clone();
        let token = bindings.token_for(binding).map_err(Error::unmet)?;
        let served = bindings.ports.iter().copied().find(|port| self.serving.lock().contains(port));
        let (port, listener) = match served {
            Some(port) => (port, None),
            None => {
                let bound = listen::bind_any().await;
                let (port, listener) =
                    bound.map_err(|error| Error::Unmet(format!("cannot listen on 127.0.0.1: {error}")))?;
                bindings.ports.push(port);
                (port, Some(listener))
            }
        };
        if bindings != *self.bindings.read() {
            let file = self.file.clone();
            let saved = blocking(move || bindings.save(&file).map(|()| bindings).map_err(Error::unmet)).await?;
            *self.bindings.write() = saved;
        }
        if let Some(listener) = listener {
            listen::accept(self, port, listener);
        }
        Ok(Address::base_url(port, &token, session, run))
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
        self.bindings.read().by_token.get(token).cloned()
    }

    /// An agent that removes its own worktree goes on under the settings and the ceiling that it had.
    async fn project(&self, root: &Path) -> Result<Arc<Project>, Error> {
        let opened = self.projects.open(root).await;
        let mut projects = self.last_seen.lock();
        match opened {
            Ok(project) => {
                projects.insert(root.to_owned(), Arc::clone(&project));
                Ok(project)
            }
            Err(error) => projects.get(root).cloned().ok_or(error),
        }
    }
}
