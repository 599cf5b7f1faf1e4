//! The body of an upstream response on its way to the client.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use forge_wire::Format;
use forge_wire::response::{Reader, Report, UsageChunkFilter};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use tokio::time::{Timeout, timeout};

use super::coding::Decoder;
use crate::store::Commit;

/// How long the end of a response waits for its booking to reach the disk.
const BOOKING_PATIENCE: Duration = Duration::from_secs(1);

type OnEnd = Box<dyn FnOnce(Report, Ending) -> Option<Commit> + Send>;

/// Reads a response as it passes, and hands over its report exactly once: when it ends or when this is dropped.
pub struct Tap {
    decoder: Option<Decoder<Sink>>,
    on_end: Option<OnEnd>,
    /// The booking, on its way to the disk.
    booking: Option<Pin<Box<Timeout<Commit>>>>,
}

/// How a response ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Complete,
    /// The client left, or the upstream broke off.
    Cut,
}

struct Sink(Option<Reader>);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(reader) = &mut self.0 {
            reader.feed(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Tap {
    pub fn new(
        format: Format,
        headers: &HeaderMap,
        on_end: impl FnOnce(Report, Ending) -> Option<Commit> + Send + 'static,
    ) -> Self {
        Self {
            decoder: Decoder::new(headers, Sink(Some(Reader::new(format)))),
            on_end: Some(Box::new(on_end)),
            booking: None,
        }
    }

    fn feed(&mut self, chunk: &[u8]) {
        let Some(decoder) = &mut self.decoder else {
            return;
        };
        // A body that does not decode is still relayed, and its call is booked as an estimate.
        let _ = decoder.feed(chunk);
        if decoder.sink().0.as_ref().is_some_and(Reader::has_ended) {
            self.end(Ending::Complete);
        }
    }

    fn end(&mut self, ending: Ending) {
        if let Some(on_end) = self.on_end.take() {
            let reader = self.decoder.take().and_then(|mut decoder| decoder.sink().0.take());
            let commit = on_end(reader.map(Reader::finish).unwrap_or_default(), ending);
            let commit = commit.filter(|commit| ending == Ending::Complete && !commit.survives_a_kill());
            self.booking = commit.map(|commit| Box::pin(timeout(BOOKING_PATIENCE, commit)));
        }
    }

    fn poll_booking(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(booking) = &mut self.booking {
            // A store that fails keeps the booking in memory, and says so in `status`.
            let _ = ready!(booking.as_mut().poll(cx));
            self.booking = None;
        }
        Poll::Ready(())
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.end(Ending::Cut);
    }
}

/// Passes each chunk on as it comes, and reads the upstream only as fast as the client reads. Dropping it, as the
/// server does when the client leaves, cancels the upstream call.
///
/// The last chunk waits until the booking would survive a kill, so a reply that a client has in full is in the ledger.
pub struct Relay {
    upstream: reqwest::Body,
    /// Ready for the client.
    next: Bytes,
    pub tap: Option<Tap>,
    /// Hides the usage that only Forge asked for.
    pub filter: Option<UsageChunkFilter>,
    state: State,
}

enum State {
    Open,
    /// The server drops what it has buffered when a body fails, so it gets one turn to flush first.
    Flushing(reqwest::Error),
    Failing(reqwest::Error),
    Closed,
}

impl Relay {
    pub fn new(upstream: impl Into<reqwest::Body>) -> Self {
        Self { upstream: upstream.into(), next: Bytes::new(), tap: None, filter: None, state: State::Open }
    }

    /// Starts with bytes that were taken from the upstream to be looked at.
    pub fn after(mut self, head: Bytes) -> Self {
        self.next = head;
        self
    }

    fn pass(&mut self, chunk: Bytes) -> Bytes {
        if let Some(tap) = &mut self.tap {
            tap.feed(&chunk);
            if self.upstream.is_end_stream() {
                tap.end(Ending::Complete);
            }
        }
        match &mut self.filter {
            Some(filter) => filter.feed(&chunk).into(),
            None => chunk,
        }
    }

    /// Returns what the filter still held.
    fn close(&mut self, ending: Ending, state: State) -> Bytes {
        if let Some(tap) = &mut self.tap {
            tap.end(ending);
        }
        self.state = state;
        self.filter.take().map(UsageChunkFilter::finish).unwrap_or_default().into()
    }
}

impl Body for Relay {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        loop {
            if let Some(tap) = &mut self.tap {
                ready!(tap.poll_booking(cx));
            }
            if !self.next.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.next)))));
            }
            match std::mem::replace(&mut self.state, State::Closed) {
                State::Open => self.state = State::Open,
                State::Flushing(error) => {
                    self.state = State::Failing(error);
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                State::Failing(error) => return Poll::Ready(Some(Err(error))),
                State::Closed => return Poll::Ready(None),
            }
            let frame = ready!(Pin::new(&mut self.upstream).poll_frame(cx));
            self.next = match frame.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(chunk))) => self.pass(chunk),
                Some(Ok(Err(trailers))) => return Poll::Ready(Some(Ok(trailers))),
                Some(Err(error)) => self.close(Ending::Cut, State::Flushing(error)),
                None => self.close(Ending::Complete, State::Closed),
            };
        }
    }

    fn size_hint(&self) -> SizeHint {
        if !self.next.is_empty() || self.filter.is_some() { SizeHint::default() } else { self.upstream.size_hint() }
    }
}
