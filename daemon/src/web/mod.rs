//! Pages: the dashboard, and those that `--html` saves.
//!
//! [`Dashboard`] keeps the dashboard's address, and [`serve`] answers its requests. [`pages`] render what the ledger,
//! the journal and routing hold, out of the `views` and the parts in [`html`].

mod activity;
mod html;
mod pages;
mod serve;
mod timeline;

use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

pub use pages::saved::{replay_page, report_page};
use parking_lot::Mutex;
use serve::Site;
use tokio_util::sync::DropGuard;

use crate::error::Error;
use crate::forge::Forge;
use crate::loopback;

/// Dropping the guard closes the port and its connections.
type Serving = (Arc<Site>, DropGuard);

#[derive(Default)]
pub struct Dashboard(Mutex<Option<Serving>>);

/// Holds the port and the token, so that an open page and a bookmark outlast the daemon.
fn address_file(forge: &Forge) -> PathBuf {
    forge.home.data_dir().join("dashboard")
}

impl Dashboard {
    /// Serves the address that an earlier daemon gave out. With none, no port is opened.
    pub fn start(&self, forge: &Arc<Forge>) {
        let saved = fs::read_to_string(address_file(forge)).unwrap_or_default();
        let Some((port, token)) = saved.trim().split_once(' ') else { return };
        let (Ok(port @ 1..), true) = (port.parse(), loopback::is_token(token)) else { return };
        match loopback::bind(port) {
            Ok(listener) => *self.0.lock() = serve(forge, listener, token.to_owned()).ok(),
            // Whoever holds the port may have been sent the token.
            Err(_) => drop(fs::remove_file(address_file(forge))),
        }
    }

    /// The dashboard's URL, and a link that leads there once. With `renew` the URL is new, and the old one stops working.
    pub fn urls(&self, forge: &Arc<Forge>, renew: bool) -> Result<[String; 2], Error> {
        let mut serving = self.0.lock();
        let open = || open(forge).map_err(|error| Error::Unmet(format!("cannot open the dashboard: {error}")));
        let current = serving.take().filter(|_| !renew).map_or_else(open, Ok)?;
        let ((site, _), once) = (serving.insert(current), loopback::new_token().map_err(Error::unmet)?);
        *site.ticket.lock() = Some(once.clone());
        Ok([&site.token, &once].map(|secret| format!("http://127.0.0.1:{}/{secret}/", site.port)))
    }
}

fn open(forge: &Arc<Forge>) -> io::Result<Serving> {
    let (site, guard) = serve(forge, loopback::bind_anywhere()?, loopback::new_token().map_err(io::Error::other)?)?;
    // On a full disk the address still works until the daemon stops.
    let _ = fs::write(address_file(forge), format!("{} {}\n", site.port, site.token));
    Ok((site, guard))
}

fn serve(forge: &Arc<Forge>, listener: std::net::TcpListener, token: String) -> io::Result<Serving> {
    let (port, closed) = (listener.local_addr()?.port(), forge.shutdown.child_token());
    let site = Arc::new(Site { port, token, ..Site::default() });
    let (served, daemon) = (Arc::clone(&site), Arc::clone(forge));
    let answer = move |request| {
        let (site, forge) = (Arc::clone(&served), Arc::clone(&daemon));
        async move { Ok::<_, io::Error>(site.answer(&forge, request).await) }
    };
    let accepting = loopback::accept(listener, &closed, &forge.tasks, answer)?;
    tokio::spawn(closed.clone().run_until_cancelled_owned(accepting));
    Ok((site, closed.drop_guard()))
}
