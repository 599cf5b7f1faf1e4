//! The latest turns with the buttons that rate them, and what routing has learned.

use std::cmp::Reverse;
use std::sync::Arc;

use forge_models::Usd;
use forge_routing::{PatternView, Rating};
use maud::{Markup, html};

use super::sessions::Session;
use super::{Scene, field};
use crate::error::{Error, blocking};
use crate::ledger::Row;
use crate::projects::Project;
use crate::runs::{self, Past, Target, history};
use crate::web::Sources;
use crate::web::html::figures::{NONE, ago, amount, percent};
use crate::web::html::{card, empty, folded, table, text};

pub const LATEST_TURNS: usize = 5;
const MOST_TURNS: usize = 50;
/// The projects whose turns and lessons are shown together.
const PROJECTS: usize = 24;
const SHOWN_LESSONS: usize = 6;
const RATINGS: [(Rating, &str, &str); 3] = [
    (Rating::Over, "Over", "Less effort would have done"),
    (Rating::Ok, "OK", "It was right"),
    (Rating::Under, "Under", "It fell short"),
];

type Work<'a> = (&'a Project, Past);

/// Those with the latest sessions first, and then the dearest.
pub fn projects(scene: &Scene, sessions: &[Session], spend: &[Row]) -> Vec<Arc<Project>> {
    let paths: Vec<_> = sessions.iter().map(|session| &session.path).chain(spend.iter().map(|row| &row.name)).collect();
    let mut ledgers: Vec<_> = scene.ledgers.iter().filter(|ledger| scene.view.shows(ledger.keys.project())).collect();
    ledgers.sort_by_cached_key(|ledger| {
        let path = ledger.path();
        (paths.iter().position(|other| **other == path).unwrap_or(usize::MAX), path)
    });
    ledgers.iter().filter_map(|ledger| scene.sources.projects.with_key(ledger.keys.project())).take(PROJECTS).collect()
}

/// The latest first: of all sessions, or of the one with this name.
pub fn work<'a>(projects: &'a [Arc<Project>], session: Option<&str>) -> Result<Vec<Work<'a>>, Error> {
    let mut all = Vec::new();
    for project in projects {
        all.extend(history::recent(project, session)?.into_iter().map(|past| (&**project, past)));
    }
    // By their start, so that a row does not move away from under the pointer.
    all.sort_by(|(_, a), (_, b)| b.run.run.cmp(&a.run.run));
    all.truncate(MOST_TURNS);
    Ok(all)
}

pub fn turns(scene: &Scene, work: &[Work], shown: usize) -> Markup {
    let row = |(project, past): &Work| {
        let (run, title) = (&past.run, past.title.clone().unwrap_or_else(|| past.run.unit.to_string()));
        let ran_on = run.choice.as_ref().map_or_else(|| run.tier.to_string(), ToString::to_string);
        let form = html! {
            form.choices id={ "rate-" (run.run) } method="post" role="group" aria-label={ "Rate " (title) } {
                input type="hidden" name="project" value=(project.key());
                input type="hidden" name="work" value=(run.run);
                @for (rating, label, meaning) in RATINGS {
                    @let is_given = past.rating == Some(rating);
                    button id={ (rating) "-" (run.run) } name="rating" value=(if is_given { "none".to_owned() } else { rating.to_string() })
                        aria-pressed=(is_given) title=(meaning) { (label) }
                }
            }
        };
        let about = html! { bdi { (scene.name(&project.ledger.path())) } " · " (run.unit.kind) " · " (ago(past.ended, &scene.now)) };
        [
            html! { bdi.clip title=(title) { (title) } small.clip { (about) } },
            text(ran_on),
            text(amount(run.cost)),
            if runs::is_routed(project, past) { form } else { text(NONE) },
        ]
    };
    let list = |work: &[Work]| table(["Turn", "Ran on", "Cost", "Rating"], 2, work.iter().map(row));
    let body = if work.is_empty() {
        empty("None yet. Each prompt that you give an agent is a turn.")
    } else {
        folded(work, shown, list)
    };
    let is_off = |project: &Project| !project.settings().preferences.routing.is_measured();
    let note = match work.iter().any(|(project, past)| runs::is_routed(project, past)) {
        true => {
            "Over means that less would have done, and under that it fell short. Press a rating again to take it back. \
            The list holds still while you point at it."
        }
        false => "",
    };
    let body = html! {
        @if let Some((project, _)) = work.iter().find(|(project, past)| past.is_turn() && is_off(project)) {
            form.offer method="post" {
                p.empty { "Turns in " bdi { (scene.name(&project.ledger.path())) } " are not routed, so they cannot be rated. Routing starts each turn with effort at most high, and moves it as you rate them." }
                button #route name="route" value=(project.key()) { "Turn routing on for all projects" }
            }
        }
        (body)
    };
    html! { div #turns { (card("Latest turns", note, body)) } }
}

/// Takes a form of [`turns`], and says what it changed.
pub async fn act(sources: &Sources, form: &[u8]) -> Result<String, Error> {
    let Some(key) = field(form, "route") else { return rate(sources, form).await };
    let (folder, project) = (sources.config_dir.clone(), open(sources, &key).await?);
    let on = [("dynamic_routing.enabled", true.into()), ("dynamic_routing.strategy", "measured".into())];
    let file = blocking(move || forge_config::set_for_user(&folder, &on).map_err(Error::unmet)).await?;
    Arc::clone(&sources.projects).open_all().await;
    let but = match project.settings().preferences.routing.is_measured() {
        true => "",
        false => " This project's own preferences override that: change `dynamic_routing` there too.",
    };
    Ok(format!("Routing is on, in {}.{but}", file.display()))
}

async fn open(sources: &Sources, key: &str) -> Result<Arc<Project>, Error> {
    let project =
        sources.projects.with_key(key).ok_or_else(|| Error::NotFound("this project's folder is gone".into()))?;
    sources.projects.reopen(project.root()).await
}

async fn rate(sources: &Sources, form: &[u8]) -> Result<String, Error> {
    let [project, id, rating] = ["project", "work", "rating"].map(|name| field(form, name).filter(|it| !it.is_empty()));
    let (Some(project), Some(id), Some(rating)) = (project, id, rating) else {
        return Err(Error::invalid("a rating needs a project, an id and the rating itself"));
    };
    let rating = (rating != "none").then(|| rating.parse::<Rating>()).transpose().map_err(Error::invalid)?;
    let project = open(sources, &project).await?;
    let (gateway, target) = (Arc::clone(&sources.gateway), Target { id, ..Target::default() });
    let rated = blocking(move || runs::rate(&project, &target, rating, |name| gateway.is_launched(name))).await?;
    Ok(format!("{} {}", rated.what, rated.effect))
}

/// How one kind of work has gone on one model, or on one tier where the models are not known.
struct Lesson {
    project: String,
    pattern: String,
    on: String,
    tries: u32,
    successes: u32,
    /// Nothing checks a turn, so only a rating says how it went.
    is_unchecked: bool,
    votes: (u32, u32),
    cost: Option<Usd>,
}

fn lessons(project: &str, PatternView { pattern, tiers, choices, .. }: PatternView) -> Vec<Lesson> {
    let lesson = |on, tries, successes, votes, cost| Lesson {
        project: project.to_owned(),
        pattern: pattern.clone(),
        on,
        tries,
        successes,
        is_unchecked: tiers.is_empty(),
        votes,
        cost,
    };
    let by_tier = tiers.iter().filter(|_| choices.is_empty()).map(|it| {
        lesson(it.tier.to_string(), it.successes + it.failures, it.successes, (it.over, it.under), it.cost_per_success)
    });
    let by_choice = choices
        .iter()
        .map(|it| lesson(it.choice.to_string(), it.tries, it.successes, (it.over, it.under), it.cost_per_success));
    by_choice.chain(by_tier).collect()
}

pub fn learned(scene: &Scene, projects: &[Arc<Project>]) -> Result<Markup, Error> {
    let mut all = Vec::new();
    for project in projects {
        let path = project.ledger.path();
        all.extend(history::patterns(project)?.into_iter().flat_map(|pattern| lessons(scene.name(&path), pattern)));
    }
    all.retain(|lesson| !lesson.is_unchecked || lesson.successes > 0 || lesson.votes != (0, 0));
    all.sort_by_key(|lesson| Reverse(lesson.tries));
    let row = |Lesson { project, pattern, on, tries, successes, is_unchecked, votes: (over, under), cost }: &Lesson| {
        [
            html! { span.clip { bdi { (project) } " · " (pattern) } },
            text(on),
            text(tries),
            match (*is_unchecked, successes + under) {
                (true, rated) => text(format!("{successes} of {rated} rated")),
                (false, _) => text(percent(f64::from(*successes) / f64::from(*tries).max(1.0))),
            },
            html! { @if over + under == 0 { (NONE) } @else { (over) " over, " (under) " under" } },
            text(cost.map_or(NONE.to_owned(), |cost| cost.to_string())),
        ]
    };
    let headings = ["Work", "On", "Tries", "Went well", "Ratings", "Per success"];
    let body = folded(&all, SHOWN_LESSONS, |lessons| table(headings, 2, lessons.iter().map(row)));
    Ok(html! { @if !all.is_empty() { (card("What routing has learned", "", body)) } })
}
