//! Work that has been done, whether a run or a turn: a [`Past`], and how a [`Target`] finds the one that is meant.

use derive_more::Deref;
use forge_models::Usd;
use forge_routing::{Rating, SessionId, Work};
use forge_sf::{UnitId, shortened};
use jiff::{SignedDuration, Timestamp};

use super::Ask;
use crate::error::Error;
use crate::learning::Turn;
use crate::ledger::{Ending, Run};
use crate::projects::Project;
use crate::store::Titles;

/// A turn that was left in the middle of its work is taken to have ended after this long.
const LEFT_AFTER: SignedDuration = SignedDuration::from_mins(10);

#[derive(Deref)]
pub struct Past {
    #[deref]
    pub work: Work,
    pub success: bool,
    /// `None` is unpriced.
    pub cost: Option<Usd>,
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
        let &Ending { ok: success, abandoned, at: ended, .. } = run.outcome.as_ref()?;
        let (work, source) = (run.work.clone(), Source::Run(run.clone().into()));
        Some(Self { work, success, cost: run.cost(), ended, abandoned, title: None, rating: None, source })
    }

    pub(super) fn of_turn(turn: Turn) -> Self {
        let (work, cost, ended, source) = (turn.work.clone(), turn.cost, turn.active, Source::Turn(turn.into()));
        Self { work, success: true, cost, ended, abandoned: false, title: None, rating: None, source }
    }

    /// Gives each its title and its rating.
    pub(super) fn label(project: &Project, all: &mut [Self]) -> Result<(), Error> {
        let (mut titles, history) =
            (Titles::of(&project.ledger.store, &project.ledger.keys).all(), project.learning.lock()?);
        for past in all {
            (past.title, past.rating) = (titles.remove(&past.unit.to_string()), history.rating_of(&past.id));
        }
        Ok(())
    }

    pub fn is_turn(&self) -> bool {
        matches!(self.source, Source::Turn(_))
    }

    /// Its unit and its title.
    pub fn name(&self) -> String {
        self.title.iter().fold(self.unit.to_string(), |unit, title| format!("{unit} \"{title}\""))
    }

    /// The question for routing about the next such work in its session.
    pub(super) fn next(&self, project: &Project) -> Ask {
        match &self.source {
            Source::Run(run) => super::turns::in_session(project, &run.session.name, Ask::of(run)),
            Source::Turn(turn) => {
                let is_later = |later: &Turn| turn.subagent.is_none() && later.is_main_of(&turn.session);
                let last = project.learning.turns.find(is_later).unwrap_or_else(|| (**turn).clone());
                last.taker().ask(project, last.basis.own.clone(), last.steering, String::new())
            }
        }
    }
}

impl Target {
    /// The named work, else the session's last, else the project's. `has_exited` takes a session's name.
    pub(super) fn find(&self, project: &Project, has_exited: &dyn Fn(&str) -> bool) -> Result<Past, Error> {
        let turns = project.learning.turns.latest();
        let mut found =
            vec![if self.id.is_empty() { self.last(project, &turns)? } else { self.named(project, &turns)? }];
        if let Source::Turn(last) = &found[0].source
            && self.id.is_empty()
            && !(self.session.is_known() && self.session.is_same(&last.session))
        {
            found = overlapping(last, &turns, has_exited).into_iter().cloned().map(Past::of_turn).collect();
        }
        Past::label(project, &mut found)?;
        let line = |turn: &Past| {
            let title = turn.title.as_ref().map(|title| format!("  \"{title}\"")).unwrap_or_default();
            let (id, on) = (turn.unit.id.as_ref().map_or("", UnitId::as_str), turn.choice().map(|on| on.to_string()));
            format!("\n  {id}  {}  {}{title}", turn.session.name, on.unwrap_or_default())
        };
        match found.len() {
            1 => Ok(found.remove(0)),
            sessions => Err(Error::Unmet(format!(
                "turns of {sessions} sessions ran at the same time, so nothing was rated; add the id of the one that you mean:{}",
                found.iter().map(line).collect::<String>(),
            ))),
        }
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
        let past = |run: Option<Run>| Past::of_run(&run?);
        let turn = |test: &dyn Fn(&Turn) -> bool| {
            let main = turns.iter().filter(|turn| turn.subagent.is_none() && test(turn));
            main.max_by_key(|turn| turn.active).cloned().map(Past::of_turn)
        };
        let later = |both: [Option<Past>; 2]| both.into_iter().flatten().max_by_key(|past| past.ended);
        let is_own = |turn: &Turn| !self.session.is_known() || turn.session.is_same(&self.session);
        let own = later([past(state.last_run(&ledger.store, &self.session.name)?), turn(&is_own)]);
        let own = own.filter(|own| self.session.is_known() || !own.is_turn());
        // Inside an agent, the user means that session's work and no other's.
        let latest = state.recent_runs.front().map_or(Ok(None), |id| state.run(&ledger.store, id))?;
        let any = later([past(latest), turn(&|_| true)]).filter(|_| self.session.agent.is_none());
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
