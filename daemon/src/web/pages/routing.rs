//! The latest turns with the buttons that rate them, and what routing has learned.

use std::cmp::Reverse;
use std::sync::Arc;

use forge_api::view::Table;
use forge_routing::Rating;

use super::sessions::Session;
use super::{Scene, field};
use crate::error::{Error, blocking};
use crate::forge::Forge;
use crate::ledger::Row;
use crate::projects::Project;
use crate::runs::{self, Past, Target, history};
use crate::views::amount;
use crate::views::history::{by_model, by_tier, ran_on};
use crate::web::html::*;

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
    ledgers.iter().filter_map(|ledger| scene.forge.projects.with_key(ledger.keys.project())).take(PROJECTS).collect()
}

/// The latest first: of all sessions, or of the one with this name.
pub fn work<'a>(projects: &'a [Arc<Project>], session: Option<&str>) -> Result<Vec<Work<'a>>, Error> {
    let mut all = Vec::new();
    for project in projects {
        all.extend(history::recent(project, session)?.into_iter().map(|past| (&**project, past)));
    }
    // By their start, so that a row does not move away from under the pointer.
    all.sort_by(|(_, a), (_, b)| b.id.cmp(&a.id));
    all.truncate(MOST_TURNS);
    Ok(all)
}

pub fn turns(scene: &Scene, work: &[Work], shown: usize) -> Markup {
    let row = |(project, past): &Work| {
        let (run, title) = (&past.work, past.title.clone().unwrap_or_else(|| past.unit.to_string()));
        let form = html! {
            form.choices id={ "rate-" (run.id) } method="post" role="group" aria-label={ "Rate " (title) } {
                input type="hidden" name="project" value=(project.key());
                input type="hidden" name="work" value=(run.id);
                @for (rating, label, meaning) in RATINGS {
                    @let is_given = past.rating == Some(rating);
                    button id={ (rating) "-" (run.id) } name="rating" value=(if is_given { "none".to_owned() } else { rating.to_string() })
                        aria-pressed=(is_given) title=(meaning) { (label) }
                }
            }
        };
        let about = html! { bdi { (scene.name(&project.ledger.path())) } " · " (run.unit.kind) " · " (moment(past.ended, scene.now.timestamp())) };
        [
            html! { bdi.clip title=(title) { (title) } small.clip { (about) } },
            text(ran_on(&run.choice(), run.tier)),
            text(amount(past.cost)),
            if runs::is_routed(project, past) { form } else { text("-") },
        ]
    };
    let list = |work: &[Work]| table(&["Turn", "Ran on", ">Cost", ">Rating"], work.iter().map(row));
    let none = || empty("None yet. Each prompt that you give an agent is a turn.");
    let is_off = |project: &Project| !project.settings().preferences.routing.is_measured();
    let help = "Over means that less would have done, and under that it fell short. Press a rating again to take it back. \
                The list holds still while you point at it.";
    let note = if work.iter().any(|(project, past)| runs::is_routed(project, past)) { help } else { "" };
    let body = html! {
        @if let Some((project, _)) = work.iter().find(|(project, past)| past.is_turn() && is_off(project)) {
            form.offer method="post" {
                p.empty { "Turns in " bdi { (scene.name(&project.ledger.path())) } " are not routed, so they cannot be rated. Routing starts each turn with effort at most high, and moves it as you rate them." }
                button #route name="route" value=(project.key()) { "Turn routing on for all projects" }
            }
        }
        @if work.is_empty() { (none()) } @else { (folded(work, shown, list)) }
    };
    html! { div #turns { (card("Latest turns", note, body)) } }
}

/// Takes a form of [`turns`], and says what it changed.
pub async fn act(forge: &Forge, form: &[u8]) -> Result<String, Error> {
    let Some(key) = field(form, "route") else { return rate(forge, form).await };
    let (folder, project) = (forge.home.config_dir().to_owned(), open(forge, &key).await?);
    let on = [("dynamic_routing.enabled", true.into()), ("dynamic_routing.strategy", "measured".into())];
    let file = blocking(move || forge_config::set_for_user(&folder, &on).map_err(Error::unmet)).await?;
    Arc::clone(&forge.projects).open_all().await;
    let but = match project.settings().preferences.routing.is_measured() {
        true => "",
        false => " This project's own preferences override that: change `dynamic_routing` there too.",
    };
    Ok(format!("Routing is on, in {}.{but}", file.display()))
}

async fn open(forge: &Forge, key: &str) -> Result<Arc<Project>, Error> {
    let project =
        forge.projects.with_key(key).ok_or_else(|| Error::NotFound("this project's folder is gone".into()))?;
    forge.projects.reopen(project.root()).await
}

async fn rate(forge: &Forge, form: &[u8]) -> Result<String, Error> {
    let [project, id, rating] = ["project", "work", "rating"].map(|name| field(form, name).filter(|it| !it.is_empty()));
    let (Some(project), Some(id), Some(rating)) = (project, id, rating) else {
        return Err(Error::invalid("a rating needs a project, an id and the rating itself"));
    };
    let rating = (rating != "none").then(|| rating.parse::<Rating>()).transpose().map_err(Error::invalid)?;
    let project = open(forge, &project).await?;
    let (gateway, target) = (Arc::clone(&forge.gateway), Target { id, ..Target::default() });
    let rated = blocking(move || runs::rate(&project, &target, rating, |name| gateway.is_launched(name))).await?;
    Ok(format!("{} {}", rated.what, rated.effect))
}

/// By model, and by tier where the models are not known. Turns that nobody has rated teach nothing.
pub fn learned(scene: &Scene, projects: &[Arc<Project>]) -> Result<Markup, Error> {
    let mut all = Vec::new();
    for project in projects {
        for mut of in history::patterns(project)? {
            of.pattern = format!("{} · {}", scene.name(&project.ledger.path()), of.pattern);
            of.choices.retain(|(_, it)| !of.tiers.is_empty() || it.good + it.over + it.under > 0);
            all.push(of);
        }
    }
    all.sort_by_key(|of| Reverse(of.outcomes));
    let models = by_model(&all);
    all.retain(|of| of.choices.is_empty());
    let tables = [models, by_tier(&all)].into_iter().filter(|table| !table.rows.is_empty());
    let list = |table: Table| folded(&table.rows, SHOWN_LESSONS, |rows| plain_table(&table, rows));
    let lists: Vec<_> = tables.map(list).collect();
    Ok(
        html! { @if !lists.is_empty() { (card("What routing has learned", "", html! { @for list in &lists { (list) } })) } },
    )
}
