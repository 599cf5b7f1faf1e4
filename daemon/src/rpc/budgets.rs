//! `forge.v1.Budgets`: `inspect` and `compact`.

use std::time::Duration;

use bytes::Bytes;
use forge_context::inspect::{self, Breakdown, Category, Cause, Miss};
use forge_models::Usage;

use super::preamble::{preamble, unused};
use super::prelude::*;
use crate::calls::{Call, Lane};
use crate::conversations::Reader;
use crate::harness::{self, Summariser};
use crate::inspection::{self, Compared, Subject};
use crate::ledger::Origin;
use crate::replay;
use crate::upstream::{Endpoint, Upstream};

#[tonic::async_trait]
impl budgets_server::Budgets for Api {
    async fn inspect(&self, ask: Request<InspectRequest>) -> Reply<InspectReply> {
        let mut ask = ask.into_inner();
        let stop = self.shutdown.child_token();
        let _stop_if_the_caller_goes = stop.clone().drop_guard();
        self.in_project(ask.scope.take(), move |forge, project, session| {
            let mut reader = Reader::new(project, ask.format.as_deref(), ask.model)?;
            reader.window = match ask.window {
                Some(0) => return Err(Error::invalid("the window must be at least 1 token")),
                window => window.map(Tokens),
            };
            let kind = ask.unit_type.as_deref().map(str::parse).transpose()?;
            let is_own =
                |call: &Call| call.project == project.key() && (session.is_empty() || call.origin.session == session);
            let pause = Duration::from_secs(ask.pause_seconds.unwrap_or(0));
            let subject = match (ask.request, ask.previous) {
                (Some(request), previous) => Subject::Given(request, previous.zip(Some(pause))),
                (None, Some(_)) => return Err(Error::invalid("give the later request too")),
                (None, None) => Subject::live(&forge.calls.journal, is_own),
            };
            let week = forge.conversations.preambles.week(project.key())?;
            let has_week = week.calls > 0 && session.is_empty();
            let paths: Vec<_> = ask.transcripts.into_iter().map(PathBuf::from).collect();
            let month = replay::unused::month(&paths, &project.settings().catalog, clock::now(), &stop)?;
            let unused = (month.calls > 0).then(|| unused(month));
            if let Subject::Live(None, compared) = &subject
                && (has_week || !compared.is_empty() || unused.is_some())
            {
                let cache = (!compared.is_empty()).then(|| cache(compared.clone(), Vec::new()));
                let warning = "the daemon holds no recent request, so its parts are not shown";
                let (warnings, preamble) =
                    (Vec::from_iter(unused.is_none().then(|| warning.into())), has_week.then(|| preamble(week)));
                return Ok(InspectReply { preamble, cache, warnings, unused, ..Default::default() });
            }
            let found = inspection::inspect(project, &reader, &subject, kind.as_ref(), week)?;
            let breakdown = &found.breakdown;
            Ok(InspectReply {
                format: found.format.to_string(),
                model: unless_empty(found.model.id),
                turns: found.turns,
                tokens: breakdown.total(),
                window: breakdown.window,
                fullness: breakdown.fullness(),
                compaction: breakdown.pressure().to_string(),
                categories: Category::ALL.map(|category| category_use(breakdown, category)).into(),
                reserved_buffer: breakdown.buffer(),
                advice: found.advice.into_iter().map(advice_row).collect(),
                cache: Some(cache(found.compared, found.risks)),
                preamble: Some(preamble(found.preamble)),
                warnings: found.warnings,
                unused,
            })
        })
        .await
    }

    async fn compact(&self, ask: Request<CompactRequest>) -> Reply<CompactReply> {
        let ask = ask.into_inner();
        let (project, session) = self.scope(ask.scope).await?;
        let (settings, mut warnings) = (project.settings(), Vec::new());
        let context = &settings.preferences.context;
        let model = ask.summariser_model.as_ref().or(context.summariser_model.as_ref()).filter(|_| !ask.extractive);
        // There is no default URL: a project can name the model, and must not be able to choose who gets the user's key.
        let summariser = match (model, ask.summariser_url.as_ref().or(context.summariser_url.as_ref())) {
            (None, _) => None,
            (Some(id), None) => {
                warnings.push(format!(
                    "the summariser {id} was not called: pass --summariser-url, or set context_management.summariser_url in your own preferences"
                ));
                None
            }
            (Some(id), Some(url)) => {
                let upstream: Upstream = url.parse().map_err(Error::invalid)?;
                let call = Call {
                    lane: Lane::Own,
                    endpoint: Endpoint { upstream: Some(upstream.clone()), ..Endpoint::default() },
                    origin: Origin { run: ask.run.clone(), ..Origin::default() },
                    ..Call::default()
                };
                let flight = self.calls.begin(Arc::clone(&project), self.sessions.open(&project, &session, None), call);
                let key = ask.summariser_key.as_deref().map(str::trim).filter(|key| !key.is_empty()).map(str::to_owned);
                Some(Summariser { model: settings.catalog.model(id.trim()), upstream, key, flight })
            }
        };
        project.ledger.check_run(ask.run.as_deref())?;
        let (reader, body) = (Reader::new(&project, ask.format.as_deref(), ask.model)?, Bytes::from(ask.request));
        let (conversations, given) = (Arc::clone(&self.conversations), body.clone());
        // A caller who hangs up does not undo the summariser's call, which must still be booked.
        let work = self.tasks.spawn(async move {
            harness::compact(&conversations, &project, &session, reader, given, summariser).await
        });
        let done = work.await.map_err(|error| Error::Internal(error.to_string()))??;
        Ok(Response::new(CompactReply {
            reduction: done.reduction(),
            changed: done.body.is_some(),
            request: done.body.unwrap_or_else(|| body.into()),
            tokens_before: done.tokens_before,
            tokens_after: done.tokens_after,
            results_shortened: done.results as u32,
            turns_summarised: done.turns,
            documents_shortened: done.documents as u32,
            summary: done.summary,
            summariser_model: done.summariser,
            summariser_cost_usd: done.cost.map(Usd::dollars),
            original: done.original.map(String::from),
            warnings: [warnings, done.warnings].concat(),
        }))
    }
}

fn category_use(breakdown: &Breakdown, category: Category) -> CategoryUse {
    let (tokens, budget) = (breakdown.tokens(category), breakdown.limit(category));
    let over_budget = budget.is_some_and(|budget| tokens > budget);
    CategoryUse { name: category.to_string(), tokens, share: breakdown.share(category), budget, over_budget }
}

fn advice_row(inspect::Advice { finding, detail, first, then }: inspect::Advice) -> Advice {
    let [first, then] = [first, then].map(|actions| actions.into_iter().map(String::from).collect());
    Advice { finding: finding.to_owned(), detail, first, then }
}

fn cause(Cause { kind, detail }: Cause) -> CacheCause {
    CacheCause { kind: kind.to_string(), detail, fix: kind.fix().to_owned() }
}

pub fn miss(Miss { causes, tokens, cost }: Miss, at: Option<jiff::Timestamp>) -> CacheMiss {
    let causes = causes.into_iter().map(cause).collect();
    CacheMiss { causes, tokens: tokens.0, cost_usd: cost.map(Usd::dollars), time: text(at) }
}

fn cache(compared: Vec<Compared>, risks: Vec<Cause>) -> CacheDiagnosis {
    let costs = compared.iter().filter_map(|(diagnosis, _)| diagnosis.miss.as_ref()).map(|miss| miss.cost);
    CacheDiagnosis {
        compared: compared.len() as u32,
        hit_rate: compared.iter().map(|(diagnosis, _)| diagnosis.usage).sum::<Usage>().cache_hit_rate(),
        target_hit_rate: inspect::TARGET_HIT_RATE,
        cost_usd: costs.sum::<Option<Usd>>().map(Usd::dollars),
        risks: risks.into_iter().map(cause).collect(),
        misses: compared.into_iter().filter_map(|(diagnosis, at)| Some(miss(diagnosis.miss?, at))).collect(),
    }
}
