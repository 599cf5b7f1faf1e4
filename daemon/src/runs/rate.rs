//! Rating a unit or a turn, and saying what that changes.

use forge_routing::{Attempts, Decision, History, Inputs, Rating, SessionId, TURN_ON, TurnInputs};
use forge_sf::TaskPlan;

use super::decide::consult;
use super::past::Source;
use super::{Ask, Past, Target, saving};
use crate::clock;
use crate::error::Error;
use crate::learning::{Means, Turn};
use crate::projects::Project;
use crate::store::Batch;

pub struct Rated {
    /// With the rating that it had before.
    pub past: Past,
    /// What the next such work gets now.
    pub next: Decision,
    /// What was rated, in a sentence.
    pub what: String,
    /// What changes, or why nothing can.
    pub effect: String,
}

/// `None` takes a rating back: the named work's, else the session's latest, else the project's.
///
/// `is_launched` says whether an agent still runs under a session's name.
pub fn rate(
    project: &Project,
    target: &Target,
    rating: Option<Rating>,
    is_launched: impl Fn(&str) -> bool,
) -> Result<Rated, Error> {
    let has_exited = |name: &str| {
        project.ledger.lock().is_ok_and(|state| state.session(name).program.is_some()) && !is_launched(name)
    };
    let is_latest = rating.is_none() && target.id.is_empty();
    let past = if is_latest { last_rated(project, target)? } else { target.find(project, &has_exited)? };
    check(project, &past, rating)?;
    let ask = past.next(project);
    let outlook = || [first_try(project, &ask), first_try(project, &in_new_session(&ask))];
    let (before, plan) = (outlook(), TaskPlan::load(project.sf(), &past.unit).ok().flatten());

    let (mut history, mut batch) = (project.learning.lock_to_change()?, Batch::default());
    let rate = |history: &mut History| history.rate(&past, plan.as_ref(), rating, clock::now());
    let on_tiers = project.learning.change(&mut history, &mut batch, rate);
    let written = project.ledger.store.commit(batch);
    drop(history);
    written.wait()?;
    saving::book(project, &past, saving::of(project, &past, rating) - saving::of(project, &past, past.rating));

    let after = outlook();
    let effect = match &past.source {
        Source::Turn(turn) => {
            // A session that was resumed runs under the name of its latest launch.
            let latest = project.learning.turns.find(|later| later.is_main_of(&turn.session));
            let name = &latest.as_ref().map_or(&turn.session, |latest| &latest.session).name;
            let is_inside = target.session.agent.is_some() && target.session.is_same(&turn.session);
            effect_on_turns(turn, !is_inside && has_exited(name), rating, &before, &after)
        }
        Source::Run(_) => {
            project.history_file.update();
            let is_measured = after[0].model.is_some() && project.settings().preferences.routing.is_measured();
            let what = format!("{} units like this one", past.unit.kind);
            if is_measured { after[0].change_from(&before[0], rating, &what) } else { on_tiers }
        }
    };
    let on = past.choice().map_or_else(|| format!("at {}", past.tier), |choice| format!("on {choice}"));
    let what = match rating {
        Some(rating) => format!("Rated {} `{rating}`. It ran {on}.", past.name()),
        None => format!("Took back the rating of {}. It ran {on}.", past.name()),
    };
    let [next, _] = after;
    Ok(Rated { past, next, what, effect })
}

fn last_rated(project: &Project, target: &Target) -> Result<Past, Error> {
    let runs: Vec<_> = project.learning.lock()?.feedback.iter().rev().map(|entry| entry.run.clone()).collect();
    let find = |id| Target { id, ..Target::default() }.find(project, &|_| false).ok();
    let mut rated = runs.into_iter().filter(|run| !run.is_empty()).filter_map(find);
    let is_meant = |past: &Past| !target.session.is_known() || past.session.is_same(&target.session);
    rated.find(is_meant).ok_or_else(|| {
        let place = if target.session.is_known() { "session" } else { "project" };
        Error::NotFound(format!("this {place} has no rating to take back; `forgectl history` lists the ratings"))
    })
}

/// Whether a rating of it would change anything.
pub fn is_routed(project: &Project, past: &Past) -> bool {
    check(project, past, Some(Rating::Ok)).is_ok()
}

fn check(project: &Project, past: &Past, rating: Option<Rating>) -> Result<(), Error> {
    let unit = &past.unit;
    Err(Error::Unmet(match &past.source {
        _ if rating.is_none() && past.rating.is_none() => format!("{unit} has no rating to take back"),
        _ if rating.is_none() => return Ok(()),
        _ if past.abandoned => format!("{unit} was abandoned, so there is nothing to rate; rate the next unit"),
        Source::Run(run) if !run.routed => {
            format!("{unit} ran with routing off, so a rating would change nothing; {TURN_ON}, and rate the next unit")
        }
        Source::Turn(_) if !project.settings().preferences.routing.is_measured() => {
            format!("{} is booked but not routed, so a rating would change nothing; {TURN_ON}", past.name())
        }
        _ => return Ok(()),
    }))
}

/// What work like this gets, whatever has become of this very unit.
fn first_try(project: &Project, ask: &Ask) -> Decision {
    consult(project, ask, |inputs| forge_routing::route(&Inputs { attempts: &Attempts::default(), ..*inputs }))
}

fn in_new_session(ask: &Ask) -> Ask {
    // No session has this name, so none of the ratings is its own.
    let turn = ask.turn.as_ref().map(|_| TurnInputs { session: SessionId::named("\0"), ..TurnInputs::default() });
    Ask { turn, prompt_tokens: None, ..ask.clone() }
}

/// `before` and `after` are for the turn's own session, and for a new one.
fn effect_on_turns(
    turn: &Turn,
    has_ended: bool,
    rating: Option<Rating>,
    before: &[Decision; 2],
    after: &[Decision; 2],
) -> String {
    let session = if has_ended { "that session, if you resume it," } else { "this session" };
    let (own, new) = match turn.subagent {
        Some(_) => (format!("sub-agents of this kind in {session}"), "Such sub-agents of other sessions"),
        None => (session.to_owned(), "New sessions in this project"),
    };
    let mut effect = after[0].change_from(&before[0], rating, &own);
    let has_moved = |at: usize| after[at].choice() != before[at].choice();
    match turn.steering.means {
        Means::AtLaunch if has_moved(0) && !has_ended => {
            effect += " This agent takes a choice only at its launch: resume the session, or pick it there yourself.";
        }
        Means::Never if has_moved(0) => {
            effect += " Forge cannot set that in this agent: pick it there yourself.";
        }
        _ if turn.subagent.is_some() && rating == Some(Rating::Under) && !has_moved(0) => {
            effect += " For a stronger model, set `models.subagent`.";
        }
        _ => {}
    }
    match after[1].choice() {
        Some(choice) if has_moved(1) => effect += &format!(" {new} now start on {choice}."),
        _ if has_moved(0) && rating.is_some() => effect += " Other sessions move when two agree.",
        _ => {}
    }
    effect
}
