//! `forge.v1.Routing`.

use forge_routing::{Choice, SessionId, TURN};

use super::history::history;
use super::prelude::*;
use super::{ledger, prompts};
use crate::learning::{Means, Steering};
use crate::runs::turns::{self, Taker};
use crate::runs::{self, Ask, Check, Claim, Finished, Rated, Retry, Routed, Target};
use crate::sessions;

#[tonic::async_trait]
impl routing_server::Routing for Api {
    async fn route(&self, request: Request<RouteRequest>) -> Reply<Decision> {
        let mut request = request.into_inner();
        let (scope, ask) = (request.scope.take(), ask(request)?);
        self.in_project(scope, move |_, project, session| {
            Ok(decision(runs::route(project, &project.settings(), &turns::in_session(project, &session, ask))))
        })
        .await
    }

    async fn start(&self, request: Request<StartRequest>) -> Reply<Decision> {
        let StartRequest { scope, unit_type, unit_id, tags, model, reserve_usd, effort, checked, prompt_tokens } =
            request.into_inner();
        let ask = ask(RouteRequest { scope: None, unit_type, unit_id, tags, model, effort, checked, prompt_tokens })?;
        let reserve = money(reserve_usd)?;
        self.in_project(scope, move |_, project, session| {
            let ask = turns::in_session(project, &session, ask);
            let (routed, run) = runs::start(project, session, &ask, reserve)?;
            let (run, reserved_usd) = run.map(|run| (run.work.id, run.reserved.dollars())).unzip();
            Ok(Decision { run, reserved_usd, ..decision(routed) })
        })
        .await
    }

    async fn choose_turn(&self, request: Request<ChooseTurnRequest>) -> Reply<Decision> {
        let request = request.into_inner();
        let means = match request.means() {
            TurnMeans::Unspecified => Means::Never,
            TurnMeans::AtLaunch => Means::AtLaunch,
            TurnMeans::EachTurn => Means::EachTurn,
        };
        let ChooseTurnRequest { keeps_model, keeps_effort, effort_keeps_cache, agent_session, subagent, .. } = request;
        agent_session.iter().chain(&subagent).try_for_each(|id| sessions::check_name(id))?;
        let own = Ask::parse(TURN, "", &[], Some(request.model))?.with_effort(request.effort)?;
        let own = own.session_model.map(|model| Choice { model, effort: own.session_effort });
        self.in_project(request.scope, move |_, project, name| {
            let resumed = || turns::last_session_on(project, &own.as_ref().filter(|_| request.resumes)?.model);
            let session = SessionId { name, agent: agent_session.or_else(resumed) };
            let taker = Taker { session, subagent, kind: request.subagent_kind.as_deref().and_then(Taker::kind) };
            let steering = Steering { means, keeps_model, keeps_effort, effort_keeps_cache };
            Ok(decision(turns::choose(project, taker, own, steering, request.prompt, request.resumes)))
        })
        .await
    }

    async fn finish(&self, request: Request<FinishRequest>) -> Reply<FinishReply> {
        let request = request.into_inner();
        let claim = Claim {
            ok: request.ok && !request.abandoned,
            abandoned: request.abandoned,
            check: request.check.map(|v1::Check { command, status, output }| Check { command, status, output }),
            cost: money(request.cost_usd)?,
            usage: request.tokens.as_ref().map(usage),
            model: runs::model_id(request.model)?,
            handoff: prompts::handoff(request.handoff),
        };
        self.in_project(request.scope, move |_, project, session| {
            let Finished { run, already, anchor, retry, warnings } =
                runs::finish(project, &session, request.run.trim(), claim)?;
            let (retry, retry_note, no_retry) = match retry {
                Some(Ok(Retry { routed, note })) => (Some(decision(routed)), Some(note), None),
                none => (None, None, none.and_then(Result::err)),
            };
            Ok(FinishReply {
                retry,
                retry_note,
                no_retry,
                effort: text(run.effort),
                unit_type: run.unit.kind.to_string(),
                unit_id: id_of(&run.unit),
                tier: run.tier.to_string(),
                ok: run.outcome.as_ref().is_some_and(|outcome| outcome.ok),
                abandoned: run.outcome.as_ref().is_some_and(|outcome| outcome.abandoned),
                cost_usd: run.cost().map(Usd::dollars),
                metered: run.metered.is_some(),
                already_finished: already,
                anchor,
                budget: Some(ledger::budget(&*project.ledger.lock()?, &project.budget())),
                model: run.work.model,
                run: run.work.id,
                warnings,
            })
        })
        .await
    }

    async fn rate(&self, request: Request<RateRequest>) -> Reply<RateReply> {
        let RateRequest { scope, rating, id, undo, agent_session } = request.into_inner();
        let rating = (!undo).then(|| rating.parse()).transpose().map_err(Error::invalid)?;
        self.in_project(scope, move |forge, project, name| {
            let target = Target { id: id.trim().to_owned(), session: SessionId { name, agent: agent_session } };
            let is_launched = |name: &str| forge.gateway.is_launched(name);
            let Rated { past, next, what, effect } = runs::rate(project, &target, rating, is_launched)?;
            let (model, effort) = model_and_effort(past.choice());
            Ok(RateReply {
                unit_type: past.unit.kind.to_string(),
                unit_id: id_of(&past.unit),
                tier: past.tier.to_string(),
                run: past.work.id,
                model,
                effort,
                title: past.title,
                rating: rating.or(past.rating).map(|rating| rating.to_string()).unwrap_or_default(),
                undone: undo,
                next_tier: next.tier.to_string(),
                next: next.choice().map(choice),
                summary: format!("{what}\n{effect}"),
                effect,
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

fn ask(request: RouteRequest) -> Result<Ask, Error> {
    let ask = Ask::parse(&request.unit_type, &request.unit_id, &request.tags, request.model)?;
    let prompt_tokens = request.prompt_tokens.map(|tokens| Tokens(tokens.into()));
    Ok(Ask { checked: request.checked, prompt_tokens, ..ask.with_effort(request.effort)? })
}

fn choice(choice: Choice) -> v1::Choice {
    v1::Choice { model: choice.model, effort: text(choice.effort) }
}

pub fn decision(Routed { unit, decision, warnings, .. }: Routed) -> Decision {
    Decision {
        unit_type: unit.kind.to_string(),
        unit_id: id_of(&unit),
        tier: decision.tier.to_string(),
        model: decision.model,
        effort: text(decision.effort),
        fallbacks: decision.fallbacks.iter().map(|fallback| fallback.model.clone()).collect(),
        fallback_choices: decision.fallbacks.into_iter().map(choice).collect(),
        skip: decision.skip,
        reasons: decision.reasons,
        tags: decision.tags.iter().map(ToString::to_string).collect(),
        expected: decision.expected.map(|expected| Expectation {
            cost_usd: expected.cost.dollars(),
            chance: expected.chance,
            next: expected.next.map(choice),
        }),
        own: decision.basis.own.map(choice),
        routed: decision.routed,
        change: decision.change,
        run: None,
        reserved_usd: None,
        warnings,
    }
}
