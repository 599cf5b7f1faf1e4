//! A caller that stores states as the gateway does, and reports whatever usage a test asks for.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use forge_context::{
    Abilities, Actions, Analyzer, Answer, CallContext, Conversation, Event, Habits, KeepReadings, Key, Life, Plan,
    Reference, Reported, Settings, Settled, State, Technique, decide, settle,
};
use forge_models::{Catalog, Model, Usd};
use forge_wire::{Format, Kind, Request, Splice};
use serde_json::Value;

use crate::script::Script;

pub const STUBBING: &str = "claude-sonnet-4-6";
pub const BINDING: &str = "claude-opus-5-6";
pub const MINUTE: u64 = 60;

static ANALYZER: LazyLock<Analyzer> = LazyLock::new(Analyzer::default);

pub struct Session {
    pub format: Format,
    pub model: Model,
    pub settings: Settings,
    pub now: u64,
    pub habits: Habits,
    pub can_store: bool,
    pub observe: bool,
    pub refused: Vec<Technique>,
    /// What is known of the endpoint's clearing, and the shortest result that it really counts and clears. With
    /// none it counts every use.
    pub keep_readings: KeepReadings,
    pub shortest_cleared: Option<usize>,
    pub answered_by: Option<Model>,
    pub abilities: Abilities,
    pub life: Life,
    /// Changes the report from what the policy expected.
    pub provider: fn(&Plan, &mut Reported<'_>),
    pub originals: HashMap<Reference, String>,
    /// As JSON, so that every call is made as if after a restart.
    pub states: HashMap<Key, String>,
}

pub struct Sent {
    pub plan: Plan,
    pub settled: Settled,
    pub actions: Actions,
    /// The results that the provider cleared.
    pub cleared: Vec<usize>,
    pub body: String,
    pub changed: bool,
    /// The text of each result as it was sent.
    pub results: Vec<String>,
}

impl Sent {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn hidden(&self) -> Vec<usize> {
        (0..self.plan.masks.len()).filter(|number| self.plan.masks[*number].hides()).collect()
    }

    pub fn extends(&self, earlier: &Self) -> bool {
        self.results.starts_with(&earlier.results) && self.plan.masks.starts_with(&earlier.plan.masks)
    }
}

impl Session {
    pub fn new(model: &str) -> Self {
        Self {
            format: Format::Anthropic,
            model: Catalog::default().model(model),
            settings: Settings::default(),
            now: 1_700_000_000,
            habits: Habits::default(),
            can_store: true,
            observe: false,
            refused: Vec::new(),
            keep_readings: KeepReadings::default(),
            shortest_cleared: None,
            answered_by: None,
            abilities: Abilities { keeps_warm: true, sets_lifetime: true, ..Abilities::default() },
            life: Life::default(),
            provider: |_, _| {},
            originals: HashMap::new(),
            states: HashMap::new(),
        }
    }

    pub fn send(&mut self, script: &Script) -> Sent {
        self.send_body(&script.body(self.format, &self.model.id).to_string())
    }

    /// Sends the request of every turn, a second apart.
    pub fn play(&mut self, script: &Script) -> Vec<Sent> {
        (0..=script.turns.len()).map(|turns| self.send(&script.upto(turns))).collect()
    }

    pub fn call(&self) -> CallContext<'_> {
        let call = CallContext {
            abilities: self.abilities,
            can_store: self.can_store,
            observe: self.observe,
            refused: &self.refused,
            keep_readings: self.keep_readings,
            ..CallContext::new(&self.settings, &self.model, Duration::from_secs(self.now))
        };
        CallContext { course: self.life.course(&call, &self.habits), ..call }
    }

    pub fn tell(&mut self, event: Event<'_>) -> Actions {
        let (mut life, mut habits) = (self.life.clone(), self.habits);
        let actions = life.handle(event, &self.call(), &mut habits);
        (self.life, self.habits) = (life, habits);
        actions
    }

    pub fn send_body(&mut self, body: &str) -> Sent {
        self.now += 1;
        let request = Request::parse(body.as_bytes(), Some(self.format)).unwrap();
        let conversation = ANALYZER.read(&request);
        let stored = conversation.keys(&self.model.id).find_map(|key| self.states.get(&key));
        let prior: Option<State> = stored.map(|json| serde_json::from_str(json).unwrap());
        let call = self.call();
        let plan = decide(&conversation, prior.as_ref(), &call);

        let cleared = self.clear(&conversation, &plan);
        let (cleared_tool_uses, answered_by) = (Some(cleared.len() as u64), self.answered_by.as_ref());
        let mut reported = Reported { usage: plan.forecast.usage, cleared_tool_uses, answered_by };
        (self.provider)(&plan, &mut reported);
        let mut state = plan.state.clone();
        let settled = settle(&mut state, &plan.forecast, &self.model, &reported);
        let answer = Answer { usage: reported.usage, calls_tool: true, settled: Some(&settled), ..Answer::default() };
        let actions = self.tell(Event::Answered(answer));
        let new = plan.hidden(&conversation).filter(|hidden| hidden.new);
        self.originals.extend(new.map(|hidden| (hidden.reference, hidden.original(&request).text)));
        self.keep_readings = settled.keep_readings.unwrap_or(self.keep_readings);
        if self.can_store {
            self.states.extend(plan.keys.iter().map(|key| (*key, serde_json::to_string(&state).unwrap())));
        }

        let mut splice = Splice::new(&request);
        plan.apply(&conversation, &mut splice);
        let edited = splice.finish().unwrap().map(|bytes| String::from_utf8(bytes).unwrap());
        let (changed, body) = (edited.is_some(), edited.unwrap_or_else(|| body.to_owned()));
        let sent = Request::parse(body.as_bytes(), Some(self.format)).unwrap();
        let results = sent.blocks().iter().filter(|block| block.kind == Kind::ToolResult);
        let results = results.map(|block| sent.text(block).into_owned()).collect();
        Sent { plan, settled, actions, cleared, changed, results, body }
    }

    fn clear(&self, conversation: &Conversation, plan: &Plan) -> Vec<usize> {
        let (results, Some(edit)) = (conversation.results(), &plan.clearing) else { return Vec::new() };
        let included = |number: &usize| !edit.exclude_tools.iter().any(|tool| **tool == *results[*number].call.tool);
        let counts =
            |n: &usize| self.shortest_cleared.is_none_or(|least| included(n) && results[*n].output().chars >= least);
        let mut counted: Vec<_> = (0..results.len()).filter(counts).collect();
        counted.truncate(counted.len().saturating_sub(edit.keep));
        counted.into_iter().filter(included).collect()
    }
}

/// The calls that do not extend the one before.
pub fn batches(calls: &[Sent]) -> Vec<usize> {
    (1..calls.len()).filter(|call| !calls[*call].extends(&calls[call - 1])).collect()
}

pub fn saved(calls: &[Sent]) -> Usd {
    calls.iter().map(|call| call.actions.saved.total()).sum()
}
