//! Calls that a harness sends itself: they are handed over, and booked if it reports back.

use std::num::NonZeroUsize;

use bytes::Bytes;
use forge_wire::Request;
use forge_wire::response::{Reader, Report};
use lru::LruCache;
use parking_lot::Mutex;

use super::{Call, Flight, Outbound};
use crate::error::Error;
use crate::upstream::Suspect;

/// How many calls can wait for their usage.
const UNREPORTED_CALLS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
/// How many rejected requests can wait for another attempt.
const REJECTED_REQUESTS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// A project's key, and a call's id or a request's hash.
type Of<T> = (String, T);

pub struct Harnesses {
    unreported: Mutex<LruCache<Of<String>, (Flight, blake3::Hash)>>,
    rejected: Mutex<LruCache<Of<blake3::Hash>, Vec<Suspect>>>,
}

impl Default for Harnesses {
    fn default() -> Self {
        Self {
            unreported: Mutex::new(LruCache::new(UNREPORTED_CALLS)),
            rejected: Mutex::new(LruCache::new(REJECTED_REQUESTS)),
        }
    }
}

impl Harnesses {
    /// Prepares a request, and stores what a harness that never reports would otherwise lose.
    pub async fn hand_over(
        &self,
        mut flight: Flight,
        request: &Request<'_>,
        body: &Bytes,
    ) -> Result<(Outbound, Call), Error> {
        let (project, hash) = (flight.call.project.clone(), blake3::hash(body));
        flight.call.suspects = self.rejected.lock().pop(&(project.clone(), hash)).unwrap_or_default();
        let outbound = flight.prepare_parsed(request, body).await?;
        if let Some((_, filed)) = flight.attempt.as_ref().and_then(|attempt| attempt.decided.as_ref())
            && flight.calls.store.failure().is_none()
        {
            drop(flight.calls.store.write(|batch| filed.write_to(batch)));
        }
        let call = flight.call.clone();
        self.unreported.lock().put((project, call.id.clone()), (flight, hash));
        Ok((outbound, call))
    }

    /// Books a response, and says whether to hand the request over again. `None` if no such call is waiting.
    pub fn report(&self, project: &str, id: &str, status: u16, response: &[u8]) -> Result<Option<(Call, bool)>, Error> {
        let key = (project.to_owned(), id.to_owned());
        let Some((mut flight, hash)) = self.unreported.lock().pop(&key) else { return Ok(None) };
        if !(200..300).contains(&status) {
            let suspect = flight.fail(Some(status), response);
            if let Some(suspect) = suspect {
                self.rejected.lock().put((key.0, hash), [&flight.call.suspects[..], &[suspect]].concat());
            }
            return Ok(Some((flight.call.clone(), suspect.is_some())));
        }
        let format = flight.call.endpoint.dialect;
        let report = Reader::read(format, response);
        if report == Report::default() && !response.is_empty() {
            self.unreported.lock().put(key, (flight, hash));
            return Err(Error::Invalid(format!(
                "the response holds no usage of the format `{format}`; pass the provider's whole reply, or nothing to book an estimate"
            )));
        }
        flight.settle(Some(status), &report, !report.usage_is_final);
        Ok(Some((flight.call.clone(), false)))
    }
}
