//! The [`Port`] that one launch's agent calls. It is this process's from start to end, whatever becomes of the daemon.

use std::convert::Infallible;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use forge_api::{Lender, Loan};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::{Invocation, network};
use crate::prelude::*;

/// Long enough for a daemon to finish stopping, or to replace a deleted socket.
const LOAN_PATIENCE: Duration = Duration::from_secs(2);
const LOAN_PAUSE: Duration = Duration::from_millis(50);
/// How long calls are refused after the daemon has failed to start, before it is tried again.
const REFUSAL_TIME: Duration = Duration::from_secs(2);

pub struct Port<'a> {
    cx: &'a Cx,
    pub listener: TcpListener,
    lender: Lender,
}

impl<'a> Port<'a> {
    /// It takes the agent's proxies, for the daemon to use.
    pub fn new(cx: &'a Cx, listener: TcpListener, line: &mut Invocation) -> Result<Self> {
        listener.local_addr().and(listener.set_nonblocking(true))?;
        let lender = Lender { scope: cx.scope().unwrap_or_default(), proxies: network::take_proxies(line) };
        Ok(Self { cx, listener, lender })
    }

    /// To the daemon, which is started if none runs.
    pub async fn lend(&self) -> Result<Loan> {
        let mut first_try = None;
        loop {
            forge_api::connect(&self.cx.home).await?;
            let first_try = first_try.get_or_insert_with(Instant::now);
            let loan = Loan::give(&self.cx.home, &self.listener, &self.lender).await;
            if loan.is_ok() || first_try.elapsed() > LOAN_PATIENCE {
                return loan.context("forged did not take the agent's port; run `forgectl stop`, and try again");
            }
            tokio::time::sleep(LOAN_PAUSE).await;
        }
    }

    /// Starts the daemon whenever it goes. It prints nothing, since the agent may be drawing on the terminal.
    pub async fn keep_served(&self, loan: Loan) -> Infallible {
        loan.ended().await;
        loop {
            tokio::time::sleep(LOAN_PAUSE).await;
            self.serve().await;
        }
    }

    /// The same for an agent that may sleep for days, so that a daemon that was stopped stays so until it calls.
    pub async fn serve_when_called(&self) -> Result<()> {
        loop {
            // As a stream, a listener can be waited on without taking the call.
            TcpStream::from_std(OwnedFd::from(self.listener.try_clone()?).into())?.readable().await?;
            self.serve().await;
        }
    }

    async fn serve(&self) {
        match self.lend().await {
            Ok(loan) => loan.ended().await,
            Err(why) => drop(tokio::time::timeout(REFUSAL_TIME, self.refuse(&render::describe(&why))).await),
        }
    }

    /// With nobody to serve them, the agent's calls would wait without a word.
    async fn refuse(&self, why: &str) -> Infallible {
        let message = format!("Forge is not working: {why}. To go on without it, resume this session with FORGE=off");
        let body = json!({"type": "error", "error": {"type": "api_error", "message": message}}).to_string();
        let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-type: application/json";
        let response = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        if let Ok(listener) = self.listener.try_clone().and_then(tokio::net::TcpListener::from_std) {
            while let Ok((mut stream, _)) = listener.accept().await {
                let response = response.clone();
                tokio::spawn(async move {
                    // A client that has not begun to send takes no answer, and one that has not finished sees none.
                    stream.readable().await?;
                    stream.write_all(response.as_bytes()).await?;
                    stream.shutdown().await?;
                    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
                });
            }
        }
        std::future::pending().await
    }
}
