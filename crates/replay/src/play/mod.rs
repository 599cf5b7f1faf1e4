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

use forge_context::{Abilities, Agent, Habits, Levers, Login, Settings, Steering, cost_of_first};
use forge_models::{Bill, Catalog, Effort, Model, Served, Tokens, Usage, Usd};
use forge_wire::{Format, Ttl};
use jiff::Timestamp;

use self::{baseline::Baseline, line::Line};
use crate::transcript::{self, Call, Measure, Reading, Record, Thread, Tree};
pub use spend::Breakdown;

/// The model that a recording is billed as, unless the caller names another.
pub const RECORDING_MODEL: &str = "claude-sonnet-4-6";
const UNNAMED_MODEL: &str = "(unknown)";
/// Threads of one file that are followed at once. One that has been idle for longer starts afresh.
const LIVE_THREADS: usize = 32;

/// One call, as it was and as it would have been.
#[derive(Clone, Debug, Default)]
pub struct Played {
    pub thread: Arc<Thread>,
    /// The same for every copy of this reply, in any file.
    pub identity: u64,
    pub record: Record,
    pub at: Timestamp,
    pub model: Arc<str>,
    /// Where the transcript records it.
    pub effort: Option<Effort>,
    /// Of its own model.
    pub usage: Usage,
    /// What other models did within it. `money` includes that.
    pub others: Vec<forge_models::Line>,
    /// The transcript has no usage, so `usage` comes from the size of its text.
    pub estimated: bool,
    /// The size of its history, as recorded and with Forge.
    pub prompt: Tokens,
    pub forge_prompt: Tokens,
    /// The reply used something that Forge had hidden, so an extra call is charged.
    pub refetched: bool,
    /// Forge would have had the agent compact first.
    pub compacted: bool,
    /// In the pause that follows it.
    pub keep_alives: u64,
    /// Forge or the agent had shortened its history already, so no saving is offered.
    pub already_shortened: bool,
    /// As given, or as judged from the transcript.
    pub login: Login,
    /// The size of its tools and system prompt.
    pub preamble: Tokens,
    /// None for a model with no known price.
    pub money: Option<Money>,
}

#[derive(Clone, Debug, Default)]
pub struct Money {
    pub cost: Usd,
    /// Net of `refetch`, summaries and keep-alives.
    pub saved: Levers,
    pub refetch: Usd,
    pub breakdown: Breakdown,
    /// The part of `cost` that went on the tools and the system prompt.
    pub preamble: Usd,
    /// The part of `cost` that went on old results, by tool.
    pub stale: Vec<(Arc<str>, Usd)>,
}

impl Played {
    /// A call that Forge would have left as it was, with all its cost beside the conversation.
    fn unchanged(call: &Call, usage: Usage, bill: &Bill) -> Self {
        let money = |cost| Money { cost, breakdown: Breakdown::default().with_rest(cost, true), ..Money::default() };
        Self {
            thread: call.thread.clone(),
            identity: call.identity,
            record: call.record,
            at: call.at,
            model: bill.model.id.as_str().into(),
            effort: call.effort,
            usage: bill.lines[0].usage,
            others: bill.lines[1..].to_vec(),
            prompt: usage.prompt(),
            forge_prompt: usage.prompt(),
            money: bill.cost().map(money),
            ..Self::default()
        }
    }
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
        let (keep_alives, loss) = self.line.wait(until, player.settings, &player.habits[self.agent as usize]);
        played.keep_alives = keep_alives;
        played.money.iter_mut().for_each(|money| money.saved += loss);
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
        let reading = transcript::read(input, |tree, call| {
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

    fn call(&mut self, live: &mut Live, tree: &Tree, call: Call) -> Played {
        let id = match (call.measure, call.model.trim()) {
            (Measure::Unreported { .. }, _) => self.recording_model,
            (_, "") => UNNAMED_MODEL,
            (_, id) => id,
        };
        let (usage, estimated) = match call.measure {
            Measure::Reported(usage) => (usage, false),
            Measure::Unreported { .. } => (Usage::default(), true),
        };
        let at = if estimated { self.catalog.no_earlier_than_current(call.at) } else { call.at };
        let served = |usage| Served { extras: &call.extras, ..Served::plain(id, usage, at) };
        let bill = self.catalog.bill(&served(usage));
        if call.aside {
            let login =
                self.allowed.login.unwrap_or_else(|| judge_login(&call.thread, live.line.history.longest_ttl, false));
            return Played { login, ..Played::unchanged(&call, usage, &bill) };
        }
        // The policy is handed counts that are the provider's already.
        let (model, token_ratio) = (&Model { token_ratio: 1.0, ..bill.model.clone() }, bill.model.token_ratio);
        let is_edited = self.allowed.gateway || estimated || live.agent == Agent::Other;
        let observation_masking = self.settings.observation_masking && is_edited;
        let settings = &Settings { observation_masking, ..self.settings.clone() };
        let context = forge_context::CallContext {
            recall_tool: true,
            ..forge_context::CallContext::new(settings, model, since_epoch(call.at))
        };
        let (usage, bill) = match call.measure {
            Measure::Reported(_) => (usage, bill),
            Measure::Unreported { preamble } => {
                let usage = live.baseline.usage(tree, &call, preamble, token_ratio, &context);
                (usage, self.catalog.bill(&served(usage)))
            }
        };
        let line = &mut live.line;
        let step = line.advance(tree, &call, &usage, token_ratio, &context);
        line.already_shortened |= (self.has_steered)(&call.thread.session);
        let (agent, habits) = (call.thread.agent.as_str(), &mut self.habits[live.agent as usize]);
        let abilities = Abilities {
            agent: if estimated { Agent::Other } else { live.agent },
            login: self.allowed.login.unwrap_or_else(|| judge_login(&call.thread, line.history.longest_ttl, estimated)),
            compacts_at: None,
            steering: match agent {
                // Nothing is known of how the agent in a recording compacts.
                _ if estimated || !settings.compact_by_price => Steering::Own,
                "claude-code" if call.thread.subagent => Steering::Own,
                "claude-code" => Steering::Obeys,
                "pi" => Steering::Asks,
                _ => Steering::Threshold(Tokens::ZERO),
            },
            summarises_apart: matches!(agent, "pi" | "opencode"),
            keeps_warm: call.format == Format::Anthropic && (self.allowed.gateway || agent != "opencode"),
            sets_lifetime: is_edited,
            subagent: call.thread.subagent,
        };
        let outcome =
            line.play((tree, &call, step), usage, forge_context::CallContext { abilities, ..context }, habits);
        let recorded = &line.history.recorded;
        let preamble = blocks::total(recorded.entries()[..recorded.head()].iter().map(|entry| &*entry.facts));
        let stale = spend::stale(recorded, self.settings.observation_mask_turns, &usage);
        let money = spend::paid(&bill, &usage, &call.extras).map(|(cost, price)| {
            let refetch = outcome.refetch.map_or(Usd::ZERO, |usage| price.cost(&usage));
            Money {
                cost,
                saved: line.split(price.cost(&usage) - price.cost(&outcome.usage) - refetch, &outcome),
                refetch,
                breakdown: Breakdown::of(&price, &usage, outcome.miss.as_ref())
                    .with_rest(cost, bill.usage() != usage || call.extras.searches > 0),
                preamble: cost_of_first(preamble, &price, &usage),
                stale: stale.into_iter().map(|stale| stale.priced(&price, &usage)).collect(),
            }
        });
        Played {
            estimated,
            forge_prompt: outcome.usage.prompt(),
            refetched: outcome.refetch.is_some(),
            compacted: outcome.compacted,
            already_shortened: line.already_shortened,
            login: abilities.login,
            preamble,
            money,
            ..Played::unchanged(&call, usage, &bill)
        }
    }
}

fn since_epoch(at: Timestamp) -> Duration {
    Duration::from_secs(at.as_second().try_into().unwrap_or(0))
}

/// Claude Code asks for the one-hour cache on a subscription, but never for a sub-agent.
fn judge_login(thread: &Thread, ttl: Ttl, is_recording: bool) -> Login {
    match thread.agent.as_str() {
        _ if is_recording => Login::Key,
        _ if thread.login != Login::Unknown => thread.login,
        "claude-code" if ttl == Ttl::Long => Login::Subscription,
        "claude-code" if !thread.subagent => Login::Key,
        _ => Login::Unknown,
    }
}
