//! Work that has been done, whether a run or a turn: a [`Past`], and how a [`Target`] finds the one that is meant.

use forge_routing::{Finished, Rating, SessionId};
use forge_sf::{UnitId, shortened};
use jiff::{SignedDuration, Timestamp};

use super::Ask;
use super::turns::Taker;
use crate::error::Error;
use crate::learning::Turn;
use crate::ledger::Run;
use crate::projects::Project;
use crate::store::Titles;

/// A turn that was left in the middle of its work is taken to have ended after this long.
const LEFT_AFTER: SignedDuration = SignedDuration::from_mins(10);

pub struct Past {
    pub run: Finished,
    pub ended: Timestamp,
    pub abandoned: bool,
    pub title: Option<String>,
    pub rating: Option<Rating>,
    pub(super) source: Source,
}

pub(super) enum Source {
    Run(Box<Run>),
    Turn(Box<Turn>),
}

/// What the user says of the work that they mean. Either part may be empty.
#[derive(Default)]
pub struct Target {
    /// A run's, a turn's or a unit's.
    pub id: String,
    pub session: SessionId,
}

impl Past {
    pub(super) fn of_run(run: &Run) -> Option<Self> {
        let (outcome, source) = (run.outcome.as_ref()?, Source::Run(run.clone().into()));
        let (ended, abandoned) = (outcome.at, outcome.abandoned);
        Some(Self { run: run.finished()?, ended, abandoned, title: None, rating: None, source })
    }

    pub(super) fn of_turn(turn: Turn) -> Self {
        let (run, ended) = (turn.finished(), turn.active);
        Self { run, ended, abandoned: false, title: None, rating: None, source: Source::Turn(turn.into()) }
    }

    pub fn is_turn(&self) -> bool {
        matches!(self.source, Source::Turn(_))
    }

    /// Its unit and its title.
    pub fn name(&self) -> String {
        self.title.iter().fold(self.run.unit.to_string(), |unit, title| format!("{unit} \"{title}\""))
    }

    /// The question for routing about the next such work in its session.
    pub(super) fn next(&self, project: &Project) -> Ask {
        match &self.source {
            Source::Run(run) => super::turns::in_session(project, &run.session, Ask::of(run)),
            Source::Turn(turn) => {
                let is_later = |later: &Turn| turn.subagent.is_none() && later.is_main_of(&turn.session);
                let last = project.learning.turns.find(is_later).unwrap_or_else(|| (**turn).clone());
                Taker::of(&last).ask(project, last.basis.own.clone(), last.steering, String::new())
            }
        }
    }
}

impl Target {
    /// The named work, else the session's last, else the project's. `has_exited` takes a session's name.
    pub(super) fn find(&self, project: &Project, has_exited: &dyn Fn(&str) -> bool) -> Result<Past, Error> {
        let (turns, ledger) = (project.learning.turns.latest(), &project.ledger);
        let mut found = if self.id.is_empty() { self.last(project, &turns)? } else { self.named(project, &turns)? };
        let mut titles = Titles::of(&ledger.store, &ledger.keys).all();
        let rivals = match &found.source {
            Source::Turn(last)
                if self.id.is_empty() && !(self.session.is_known() && self.session.is_same(&last.session)) =>
            {
                overlapping(last, &turns, has_exited)
            }
            _ => Vec::new(),
        };
        if rivals.len() > 1 {
            let line = |turn: &&Turn| {
                let title = titles.remove(&turn.unit.to_string()).map(|title| format!("  \"{title}\""));
                let (id, session) = (turn.unit.id.as_ref().map_or("", UnitId::as_str), &turn.session.name);
                format!("\n  {id}  {session}  {}{}", turn.choice, title.unwrap_or_default())
            };
            return Err(Error::Unmet(format!(
                "turns of {} sessions ran at the same time, so nothing was rated; add the id of the one that you mean:{}",
                rivals.len(),
                rivals.iter().map(line).collect::<String>(),
            )));
        }
        found.title = titles.remove(&found.run.unit.to_string());
        found.rating = project.learning.lock()?.rating_of(&found.run.run);
        Ok(found)
    }

    fn named(&self, project: &Project, turns: &[Turn]) -> Result<Past, Error> {
        // `history` shows a unit as its type and its id.
        let id = self.id.rsplit(' ').next().unwrap_or_default();
        let unit = id.parse::<UnitId>().ok();
        if let Some(turn) = turns.iter().find(|turn| turn.id == id || turn.unit.id == unit) {
            return Ok(Past::of_turn(turn.clone()));
        }
        let (ledger, state) = (&project.ledger, project.ledger.lock()?);
        if let Some(run) = state.run(&ledger.store, id)? {
            let open = || Error::Unmet(format!("run {id} of {} is still open; finish it, and then rate it", run.unit));
            return Past::of_run(&run).ok_or_else(open);
        }
        drop(state);
        let closed = ledger.store.scan::<Run>(&ledger.keys.closed_runs()).flatten();
        let of_unit = closed.filter(|(_, run)| unit.is_some() && run.unit.id == unit);
        of_unit.filter_map(|(_, run)| Past::of_run(&run)).max_by_key(|past| past.ended).ok_or_else(|| {
            let id = shortened(&self.id);
            Error::NotFound(format!(
                "this project has no finished run, turn or unit {id:?}; `forgectl history` lists them"
            ))
        })
    }

    fn last(&self, project: &Project, turns: &[Turn]) -> Result<Past, Error> {
        let (ledger, state) = (&project.ledger, project.ledger.lock()?);
        let run = |id: Option<String>| -> Result<_, Error> {
            Ok(id.map(|id| state.run(&ledger.store, &id)).transpose()?.flatten().as_ref().and_then(Past::of_run))
        };
        let turn = |test: &dyn Fn(&Turn) -> bool| {
            let main = turns.iter().filter(|turn| turn.subagent.is_none() && test(turn));
            main.max_by_key(|turn| turn.active).cloned().map(Past::of_turn)
        };
        let later = |both: [Option<Past>; 2]| both.into_iter().flatten().max_by_key(|past| past.ended);
        let is_own = |turn: &Turn| !self.session.is_known() || turn.session.is_same(&self.session);
        let own = later([run(ledger.store.get(&ledger.keys.last_run(&self.session.name))?)?, turn(&is_own)]);
        let own = own.filter(|own| self.session.is_known() || !own.is_turn());
        // Inside an agent, the user means that session's work and no other's.
        let any =
            later([run(state.recent_runs.front().cloned())?, turn(&|_| true)]).filter(|_| self.session.agent.is_none());
        own.or(any).ok_or_else(|| {
            let place = if self.session.agent.is_some() { "session" } else { "project" };
            Error::NotFound(format!(
                "no turn or unit has finished in this {place} yet; rate after an agent has answered, or after `forgectl finish`"
            ))
        })
    }
}

/// `last`, and the latest turn of each other session that was at work during it.
fn overlapping<'a>(last: &'a Turn, turns: &'a [Turn], has_exited: &dyn Fn(&str) -> bool) -> Vec<&'a Turn> {
    let mut found = vec![last];
    for turn in turns.iter().filter(|turn| turn.subagent.is_none()) {
        let is_working =
            || turn.is_working && turn.active + LEFT_AFTER > last.started && !has_exited(&turn.session.name);
        if (turn.active > last.started || is_working())
            && found.iter().all(|known| !known.session.is_same(&turn.session))
        {
            found.push(turn);
        }
    }
    found
}
