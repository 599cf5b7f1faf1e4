//! An ordinary session as units. An agent may ask what to run its next turn on ([`choose`]), and whatever its calls
//! then show is booked as the turn ([`open`]).

use forge_models::{Catalog, Model, Tokens, Usd};
use forge_routing::{Choice, Last, SessionId, TURN, TurnInputs, Work};
use forge_sf::{Tag, Unit};
use jiff::SignedDuration;

use super::decide::consult;
use super::{Ask, Routed, route};
use crate::clock;
pub use crate::learning::Taker;
use crate::learning::{Means, Offer, Steering, Turn};
use crate::projects::Project;
use crate::store::Titles;

const SUBAGENT: &str = "subagent";
/// The end of a turn's id that names its unit.
const SHORT_ID: usize = 8;
const TITLE_CHARS: usize = 72;
/// How long a provider may keep a history that is not used.
const SHORT_CACHE: SignedDuration = SignedDuration::from_mins(5);
const LONG_CACHE: SignedDuration = SignedDuration::from_hours(1);

impl Taker {
    /// A kind such as `my-plugin:Code Review` as a tag.
    pub fn kind(name: &str) -> Option<Tag> {
        name.replace([':', ' '], "-").parse().ok()
    }

    fn unit(&self, id: Option<&str>) -> Unit {
        Unit::parse(if self.subagent.is_some() { SUBAGENT } else { TURN }, id).expect("a valid type and id")
    }

    /// The question for routing about its next turn. `own` is what the agent would use without Forge.
    pub fn ask(&self, project: &Project, own: Option<Choice>, steering: Steering, prompt: String) -> Ask {
        let is_earlier = |turn: &Turn| turn.calls > 0 && turn.is_main_of(&self.session);
        let has_past = self.subagent.is_none() && self.session.is_known();
        let earlier = has_past.then(|| project.learning.turns.find(is_earlier)).flatten();
        let cached = earlier.as_ref().and_then(|last| last.cached);
        let is_warm =
            cached.is_some_and(|it| clock::now() < it.at + if it.lasts_long { LONG_CACHE } else { SHORT_CACHE });
        let Steering { means, keeps_model, keeps_effort, effort_keeps_cache: appends_effort } = steering;
        let last = earlier.filter(|_| means != Means::Never).and_then(|last| last.choice());
        let last = last.map(|choice| Last { choice, is_kept: cached.is_some(), is_warm, appends_effort });
        let session = self.session.clone();
        // Under `strategy: tiers`, a sub-agent is a unit like any other.
        let routing = &project.settings().preferences.routing;
        let is_turn = self.subagent.is_none() || routing.is_measured() || keeps_model || !routing.enabled;
        Ask {
            prompt_tokens: cached.map(|cached| cached.tokens),
            turn: is_turn.then_some(TurnInputs { session, prompt, keeps_model, keeps_effort, last, running_on: None }),
            ..Ask::new(self.unit(None), self.kind.iter().cloned().collect(), own)
        }
    }
}

/// Makes `route turn` and `start turn` about this session, whose own choice is the ceiling if none is given.
pub fn in_session(project: &Project, session: &str, ask: Ask) -> Ask {
    if ask.unit.kind.as_str() != TURN {
        return ask;
    }
    let taker = Taker { session: SessionId::named(session), ..Taker::default() };
    let last = project.learning.turns.find(|turn| taker.session.is_known() && turn.is_main_of(&taker.session));
    let steering = last.as_ref().map(|last| last.steering).unwrap_or_default();
    let taker = last.as_ref().map_or(taker, Turn::taker);
    let own = ask.session_model.map(|model| Choice { model, effort: None }).or_else(|| last?.work.basis.own);
    let next = taker.ask(project, own, steering, String::new());
    Ask { unit: ask.unit, session_effort: ask.session_effort.or(next.session_effort), ..next }
}

/// The agent's id for the latest session on this model, which an agent takes up when it is told to resume the last.
pub fn last_session_on(project: &Project, model: &str) -> Option<String> {
    let is_on = |turn: &Turn| turn.basis.own.as_ref().is_some_and(|own| own.model == model);
    project.learning.turns.find(|turn| turn.subagent.is_none() && is_on(turn))?.work.session.agent
}

/// Decides, and remembers what the agent was told so that its calls can be read against that.
///
/// With `resumes`, the session has a history even if Forge saw none of it.
pub fn choose(
    project: &Project,
    taker: Taker,
    own: Option<Choice>,
    steering: Steering,
    prompt: String,
    resumes: bool,
) -> Routed {
    let (settings, title) = (project.settings(), title(&prompt));
    let own = own.map(|own| with_usual_effort(project, own, steering));
    let mut ask = taker.ask(project, own.clone(), steering, prompt);
    if let Some((turn, choice)) = ask.turn.as_mut().zip(own.clone()).filter(|_| resumes && taker.subagent.is_none()) {
        let appends_effort = steering.effort_keeps_cache;
        turn.last.get_or_insert(Last { choice, is_kept: true, is_warm: false, appends_effort });
    }
    let mut routed = route(project, &settings, &ask);
    let Some(own) = own else { return routed };
    let decision = &mut routed.decision;
    if taker.subagent.is_some() {
        let (asked, may_move) = (settings.catalog.model(&own.model), decision.routed && !steering.keeps_model);
        let other =
            decision.model.as_ref().and_then(|id| stand_in(&settings.catalog, &asked, id, own.effort.is_some()));
        let why = match decision.choice() == decision.basis.own {
            true => "your profile or `models.subagent` sets that for sub-agents",
            false => decision.reasons.last().map_or("", String::as_str),
        };
        let why = why.to_owned();
        decision.model = Some(other.filter(|_| may_move).unwrap_or(asked).id);
        let chosen = decision.choice().filter(|chosen| decision.routed && *chosen != own);
        decision.change = chosen.map(|chosen| format!("{chosen}, in place of {own}: {why}"));
    }
    if steering.means != Means::Never {
        let chosen = decision.choice().filter(|_| decision.routed).unwrap_or_else(|| own.clone());
        project.learning.turns.offer(Offer { taker, own, chosen, steering, title, at: clock::now() });
    }
    routed
}

/// The model `routed`, if it is another than `asked` and takes the same request at the same upstream. `adapts` says
/// that the request has an effort or adaptive thinking.
pub fn stand_in(catalog: &Catalog, asked: &Model, routed: &str, adapts: bool) -> Option<Model> {
    let routed = catalog.model(routed);
    // Preferences may say `anthropic/claude-…` where the provider's own API takes no prefix.
    let routed = match routed.id.rsplit_once('/').filter(|_| !asked.id.contains('/')) {
        Some((_, id)) if routed.provider == asked.provider => catalog.model(id),
        _ => routed,
    };
    let fits = routed.provider == asked.provider && (routed.adaptive_thinking || !(adapts && asked.adaptive_thinking));
    (fits && routed.name != asked.name).then_some(routed)
}

/// Before an agent runs, its default effort is known only from its earlier turns.
fn with_usual_effort(project: &Project, said: Choice, steering: Steering) -> Choice {
    let catalog = &project.settings().catalog;
    let is_said = |choice: &Choice| catalog.model(&choice.model).name == catalog.model(&said.model).name;
    let is_usual = |turn: &Turn| {
        let is_default = turn.steering.means == Means::EachTurn && !turn.steering.keeps_effort;
        is_default && turn.subagent.is_none() && turn.basis.own.as_ref().is_some_and(is_said)
    };
    let is_unknown = steering.means == Means::Never && said.effort.is_none();
    is_unknown.then(|| project.learning.turns.find(is_usual)?.work.basis.own).flatten().unwrap_or(said)
}

/// Begins a turn on `running`. The agent asked for the model `asked`, which the gateway may change for a sub-agent.
pub fn open(project: &Project, taker: Taker, prompt: String, words: &str, asked: &str, running: Choice) -> Unit {
    let (ledger, turns, settings) = (&project.ledger, &project.learning.turns, project.settings());
    let last = turns.find(|turn| turn.is_main_of(&taker.session));
    let offer = turns.offered(&taker);
    let title = title(words).or_else(|| offer.as_ref()?.title.clone());
    let told = match offer {
        Some(offer) => Some((offer.own, offer.chosen, offer.steering)),
        // The daemon has restarted since, or nothing asks.
        None if taker.subagent.is_none() => {
            last.as_ref().and_then(|t| Some((t.basis.own.clone()?, t.choice()?, t.steering)))
        }
        None => None,
    };
    let (own, steering) = match told {
        _ if taker.subagent.is_some() => {
            let own = told.map_or_else(|| Choice { model: asked.to_owned(), effort: None }, |(own, ..)| own);
            (own, Steering { means: Means::EachTurn, ..Steering::default() })
        }
        Some((own, chosen, steering)) if is_like(&settings.catalog, &running, &chosen) => (own, steering),
        Some((own, _, steering)) if steering.means == Means::Never && own.model == running.model => {
            (own.max(running.clone()), steering)
        }
        // The user has picked something else.
        Some((.., steering)) if steering.means != Means::Never => {
            (running.clone(), Steering { keeps_effort: true, ..steering })
        }
        _ => (running.clone(), Steering::default()),
    };

    let mut ask = Ask::new(taker.unit(None), taker.kind.iter().cloned().collect(), Some(own));
    ask.turn = Some(TurnInputs { running_on: Some(running.clone()), ..TurnInputs::default() });
    let mut decision = consult(project, &ask, forge_routing::route);
    (decision.model, decision.effort) = (Some(running.model), running.effort);
    decision.basis.own_cost_ratio.take_if(|_| steering.means == Means::Never);
    let (id, now) = (clock::new_id(), clock::now());
    let unit = taker.unit(Some(&id[id.len() - SHORT_ID..]));
    let is_first = last.as_ref().is_none_or(|last| last.session.name != taker.session.name);
    if let Some(title) = title {
        let name = taker.session.booked_as();
        let is_generated = || {
            taker.session.agent.as_deref() == Some(name)
                || ledger.lock().is_ok_and(|state| state.session(name).generated)
        };
        let session = (is_first && taker.subagent.is_none() && is_generated()).then(|| name.to_owned());
        let titles = Titles::of(&ledger.store, &ledger.keys);
        // A disk that fails here fails no call.
        let _ = [unit.to_string()].into_iter().chain(session).try_for_each(|name| titles.add(&name, &title));
    }
    turns.open(Turn {
        work: Work::new(id, unit.clone(), taker.session, decision),
        cached: last.and_then(|last| last.cached).filter(|_| taker.subagent.is_none()),
        subagent: taker.subagent,
        prompt,
        steering,
        started: now,
        active: now,
        is_working: true,
        calls: 0,
        cost: None,
        output: Tokens::ZERO,
        by_output: Usd::ZERO,
    });
    unit
}

/// An agent may spell a model's id in its own way, and leave out an effort.
fn is_like(catalog: &Catalog, running: &Choice, chosen: &Choice) -> bool {
    catalog.model(&running.model).name == catalog.model(&chosen.model).name
        && running.effort.zip(chosen.effort).is_none_or(|(running, chosen)| running == chosen)
}

/// The first words, on one line.
fn title(words: &str) -> Option<String> {
    let mut spaced = words.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let title: String = spaced.by_ref().take(TITLE_CHARS).collect();
    (!title.is_empty()).then(|| if spaced.next().is_some() { format!("{}…", title.trim_end()) } else { title })
}
