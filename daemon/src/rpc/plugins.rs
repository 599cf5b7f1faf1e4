//! `forge.v1.Plugins`.

use forge_context::text::PRIORITIES;
use forge_context::{Abilities, Actions, Agent, Event, Fetched, Login};
use forge_models::{Extras, Service};
use forge_routing::Choice;
use forge_sf::Tag;
use forge_wire::response::Report;
use jiff::Timestamp;

use super::prelude::*;
use crate::calls::Hints;
use crate::conversations::AgentName;
use crate::learning::{Means, Steering};
use crate::plugins::{Admission, Speaker, Visit};
use crate::runs::Ask;
use crate::runs::turns::Taker;
use crate::sessions::check_name;
use crate::transcripts;
use crate::upstream::WindowReport;

/// The only other lifetime that is ever ordered.
const LONG_LIFETIME_SECONDS: u64 = 3600;
/// A shorter tool result is not worth reading again.
const SLIGHT_CHARS: u32 = 200;
/// A result's size, and that of the call for it.
const CHARS_PER_TOKEN: u64 = 3;
const RESULT_TOKENS: u64 = 30;

#[tonic::async_trait]
impl plugins_server::Plugins for Api {
    async fn exchange(&self, request: Request<PluginReport>) -> Reply<PluginOrders> {
        // What a plugin has reported is booked even if it stops waiting.
        let exchange = self.tasks.spawn(self.clone().take(request.into_inner()));
        Ok(Response::new(exchange.await.map_err(|error| Error::Internal(error.to_string()))??))
    }

    async fn list_ways(&self, _: Request<ListWaysRequest>) -> Reply<Ways> {
        let cache = |agent: &str| self.calls.cache_record(Agent::named(agent));
        let ways = self.plugins.ways().into_iter().map(|(agent, way)| Way {
            cache_expected: cache(&agent).expected,
            cache_held: cache(&agent).held,
            agent,
            plugin_at: text(way.plugin_at),
            hook_at: text(way.hook_at),
            missing: way.missing,
        });
        Ok(Response::new(Ways { ways: ways.collect() }))
    }
}

impl Api {
    pub(super) async fn visit(&self, report: &PluginReport) -> Result<Visit, Error> {
        let names = [&report.agent, &report.agent_session].into_iter().chain(&report.subagent).chain(&report.missing);
        names.map(String::as_str).try_for_each(check_name)?;
        let (project, session) = self.scope(report.scope.clone()).await?;
        let agent_session = unless_empty(&report.agent_session);
        let can = report.can.unwrap_or_default();
        let abilities = Abilities {
            agent: Agent::named(&report.agent),
            login: login(&report.login)?.unwrap_or(Login::Unknown),
            compacts_at: can.compacts_at.map(Tokens),
            steering: match (can.compact, can.compact_in_turn) {
                (true, _) => forge_context::Steering::Obeys,
                (_, true) => forge_context::Steering::Asks,
                _ => forge_context::Steering::Own,
            },
            summarises_apart: can.summarises_apart,
            keeps_warm: can.keep_warm,
            sets_lifetime: can.set_lifetime,
            subagent: report.subagent.is_some(),
        };
        let speaker = Speaker {
            pid: report.pid,
            starts: report.started,
            program: report.agent.clone(),
            time: time(report.time_ms)?,
            off: report.off,
            hook: report.hook,
            gateway: report.gateway,
            abilities,
        };
        let agent = AgentName { project, session, agent_session, subagent: report.subagent.clone() };
        Ok(Visit::new(Arc::clone(&self.0), agent, speaker))
    }

    async fn take(self, report: PluginReport) -> Result<PluginOrders, Error> {
        let visit = self.visit(&report).await?;
        let mut orders = PluginOrders { socket: self.home.plugin_socket().display().to_string(), ..Default::default() };
        let is_rare = report.started || report.turn.is_some() || report.compacting.or(report.compacted).is_some();
        if is_rare && let Some(path) = &report.transcript {
            self.conversations.register(&visit.agent, Some(path.into()), None).await;
        }
        let window = |it: PluginWindow| WindowReport::named(it.name, it.used_share, time(it.resets_at_ms).ok()?);
        let quota = visit.quota(report.quota.into_iter().filter_map(window).collect());
        for call in &report.ended {
            let (hints, reported) = ended(call)?;
            carry(&mut orders, visit.book(call.id.as_deref(), hints, &reported, quota.as_ref()));
            if call.calls_tool && report.can.is_some_and(|can| can.compact_in_turn) {
                carry(&mut orders, visit.ask());
            }
        }
        if let Some(PluginCompaction { by_user }) = report.compacting {
            visit.tell(Event::Compacting { by_user });
        }
        if report.compacted.is_some() {
            orders.notes = visit.compacted().await;
        }
        if let Some(turn) = report.turn {
            let (own, steering, kind) = own_choice(&turn)?;
            if let Some((chosen, change)) = visit.choose(own, steering, kind, turn.prompt, turn.resumes).await? {
                orders.say.extend(change.filter(|_| report.subagent.is_none()));
                orders.effort = text(chosen.effort);
                orders.model = Some(chosen.model).filter(|model| report.subagent.is_some() && *model != turn.model);
            }
        }
        if let Some(next) = report.next {
            self.plugins.note_way(&visit.speaker, report.missing);
            match next.id {
                Some(id) => match visit.admit(id, &next.model).await {
                    Admission::Go(actions) => carry(&mut orders, actions),
                    Admission::Wait => orders.wait = true,
                    Admission::Refused(why) => orders.refusal = Some(why),
                },
                None => {
                    if let Some(path) = report.transcript.filter(|_| visit.has_ceiling()) {
                        if let Some(id) = next.after_tool.filter(|_| visit.is_near_a_ceiling()) {
                            transcripts::await_mention(path.as_ref(), &id).await;
                        }
                        self.transcripts.catch_up(Some(path.as_ref())).await;
                    }
                    orders.refusal = visit.refusal();
                    carry(&mut orders, visit.ask());
                }
            }
        }
        if let Some(command) = report.command {
            orders.text = visit.command(&command).await?;
        }
        if report.exited {
            visit.tell(Event::Ended);
        }
        if report.woken {
            carry(&mut orders, visit.wake());
        }
        if orders.compact || report.compacting.is_some() && visit.has_levers() {
            orders.instructions = PRIORITIES.into();
        }
        if report.subagent.is_none() && (report.turn_ended || report.exited || orders.refusal.is_some()) {
            visit.rest();
        }
        orders.spent_usd = visit.spent().map(Usd::dollars);
        orders.has_ceiling = visit.has_ceiling();
        Ok(orders)
    }
}

/// Adds what the conversation's life has answered to the orders so far.
fn carry(orders: &mut PluginOrders, actions: Actions) {
    if actions.compact {
        orders.why = actions.reason.unwrap_or_default().replacen("Compacting now", "Forge chose to compact here", 1);
    }
    (orders.compact, orders.keep_warm) = (orders.compact || actions.compact, orders.keep_warm || actions.keep_warm);
    orders.lifetime_seconds = actions.lifetime.map(|_| LONG_LIFETIME_SECONDS).or(orders.lifetime_seconds);
    let wake_at = actions.wake_at.filter(|_| !actions.keep_warm);
    orders.wake_ms = wake_at.and_then(|at| at.as_millis().try_into().ok()).or(orders.wake_ms);
}

fn time(milliseconds: Option<i64>) -> Result<Option<Timestamp>, Error> {
    milliseconds.map(Timestamp::from_millisecond).transpose().map_err(Error::invalid)
}

fn ended(call: &EndedCall) -> Result<(Hints, Report), Error> {
    check_name(&call.model)?;
    let is = |purpose| call.purpose == purpose;
    let (compaction, keep_alive, aside) = (is("compaction"), is("keep_alive"), is("aside"));
    let fetched = call.fetched.iter().map(|result| Fetched {
        hash: Some(result.hash).filter(|_| result.chars >= SLIGHT_CHARS),
        tokens: Tokens(u64::from(result.chars) / CHARS_PER_TOKEN + RESULT_TOKENS),
    });
    let (fetched, time) = (fetched.collect(), time(call.sent_ms)?);
    let hints = Hints { fetched, time, compaction, keep_alive, aside, ..Hints::default() };
    let cost = money(call.cost_usd)?;
    let report = Report {
        model: Some(call.model.clone()),
        usage: call.tokens.as_ref().map(usage).or(cost.map(|_| Default::default())),
        usage_is_final: !call.cut,
        extras: Extras { cost, service: Service::named(call.speed()), ..Extras::default() },
        calls_tool: call.calls_tool,
        ..Report::default()
    };
    Ok((hints, report))
}

fn own_choice(turn: &PluginTurn) -> Result<(Option<Choice>, Steering, Option<Tag>), Error> {
    let own = Ask::parse(forge_routing::TURN, "", &[], Some(turn.model.clone()))?.with_effort(turn.effort.clone())?;
    let steering = Steering {
        means: Means::EachTurn,
        keeps_model: turn.picked_model,
        keeps_effort: turn.picked_effort,
        effort_keeps_cache: turn.effort_keeps_cache,
    };
    let choice = own.session_model.map(|model| Choice { model, effort: own.session_effort });
    Ok((choice, steering, turn.subagent_kind.as_deref().and_then(Taker::kind)))
}
