//! Booking a run and learning from it.

use forge_harness::anchor::{self, Anchor};
use forge_models::{Usage, Usd};
use jiff::Timestamp;

use super::retry::{self, Check, Retry};
use super::{prune, saving};
use crate::clock;
use crate::error::Error;
use crate::events::Kind;
use crate::ledger::{Ending, Entry, Label, RecentCosts, Run, State, Sum, UnitRecord, unpriced_warning};
use crate::projects::Project;
use crate::store::{Batch, Commit};

const RECENT_RUNS: usize = 20;

/// What a run's owner says of it.
pub struct Claim {
    pub ok: bool,
    pub abandoned: bool,
    /// It decides in place of `ok`.
    pub check: Option<Check>,
    pub cost: Option<Usd>,
    pub usage: Option<Usage>,
    pub model: Option<String>,
    /// For the anchor that a success leaves.
    pub handoff: Anchor,
}

pub struct Finished {
    pub run: Run,
    pub already: bool,
    /// The path of the anchor that was written.
    pub anchor: Option<String>,
    /// After a failure, or a check that could not run: the next try, or why there is none.
    pub retry: Option<Result<Retry, String>>,
    pub warnings: Vec<String>,
}

impl Claim {
    fn repeats(&self, run: &Run) -> bool {
        let same_cost = |sum: Sum| {
            self.cost.is_none_or(|cost| cost == sum.cost) && self.usage.is_none_or(|usage| usage == sum.usage)
        };
        run.outcome.as_ref().is_some_and(|outcome| {
            (outcome.ok, outcome.abandoned) == (self.ok, self.abandoned)
                && (run.metered.is_some() || same_cost(outcome.reported.unwrap_or_default()))
        })
    }
}

/// Finishes the run with this id, or with none the session's.
pub fn finish(project: &Project, session: &str, id: &str, mut claim: Claim) -> Result<Finished, Error> {
    if let Some(check) = &claim.check {
        claim.abandoned |= check.could_not_run();
        claim.ok = check.passed() && !claim.abandoned;
    }
    let (mut done, written) = close(project, session, id, &claim)?;
    written.wait()?;
    done.retry = retry::after(project, &done.run, claim.check.as_ref());
    if done.already {
        return Ok(done);
    }
    let run = &done.run;
    if let Some(past) = run.lesson().and_then(|_| super::Past::of_run(run)) {
        project.history_file.update();
        saving::book(project, run, saving::of(project, &past, None));
    }
    project.catch_up_on_metrics();
    if claim.ok {
        match anchor::write_after(project.sf(), &run.unit, claim.handoff, clock::now()) {
            Ok(anchor) => done.anchor = anchor,
            Err(error) => done.warnings.push(format!("no anchor was written: {error}")),
        }
    }
    let ending = match (claim.ok, claim.abandoned) {
        (_, true) => "was abandoned",
        (true, _) => "succeeded",
        _ => "failed",
    };
    let cost = run.cost().map(|cost| format!(", for {cost}")).unwrap_or_default();
    project.events.send(Kind::UnitFinished, format!("{} {ending} at {}{cost}", run.unit, run.tier));
    Ok(done)
}

fn close(project: &Project, session: &str, id: &str, claim: &Claim) -> Result<(Finished, Commit), Error> {
    let (ledger, settings, now) = (&project.ledger, project.settings(), clock::now());
    let (mut state, mut history) = (ledger.lock_to_change()?, project.learning.lock()?);
    let mut run = find(project, &state, session, id, claim)?;
    let (mut batch, mut warnings) = (Batch::default(), Vec::new());
    let already = run.outcome.is_some();

    if !already {
        let record = ledger.store.get(&ledger.keys.unit(&run.unit))?;
        let mut costs: RecentCosts = ledger.store.get(&ledger.keys.recent_costs(&run.unit.kind))?.unwrap_or_default();
        if claim.model.is_some() && claim.model != run.model {
            (run.work.model, run.work.basis.own_cost_ratio) = (claim.model.clone(), None);
        }
        let reported = if run.metered.is_none() { reported(project, &run, claim, now) } else { None };
        if let Some(entry) = &reported {
            let book = |state: &mut State| state.rebook(&mut batch, &run.id, None, Some(entry));
            warnings = ledger.alerting(&mut state, &settings.preferences.budget, book);
            warnings.extend(entry.sum.priced_cost().is_none().then(|| match entry.label.model.as_str() {
                "" => "no model is known for this run, so its tokens are unpriced; pass --model or --cost".to_owned(),
                model => unpriced_warning(model),
            }));
        }
        let reported = reported.map(|entry| entry.sum);
        run.outcome = Some(Ending { ok: claim.ok, abandoned: claim.abandoned, at: now, reported });

        let mut record: UnitRecord = record.unwrap_or_else(|| UnitRecord::new(&run.unit));
        if run.booked().is_some() {
            record.add_span(run.started_at, now);
        }
        if let Some(cost) = run.cost().filter(|_| !claim.abandoned) {
            costs.add(cost);
            batch.put(ledger.keys.recent_costs(&run.unit.kind), &costs);
        }
        if let Some(success) = run.lesson() {
            project.learning.change(&mut history, &mut batch, |history| history.record(&run, success, run.cost()));
            // Units with no id are not retries of each other.
            if run.unit.id.is_some() {
                record.attempts = record.attempts.after(&run, success);
            }
        }
        state.recent_runs.push_front(run.id.clone());
        state.recent_runs.truncate(RECENT_RUNS);
        batch.put(ledger.keys.unit(&run.unit), &record).put(ledger.keys.recent_runs(), &state.recent_runs);
        batch.put(ledger.keys.last_run(&run.session.name), &run.id).put(ledger.keys.last_run(session), &run.id);
        state.save_run(&mut batch, run.clone(), now);
        prune::closed_runs(&ledger.store, &ledger.keys, &state.recent_runs, now, &mut batch);
    }

    // Even with nothing to write, this waits until the first finish is on disk.
    Ok((Finished { run, already, anchor: None, retry: None, warnings }, ledger.store.commit(batch)))
}

/// The named run, else the session's one open run, else its last finished one if this claim only repeats its end.
fn find(project: &Project, state: &State, session: &str, id: &str, claim: &Claim) -> Result<Run, Error> {
    let ledger = &project.ledger;
    if !id.is_empty() {
        let unknown =
            || Error::NotFound(format!("this project has no run {id:.40}; `forgectl status` lists the open ones"));
        return state.run(&ledger.store, id)?.ok_or_else(unknown);
    }
    let mut open: Vec<&Run> = state.open_runs.values().filter(|run| run.session.name == session).collect();
    let now = clock::now();
    if open.iter().any(|run| run.lease_until > now) {
        open.retain(|run| run.lease_until > now);
    }
    match open[..] {
        [run] => Ok(run.clone()),
        [] => {
            let none =
                "this session has no open run; open one with `forgectl start`, or name one from `forgectl status`";
            state.last_run(&ledger.store, session)?.filter(|run| claim.repeats(run)).ok_or(Error::NotFound(none.into()))
        }
        [.., newest] => Err(Error::Unmet(format!(
            "this session has {} open runs, so name one: the newest is {} ({}), and `forgectl status` lists them all",
            open.len(),
            newest.id,
            newest.unit
        ))),
    }
}

fn reported(project: &Project, run: &Run, claim: &Claim, now: Timestamp) -> Option<Entry> {
    if claim.cost.is_none() && claim.usage.is_none() {
        return None;
    }
    let model = run.model.as_deref().or(run.session_model.as_deref()).unwrap_or_default();
    let usage = claim.usage.unwrap_or_default();
    let cost = claim.cost.or_else(|| Some(project.settings().catalog.model(model).price?.base_cost(&usage)));
    let (day, branch) = (clock::day_of(now), project.branch().unwrap_or_default());
    let mut label = Label { run: run.id.clone(), branch, ..Label::new(day, &run.session.name, model) };
    label.set_unit(&run.unit);
    Some(Entry::single(now, label, usage, cost))
}
