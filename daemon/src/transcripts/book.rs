//! A transcript's calls and quota, on their way to the ledger and the journal through a [`Reader`].

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use forge_context::{Abilities, Agent, Steering};
use forge_models::{Extras, Line, Served};
use forge_replay::{Quota, Recorded, Thread};
use forge_wire::response::Report;
use jiff::Timestamp;
use tokio::runtime::Handle;

use super::{Place, Transcripts};
use crate::calls::{Call, Hints, Lane};
use crate::clock;
use crate::error::Error;
use crate::ledger::{Change, Charge, Origin, Telling};
use crate::sessions::{Session, check_name};
use crate::store::{Batch, Titles};
use crate::upstream::{Endpoint, Plan, QuotaReport, WindowReport};

/// For one reading of one file.
pub(super) struct Reader<'a> {
    pub transcripts: &'a Transcripts,
    pub place: &'a Place,
    /// The reading began at the file's start, so a thread's title is its first prompt.
    is_opening: bool,
    /// By the thread's number.
    sessions: HashMap<usize, Arc<Session>>,
}

impl Transcripts {
    pub(super) fn reader<'a>(&'a self, place: &'a Place, is_opening: bool) -> Reader<'a> {
        Reader { transcripts: self, place, is_opening, sessions: HashMap::new() }
    }
}

impl Reader<'_> {
    /// A session that no launch or hook has named goes by its agent's id.
    pub fn session(&mut self, thread: &Thread) -> Result<Arc<Session>, Error> {
        if let Some(session) = self.sessions.get(&thread.number) {
            return Ok(Arc::clone(session));
        }
        let Transcripts { projects, sessions, store, .. } = self.transcripts;
        let open = |folder: &Path| Handle::current().block_on(projects.reopen(folder));
        let folder = Some(Path::new(&thread.folder)).filter(|folder| folder.is_absolute());
        let project = folder.and_then(|folder| open(folder).ok()).map_or_else(|| open(&self.place.path), Ok)?;
        let id = thread.parent.as_ref().unwrap_or(&thread.session);
        let id = if check_name(id).is_ok() { id.as_str() } else { "" };
        let known = sessions.find(&project, "", Some(id)).into_iter().next();
        let session = known.unwrap_or_else(|| sessions.open(&project, id, Some(id.to_owned())));
        if self.is_opening && session.name == id && !thread.subagent && !thread.title.is_empty() {
            let _ = Titles::of(store, &project.ledger.keys).add(id, &thread.title);
        }
        self.sessions.insert(thread.number, Arc::clone(&session));
        Ok(session)
    }

    pub fn book(&mut self, recorded: &Recorded) -> Result<(), Error> {
        let Recorded { thread, identity, usage, extras, .. } = recorded;
        let (session, Transcripts { calls, .. }) = (self.session(thread)?, self.transcripts);
        // pi sums the calls of one summary, so they pair with nothing. Its plugin reports each.
        let has_plugin = || calls.once.is_metered(&thread.session) || calls.has_steered(&thread.session);
        if recorded.aside && self.place.agent == "pi" && has_plugin() {
            return Ok(());
        }
        let (project, at) = (&session.project, recorded.at.min(clock::now()));
        let bill = project.settings().catalog.bill(&Served { extras, ..Served::plain(&recorded.model, *usage, at) });
        let charge = |Line { model, usage, cost }| Charge { model, usage, cost, ..Charge::default() };
        let sessions = thread.parent.iter().chain([&thread.session]).filter(|id| !id.is_empty());
        let telling = Telling {
            call: String::new(),
            at,
            sessions: sessions.cloned().collect(),
            distinctive: recorded.is_distinctive.then_some(*identity),
            prompt: usage.prompt(),
            origin: Origin { at: Some(at), branch: project.branch(), ..self.origin(&session) },
            charges: bill.lines.into_iter().map(charge).collect(),
            has_extras: *extras != Extras::default(),
        };
        let also = |change: Change<'_>, batch: &mut Batch| {
            self.tally(thread, &change, batch);
            match change {
                Change { is_news: false, .. } | Change { is_metered: true, .. } => {}
                Change { earlier: None, now, .. } => self.fly(&session, recorded, now),
                Change { now, .. } => calls.amend(now),
            }
        };
        Ok(calls.once.read((&project.ledger, &project.budget()), *identity, telling, recorded.on_plan, also)?)
    }

    fn origin(&self, session: &Session) -> Origin {
        Origin { session: session.booked_as().to_owned(), agent: Some(self.place.agent.clone()), ..Origin::default() }
    }

    /// Takes a call that nothing meters the way of all others, to its agent's life, its turn and the journal.
    fn fly(&self, session: &Arc<Session>, recorded: &Recorded, telling: &mut Telling) {
        let (Recorded { thread, model, aside, .. }, calls) = (recorded, &self.transcripts.calls);
        let is_remainder = *aside && self.place.agent == "claude";
        let hints = Hints {
            time: Some(telling.at),
            compaction: *aside && !is_remainder,
            aside: is_remainder,
            subagent: thread.subagent.then(|| thread.subagent_id.clone().unwrap_or(thread.session.clone())),
            ..Hints::default()
        };
        let endpoint = Endpoint { dialect: recorded.format, ..Endpoint::default() };
        let call = Call { lane: Lane::Transcript, endpoint, origin: telling.origin.clone(), hints, ..Call::default() };
        let mut flight = calls.begin(Arc::clone(&session.project), Arc::clone(session), call);
        // What its hooks have said of the agent stands.
        let mut abilities =
            Abilities { agent: Agent::named(&self.place.agent), ..calls.outlook(&flight.agent()).abilities };
        if abilities.steering == Steering::Own {
            abilities.steering = self.place.threshold.map_or(Steering::Own, Steering::Threshold);
        }
        flight.call.hints.abilities = Some(abilities);
        flight.admit_freely(model);
        flight.join_unseen_turn(&session.project.settings().catalog.model(model), recorded.effort);
        let (usage, extras, calls_tool) = (Some(recorded.usage), recorded.extras.clone(), recorded.calls_tool);
        let report = Report { usage, usage_is_final: true, extras, calls_tool, ..Report::default() };
        drop(flight.settle(None, &report, false));
        let Call { id, origin, charge, .. } = flight.call.clone();
        let Charge { saved, saved_by, routing_saved, .. } = charge.unwrap_or_default();
        telling.charges[0] = Charge { saved, saved_by, routing_saved, ..telling.charges[0].clone() };
        (telling.call, telling.origin.unit) = (id, origin.unit);
    }

    /// Files are read in no order of time, so only a later one than the last counts.
    pub fn note_quota(&mut self, &Quota { thread, model, at, limits }: &Quota<'_>) -> Result<(), Error> {
        let (session, Transcripts { calls, quota_at, .. }) = (self.session(thread)?, self.transcripts);
        if at < *quota_at.lock() || calls.once.is_metered(&thread.session) {
            return Ok(());
        }
        *quota_at.lock() = at.min(clock::now());
        let own_limit = limits.limit_id.as_deref().and_then(|id| id.strip_prefix("codex_"));
        let own_limit = own_limit.map(|id| limits.limit_name.as_deref().unwrap_or(id));
        let windows = limits.primary.iter().chain(&limits.secondary).filter_map(|window| {
            let resets_at = window.resets_at.and_then(|second| Timestamp::from_second(second).ok());
            WindowReport::lasting(window.window_minutes.unwrap_or(0), own_limit, window.used_percent / 100.0, resets_at)
        });
        let report = QuotaReport {
            windows: windows.collect(),
            overage: limits.is_overage(),
            ..QuotaReport::of(Plan::ChatGpt, "")
        };
        let model = session.project.settings().catalog.model(model);
        session.project.ledger.answered(&self.origin(&session), &model, Some(&report).filter(|_| limits.has_plan()));
        Ok(())
    }
}
