//! A loopback port that belongs to one launch of an agent, and that the daemon serves on loan.
//!
//! The launch keeps the listening socket and hands each daemon in turn a copy. So no other program can take the port
//! and be sent the agent's key, and a call made between two daemons waits for the second.
//!
//! Each side holds a [`Loan`], and a [`Lender`] says whose port it is.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::AsFd;

use prost::Message;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;

use crate::Home;
use crate::connect::SILENCE;
use crate::v1::Scope;

const ROOM: usize = rustix::cmsg_space!(ScmRights(1));

/// Whose port it is.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Lender {
    #[prost(message, required, tag = "1")]
    pub scope: Scope,
    #[prost(message, optional, tag = "2")]
    pub proxies: Option<Proxies>,
}

/// The agent's proxy variables, each empty if unset. They may hold a password, so they travel with the loan and are
/// never stored.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
#[prost(skip_debug)]
pub struct Proxies {
    #[prost(string, tag = "1")]
    pub https: String,
    #[prost(string, tag = "2")]
    pub http: String,
    #[prost(string, tag = "3")]
    pub bypass: String,
}

/// One side's end of a loan.
pub struct Loan(UnixStream);

impl Loan {
    /// Returns once the running daemon serves the port.
    pub async fn give(home: &Home, port: &TcpListener, lender: &Lender) -> io::Result<Self> {
        let mut stream = UnixStream::connect(home.loan_socket()).await?;
        let send = || {
            let (mut room, sockets) = ([MaybeUninit::uninit(); ROOM], [port.as_fd()]);
            let mut control = SendAncillaryBuffer::new(&mut room);
            control.push(SendAncillaryMessage::ScmRights(&sockets));
            Ok(rustix::net::sendmsg(&stream, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?)
        };
        stream.async_io(Interest::WRITABLE, send).await?;
        stream.write_u16(lender.encoded_len().try_into().map_err(io::Error::other)?).await?;
        stream.write_all(&lender.encode_to_vec()).await?;
        tokio::time::timeout(SILENCE, stream.read_u8()).await??;
        Ok(Self(stream))
    }

    /// The daemon's side of [`Self::give`].
    pub async fn take(mut stream: UnixStream) -> io::Result<(Self, TcpListener, Lender)> {
        let receive = || {
            let mut room = [MaybeUninit::uninit(); ROOM];
            let mut control = RecvAncillaryBuffer::new(&mut room);
            rustix::net::recvmsg(&stream, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
            let socket = control.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
                _ => None,
            });
            socket.ok_or_else(|| io::Error::other("no socket came"))
        };
        let socket = stream.async_io(Interest::READABLE, receive).await?;
        fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        let mut lender = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut lender).await?;
        let lender = Lender::decode(lender.as_slice())?;
        stream.write_u8(0).await?;
        Ok((Self(stream), socket.into(), lender))
    }

    /// Returns when the other side has gone.
    pub async fn ended(mut self) {
        let _ = self.0.read_u8().await;
    }
}
