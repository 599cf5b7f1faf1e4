//! The list of sessions. A [`Session`] is what the journal, the ledger and the gateway know of one.

use std::collections::HashMap;

use forge_models::Usd;
use maud::{Markup, html};

use super::Scene;
use crate::calls::Call;
use crate::ledger::Sum;
use crate::store::Titles;
use crate::web::activity::{Activity, Cache, session_of};
use crate::web::html::figures::{NONE, ago, amount, duration, last_part, tokens};
use crate::web::html::{self, empty, saving, table, text};

/// Beside all that are running.
const EARLIER: usize = 12;

pub struct Session {
    pub activity: Activity,
    /// The name that the user gave it, else its first words.
    pub title: String,
    /// Its project's.
    pub path: String,
    pub sum: Sum,
    pub is_running: bool,
}

impl Session {
    /// The running ones and the latest others, each in the order in which they began, so that rows keep their places.
    pub fn latest(scene: &Scene) -> Vec<Self> {
        let mut all = Self::all(scene, |call| scene.view.shows(&call.project));
        all.sort_by(|a, b| b.activity.calls[0].id.cmp(&a.activity.calls[0].id));
        all
    }

    pub fn all(scene: &Scene, wanted: impl Fn(&Call) -> bool) -> Vec<Self> {
        let (sources, mut titles, mut earlier) = (scene.sources, HashMap::new(), 0..EARLIER);
        let launched = sources.gateway.launched();
        let session = |activity: Activity| {
            let (last, name) = (activity.last(), &activity.last().origin.session);
            let ledger = sources.projects.ledgers.with_key(&last.project)?;
            let record = ledger.lock().ok()?.session(name);
            let is_running = activity.is_working()
                || launched.iter().any(|launch| launch.session == *name)
                || (record.program.is_none() && activity.is_recent(scene.now.timestamp()));
            if !is_running {
                earlier.next()?;
            }
            let titles =
                titles.entry(last.project.clone()).or_insert_with(|| Titles::of(&ledger.store, &ledger.keys).all());
            let units = activity.main().filter_map(|call| Some(call.origin.unit.as_ref()?.to_string()));
            let words = [name.clone()].into_iter().chain(units).find_map(|name| titles.get(&name));
            let title = match words.filter(|_| record.generated || name.is_empty()) {
                None if name.is_empty() => "Untitled session".to_owned(),
                words => words.unwrap_or(name).clone(),
            };
            // The ledger keeps one total for all sessions that have no name.
            let sum = if name.is_empty() { activity.sum() } else { record.sum };
            Some(Self { activity, title, path: ledger.path(), sum, is_running })
        };
        Activity::all(&sources.calls, wanted).into_iter().filter_map(session).collect()
    }

    /// Its agent and its model.
    pub fn about(&self) -> String {
        let call = self.activity.main().next_back().unwrap_or(self.activity.last());
        let plan = call.origin.subscription.then_some("subscription");
        let parts = [call.origin.agent.as_deref(), Some(&*call.model), plan].into_iter().flatten();
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
    }

    pub fn state(&self, scene: &Scene) -> Markup {
        html! {
            @if self.activity.is_working() { span.dot.forge { "working" } }
            @else { span.dot.(if self.is_running { "plain" } else { "other" }) { (ago(self.activity.last().time, &scene.now)) } }
        }
    }

    /// The state of its cache in a word, and what that means.
    pub fn cache(&self, scene: &Scene) -> (&'static str, String) {
        match self.activity.cache(scene.now.timestamp()) {
            Cache::Warm { left, kept_alive: false } => ("Warm", format!("for {}", duration(left))),
            Cache::Warm { left, kept_alive: true } => ("Kept warm", format!("for {}", duration(left))),
            Cache::Expired => ("Expired", "next call rebuilds it".to_owned()),
            Cache::Unused => ("None", String::new()),
        }
    }

    fn row(&self, scene: &Scene) -> [Markup; 7] {
        let (activity, (cache, meaning)) = (&self.activity, self.cache(scene));
        let (project, name) = session_of(activity.last());
        [
            html! {
                a.clip href=(scene.view.link_to(Some(project), Some(name))) title=(self.title) { bdi { (self.title) } }
                small.clip { bdi { (last_part(&self.path)) } " · " (self.about()) }
            },
            self.state(scene),
            html! { span.caution[cache == "Expired" && self.is_running] { (cache) } @if self.is_running { small { (meaning) } } },
            html! { @if let Some(size) = activity.context() { (activity.series().spark()) (tokens(size)) } @else { (NONE) } },
            html! { @if let Some((turn, call)) = activity.means() { (turn) small { (call) " a call" } } @else { (NONE) } },
            text(amount(self.sum.priced_cost())),
            if self.sum.saved == Usd::ZERO { text(NONE) } else { saving(self.sum.saved) },
        ]
    }
}

pub fn card(scene: &Scene, sessions: &[Session]) -> Markup {
    let (running, earlier): (Vec<_>, Vec<_>) = sessions.iter().partition(|session| session.is_running);
    let list = |sessions: &[&Session]| {
        let headings = ["Session", "Last call", "Cache", "Context", "Per turn", "Cost", "Saved"];
        table(headings, 3, sessions.iter().map(|session| session.row(scene)))
    };
    let body = html! {
        @if running.is_empty() { (empty("None right now. An agent appears here with its first call.")) } @else { (list(&running)) }
        @if !earlier.is_empty() { details #earlier { summary { "Earlier sessions" } (list(&earlier)) } }
    };
    html::card("Running sessions", "", body)
}
