//! The turn that a call is part of. An agent's headers may name the prompt; else the end of the history shows a new one.

use forge_models::{Effort, Model, Tokens, Usd, Vendor};
use forge_routing::{Choice, Rating, SessionId};
use forge_wire::{Block, Kind, Request, Role};

use super::{Flight, Lane};
use crate::clock;
use crate::learning::{Cached, Turn};
use crate::ledger::Charge;
use crate::runs::saving;
use crate::runs::turns::{self, Taker};
use crate::store::Batch;

/// How the text starts that agents add to a conversation in the user's name.
const INJECTED: [&str; 3] = ["<", "# AGENTS.md", "[Request interrupted"];
/// Marks the prompt of a request with neither tools nor history, which only a script sends as its work.
const BARE: &str = "bare";

impl Flight {
    pub(super) fn taker(&self) -> Taker {
        let session = SessionId { name: self.session.name.clone(), agent: self.session.agent_id.clone() };
        let taker = Taker { session, subagent: self.call.hints.subagent.clone(), kind: None };
        let announced = || self.project.learning.turns.offered(&taker)?.taker.kind;
        let kind = || announced().or_else(|| Taker::kind(self.call.hints.subagent_kind.as_deref()?));
        Taker { kind: taker.subagent.is_some().then(kind).flatten(), ..taker }
    }

    /// Books the call to its turn, which it may begin. The agent asked for `asked`, and gets `model`.
    pub(super) fn join_turn(&mut self, request: &Request<'_>, asked: &Model, model: &Model) {
        if self.call.origin.run.is_some() || !matches!(self.call.lane, Lane::Gateway | Lane::Observed | Lane::Plugin) {
            return;
        }
        let (taker, turns) = (self.taker(), &self.project.learning.turns);
        let current = turns.current(&taker);
        // Only a reply that asks for a tool shows that the work goes on, and this call may be refused.
        if self.call.is_main && taker.subagent.is_none() {
            turns.rest(&taker.session);
        }
        self.call.origin.unit = match self.new_prompt(request, &taker, current.as_ref()) {
            Some(prompt) if !model.id.is_empty() => {
                let words = prompt_of(request).map(|block| request.text(block)).unwrap_or_default();
                let running = Choice { model: model.id.clone(), effort: request.effort() };
                Some(turns::open(&self.project, taker, prompt, &words, &asked.id, running))
            }
            _ => current.map(|turn| turn.work.unit),
        };
    }

    /// The same for a call whose request Forge does not see. A turn begins where the agent announced or named a prompt,
    /// or failing both, after a reply that asked for no tool.
    pub(crate) fn join_unseen_turn(&mut self, model: &Model, effort: Option<Effort>) {
        let (taker, turns, hints) = (self.taker(), &self.project.learning.turns, &self.call.hints);
        let (current, offer) = (turns.current(&taker), turns.offered(&taker));
        let is_new = current.as_ref().is_none_or(|turn| match &hints.prompt {
            _ if taker.subagent.is_some() => false,
            Some(prompt) => *prompt != turn.prompt,
            None => offer.as_ref().map_or(turn.calls > 0 && !turn.is_working, |offer| offer.at > turn.started),
        });
        let is_work = !(hints.aside || hints.compaction || hints.keep_alive || model.id.is_empty());
        self.call.origin.unit = match is_new && is_work {
            _ if self.call.origin.run.is_some() => return,
            true => {
                let running = Choice { model: model.id.clone(), effort: effort.or_else(|| offer?.chosen.effort) };
                let prompt = hints.prompt.clone().unwrap_or_default();
                Some(turns::open(&self.project, taker, prompt, "", &model.id, running))
            }
            false => current.map(|turn| turn.work.unit),
        };
    }

    /// What tells the request's prompt from others, if the request begins a turn.
    fn new_prompt(&self, request: &Request<'_>, taker: &Taker, current: Option<&Turn>) -> Option<String> {
        let (call, hints) = (&self.call, &self.call.hints);
        if taker.subagent.is_some() {
            return current.is_none().then(String::new);
        }
        let is_script = taker.session.agent.is_none() && current.is_none_or(|turn| turn.prompt.starts_with(BARE));
        if hints.aside || hints.compaction || !(call.is_main || is_script || hints.prompt.is_some()) {
            return None;
        }
        let by_history = || {
            let offer = self.project.learning.turns.offered(taker);
            let block = match offer.zip(current).is_some_and(|(offer, turn)| offer.at > turn.active) {
                true => prompt_of(request).or(request.blocks().last())?,
                // Unless the agent has announced a prompt, text after a tool's result is part of the work.
                false if after_last_reply(request).any(|block| block.kind == Kind::ToolResult) => return None,
                false => prompt_of(request)?,
            };
            let place = if call.is_main { request.turns().to_string() } else { BARE.to_owned() };
            Some(format!("{place} {:x}", request.digest(block) as u32))
        };
        let prompt = hints.prompt.clone().or_else(by_history);
        match current {
            Some(turn) => prompt.filter(|prompt| *prompt != turn.prompt),
            None => Some(prompt.unwrap_or_default()),
        }
    }

    /// Adds a booked call to its turn, and returns what routing saved on it.
    pub(super) fn book_turn(&self, total: &Charge, model: &Model, calls_tool: bool, batch: &mut Batch) -> Usd {
        let (call, learning) = (&self.call, &self.project.learning);
        // A transcript may be read long after it was written.
        let now = if call.lane == Lane::Transcript { call.time } else { clock::now() };
        let Some(unit) = &call.origin.unit else { return Usd::ZERO };
        let is_work = !call.hints.aside && !call.hints.keep_alive && (call.is_main || call.hints.subagent.is_some());
        let cost = total.cost.unwrap_or_default();
        let add = |turn: &mut Turn| {
            turn.calls += 1;
            turn.cost = total.cost.map(|cost| cost + turn.cost.unwrap_or_default()).or(turn.cost);
            if is_work || turn.prompt.starts_with(BARE) {
                (turn.started, turn.active, turn.is_working) = (turn.started.min(now), now, calls_tool);
            }
            if call.hints.compaction {
                turn.cached = None;
            } else if is_work || call.hints.keep_alive {
                let lasts_long = model.vendor != Vendor::Anthropic
                    || total.usage.cache_write_long > Tokens::ZERO
                    || turn.cached.is_some_and(|cached| cached.lasts_long);
                turn.cached = Some(Cached { tokens: total.usage.prompt(), at: now, lasts_long });
            }
            let by_output = is_work.then(|| saving::by_output(model, &total.usage, cost, turn.output))?;
            (turn.output, turn.by_output) = (turn.output + total.usage.output, turn.by_output + by_output);
            turn.basis.own_cost_ratio.map(|_| (turn.id.clone(), turn.basis.clone(), by_output))
        };
        let Some((id, basis, by_output)) = learning.turns.change(unit, batch, add).flatten() else { return Usd::ZERO };
        let was_too_weak = learning.lock().is_ok_and(|history| history.rating_of(&id) == Some(Rating::Under));
        basis.saving(cost, by_output, !was_too_weak)
    }
}

/// The last block first.
fn after_last_reply<'a>(request: &'a Request<'_>) -> impl Iterator<Item = &'a Block> {
    request.blocks().iter().rev().take_while(|block| block.role != Role::Assistant)
}

/// What the user has written since the last reply.
fn prompt_of<'a>(request: &'a Request<'_>) -> Option<&'a Block> {
    let is_injected = |block: &Block| INJECTED.iter().any(|start| request.text(block).trim_start().starts_with(start));
    after_last_reply(request).find(|block| block.role == Role::User && block.kind == Kind::Text && !is_injected(block))
}
