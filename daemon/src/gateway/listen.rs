//! The gateway's loopback ports, lasting and lent, and their connections.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use forge_api::{Lender, Loan, Proxies};
use futures_util::{Stream, StreamExt};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio_util::sync::DropGuard;

use super::{Gateway, serve};

/// Below the ports that Linux and macOS hand to outgoing connections, one of which could hold ours at a restart.
const PORTS: Range<u16> = 20_000..32_768;
const PORTS_TO_TRY: usize = 64;
/// The wait before another try at a port that is taken, or at accepting when descriptors have run out.
const RETRY: Duration = Duration::from_secs(1);
/// What one connection may buffer in each direction. Past it a slow client slows its own upstream.
const BUFFER_BYTES: usize = 128 << 10;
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
        let mut tries = 1..=PORTS_TO_TRY;
        loop {
            let port = PORTS.start + (getrandom::u32().map_err(io::Error::other)? % PORTS.len() as u32) as u16;
            match self.listen(port) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse && tries.next().is_some() => {}
                listening => return listening.map(|()| port),
            }
        }
    }

    fn listen(self: &Arc<Self>, number: u16) -> io::Result<()> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, number))?;
        tokio::spawn(
            self.shutdown
                .clone()
                .run_until_cancelled_owned(self.accept(listener, Port { number, is_lent: false, proxies: None })?),
        );
        self.ports.lock().lasting.insert(number, true);
        Ok(())
    }

    /// Whether a port that URLs name is served. If another program holds it, it is taken back when that one lets go.
    pub(super) fn resume(self: &Arc<Self>, port: u16) -> bool {
        if let Some(is_served) = self.ports.lock().lasting.get(&port) {
            return *is_served;
        }
        let Err(error) = self.listen(port) else { return true };
        tracing::warn!(port, %error, "gateway URLs with this port will work again when it is free");
        self.ports.lock().lasting.insert(port, false);
        let gateway = Arc::clone(self);
        tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(async move {
            while gateway.listen(port).is_err() {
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

    pub async fn take_loans(self: Arc<Self>, lenders: impl Stream<Item = UnixStream>) {
        let mut lenders = std::pin::pin!(lenders);
        while let Some(lender) = lenders.next().await {
            tokio::spawn(Arc::clone(&self).borrow(lender));
        }
    }

    async fn borrow(self: Arc<Self>, lender: UnixStream) -> io::Result<()> {
        let (loan, listener, Lender { scope, proxies }) = Loan::take(lender).await?;
        let (number, closed) = (listener.local_addr()?.port(), self.shutdown.child_token());
        let port = Port { number, is_lent: true, proxies: proxies.map(Arc::new) };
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
        listener.set_nonblocking(true)?;
        let (gateway, listener) = (Arc::clone(self), TcpListener::from_std(listener)?);
        Ok(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(gateway.tasks.spawn(converse(Arc::clone(&gateway), port.clone(), stream))),
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        tracing::warn!(%error, "the gateway cannot accept a connection");
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
        })
    }
}

/// When the daemon drains, the call under way is finished and the connection then closed.
async fn converse(gateway: Arc<Gateway>, port: Port, stream: TcpStream) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request| serve::answer(&gateway, &port, request));
    let connection = http1::Builder::new()
        .max_buf_size(BUFFER_BYTES)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = std::pin::pin!(connection);
    // How a connection ends is the concern of its two ends: its call has been booked either way.
    if gateway.shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
