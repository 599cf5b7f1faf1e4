//! An agent and its provider, in token counts. It does what its life says, and otherwise what Claude Code does.

use std::time::Duration;

use forge_context::{
    Abilities, Actions, Answer, CallContext, Event, Habits, Levers, Life, Login, Purpose, Settings, Steering, cached,
};
use forge_models::{Catalog, Model, Tokens, Usage, Usd};
use forge_wire::Ttl;

pub const OPUS: &str = "claude-opus-5-6";
pub const MINUTE: u64 = 60;
pub const DAY: u64 = 24 * 60 * MINUTE;
pub const PREAMBLE: u64 = 30_000;
const OUTPUT: u64 = 400;

pub struct Agent {
    pub model: Model,
    pub settings: Settings,
    pub abilities: Abilities,
    pub life: Life,
    pub habits: Habits,
    /// Life and habits are read back from JSON before each event.
    pub restarts: bool,
    pub now: u64,
    /// What a call adds to the history, and a compaction's summary, new history and calls that read again.
    pub growth: u64,
    pub summary: u64,
    pub afresh: u64,
    pub rereads: u64,
    pub history: u64,
    /// The provider's cache: how much, until when, and for how long a read renews it.
    pub cache: (u64, u64, Ttl),
    pub owes_reading: u64,
    pub log: Vec<Actions>,
    pub bill: Usd,
    pub claimed: Levers,
    /// The size of each history that was summarised.
    pub compactions: Vec<u64>,
}

impl Agent {
    pub fn new(login: Login) -> Self {
        let (agent, steering) = (forge_context::Agent::ClaudeCode, Steering::Obeys);
        Self {
            model: Catalog::default().model(OPUS),
            settings: Settings::default(),
            abilities: Abilities {
                agent,
                login,
                steering,
                keeps_warm: true,
                sets_lifetime: true,
                ..Default::default()
            },
            life: Life::default(),
            habits: Habits::default(),
            restarts: false,
            now: 1_700_000_000,
            growth: 2_000,
            summary: 6_500,
            afresh: 13_000,
            rereads: 4,
            history: 0,
            cache: Default::default(),
            owes_reading: 0,
            log: Vec::new(),
            bill: Usd::ZERO,
            claimed: Levers::default(),
            compactions: Vec::new(),
        }
    }

    pub fn without_forge(mut self) -> Self {
        self.abilities =
            Abilities { steering: Steering::Own, keeps_warm: false, sets_lifetime: false, ..self.abilities };
        self
    }

    /// The same user's next session.
    pub fn start_again(&mut self) {
        self.tell(Event::Ended);
        (self.life, self.history, self.cache) = Default::default();
    }

    pub fn call(&self) -> CallContext<'_> {
        CallContext {
            abilities: self.abilities,
            ..CallContext::new(&self.settings, &self.model, Duration::from_secs(self.now))
        }
    }

    pub fn tell(&mut self, event: Event<'_>) -> Actions {
        let (mut life, mut habits) = (self.life.clone(), self.habits);
        if self.restarts {
            (life, habits) = serde_json::from_str(&serde_json::to_string(&(life, habits)).unwrap()).unwrap();
        }
        let actions = life.handle(event, &self.call(), &mut habits);
        (self.life, self.habits, self.claimed) = (life, habits, self.claimed + actions.saved);
        self.log.push(actions.clone());
        actions
    }

    fn send(&mut self, output: u64) -> Usage {
        let own = if self.abilities.login == Login::Subscription { Ttl::Long } else { Ttl::Short };
        let (prompt, ttl) = (PREAMBLE + self.history, self.log.last().and_then(|last| last.lifetime).unwrap_or(own));
        let read = if self.now <= self.cache.1 { self.cache.0.min(prompt) } else { 0 };
        self.cache = (prompt, self.now + ttl.duration().as_secs(), ttl);
        let usage = Usage { output: Tokens(output), ..cached(Tokens(read), Tokens(prompt - read), ttl) };
        self.bill += self.model.price.unwrap().cost(&usage);
        usage
    }

    pub fn compact(&mut self, by_user: bool) {
        self.compactions.push(PREAMBLE + self.history);
        self.tell(Event::Compacting { by_user });
        let usage = self.send(self.summary);
        self.tell(Event::Answered(Answer { purpose: Purpose::Summary, usage, ..Answer::default() }));
        assert!(self.tell(Event::Compacted).notes);
        (self.history, self.cache.0, self.owes_reading) = (self.afresh, PREAMBLE, self.rereads);
    }

    /// One call of its work.
    pub fn step(&mut self, calls_tool: bool) {
        self.now += 10;
        let limit = self.abilities.compacts_at.map_or(367_000, |limit| limit.0);
        if self.tell(Event::Asked { tokens: None }).compact || PREAMBLE + self.history > limit {
            self.compact(false);
        }
        for reads in (0..=std::mem::take(&mut self.owes_reading)).rev().map(|left| left > 0) {
            self.tell(Event::Calling);
            let usage = self.send(if reads { 100 } else { OUTPUT });
            self.tell(Event::Answered(Answer { usage, calls_tool: calls_tool || reads, ..Answer::default() }));
            self.history += if reads { 3_000 } else { self.growth };
        }
    }

    pub fn turn(&mut self, calls: u64) {
        (1..=calls).for_each(|call| self.step(call < calls));
    }

    /// Lets time pass, and returns how many keep-alives were sent.
    pub fn wait(&mut self, seconds: u64) -> usize {
        let (until, mut sent) = (self.now + seconds, 0);
        while let Some(due) = self.log.last().and_then(|last| last.wake_at).filter(|due| due.as_secs() <= until) {
            self.now = due.as_secs();
            let actions = self.tell(Event::Woken);
            if actions.keep_warm {
                assert!(self.now <= self.cache.1);
                let usage = Usage { cache_read: Tokens(self.cache.0), ..Usage::default() };
                self.bill += self.model.price.unwrap().cost(&usage);
                (self.cache.1, sent) = (self.now + self.cache.2.duration().as_secs(), sent + 1);
                self.tell(Event::KeptWarm(Some(usage)));
            } else if actions.compact {
                self.compact(false);
            }
        }
        self.now = until;
        sent
    }
}
