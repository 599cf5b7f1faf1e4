//! The list of sessions. A [`Session`] is what the journal, the ledger and the gateway know of one.

use std::collections::HashMap;

use forge_models::Usd;

use super::Scene;
use crate::calls::Call;
use crate::ledger::Sum;
use crate::store::Titles;
use crate::views::amount;
use crate::web::activity::{Activity, Cache};
use crate::web::html::*;

/// Beside all that are running.
const SHOWN: usize = 20;
const SHORT_ID: usize = 8;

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
    /// The running ones first, each kind in the order in which they began, so that rows keep their places.
    pub fn all(scene: &Scene, wanted: impl Fn(&Call) -> bool) -> Vec<Self> {
        let (forge, mut titles) = (scene.forge, HashMap::new());
        let launched = forge.gateway.launched();
        let session = |activity: Activity| {
            let (last, name) = (activity.last(), &activity.last().origin.session);
            let ledger = forge.projects.ledgers.with_key(&last.project)?;
            let record = ledger.lock().ok()?.session(name);
            let is_running = activity.is_working()
                || launched.iter().any(|launch| launch.session == *name)
                || (record.program.is_none() && activity.is_recent(scene.now.timestamp()));
            let titles =
                titles.entry(last.project.clone()).or_insert_with(|| Titles::of(&ledger.store, &ledger.keys).all());
            let units = activity.main().filter_map(|call| Some(call.origin.unit.as_ref()?.to_string()));
            let words = [name.clone()].into_iter().chain(units).find_map(|name| titles.get(&name));
            let is_generated = record.generated || name.is_empty() || last.agent_session.as_ref() == Some(name);
            let title = match words.filter(|_| is_generated) {
                None if is_generated && !record.generated => format!("Untitled session {name:.SHORT_ID$}"),
                words => words.unwrap_or(name).clone(),
            };
            Some(Self { activity, title, path: ledger.path(), sum: record.sum, is_running })
        };
        let mut all: Vec<_> = Activity::all(&forge.calls, wanted).into_iter().filter_map(session).collect();
        let mut alike = HashMap::<_, usize>::new();
        all.iter().for_each(|it| *alike.entry((it.title.clone(), it.path.clone())).or_default() += 1);
        for session in all.iter_mut().filter(|it| alike[&(it.title.clone(), it.path.clone())] > 1) {
            let name = session.activity.last().session().1;
            session.title += &format!(" ({})", &name[name.ceil_char_boundary(name.len().saturating_sub(SHORT_ID))..]);
        }
        all.sort_by_key(|session| std::cmp::Reverse((session.is_running, session.activity.calls[0].time)));
        all
    }

    pub fn link(&self, scene: &Scene) -> Markup {
        let (project, name) = self.activity.last().session();
        html! { a href=(scene.view.link_to(Some(project), Some(name))) title=(self.title) { bdi { (self.title) } } }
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
            @else { span.dot.(if self.is_running { "plain" } else { "other" }) { (moment(self.activity.last().time, scene.now.timestamp())) } }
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
        [
            html! {
                span.clip { (self.link(scene)) }
                small.clip { bdi { (scene.name(&self.path)) } " · " (self.about()) " · since " (time(activity.calls[0].time, &scene.now)) }
            },
            self.state(scene),
            html! { span.caution[cache == "Expired" && self.is_running] { (cache) } @if self.is_running { small { (meaning) } } },
            html! { @if let Some(size) = activity.context() { (activity.series().spark()) (tokens(size)) } @else { "-" } },
            html! { @if let Some((turn, call)) = activity.means() { (turn) small { (call) " a call" } } @else { "-" } },
            text(amount(self.sum.priced_cost())),
            if self.sum.saved == Usd::ZERO { text("-") } else { saving(self.sum.saved) },
        ]
    }
}

pub fn listed(scene: &Scene, sessions: &[Session]) -> Markup {
    let headings = ["Session", "Last call", "Cache", ">Context", ">Per turn", ">Cost", ">Saved"];
    let list = |sessions: &[Session]| table(&headings, sessions.iter().map(|session| session.row(scene)));
    let body = match sessions.iter().filter(|session| session.is_running).count() {
        _ if sessions.is_empty() => empty("None lately. An agent appears here with its first call."),
        running => folded(sessions, running.max(SHOWN), list),
    };
    card("Sessions", "", body)
}
