//! The gateway's loopback ports, lasting and lent.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use forge_api::{Lender, Loan, Proxies};
use futures_util::{Stream, StreamExt};
use tokio::net::UnixStream;
use tokio_util::sync::DropGuard;

use super::{Gateway, serve};
use crate::loopback::{self, RETRY};

/// A program that a launch has left behind still has its URL, so the ports of this many ended launches are kept.
const ENDED_LOANS: usize = 256;

#[derive(Default)]
pub struct Ports {
    /// Each lasting port, and whether it is served. If not, another program holds it.
    lasting: BTreeMap<u16, bool>,
    loans: BTreeMap<u16, Launched>,
    ended_loans: VecDeque<DropGuard>,
}

/// An agent that runs under `forgectl run`.
#[derive(Clone)]
pub struct Launched {
    pub dir: PathBuf,
    pub session: String,
}

/// The port that a request came to.
#[derive(Clone)]
pub struct Port {
    pub number: u16,
    pub is_lent: bool,
    /// Those of the agent whose port it is.
    pub proxies: Option<Arc<Proxies>>,
}

impl Gateway {
    pub(super) fn listen_anywhere(self: &Arc<Self>) -> io::Result<u16> {
        self.listen(loopback::bind_anywhere()?)
    }

    /// Gives the port's number.
    pub(super) fn listen(self: &Arc<Self>, listener: std::net::TcpListener) -> io::Result<u16> {
        let number = listener.local_addr()?.port();
        tokio::spawn(
            self.shutdown
                .clone()
                .run_until_cancelled_owned(self.accept(listener, Port { number, is_lent: false, proxies: None })?),
        );
        self.ports.lock().lasting.insert(number, true);
        Ok(number)
    }

    /// Whether a port that URLs name is served. If another program holds it, it is taken back when that one lets go.
    pub(super) fn resume(self: &Arc<Self>, port: u16) -> bool {
        if let Some(is_served) = self.ports.lock().lasting.get(&port) {
            return *is_served;
        }
        let Err(error) = loopback::bind(port).and_then(|listener| self.listen(listener)) else { return true };
        tracing::warn!(port, %error, "gateway URLs with this port will work again when it is free");
        self.ports.lock().lasting.insert(port, false);
        let gateway = Arc::clone(self);
        tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(async move {
            while loopback::bind(port).and_then(|listener| gateway.listen(listener)).is_err() {
                tokio::time::sleep(RETRY).await;
            }
        }));
        false
    }

    /// One for each lasting port that another program holds.
    pub fn warnings(&self) -> Vec<String> {
        let advice =
            "so it gets what is sent to older gateway URLs, keys included; end it, or ask `forgectl gateway` again";
        let ports = self.ports.lock();
        let taken = ports.lasting.iter().filter(|(_, is_served)| !**is_served);
        taken.map(|(port, _)| format!("another program holds port {port}, {advice}")).collect()
    }

    pub fn launched(&self) -> Vec<Launched> {
        self.ports.lock().loans.values().cloned().collect()
    }

    /// Whether an agent runs under `forgectl run` with this name for its session.
    pub fn is_launched(&self, session: &str) -> bool {
        self.ports.lock().loans.values().any(|launched| launched.session == session)
    }

    pub async fn take_loans(self: Arc<Self>, lenders: impl Stream<Item = UnixStream>) {
        let mut lenders = std::pin::pin!(lenders);
        while let Some(lender) = lenders.next().await {
            tokio::spawn(Arc::clone(&self).borrow(lender));
        }
    }

    async fn borrow(self: Arc<Self>, lender: UnixStream) -> io::Result<()> {
        let (loan, listener, Lender { scope, proxies }) = Loan::take(lender).await?;
        let (number, closed) = (listener.local_addr()?.port(), self.shutdown.child_token());
        let port = Port { number, is_lent: true, proxies: Some(Arc::new(proxies.unwrap_or_default())) };
        tokio::spawn(closed.clone().run_until_cancelled_owned(self.accept(listener, port)?));
        self.ports.lock().loans.insert(number, Launched { dir: scope.dir.into(), session: scope.session });
        loan.ended().await;
        let mut ports = self.ports.lock();
        ports.loans.remove(&number);
        ports.ended_loans.push_front(closed.drop_guard());
        ports.ended_loans.truncate(ENDED_LOANS);
        Ok(())
    }

    fn accept(
        self: &Arc<Self>,
        listener: std::net::TcpListener,
        port: Port,
    ) -> io::Result<impl Future<Output = ()> + use<>> {
        let site = Arc::new((Arc::clone(self), port));
        loopback::accept(listener, &self.shutdown, &self.tasks, move |request| {
            let site = Arc::clone(&site);
            async move { serve::answer(&site.0, &site.1, request).await }
        })
    }
}
