//! One model call, from its request to its booking. Its record is a [`Call`], and a [`Flight`] takes it one way:
//!
//! 1. [`Calls::begin`], with what the way in knows.
//! 2. [`Flight::prepare`]: parse, decide, reserve, persist, splice.
//! 3. The way in sends it: `gateway::call` forwards it, or [`Harnesses`] hands it back.
//! 4. [`Flight::settle`] books it. Or [`Flight::fail`] says whether to go back to step 2 without one of the edits.
//! 5. [`lives`] tells the agent's life, which says when to keep its cache warm and whether it should compact.
//!
//! A call whose request Forge does not see has [`Flight::admit`] for step 2.

mod background;
mod call;
mod expectations;
mod harness;
mod journal;
mod lives;
mod miss;
mod prepare;
mod settle;
mod subagent;
mod told;
mod turn;

use std::sync::Arc;
use std::time::Duration;

pub use call::{Call, CallStatus, Hints, Lane};
use forge_api::Home;
use forge_context::{Actions, KeepReadings, Plan, Purpose};
use forge_models::{Line, Model, Tokens, Usage};
use forge_wire::response::Report;
pub use harness::Harnesses;
pub use journal::Journal;
use parking_lot::Mutex;
pub use prepare::{Outbound, parse};

use crate::clock;
use crate::conversations::{Conversations, Filed};
use crate::error::{Error, blocking};
use crate::ledger::{Charge, Ledgers, Once, Reservation, unpriced_warning};
use crate::projects::Project;
use crate::scheduler::Scheduler;
use crate::sessions::{InFlight, Session};
use crate::store::{Store, Table};
use crate::upstream::{QuotaReport, Rejections};

/// A call that takes longer than this has its estimate written down, to be booked if the daemon dies.
const WRITE_AHEAD_AFTER: Duration = Duration::from_millis(50);
const UPSTREAMS: usize = 256;
/// A call that waits its turn sees a raised ceiling or a finished run this soon.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(500);
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

/// What the calls of all projects share.
pub struct Calls {
    pub journal: Journal,
    pub once: Once,
    pub scheduler: Arc<Scheduler>,
    conversations: Arc<Conversations>,
    rejections: Rejections,
    /// How each upstream has been seen to count the `keep` of its clearing.
    keep_readings: Table<KeepReadings>,
    lives: lives::Lives,
    subagents: subagent::Subagents,
    background: background::Background,
    expectations: expectations::Expectations,
    store: Arc<Store>,
}

/// A call under way. Dropping it frees its reservation, or if it has been sent, books an estimate.
pub struct Flight {
    pub call: Call,
    /// What the agent's life made of it.
    pub actions: Actions,
    calls: Arc<Calls>,
    project: Arc<Project>,
    session: Arc<Session>,
    counted: Option<InFlight>,
    attempt: Option<Attempt>,
    purpose: Purpose,
    /// Its history has a reply in it.
    continues: bool,
    resend: Option<lives::Resend>,
}

/// What is held from admission to booking.
struct Attempt {
    model: Model,
    /// What the prompt is expected to be billed.
    forecast: Usage,
    reservation: Arc<Mutex<Option<Reservation>>>,
    /// What the policy made of a request that could be read.
    decided: Option<(Plan, Filed)>,
    has_departed: bool,
}

impl Calls {
    pub fn new(home: &Home, store: &Arc<Store>, conversations: &Arc<Conversations>, ledgers: &Arc<Ledgers>) -> Self {
        Self {
            journal: Journal::new(&home.data_dir().join("calls.jsonl")),
            once: Once::new(ledgers),
            scheduler: Arc::default(),
            conversations: Arc::clone(conversations),
            rejections: Rejections::new(store),
            keep_readings: Table::new(store, "keep-readings", UPSTREAMS, UPSTREAMS),
            lives: lives::Lives::new(store),
            subagents: subagent::Subagents::new(store),
            background: background::Background::new(store),
            expectations: expectations::Expectations::default(),
            store: Arc::clone(store),
        }
    }

    /// `call` holds what the way in knows. The project is the checkout that it comes from.
    pub fn begin(self: &Arc<Self>, project: Arc<Project>, session: Arc<Session>, mut call: Call) -> Flight {
        if let Some(id) = session.agent_id.as_deref().filter(|_| call.lane != Lane::Transcript) {
            self.once.meters(id);
        }
        (call.id, call.project) = (clock::new_id(), project.key().to_owned());
        call.time = call.hints.time.unwrap_or_else(clock::now);
        call.origin.session = session.booked_as().to_owned();
        call.origin.branch = call.origin.branch.or_else(|| project.branch());
        call.agent_session.clone_from(&session.agent_id);
        if matches!(call.lane, Lane::Gateway | Lane::Observed) {
            let mut state = session.state.lock();
            state.is_at_gateway = true;
            call.hints.recall_tool |= state.has_plugin;
            call.lane = if state.is_off { Lane::Observed } else { call.lane };
        }
        let is_traffic = !matches!(call.lane, Lane::Harness | Lane::Own);
        let counted = is_traffic.then(|| session.begin_call(call.origin.subscription));
        let (calls, purpose, actions) = (Arc::clone(self), call.hints.purpose(), Actions::default());
        Flight {
            call,
            actions,
            calls,
            project,
            session,
            counted,
            attempt: None,
            purpose,
            continues: false,
            resend: None,
        }
    }

    /// Drops what has expired of the journal and of the store's tables, now and at intervals.
    pub async fn sweep(self: Arc<Self>) {
        loop {
            let this = Arc::clone(&self);
            let sweep = move || {
                let oldest = this.conversations.limits().and_then(|it| clock::now().checked_sub(it.max_age).ok());
                if let Some(Err(error)) = oldest.map(|oldest| this.journal.expire(oldest)) {
                    tracing::warn!("cannot clear out old calls: {error}");
                }
                Ok(this.store.sweep()?)
            };
            let _ = blocking(sweep).await;
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }
}

impl Flight {
    /// Holds the call to the ceilings, and reserves what it is expected to cost. `limit` is its own limit on output.
    pub async fn reserve(&mut self, model: Model, forecast: Usage, limit: Option<Tokens>) -> Result<(), Error> {
        let project = &self.project;
        let mut reservation = None;
        // A harness is held to the ceiling by the run that it starts.
        if self.call.lane != Lane::Harness {
            if model.price.is_none() && !self.call.model.is_empty() && project.budget().ceiling.is_some() {
                project.events.notice(unpriced_warning(&model.id));
            }
            match self.take_turn(&model, forecast, limit).await {
                Ok(reserved) => reservation = Some(reserved),
                Err(cause) => return Err(self.refuse(cause)),
            }
        }
        self.attempt = Some(Attempt::new(model, forecast, reservation));
        Ok(())
    }

    /// Near a ceiling it waits for the calls under way. A keep-alive does not, since it would come too late.
    async fn take_turn(&self, model: &Model, forecast: Usage, limit: Option<Tokens>) -> Result<Reservation, Error> {
        let project = &self.project;
        loop {
            let turn = project.ledger.next_turn();
            let expected = self.calls.expectations.cost(project.key(), model, forecast, limit);
            match project.ledger.reserve(
                project.settings().budget_in_force()?,
                &self.call.origin,
                Some(model),
                expected,
            )? {
                Some(reservation) => return Ok(reservation),
                None if self.call.hints.keep_alive => return Err(Error::OverBudget("the ceiling is near".into())),
                None => drop(tokio::time::timeout(LOOK_AGAIN_AFTER, turn).await),
            }
        }
    }

    /// Notes what the headers of the provider's answer say of a subscription.
    pub fn answered(&mut self, quota: Option<&QuotaReport>) {
        let Some(attempt) = self.attempt.as_ref().filter(|_| quota.is_some() || !self.call.origin.subscription) else {
            return;
        };
        if !self.project.ledger.answered(&self.call.origin, &attempt.model, quota) {
            self.call.origin.subscription = false;
            attempt.reservation.lock().iter_mut().for_each(Reservation::bill);
            self.counted.iter().filter(|_| quota.is_some_and(|quota| quota.silent)).for_each(InFlight::pays_per_token);
        }
    }

    fn refuse(&mut self, cause: Error) -> Error {
        self.call.reasons.push(cause.to_string());
        self.record(CallStatus::Refused);
        let message = match cause {
            Error::OverBudget(message) => message,
            cause => format!("Forge cannot hold this call to the budget's ceiling: {cause}"),
        };
        self.counted.iter().for_each(|counted| counted.refused(&message));
        Error::OverBudget(message)
    }

    /// The request is on its way, and will be billed even if the daemon dies now.
    pub fn depart(&mut self) {
        let Some(attempt) = &mut self.attempt else { return };
        attempt.has_departed = true;
        let (reservation, estimate) = (Arc::downgrade(&attempt.reservation), attempt.estimate());
        tokio::spawn(async move {
            tokio::time::sleep(WRITE_AHEAD_AFTER).await;
            if let Some(shared) = reservation.upgrade()
                && let Some(reservation) = &mut *shared.lock()
            {
                reservation.write_ahead(estimate);
            }
        });
    }

    fn record(&mut self, outcome: CallStatus) {
        self.call.outcome = outcome;
        let (catalog, analyzer) = (&self.project.settings().catalog, &self.calls.conversations.analyzer);
        self.calls.journal.classify(&mut self.call, catalog, analyzer);
        self.calls.journal.record(self.call.clone());
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        if self.attempt.as_ref().is_some_and(|attempt| attempt.has_departed) {
            self.settle(None, &Report::default(), true);
        }
    }
}

impl Attempt {
    fn new(model: Model, forecast: Usage, reservation: Option<Reservation>) -> Self {
        Self { model, forecast, reservation: Arc::new(Mutex::new(reservation)), decided: None, has_departed: false }
    }

    /// What is booked if nothing is ever heard of the call.
    fn estimate(&self) -> Charge {
        let cost = self.model.price.map(|price| price.cost(&self.forecast));
        charge(Line { model: self.model.id.clone(), usage: self.forecast, cost }, true)
    }
}

fn charge(Line { model, usage, cost }: Line, estimated: bool) -> Charge {
    Charge { model, usage, cost, estimated, ..Charge::default() }
}
