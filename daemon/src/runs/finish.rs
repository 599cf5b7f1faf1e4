//! Booking a run and learning from it.

use std::sync::Arc;

use forge_api::v1::{FinishReply, FinishRequest};
use forge_models::{Usage, Usd};
use jiff::Timestamp;

use super::decide::model_id;
use crate::books::{Entry, Label, Outcome, RecentCosts, Run, State, UnitRecord, report, unpriced_warning};
use crate::events::Kind;
use crate::projects::{Project, Settings};
use crate::store::{Batch, Commit};
use crate::{Error, Forge, blocking, prompts};

const RECENT_RUNS: usize = 20;

/// What a run's owner says of it.
struct Claim {
    ok: bool,
    abandoned: bool,
    cost: Option<Usd>,
    usage: Option<Usage>,
    model: Option<String>,
}

impl Claim {
    fn repeats(&self, run: &Run) -> bool {
        let same_cost = |entry: &Entry| {
            self.cost.is_none_or(|cost| cost == entry.cost) && self.usage.is_none_or(|usage| usage == entry.usage)
        };
        run.outcome.as_ref().is_some_and(|outcome| {
            (outcome.ok, outcome.abandoned) == (self.ok, self.abandoned)
                && (run.metered.is_some() || same_cost(&outcome.reported.clone().unwrap_or_default()))
        })
    }
}

pub async fn finish(
    forge: Arc<Forge>,
    project: Arc<Project>,
    session: String,
    request: FinishRequest,
) -> Result<FinishReply, Error> {
    let claim = Claim {
        ok: request.ok && !request.abandoned,
        abandoned: request.abandoned,
        cost: request.cost_usd.map(Usd::checked).transpose()?,
        usage: request.tokens.as_ref().map(report::usage),
        model: model_id(request.model)?,
    };
    // On a thread of its own it runs to the end, even if the caller goes.
    blocking(move || {
        let (run, mut reply, written) = close(&project, &session, request.run.trim(), &claim)?;
        written.wait()?;
        if !reply.already_finished {
            if run.lesson().is_some() {
                project.history_file.update();
            }
            project.catch_up_on_metrics();
            if claim.ok {
                match prompts::write_anchor(&forge, &project, &run.unit, request.handoff) {
                    Ok(path) => reply.anchor = path,
                    Err(error) => reply.warnings.push(format!("no anchor was written: {error}")),
                }
            }
            let verdict = match (claim.ok, claim.abandoned) {
                (_, true) => "was abandoned",
                (true, _) => "succeeded",
                _ => "failed",
            };
            let cost = run.cost().map(|cost| format!(", for {cost}")).unwrap_or_default();
            project.books.events.send(Kind::UnitFinished, format!("{} {verdict} at {}{cost}", run.unit, run.tier));
        }
        reply.budget = Some(project.books.lock()?.budget(&project.budget()));
        Ok(reply)
    })
    .await
}

fn close(project: &Project, session: &str, id: &str, claim: &Claim) -> Result<(Run, FinishReply, Commit), Error> {
    let (books, settings, now) = (&project.books, project.settings(), Timestamp::now());
    let mut state = books.lock_to_change()?;
    let mut run = find(project, &state, session, id, claim)?;
    let (mut batch, mut warnings) = (Batch::default(), Vec::new());
    let already_finished = run.outcome.is_some();

    if !already_finished {
        let record = books.store.get(&books.keys.unit(&run.unit))?;
        let mut costs: RecentCosts = books.store.get(&books.keys.recent_costs(&run.unit.kind))?.unwrap_or_default();
        run.model = claim.model.clone().or(run.model);
        let reported = if run.metered.is_none() { reported(&settings, &run, claim, now) } else { None };
        if let Some(entry) = &reported {
            let book = |state: &mut State| state.rebook(&mut batch, &run.id, None, Some(entry));
            warnings = books.alerting(&mut state, &settings.preferences.budget, book);
            if entry.priced_cost().is_none() {
                warnings.push(match entry.label.model.as_str() {
                    "" => {
                        "no model is known for this run, so its tokens are unpriced; pass --model or --cost".to_owned()
                    }
                    model => unpriced_warning(model),
                });
            }
        }
        run.outcome = Some(Outcome { ok: claim.ok, abandoned: claim.abandoned, at: now, reported });

        let mut record: UnitRecord = record.unwrap_or_else(|| UnitRecord::new(&run.unit));
        if run.booked().is_some() {
            record.add_span(run.started_at, now);
        }
        if let Some(cost) = run.cost().filter(|_| !claim.abandoned) {
            costs.add(cost);
            batch.put(books.keys.recent_costs(&run.unit.kind), &costs);
        }
        if let Some(lesson) = run.lesson() {
            let changed = state.history.record(&lesson);
            state.save_history(&mut batch, &changed);
            // Units with no id are not retries of each other.
            if run.unit.id.is_some() {
                record.attempts = record.attempts.after(run.tier, claim.ok);
            }
        }
        state.recent_runs.push_front(run.id.clone());
        state.recent_runs.truncate(RECENT_RUNS);
        batch.put(books.keys.unit(&run.unit), &record).put(books.keys.recent_runs(), &state.recent_runs);
        batch.put(books.keys.last_run(&run.session), &run.id).put(books.keys.last_run(session), &run.id);
        state.save_run(&mut batch, run.clone(), now);
    }

    let reply = FinishReply {
        run: run.id.clone(),
        unit_type: run.unit.kind.to_string(),
        unit_id: super::id_of(&run.unit),
        tier: run.tier.to_string(),
        model: run.model.clone(),
        ok: run.outcome.as_ref().is_some_and(|outcome| outcome.ok),
        abandoned: run.outcome.as_ref().is_some_and(|outcome| outcome.abandoned),
        cost_usd: run.cost().map(Usd::dollars),
        metered: run.metered.is_some(),
        already_finished,
        warnings,
        ..FinishReply::default()
    };
    // Even with nothing to write, this waits until the first finish is on disk.
    Ok((run, reply, books.store.commit(batch)))
}

/// The named run, else the session's one open run, else its last finished one if this claim only repeats its end.
fn find(project: &Project, state: &State, session: &str, id: &str, claim: &Claim) -> Result<Run, Error> {
    let books = &project.books;
    if !id.is_empty() {
        let unknown =
            || Error::NotFound(format!("this project has no run {id:.40}; `forgectl status` lists the open ones"));
        return state.run(&books.store, id)?.ok_or_else(unknown);
    }
    let mut open: Vec<&Run> = state.open_runs.values().filter(|run| run.session == session).collect();
    let now = Timestamp::now();
    if open.iter().any(|run| run.lease_until > now) {
        open.retain(|run| run.lease_until > now);
    }
    match open[..] {
        [run] => Ok(run.clone()),
        [] => {
            let last: Option<String> = books.store.get(&books.keys.last_run(session))?;
            let none = || {
                Error::NotFound(
                    "this session has no open run; open one with `forgectl start`, or name one from `forgectl status`"
                        .into(),
                )
            };
            last.map(|id| state.run(&books.store, &id))
                .transpose()?
                .flatten()
                .filter(|run| claim.repeats(run))
                .ok_or_else(none)
        }
        [.., newest] => Err(Error::Unmet(format!(
            "this session has {} open runs, so name one: the newest is {} ({}), and `forgectl status` lists them all",
            open.len(),
            newest.id,
            newest.unit
        ))),
    }
}

fn reported(settings: &Settings, run: &Run, claim: &Claim, now: Timestamp) -> Option<Entry> {
    if claim.cost.is_none() && claim.usage.is_none() {
        return None;
    }
    let model = run.model.as_deref().or(run.session_model.as_deref()).unwrap_or_default();
    let usage = claim.usage.unwrap_or_default();
    let cost = claim.cost.or_else(|| Some(settings.catalog.model(model).price?.base_cost(&usage)));
    let mut label = Label { run: run.id.clone(), ..Label::new(now, &run.session, model) };
    label.set_unit(&run.unit);
    Some(Entry::single(now, label, usage, cost))
}
