//! `forge.v1.Masking`.

use bytes::Bytes;
use jiff::Timestamp;

use super::prelude::*;
use crate::calls::{self, Call, Hints, Lane};
use crate::conversations::{AgentName, Asker, Selection};
use crate::inspection;
use crate::ledger::Origin;
use crate::store::{Batch, Titles};
use crate::upstream::Endpoint;

/// How much of a query an error repeats.
const SHOWN_QUERY_BYTES: usize = 200;

#[tonic::async_trait]
impl masking_server::Masking for Api {
    async fn optimize(&self, request: Request<OptimizeRequest>) -> Reply<OptimizeReply> {
        let ask = request.into_inner();
        let (project, session) = self.scope(ask.scope).await?;
        let format = ask.format.as_deref().map(str::parse).transpose().map_err(Error::invalid)?;
        let time = ask.time.map(Timestamp::from_second).transpose();
        let time = time.map_err(|_| Error::invalid("the time is out of range; give it in Unix seconds"))?;
        project.ledger.check_run(ask.run.as_deref())?;

        let body = Bytes::from(ask.request);
        let parsed = calls::parse(&body, format).map_err(Error::invalid)?;
        let begun = Call {
            lane: Lane::Harness,
            endpoint: Endpoint { dialect: parsed.format(), ..Endpoint::default() },
            origin: Origin { run: ask.run, ..Origin::default() },
            hints: Hints {
                model: ask.model,
                time,
                compaction: ask.compaction,
                uncached: ask.uncached,
                abilities: Some(Default::default()),
                ..Hints::default()
            },
            ..Call::default()
        };
        let flight = self.calls.begin(project.clone(), self.sessions.open(&project, &session, None), begun);
        let (outbound, record) = self.harnesses.hand_over(flight, &parsed, &body).await?;
        Ok(Response::new(OptimizeReply {
            advice: inspection::advice(&self.conversations.analyzer, &project, &parsed, &record),
            changed: outbound.body.is_some(),
            request: outbound.body.unwrap_or_else(|| body.to_vec()),
            betas: outbound.beta.into_iter().map(String::from).collect(),
            call: Some(call(&record)),
        }))
    }

    async fn report_usage(&self, request: Request<ReportUsageRequest>) -> Reply<ReportUsageReply> {
        let ask = request.into_inner();
        let status =
            u16::try_from(ask.status.unwrap_or(200)).map_err(|_| Error::invalid("that is not an HTTP status"))?;
        self.in_project(ask.scope, move |forge, project, _| {
            forge.store.failure().map_or(Ok(()), Err)?;
            let booked = || forge.calls.journal.latest(1, |it| it.project == project.key() && it.id == ask.call).pop();
            let (record, retry) = match forge.harnesses.report(project.key(), &ask.call, status, &ask.response)? {
                Some((record, retry)) => (call(&record), retry),
                None => (call(&*booked().ok_or_else(|| unknown_call(&ask.call))?), false),
            };
            forge.store.commit(Batch::default()).wait()?;
            Ok(ReportUsageReply { call: Some(record), retry })
        })
        .await
    }

    async fn recall(&self, request: Request<RecallRequest>) -> Reply<RecallReply> {
        let mut ask = request.into_inner();
        self.in_project(ask.scope.take(), move |forge, project, session| {
            let (agent_session, subagent) = (ask.agent_session.take(), ask.subagent.take());
            let is_agent = ask.by_agent || agent_session.is_some();
            let asker =
                Asker { name: AgentName { project: project.clone(), session, agent_session, subagent }, is_agent };
            let name = ask.reference.trim().trim_matches('`');
            let original = if name.is_empty() { None } else { forge.conversations.recall(&asker, name)? };
            if original.is_none() && !ask.query.trim().is_empty() {
                let nothing = || ("Nothing matches. Try a code name, a path or other words.\n".to_owned(), 0);
                let (text, matches) = forge.conversations.search(&asker, &ask.query)?.unwrap_or_else(nothing);
                let total_lines = text.lines().count() as u64;
                return Ok(RecallReply { text, total_lines, excerpts: Some(matches), ..RecallReply::default() });
            }
            let original = original.ok_or_else(|| match &name[..name.floor_char_boundary(SHOWN_QUERY_BYTES)] {
                "" => Error::invalid("give a reference, a path or a command, or else a query"),
                name => Error::NotFound(format!(
                    "this {} has no stored result for {name:?}: it was never masked or compacted, or it was purged or \
                     has expired; search with a query, or run the tool again",
                    if is_agent { "conversation" } else { "project" }
                )),
            })?;
            let pattern = ask.pattern.as_deref();
            let selection =
                Selection { first: ask.first_line, last: ask.last_line, pattern, context: ask.context as usize };
            let excerpt = selection.of(&original.text).map_err(Error::invalid)?;
            Ok(RecallReply {
                text: excerpt.text,
                reference: original.reference.to_string(),
                tool: unless_empty(original.tool),
                subject: unless_empty(original.subject),
                total_lines: excerpt.total_lines,
                matches: excerpt.matches,
                excerpts: None,
            })
        })
        .await
    }

    async fn purge(&self, request: Request<PurgeRequest>) -> Reply<PurgeReply> {
        let PurgeRequest { scope, all } = request.into_inner();
        self.in_project(scope, move |forge, project, _| {
            let only = (!all).then(|| project.key());
            // The results go first, since on a full disk the journal needs their room to be rewritten.
            let purged = forge.conversations.results.purge(only);
            let purged = forge.calls.journal.purge(only).and(purged);
            forge.conversations.memory.forget(only);
            let purged = purged.and_then(|purged| Titles::purge(&forge.store, only).map(|()| purged));
            let purged = purged.map_err(|error| Error::Unmet(format!("cannot delete the stored results: {error}")))?;
            Ok(PurgeReply { results: purged.results, bytes: purged.bytes })
        })
        .await
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Reply<ExplainReply> {
        let ask = request.into_inner();
        let (project, session) = self.scope(ask.scope).await?;
        let calls = self.calls.journal.latest(ask.last.max(1) as usize, |call| match &ask.call {
            _ if call.project != project.key() => false,
            Some(id) => call.id == id.trim(),
            None if ask.changed && call.changes.is_empty() => false,
            None => session.is_empty() || call.origin.session == session,
        });
        match ask.call {
            Some(id) if calls.is_empty() => Err(unknown_call(&id).into()),
            _ => Ok(Response::new(ExplainReply { calls: calls.iter().map(|record| call(record)).collect() })),
        }
    }
}

fn call(call: &Call) -> v1::Call {
    let changes = call.changes.iter().map(|change| Change {
        kind: change.kind.clone(),
        detail: change.detail.clone(),
        reference: change.reference.map(String::from),
    });
    v1::Call {
        id: call.id.clone(),
        conversation: call.conversation.clone(),
        time: call.time.to_string(),
        session: unless_empty(&call.origin.session),
        format: Some(call.endpoint.dialect.to_string()),
        model: unless_empty(&call.model),
        outcome: call.outcome.name().into(),
        status: call.status.map(u32::from),
        changes: changes.collect(),
        masked_results: call.masked_results,
        removed_tokens: call.removed_tokens.0,
        reasons: call.reasons.clone(),
        usage: call.charge.as_ref().map(|charge| token_counts(&charge.usage)),
        estimated: call.charge.as_ref().is_some_and(|charge| charge.estimated),
        cost_usd: call.charge.as_ref().and_then(|charge| charge.cost).map(Usd::dollars),
        saved_usd: call.saved.map(Usd::dollars),
        saved_by: call.saved.filter(|_| call.charge.is_some()).map(|_| saved_by(call.saved_by)),
        conversation_saved_usd: call.conversation_saved.map(Usd::dollars),
        miss: call.miss.clone().map(|miss| super::budgets::miss(miss, None)),
    }
}

fn unknown_call(id: &str) -> Error {
    let id = &id[..id.floor_char_boundary(SHOWN_QUERY_BYTES)];
    Error::NotFound(format!("{id:?} is not among this project's recent calls; `forgectl explain --last 20` lists them"))
}
