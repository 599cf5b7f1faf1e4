//! Plays each recorded call again, through the gateway's policy.
//!
//! A [`Player`] reads a transcript and gives each call as [`Played`].

mod baseline;
mod bill;
mod blocks;
mod history;
mod line;
mod sight;
mod spend;
mod stage;

use std::{io::Read, ops::ControlFlow, sync::Arc, time::Duration};

use forge_context::{Abilities, Agent, CallContext, Habits, Login, Settings, Steering, cost_of_first};
use forge_models::{Catalog, Model, Served, Tokens, Usd};
use forge_wire::{Format, Ttl};
use jiff::Timestamp;

use self::{baseline::Baseline, line::Line};
use crate::{
    Totals,
    transcript::{Bookmark, Found, Reading, Recorded, Tree},
};
pub use spend::Breakdown;

/// The model that a recording is billed as, unless the caller names another.
pub const RECORDING_MODEL: &str = "claude-sonnet-4-6";
const UNNAMED_MODEL: &str = "(unknown)";
/// Threads of one file that are followed at once. One that has been idle for longer starts afresh.
const LIVE_THREADS: usize = 32;

/// One call, as it was and as it would have been. Its amounts are zero if its model has no known price.
#[derive(Clone, Debug, Default)]
pub struct Played {
    /// The usage of a recording's call comes from the size of its text.
    pub call: Recorded,
    /// The saving is net of `refetch`, of summaries, and of the keep-alives in the pause that follows.
    pub totals: Totals,
    /// The one that it is billed as, and what it and any others did within the call.
    pub model: Arc<str>,
    pub lines: Vec<forge_models::Line>,
    /// The size of its history with Forge.
    pub forge_prompt: Tokens,
    /// Forge or the agent had shortened its history already, so no saving is offered.
    pub already_shortened: bool,
    /// As given, or as judged from the transcript.
    pub login: Login,
    /// The extra call that is charged if the reply used something that Forge had hidden.
    pub refetch: Usd,
    pub breakdown: Breakdown,
    /// The size of its tools and system prompt, and the part of the cost that went on them.
    pub preamble: (Tokens, Usd),
    /// The part of the cost that went on old results, by tool.
    pub stale: Vec<(Arc<str>, Usd)>,
}

/// How Forge would have reached the agents.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowed {
    /// In place of what each transcript suggests.
    pub login: Option<Login>,
    /// Through the gateway, and not as `setup` installs it, where it cannot edit Claude Code's requests or Codex's.
    pub gateway: bool,
}

#[derive(Default)]
struct Live {
    thread: usize,
    agent: Agent,
    line: Line,
    baseline: Baseline,
    /// The last call, which waits to be charged with what its pause costs.
    held: Option<Played>,
}

impl Live {
    fn release(&mut self, until: Option<Duration>, player: &Player<'_>) -> Option<Played> {
        let mut played = self.held.take()?;
        self.line.wait(&mut played, until, player.settings, &player.habits[self.agent as usize]);
        Some(played)
    }
}

/// Stands for one user's Forge: what it learns of their habits carries over from file to file.
pub struct Player<'a> {
    settings: &'a Settings,
    catalog: &'a Catalog,
    recording_model: &'a str,
    allowed: Allowed,
    /// By [`Agent`].
    habits: [Habits; 3],
    has_steered: &'a dyn Fn(&str) -> bool,
}

impl<'a> Player<'a> {
    pub fn new(settings: &'a Settings, catalog: &'a Catalog, recording_model: &'a str, allowed: Allowed) -> Self {
        Self { settings, catalog, recording_model, allowed, habits: Default::default(), has_steered: &|_| false }
    }

    /// No saving is offered on a session whose id passes this test.
    #[must_use]
    pub fn knowing(self, has_steered: &'a dyn Fn(&str) -> bool) -> Self {
        Self { has_steered, ..self }
    }

    /// Plays one file, plain or compressed, handing each call to `visit` until it breaks.
    pub fn play(&mut self, input: impl Read, mut visit: impl FnMut(Played) -> ControlFlow<()>) -> Reading {
        let (mut threads, mut flow) = (Vec::<Live>::new(), ControlFlow::Continue(()));
        let reading = Bookmark::default().read(input, |found| {
            let Found::Call(tree, call) = found else { return flow };
            let thread = call.thread.number;
            let mut live = match threads.iter().rposition(|live| live.thread == thread) {
                Some(at) => threads.remove(at),
                None => Live { thread, agent: Agent::named(&call.thread.agent), ..Live::default() },
            };
            let idle = (threads.len() >= LIVE_THREADS).then(|| threads.remove(0).release(None, self));
            let before = live.release(Some(since_epoch(call.at)), self);
            live.held = Some(self.call(&mut live, tree, call));
            threads.push(live);
            flow = idle.flatten().into_iter().chain(before).try_for_each(&mut visit);
            flow
        });
        if flow.is_continue() {
            let _ = threads.iter_mut().filter_map(|live| live.release(None, self)).try_for_each(visit);
        }
        reading
    }

    fn call(&mut self, live: &mut Live, tree: &Tree, mut call: Recorded) -> Played {
        let estimated = call.left_out.is_some();
        let id = match call.model.trim() {
            _ if estimated => self.recording_model,
            "" => UNNAMED_MODEL,
            id => id,
        };
        let at = if estimated { self.catalog.no_earlier_than_current(call.at) } else { call.at };
        let bill = |usage| self.catalog.bill(&Served { extras: &call.extras, ..Served::plain(id, usage, at) });
        // The policy is handed counts that are the provider's already.
        let mut model: Model = bill(call.usage).model;
        let token_ratio = std::mem::replace(&mut model.token_ratio, 1.0);
        let is_edited = self.allowed.gateway || estimated || live.agent == Agent::Other;
        let observation_masking = self.settings.observation_masking && is_edited;
        let settings = &Settings { observation_masking, ..self.settings.clone() };
        let context = CallContext { recall_tool: true, ..CallContext::new(settings, &model, since_epoch(call.at)) };
        let usage = if estimated { live.baseline.usage(tree, &call, token_ratio, &context) } else { call.usage };
        let (bill, line) = (bill(usage), &mut live.line);
        call.usage = usage;

        let step = (!call.aside).then(|| line.advance(tree, &call, token_ratio, &context));
        let login = self.allowed.login.unwrap_or_else(|| judge_login(&call, line.history.longest_ttl));
        let agent = if estimated { Agent::Other } else { live.agent };
        let abilities = Abilities { agent, login, sets_lifetime: is_edited, ..self.abilities(&call) };
        let (cost, price) = (bill.cost(), spend::price_paid(&bill, &usage, &call.extras));
        let has_work_beside = call.aside || bill.usage() != usage || call.extras.searches > 0;
        let (totals, model) = (Totals::of_call(bill.usage(), cost), model.id.as_str().into());
        let mut played = Played { call, totals, model, lines: bill.lines, login, ..Played::default() };
        played.forge_prompt = usage.prompt();
        if let Some(step) = step {
            line.already_shortened |= (self.has_steered)(&played.call.thread.session);
            played.already_shortened = line.already_shortened;
            let habits = &mut self.habits[live.agent as usize];
            let miss = line.play((tree, step), &mut played, price, CallContext { abilities, ..context }, habits);
            if let (Some(price), recorded) = (price, &line.history.recorded) {
                let preamble = blocks::total(recorded.entries()[..recorded.head()].iter().map(|entry| &*entry.facts));
                played.preamble = (preamble, cost_of_first(preamble, &price, &usage));
                played.stale = spend::stale(recorded, settings.observation_mask_turns, &price, &usage);
                played.breakdown = Breakdown::of(&price, &usage, miss.as_ref());
            }
        }
        played.breakdown.add_rest(cost.unwrap_or_default(), has_work_beside);
        played
    }

    /// What the way in to the agent that made a call could have done.
    fn abilities(&self, call: &Recorded) -> Abilities {
        let (agent, subagent) = (call.thread.agent.as_str(), call.thread.subagent);
        Abilities {
            steering: match agent {
                // Nothing is known of how the agent in a recording compacts.
                _ if call.left_out.is_some() || !self.settings.compact_by_price => Steering::Own,
                "claude-code" if subagent => Steering::Own,
                "claude-code" => Steering::Obeys,
                "pi" => Steering::Asks,
                _ => Steering::Threshold(Tokens::ZERO),
            },
            summarises_apart: matches!(agent, "pi" | "opencode"),
            keeps_warm: call.format == Format::Anthropic && (self.allowed.gateway || agent != "opencode"),
            subagent,
            ..Abilities::default()
        }
    }
}

fn since_epoch(at: Timestamp) -> Duration {
    Duration::from_secs(at.as_second().try_into().unwrap_or(0))
}

/// Claude Code asks for the one-hour cache on a subscription, but never for a sub-agent.
fn judge_login(Recorded { thread, left_out, .. }: &Recorded, ttl: Ttl) -> Login {
    match thread.agent.as_str() {
        _ if left_out.is_some() => Login::Key,
        _ if thread.login != Login::Unknown => thread.login,
        "claude-code" if ttl == Ttl::Long => Login::Subscription,
        "claude-code" if !thread.subagent => Login::Key,
        _ => Login::Unknown,
    }
}
