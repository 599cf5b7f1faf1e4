//! Gathering what the routing decision needs.

use forge_config::is_model_id;
use forge_models::{Effort, Model, Tokens, Usd};
use forge_routing::{Choice, Decision, History, Inputs, Quota, TurnInputs, Window};
use forge_sf::{FileError, Tag, TaskPlan, Unit};

use crate::error::Error;
use crate::ledger::{Run, Standing, State, UnitRecord, unpriced_warning};
use crate::projects::{Project, Settings};

const MAX_TAGS: usize = 32;

/// A unit to find a model for.
#[derive(Clone)]
pub struct Ask {
    pub unit: Unit,
    pub tags: Vec<Tag>,
    pub session_model: Option<String>,
    pub session_effort: Option<Effort>,
    /// A failure would be noticed.
    pub checked: bool,
    /// The size of its prompt, which must fit the model's window.
    pub prompt_tokens: Option<Tokens>,
    /// For an agent's turn, or a sub-agent's run.
    pub turn: Option<TurnInputs>,
}

impl Ask {
    /// `own` is what the session would use without Forge.
    pub fn new(unit: Unit, tags: Vec<Tag>, own: Option<Choice>) -> Self {
        let (session_model, session_effort) = own.map_or((None, None), |own| (Some(own.model), own.effort));
        Self { unit, tags, session_model, session_effort, checked: false, prompt_tokens: None, turn: None }
    }

    /// What a run was started with.
    pub(super) fn of(run: &Run) -> Self {
        Self {
            session_model: run.session_model.clone(),
            session_effort: run.session_effort,
            checked: run.basis.checked,
            prompt_tokens: run.prompt_tokens,
            ..Self::new(run.unit.clone(), run.tags.clone(), None)
        }
    }

    pub fn parse(unit_type: &str, unit_id: &str, tags: &[String], model: Option<String>) -> Result<Self, Error> {
        if tags.len() > MAX_TAGS {
            return Err(Error::Invalid(format!("a unit can have at most {MAX_TAGS} tags")));
        }
        let tags = tags.iter().map(|tag| tag.parse()).collect::<Result<_, _>>()?;
        Ok(Self::new(Unit::parse(unit_type, Some(unit_id))?, tags, model_id(model)?.as_deref().map(Choice::parse)))
    }

    /// An empty effort is none.
    pub fn with_effort(self, effort: Option<String>) -> Result<Self, Error> {
        let effort = effort.filter(|effort| !effort.trim().is_empty()).map(|effort| effort.parse());
        Ok(Self { session_effort: effort.transpose().map_err(Error::invalid)?.or(self.session_effort), ..self })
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
    /// What the model's context window had to hold.
    pub prompt_tokens: Option<Tokens>,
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
    let decision = with_inputs(project, settings, state, ask, plan, forge_routing::route);
    let mut warnings = settings.errors.clone();
    let model = decision.model.as_ref().filter(|_| settings.preferences.budget.ceiling.is_some());
    warnings.extend(model.filter(|id| settings.catalog.model(id).price.is_none()).map(|id| unpriced_warning(id)));
    Routed { unit: ask.unit.clone(), decision, prompt_tokens: ask.prompt_tokens, warnings }
}

/// Puts a question to routing about `ask`, as things stand.
pub(super) fn consult<T>(project: &Project, ask: &Ask, question: impl FnOnce(&Inputs<'_>) -> T) -> T {
    let plan = TaskPlan::load(project.sf(), &ask.unit);
    with_inputs(project, &project.settings(), project.ledger.lock().as_deref().ok(), ask, &plan, question)
}

fn with_inputs<T>(
    project: &Project,
    settings: &Settings,
    state: Option<&State>,
    ask: &Ask,
    plan: &Plan,
    question: impl FnOnce(&Inputs<'_>) -> T,
) -> T {
    let (ledger, history, no_history) = (&project.ledger, project.learning.lock(), History::default());
    let history = history.as_deref().unwrap_or(&no_history);
    let record: Option<UnitRecord> = ledger.store.get(&ledger.keys.unit(&ask.unit)).unwrap_or_default();
    let is_young = !history.patterns.get(ask.unit.kind.as_str()).is_some_and(Window::is_full);
    let borrows = is_young && ask.turn.is_none() && settings.preferences.routing.is_measured();
    let attempts = record.map(|record| record.attempts).unwrap_or_default();
    let elsewhere = if borrows { project.learning.elsewhere(&ask.unit.kind) } else { Vec::new() };
    let spends = state.map(|state| state.spends(&settings.preferences.budget, None)).unwrap_or_default();
    let inputs = Inputs {
        unit: &ask.unit,
        plan: plan.as_ref().map(Option::as_ref),
        tags: &ask.tags,
        session_model: ask.session_model.as_deref(),
        session_effort: ask.session_effort,
        checked: ask.checked,
        attempts: &attempts,
        turn: ask.turn.as_ref(),
        budget_used: spends.iter().filter_map(Standing::used).reduce(f64::max),
        quota: None,
        prompt_tokens: ask.prompt_tokens,
        preferences: &settings.preferences,
        catalog: &settings.catalog,
        history,
        elsewhere: &elsewhere,
    };
    let session = ask.turn.as_ref().map_or("", |turn| turn.session.booked_as());
    let quota = state.and_then(|state| short_quota(state, session, inputs.own_model().as_ref()));
    question(&Inputs { quota: quota.as_ref(), ..inputs })
}

/// The fullest window that work on this model draws on, of those that will not last until they reset.
fn short_quota(state: &State, session: &str, model: Option<&Model>) -> Option<Quota> {
    let windows = state.quota_for(session, model).into_iter();
    let short = windows.filter(|window| window.runs_out_at.is_some() || window.used_share >= 1.0);
    short
        .map(|window| Quota { title: window.title(), used: window.used_share })
        .max_by(|a, b| a.used.total_cmp(&b.used))
}
