//! The loopback HTTP gateway, which masks and meters the calls of an unchanged agent.
//!
//! A URL's token stands for a [`Binding`]. [`serve`] checks each request, [`call`] takes a model call through the
//! pipeline, and [`relay`] passes the response back while reading its usage.

mod address;
mod bindings;
mod call;
mod coding;
mod headers;
mod listen;
mod provider;
mod relay;
mod serve;
mod service;
mod traffic;
pub mod upstream;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bindings::{Binding, Bindings};
use parking_lot::{Mutex, RwLock};
pub use service::mount;

use crate::projects::Project;
use crate::{Error, Forge, blocking, context};

const FILE: &str = "gateway.json";

#[derive(Default)]
pub struct Gateway {
    bindings: RwLock<Bindings>,
    /// Whether the file has been read. It is held while the bindings or the ports change.
    loaded: tokio::sync::Mutex<bool>,
    serving: Mutex<HashSet<u16>>,
    /// The project that each root was last seen to be.
    projects: Mutex<HashMap<PathBuf, Arc<Project>>>,
    traffic: traffic::Traffic,
}

/// Serves the URLs that earlier daemons gave out. With none, no port is opened.
pub async fn start(forge: &Arc<Forge>) {
    context::start(forge);
    if let Err(error) = load(forge, &mut *forge.gateway.loaded.lock().await).await {
        tracing::error!("the gateway is closed: {error}");
    }
}

async fn load(forge: &Arc<Forge>, loaded: &mut bool) -> Result<(), Error> {
    if !*loaded {
        let bindings = Bindings::load(&forge.home.data_dir().join(FILE)).map_err(Error::unmet)?;
        let ports = bindings.ports.clone();
        *forge.gateway.bindings.write() = bindings;
        for port in ports {
            listen::resume(forge, port).await;
        }
        *loaded = true;
    }
    Ok(())
}

/// The port and the token for a binding. Both are on the disk when it returns.
async fn open(forge: &Arc<Forge>, binding: &Binding) -> Result<(u16, String), Error> {
    let gateway = &forge.gateway;
    let mut loaded = gateway.loaded.lock().await;
    load(forge, &mut loaded).await?;
    let mut bindings = gateway.bindings.read().clone();
    let token = bindings.token_for(binding).map_err(Error::unmet)?;
    let served = bindings.ports.iter().copied().find(|port| gateway.serving.lock().contains(port));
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
    if bindings != *gateway.bindings.read() {
        let file = forge.home.data_dir().join(FILE);
        let saved = blocking(move || bindings.save(&file).map(|()| bindings).map_err(Error::unmet)).await?;
        *gateway.bindings.write() = saved;
    }
    if let Some(listener) = listener {
        listen::accept(forge, port, listener);
    }
    Ok((port, token))
}

impl Gateway {
    fn binding(&self, token: &str) -> Option<Arc<Binding>> {
        self.bindings.read().by_token.get(token).cloned()
    }

    /// An agent that removes its own worktree goes on under the settings and the ceiling that it had.
    async fn project(&self, forge: &Forge, root: &Path) -> Result<Arc<Project>, Error> {
        let opened = forge.project(root).await;
        let mut projects = self.projects.lock();
        match opened {
            Ok(project) => {
                projects.insert(root.to_owned(), Arc::clone(&project));
                Ok(project)
            }
            Err(error) => projects.get(root).cloned().ok_or(error),
        }
    }
}
