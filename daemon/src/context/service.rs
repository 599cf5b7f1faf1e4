//! The `Masking` service.

use std::num::NonZeroUsize;
use std::sync::Arc;

use bytes::Bytes;
use forge_api::v1::masking_server::{Masking, MaskingServer};
use forge_api::v1::{
    ExplainReply, ExplainRequest, OptimizeReply, OptimizeRequest, PurgeReply, PurgeRequest, RecallReply, RecallRequest,
    ReportUsageReply, ReportUsageRequest,
};
use forge_wire::response::{Reader, Report};
use jiff::Timestamp;
use lru::LruCache;
use parking_lot::Mutex;
use tonic::service::Routes;
use tonic::{Request, Response};

use super::excerpt::Selection;
use super::{Exchange, Job, Lane, Suspect, parse, prepare};
use crate::books::Origin;
use crate::rpc::Reply;
use crate::{Error, Forge, blocking, budgets};

/// How many optimized calls can wait for their usage.
const UNREPORTED_CALLS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
/// How many rejected requests can wait for another attempt.
const REJECTED_REQUESTS: NonZeroUsize = NonZeroUsize::new(64).unwrap();
/// How much of a query an error repeats.
const SHOWN_QUERY_BYTES: usize = 200;

pub fn mount(routes: Routes, forge: &Arc<Forge>) -> Routes {
    let service = Service {
        forge: Arc::clone(forge),
        unreported: Mutex::new(LruCache::new(UNREPORTED_CALLS)),
        suspects: Mutex::new(LruCache::new(REJECTED_REQUESTS)),
    };
    routes.add_service(forge_api::roomy!(MaskingServer::new(service)))
}

/// A project's key, and a call's id or a request's hash.
type Of<T> = (String, T);

struct Service {
    forge: Arc<Forge>,
    unreported: Mutex<LruCache<Of<String>, (Exchange, blake3::Hash)>>,
    suspects: Mutex<LruCache<Of<blake3::Hash>, Vec<Suspect>>>,
}

#[tonic::async_trait]
impl Masking for Service {
    async fn optimize(&self, request: Request<OptimizeRequest>) -> Reply<OptimizeReply> {
        let (forge, ask) = (&self.forge, request.into_inner());
        let (project, session) = forge.scope(ask.scope).await?;
        let format = ask.format.as_deref().map(str::parse).transpose().map_err(Error::invalid)?;
        let time = ask.time.map(Timestamp::from_second).transpose();
        let time = time.map_err(|_| Error::invalid("the time is out of range; give it in Unix seconds"))?;
        super::check_run(&project, ask.run.as_deref())?;

        let body = Bytes::from(ask.request);
        let parsed = parse(&body, format).map_err(Error::invalid)?;
        let (key, hash) = (project.key().to_owned(), blake3::hash(&body));
        let job = Job {
            model: ask.model,
            time: time.unwrap_or_else(Timestamp::now),
            compaction: ask.compaction,
            uncached: ask.uncached,
            suspects: self.suspects.lock().pop(&(key.clone(), hash)).unwrap_or_default(),
            ..Job::new(project, Origin { session, run: ask.run, unit: None }, Lane::Harness, format!("harness {key}"))
        };
        let mut prepared = prepare(forge, &job, &parsed, &body).await?;
        prepared.exchange.hand_over();
        let call = prepared.exchange.call().clone();
        let advice = budgets::advice(forge, &job.project, &parsed, prepared.exchange.model(), call.removed_tokens);
        self.unreported.lock().put((key, call.id.clone()), (prepared.exchange, hash));
        Ok(Response::new(OptimizeReply {
            changed: prepared.body.is_some(),
            request: prepared.body.unwrap_or_else(|| body.to_vec()),
            betas: prepared.beta.into_iter().map(String::from).collect(),
            call: Some(call),
            advice,
        }))
    }

    async fn report_usage(&self, request: Request<ReportUsageRequest>) -> Reply<ReportUsageReply> {
        let ask = request.into_inner();
        let (project, _) = self.forge.scope(ask.scope).await?;
        let status =
            u16::try_from(ask.status.unwrap_or(200)).map_err(|_| Error::invalid("that is not an HTTP status"))?;
        let (succeeded, key) = ((200..300).contains(&status), (project.key().to_owned(), ask.call));
        if let Some(failure) = self.forge.store.failure() {
            return Err(Error::from(failure).into());
        }
        let Some((exchange, hash)) = self.unreported.lock().pop(&key) else {
            let known = self.forge.contexts.journal.latest(project.key(), 1, |call| call.id == key.1).pop();
            let call = known.ok_or_else(|| unknown_call(&key.1))?;
            self.forge.store.commit(Default::default()).await.map_err(Error::from)?;
            return Ok(Response::new(ReportUsageReply { call: Some(call), retry: false }));
        };
        if !succeeded {
            let earlier = exchange.job().suspects.clone();
            let (call, rejection) = exchange.fail(Some(status));
            let suspect = rejection.and_then(|rejection| rejection.suspect(&String::from_utf8_lossy(&ask.response)));
            if let Some(suspect) = suspect {
                self.suspects.lock().put((key.0, hash), [earlier, vec![suspect]].concat());
            }
            return Ok(Response::new(ReportUsageReply { call: Some(call), retry: suspect.is_some() }));
        }
        let report = Reader::read(exchange.format(), &ask.response);
        if report == Report::default() && !ask.response.is_empty() {
            let format = exchange.format();
            self.unreported.lock().put(key, (exchange, hash));
            return Err(Error::Invalid(format!(
                "the response holds no usage of the format `{format}`; pass the provider's whole reply, or nothing to book an estimate"
            ))
            .into());
        }
        let booked = exchange.finish(Some(status), &report, !report.usage_is_final);
        if let Some(commit) = booked.commit {
            commit.await.map_err(Error::from)?;
        }
        Ok(Response::new(ReportUsageReply { call: Some(booked.call), retry: false }))
    }

    async fn recall(&self, request: Request<RecallRequest>) -> Reply<RecallReply> {
        let (forge, mut ask) = (Arc::clone(&self.forge), request.into_inner());
        let (project, _) = forge.scope(ask.scope.take()).await?;
        let reply = blocking(move || {
            let query = ask.reference.trim().trim_matches('`');
            let found = forge.contexts.observations.find(project.key(), query);
            let found = found.map_err(|error| Error::Unmet(format!("cannot read the stored results: {error}")))?;
            let original = found.ok_or_else(|| {
                let query = &query[..query.floor_char_boundary(SHOWN_QUERY_BYTES)];
                Error::NotFound(format!(
                    "this project has no stored result for {query:?}: it was never masked, or it was purged or has \
                     expired; run the tool again"
                ))
            })?;
            let pattern = ask.pattern.as_deref();
            let selection =
                Selection { first: ask.first_line, last: ask.last_line, pattern, context: ask.context as usize };
            let excerpt = selection.of(&original.text).map_err(Error::invalid)?;
            Ok(RecallReply {
                text: excerpt.text,
                reference: original.reference.to_string(),
                tool: Some(original.tool).filter(|tool| !tool.is_empty()),
                subject: Some(original.subject).filter(|subject| !subject.is_empty()),
                total_lines: excerpt.total_lines,
                matches: excerpt.matches,
            })
        });
        Ok(Response::new(reply.await?))
    }

    async fn purge(&self, request: Request<PurgeRequest>) -> Reply<PurgeReply> {
        let forge = Arc::clone(&self.forge);
        let (project, _) = forge.scope(request.into_inner().scope).await?;
        let purged = blocking(move || {
            let purged = forge.contexts.observations.purge(project.key());
            purged.map_err(|error| Error::Unmet(format!("cannot delete the stored results: {error}")))
        });
        let purged = purged.await?;
        Ok(Response::new(PurgeReply { results: purged.results, bytes: purged.bytes }))
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Reply<ExplainReply> {
        let ask = request.into_inner();
        let (project, session) = self.forge.scope(ask.scope).await?;
        let calls =
            self.forge.contexts.journal.latest(project.key(), ask.last.max(1) as usize, |call| match &ask.call {
                Some(id) => call.id == id.trim(),
                None if ask.changed && call.changes.is_empty() => false,
                None => session.is_empty() || call.session.as_ref() == Some(&session),
            });
        match ask.call {
            Some(id) if calls.is_empty() => Err(unknown_call(&id).into()),
            _ => Ok(Response::new(ExplainReply { calls })),
        }
    }
}

fn unknown_call(id: &str) -> Error {
    let id = &id[..id.floor_char_boundary(SHOWN_QUERY_BYTES)];
    Error::NotFound(format!(
        "{id:?} is not among this project's recent calls, which the daemon keeps until it stops; `forgectl explain --last 20` lists them"
    ))
}
