//! An ordinary session as units. An agent may ask what to run its next turn on ([`choose`]), and whatever its calls
//! then show is booked as the turn ([`open`]).

use forge_models::{Catalog, Usd};
use forge_routing::{Basis, Choice, SessionId, TURN, TurnInputs, Warm};
use forge_sf::{Tag, Unit};
use jiff::SignedDuration;

use super::decide::consult;
use super::{Ask, Routed, route};
use crate::learning::{Means, Offer, Steering, Turn};
use crate::projects::Project;
use crate::store::Titles;

pub const SUBAGENT: &str = "subagent";
/// The end of a turn's id that names its unit.
const SHORT_ID: usize = 8;
const TITLE_CHARS: usize = 72;
/// How long a provider may keep a history that is not used.
const SHORT_CACHE: SignedDuration = SignedDuration::from_mins(5);
const LONG_CACHE: SignedDuration = SignedDuration::from_hours(1);
/// The latest turns of a session that say what one costs.
const TURNS_AVERAGED: usize = 10;

/// Whose turn it is.
#[derive(Clone)]
pub struct Taker {
    pub session: SessionId,
    /// The agent's id for a sub-agent.
    pub subagent: Option<String>,
    /// A sub-agent's kind.
    pub kind: Option<Tag>,
}

impl Taker {
    pub fn of(turn: &Turn) -> Self {
        Self { session: turn.session.clone(), subagent: turn.subagent.clone(), kind: turn.tags.first().cloned() }
    }

    pub fn main(session: SessionId) -> Self {
        Self { session, subagent: None, kind: None }
    }

    /// A kind such as `my-plugin:Code Review` as a tag.
    pub fn kind(name: &str) -> Option<Tag> {
        name.replace([':', ' '], "-").parse().ok()
    }

    fn unit(&self, id: Option<&str>) -> Unit {
        Unit::parse(if self.subagent.is_some() { SUBAGENT } else { TURN }, id).expect("a valid type and id")
    }

    /// The question for routing about its next turn. `own` is what the agent would use without Forge.
    pub fn ask(&self, project: &Project, own: Option<Choice>, steering: Steering, prompt: String) -> Ask {
        let earlier: Vec<Turn> = project.learning.turns.lock().map_or_else(Vec::new, |turns| {
            let own = turns.iter().filter(|turn| self.subagent.is_none() && turn.is_main_of(&self.session));
            own.filter(|turn| turn.calls > 0 && self.session.is_known()).take(TURNS_AVERAGED).cloned().collect()
        });
        let cached = earlier.first().and_then(|last| Some((last, last.cached?)));
        let warm = cached.and_then(|(last, cached)| {
            let lifetime = if cached.lasts_long { LONG_CACHE } else { SHORT_CACHE };
            (steering.means != Means::Never && project.ledger.clock.now() < cached.at + lifetime).then(|| Warm {
                choice: last.choice.clone(),
                tokens: cached.tokens,
                turn_cost: earlier.iter().filter_map(|turn| turn.cost).sum::<Usd>().times(1.0 / earlier.len() as f64),
                outlasts_effort: steering.effort_keeps_cache,
            })
        });
        let Steering { keeps_model, keeps_effort, .. } = steering;
        let session = self.session.clone();
        Ask {
            prompt_tokens: cached.map(|(_, cached)| cached.tokens),
            turn: Some(TurnInputs { session, prompt, keeps_model, keeps_effort, warm, running_on: None }),
            ..Ask::new(self.unit(None), self.kind.iter().cloned().collect(), own)
        }
    }
}

/// Makes `route turn` and `start turn` about this session, whose own choice is the ceiling if none is given.
pub fn in_session(project: &Project, session: &str, ask: Ask) -> Ask {
    if ask.unit.kind.as_str() != TURN {
        return ask;
    }
    let taker = Taker::main(SessionId::named(session));
    let last = project.learning.turns.find(|turn| taker.session.is_known() && turn.is_main_of(&taker.session));
    let steering = last.as_ref().map(|last| last.steering).unwrap_or_default();
    let taker = last.as_ref().map_or(taker, Taker::of);
    let own = match ask.session_model {
        Some(model) => Some(Choice { model, effort: None }),
        None => last.and_then(|last| last.basis.own),
    };
    let next = taker.ask(project, own, steering, String::new());
    Ask { unit: ask.unit, session_effort: ask.session_effort.or(next.session_effort), ..next }
}

/// The agent's id for the latest session on this model, which an agent takes up when it is told to resume the last.
pub fn last_session_on(project: &Project, model: &str) -> Option<String> {
    let is_on = |turn: &Turn| turn.basis.own.as_ref().is_some_and(|own| own.model == model);
    project.learning.turns.find(|turn| turn.subagent.is_none() && is_on(turn))?.session.agent
}

/// Decides, and remembers what the agent was told so that its calls can be read against that.
pub fn choose(project: &Project, taker: Taker, own: Option<Choice>, mut steering: Steering, prompt: String) -> Routed {
    let own = own.map(|own| really_own(project, &taker, own, steering));
    // The effort goes down first, so the model stays while the agent's effort is not known.
    steering.keeps_model |= steering.means != Means::EachTurn && own.as_ref().is_some_and(|own| own.effort.is_none());
    let routed = route(project, &project.settings(), &taker.ask(project, own.clone(), steering, prompt));
    if let Some(own) = own.filter(|_| steering.means != Means::Never) {
        let chosen = routed.decision.choice().filter(|_| routed.decision.routed).unwrap_or_else(|| own.clone());
        let (Taker { session, subagent, kind }, at) = (taker, project.ledger.clock.now());
        project.learning.turns.offer(Offer { session, subagent, kind, own, chosen, steering, at });
    }
    routed
}

/// What the agent says is its own choice, put right from the project's earlier turns.
fn really_own(project: &Project, taker: &Taker, said: Choice, steering: Steering) -> Choice {
    let (turns, catalog) = (&project.learning.turns, &project.settings().catalog);
    let is_said = |choice: &Choice| catalog.model(&choice.model).name == catalog.model(&said.model).name;
    let own = match steering.means {
        // A session that is resumed starts on the model that last answered, even if Forge chose that.
        Means::EachTurn if taker.subagent.is_none() && !steering.keeps_model && !steering.keeps_effort => {
            let last = turns.find(|turn| turn.is_main_of(&taker.session)).filter(|last| is_said(&last.choice));
            last.and_then(|last| last.basis.own).filter(|own| !is_said(own))
        }
        // Before an agent runs, its default effort is known only from its earlier turns.
        Means::Never if said.effort.is_none() => {
            let is_default = |turn: &Turn| turn.steering.means == Means::EachTurn && !turn.steering.keeps_effort;
            let on_model = |turn: &Turn| turn.subagent.is_none() && turn.basis.own.as_ref().is_some_and(is_said);
            turns.find(|turn| is_default(turn) && on_model(turn)).and_then(|turn| turn.basis.own)
        }
        _ => None,
    };
    own.unwrap_or(said)
}

/// Begins a turn on `running`. The agent asked for the model `asked`, which the gateway may change for a sub-agent.
pub fn open(project: &Project, taker: Taker, prompt: String, words: &str, asked: &str, running: Choice) -> Unit {
    let (ledger, turns, settings) = (&project.ledger, &project.learning.turns, project.settings());
    let last = turns.find(|turn| turn.is_main_of(&taker.session));
    let told = match turns.offered(&taker.session, taker.subagent.as_deref()) {
        Some(offer) => Some((offer.own, offer.chosen, offer.steering)),
        // The daemon has restarted since, or nothing asks.
        None if taker.subagent.is_none() => last.clone().and_then(|t| Some((t.basis.own?, t.choice, t.steering))),
        None => None,
    };
    let (own, steering) = match told {
        _ if taker.subagent.is_some() => {
            let own = Choice { model: asked.to_owned(), effort: told.and_then(|(own, ..)| own.effort) };
            (own, Steering { means: Means::EachTurn, ..Steering::default() })
        }
        Some((own, chosen, steering)) if is_like(&settings.catalog, &running, &chosen) => (own, steering),
        Some((own, _, steering)) if steering.means == Means::Never && own.model == running.model => {
            (own.max(running.clone()), steering)
        }
        // The user has picked something else.
        Some((.., steering)) if steering.means != Means::Never => {
            (running.clone(), Steering { keeps_model: true, keeps_effort: true, ..steering })
        }
        _ => (running.clone(), Steering::default()),
    };

    let mut ask = Ask::new(taker.unit(None), taker.kind.iter().cloned().collect(), Some(own));
    ask.turn = Some(TurnInputs { running_on: Some(running.clone()), ..TurnInputs::default() });
    let decision = consult(project, &ask, forge_routing::route);
    let own_cost_ratio = decision.basis.own_cost_ratio.filter(|_| steering.means != Means::Never);
    let (id, now) = (ledger.clock.new_id(), ledger.clock.now());
    let unit = taker.unit(Some(&id[id.len() - SHORT_ID..]));
    let is_first = last.as_ref().is_none_or(|last| last.session.name != taker.session.name);
    if let Some(title) = title(words) {
        let is_generated = || ledger.lock().is_ok_and(|state| state.session(&taker.session.name).generated);
        let session = (is_first && is_generated()).then(|| taker.session.name.clone());
        let titles = Titles::of(&ledger.store, &ledger.keys);
        // A disk that fails here fails no call.
        let _ = [unit.to_string()].into_iter().chain(session).try_for_each(|name| titles.add(&name, &title));
    }
    turns.open(Turn {
        id,
        unit: unit.clone(),
        tags: decision.tags,
        cached: last.and_then(|last| last.cached).filter(|_| taker.subagent.is_none()),
        session: taker.session,
        subagent: taker.subagent,
        prompt,
        choice: running,
        tier: decision.tier,
        basis: Basis { own_cost_ratio, ..decision.basis },
        steering,
        started: now,
        active: now,
        is_working: true,
        calls: 0,
        cost: None,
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
