//! Gathering what the routing decision needs.

use forge_config::is_model_id;
use forge_models::{Tokens, Usd};
use forge_routing::{Decision, History, Inputs};
use forge_sf::{FileError, Tag, TaskPlan, Unit};

use crate::error::Error;
use crate::ledger::{State, UnitRecord, unpriced_warning};
use crate::projects::{Project, Settings};

const MAX_TAGS: usize = 32;

/// A unit to find a model for.
pub struct Ask {
    pub unit: Unit,
    pub tags: Vec<Tag>,
    pub session_model: Option<String>,
    /// The size of its prompt, which must fit the model's window.
    pub prompt_tokens: Option<Tokens>,
}

impl Ask {
    pub fn parse(unit_type: &str, unit_id: &str, tags: &[String], model: Option<String>) -> Result<Self, Error> {
        if tags.len() > MAX_TAGS {
            return Err(Error::Invalid(format!("a unit can have at most {MAX_TAGS} tags")));
        }
        Ok(Self {
            unit: Unit::parse(unit_type, Some(unit_id))?,
            tags: tags.iter().map(|tag| tag.parse()).collect::<Result<_, _>>()?,
            session_model: model_id(model)?,
            prompt_tokens: None,
        })
    }
}

/// An empty id is no id.
pub fn model_id(model: Option<String>) -> Result<Option<String>, Error> {
    match model.as_deref().map(str::trim) {
        None | Some("") => Ok(None),
        Some(id) if is_model_id(id) => Ok(Some(id.to_owned())),
        Some(_) => {
            Err(Error::invalid("that is not a model id; give one such as claude-sonnet-4-6 or openai/gpt-6.2-sol"))
        }
    }
}

/// A decision, and what the user should know beside it.
pub struct Routed {
    pub unit: Unit,
    pub decision: Decision,
    pub warnings: Vec<String>,
}

pub(super) type Plan = Result<Option<TaskPlan>, FileError>;

/// Decides, and records nothing. It needs no store: without one it decides with no history, and says so.
pub fn route(project: &Project, settings: &Settings, ask: &Ask) -> Routed {
    let plan = TaskPlan::load(project.sf(), &ask.unit);
    let state = project.ledger.lock();
    let mut reply = decide(project, settings, state.as_deref().ok(), ask, &plan);
    match state {
        Ok(state) => reply.warnings.extend(state.check(&settings.preferences.budget, Usd::ZERO, None).err()),
        Err(failure) => reply.warnings.push(format!("decided without history or spend: {failure}")),
    }
    reply
}

pub(super) fn decide(project: &Project, settings: &Settings, state: Option<&State>, ask: &Ask, plan: &Plan) -> Routed {
    let (ledger, history, no_history) = (&project.ledger, project.learning.lock(), History::default());
    let record: Option<UnitRecord> = ledger.store.get(&ledger.keys.unit(&ask.unit)).unwrap_or_default();
    let decision = forge_routing::route(&Inputs {
        unit: &ask.unit,
        plan: plan.as_ref().map(Option::as_ref),
        tags: &ask.tags,
        session_model: ask.session_model.as_deref(),
        attempts: record.map(|record| record.attempts).unwrap_or_default(),
        budget_used: state.and_then(|state| state.budget_used(&settings.preferences.budget)),
        prompt_tokens: ask.prompt_tokens,
        preferences: &settings.preferences,
        catalog: &settings.catalog,
        history: history.as_deref().unwrap_or(&no_history),
    });
    let mut warnings = settings.errors.clone();
    let model = decision.model.as_ref().filter(|_| settings.preferences.budget.ceiling.is_some());
    warnings.extend(model.filter(|id| settings.catalog.model(id).price.is_none()).map(|id| unpriced_warning(id)));
    Routed { unit: ask.unit.clone(), decision, warnings }
}
