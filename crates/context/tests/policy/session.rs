//! A caller that stores states as the gateway does, and reports whatever usage a test asks for.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use forge_context::{
    Analyzer, Call, Habits, Key, Mask, Plan, Reference, Reported, Settings, Settled, State, Technique, decide, settle,
};
use forge_models::{Catalog, Model};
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
    /// Changes the report from what the policy expected.
    pub provider: fn(&Plan, &mut Reported),
    pub originals: HashMap<Reference, String>,
    /// As JSON, so that every call is made as if after a restart.
    pub states: HashMap<Key, String>,
}

pub struct Sent {
    pub plan: Plan,
    pub settled: Settled,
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

    pub fn send_body(&mut self, body: &str) -> Sent {
        self.now += 1;
        let request = Request::parse(body.as_bytes(), Some(self.format)).unwrap();
        let conversation = ANALYZER.read(&request);
        let stored = conversation.keys(&self.model.id).find_map(|key| self.states.get(&key));
        let prior: Option<State> = stored.map(|json| serde_json::from_str(json).unwrap());
        let call = Call::new(&self.settings, &self.model, Duration::from_secs(self.now));
        let call = Call {
            habits: self.habits,
            can_store: self.can_store,
            observe: self.observe,
            refused: &self.refused,
            ..call
        };
        let plan = decide(&conversation, prior.as_ref(), &call);
        plan.gap.into_iter().for_each(|gap| self.habits.record(gap));
        let new = plan.hidden(&conversation).filter(|hidden| hidden.new);
        self.originals.extend(new.map(|hidden| (hidden.reference, hidden.original(&request).text)));

        let cleared = plan.masks.iter().filter(|mask| **mask == Mask::Cleared).count() as u64;
        let mut reported = Reported { usage: plan.forecast.usage, cleared_tool_uses: Some(cleared) };
        (self.provider)(&plan, &mut reported);
        let mut state = plan.state.clone();
        let settled = settle(&mut state, &plan.forecast, &self.model, &reported);
        if self.can_store {
            self.states.extend(plan.keys.iter().map(|key| (*key, serde_json::to_string(&state).unwrap())));
        }

        let mut splice = Splice::new(&request);
        plan.apply(&conversation, &mut splice);
        let edited = splice.finish().map(|bytes| String::from_utf8(bytes).unwrap());
        let (changed, body) = (edited.is_some(), edited.unwrap_or_else(|| body.to_owned()));
        let sent = Request::parse(body.as_bytes(), Some(self.format)).unwrap();
        let results = sent.blocks().iter().filter(|block| block.kind == Kind::ToolResult);
        let results = results.map(|block| sent.text(block).into_owned()).collect();
        Sent { plan, settled, changed, results, body }
    }
}

/// The calls that do not extend the one before.
pub fn batches(calls: &[Sent]) -> Vec<usize> {
    (1..calls.len()).filter(|call| !calls[*call].extends(&calls[call - 1])).collect()
}
