//! `forge.v1.Routing`.

use forge_api::v1::routing_server::Routing;
use forge_api::v1::{
    ChangeHistoryRequest, Decision, Feedback, FinishReply, FinishRequest, GetHistoryRequest, History, PastRun,
    RateReply, RateRequest, RouteRequest, StartRequest, Window,
};
use forge_models::Usd;
use forge_sf::{Unit, UnitId};
use tonic::Request;

use super::{Api, Reply, ledger, prompts};
use crate::error::Error;
use crate::projects::Project;
use crate::runs::{self, Ask, Claim, Finished, Routed};

#[tonic::async_trait]
impl Routing for Api {
    async fn route(&self, request: Request<RouteRequest>) -> Reply<Decision> {
        let request = request.into_inner();
        let ask = Ask::parse(&request.unit_type, &request.unit_id, &request.tags, request.model)?;
        self.in_project(request.scope, move |_, project, _| {
            Ok(decision(runs::route(project, &project.settings(), &ask)))
        })
        .await
    }

    async fn start(&self, request: Request<StartRequest>) -> Reply<Decision> {
        let request = request.into_inner();
        let ask = Ask::parse(&request.unit_type, &request.unit_id, &request.tags, request.model)?;
        let reserve = request.reserve_usd.map(Usd::checked).transpose().map_err(Error::from)?;
        self.in_project(request.scope, move |_, project, session| {
            let (routed, run) = runs::start(project, session, &ask, reserve)?;
            let (run, reserved_usd) = run.map(|run| (run.id, run.reserved.dollars())).unzip();
            Ok(Decision { run, reserved_usd, ..decision(routed) })
        })
        .await
    }

    async fn finish(&self, request: Request<FinishRequest>) -> Reply<FinishReply> {
        let request = request.into_inner();
        let claim = Claim {
            ok: request.ok && !request.abandoned,
            abandoned: request.abandoned,
            cost: request.cost_usd.map(Usd::checked).transpose().map_err(Error::from)?,
            usage: request.tokens.as_ref().map(ledger::usage),
            model: runs::model_id(request.model)?,
            handoff: prompts::handoff(request.handoff),
        };
        self.in_project(request.scope, move |_, project, session| {
            let Finished { run, already, anchor, warnings } =
                runs::finish(project, &session, request.run.trim(), claim)?;
            Ok(FinishReply {
                unit_type: run.unit.kind.to_string(),
                unit_id: id_of(&run.unit),
                tier: run.tier.to_string(),
                ok: run.outcome.as_ref().is_some_and(|outcome| outcome.ok),
                abandoned: run.outcome.as_ref().is_some_and(|outcome| outcome.abandoned),
                cost_usd: run.cost().map(Usd::dollars),
                metered: run.metered.is_some(),
                already_finished: already,
                anchor: anchor.map(|found| prompts::anchor(found).path),
                budget: Some(ledger::budget(&*project.ledger.lock()?, &project.budget(), None)),
                model: run.model,
                run: run.id,
                warnings,
            })
        })
        .await
    }

    async fn rate(&self, request: Request<RateRequest>) -> Reply<RateReply> {
        let request = request.into_inner();
        let rating = request.rating.parse().map_err(Error::invalid)?;
        self.in_project(request.scope, move |_, project, session| {
            let rated = runs::rate(project, &session, rating)?;
            Ok(RateReply {
                unit_type: rated.run.unit.kind.to_string(),
                unit_id: id_of(&rated.run.unit),
                tier: rated.run.tier.to_string(),
                run: rated.run.id,
                rating: rating.to_string(),
                next_tier: rated.next_tier.to_string(),
                effect: rated.effect,
                warnings: project.history_file.warning().into_iter().collect(),
            })
        })
        .await
    }

    async fn get_history(&self, request: Request<GetHistoryRequest>) -> Reply<History> {
        self.in_project(request.into_inner().scope, |_, project, _| history(project)).await
    }

    async fn change_history(&self, request: Request<ChangeHistoryRequest>) -> Reply<History> {
        let ChangeHistoryRequest { scope, action } = request.into_inner();
        self.in_project(scope, move |_, project, _| {
            match action.as_str() {
                "clear" => runs::history::clear(project)?,
                "import" => project.history_file.import()?,
                "replace" => project.history_file.replace()?,
                _ => return Err(Error::invalid("the action must be clear, import or replace")),
            }
            history(project)
        })
        .await
    }
}

pub fn id_of(unit: &Unit) -> String {
    unit.id.as_ref().map_or("", UnitId::as_str).to_owned()
}

pub fn decision(Routed { unit, decision, warnings }: Routed) -> Decision {
    Decision {
        unit_type: unit.kind.to_string(),
        unit_id: id_of(&unit),
        tier: decision.tier.to_string(),
        model: decision.model,
        fallbacks: decision.fallbacks,
        skip: decision.skip,
        reasons: decision.reasons,
        tags: decision.tags.iter().map(ToString::to_string).collect(),
        run: None,
        reserved_usd: None,
        warnings,
    }
}

fn history(project: &Project) -> Result<History, Error> {
    let (runs, warnings) = (runs::history::recent(project)?, project.history_file.warning().into_iter().collect());
    let history = project.learning.lock()?;
    let windows = history.view().into_iter().flat_map(|view| {
        view.tiers.into_iter().map(move |tier| Window {
            pattern: view.pattern.clone(),
            tier: tier.tier.to_string(),
            successes: tier.successes,
            failures: tier.failures,
            rated_over: tier.over,
            rated_under: tier.under,
            failure_rate: tier.failure_rate,
            cost_per_success_usd: tier.cost_per_success.map(Usd::dollars),
        })
    });
    let feedback = history.feedback.iter().rev().map(|entry| Feedback {
        time: entry.at.to_string(),
        unit_type: entry.unit_type.to_string(),
        unit_id: entry.unit_id.to_string(),
        tier: entry.tier.to_string(),
        rating: entry.rating.to_string(),
    });
    let runs = runs.iter().filter_map(|run| {
        run.outcome.as_ref().map(|outcome| PastRun {
            run: run.id.clone(),
            unit_type: run.unit.kind.to_string(),
            unit_id: id_of(&run.unit),
            tier: run.tier.to_string(),
            model: run.model.clone(),
            ok: outcome.ok,
            abandoned: outcome.abandoned,
            cost_usd: run.cost().map(Usd::dollars),
            finished_at: outcome.at.to_string(),
        })
    });
    Ok(History { windows: windows.collect(), feedback: feedback.collect(), runs: runs.collect(), warnings })
}
