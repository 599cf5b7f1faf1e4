//! The pages. A [`View`] is what an address of the dashboard asks for, and [`content`] renders it.

mod limits;
mod overview;
pub mod routing;
pub mod saved;
mod session;
mod sessions;

use std::sync::Arc;

use jiff::ZonedDateTime;

use crate::clock;
use crate::error::Error;
use crate::forge::Forge;
use crate::ledger::Ledger;
use crate::web::html::*;

/// The days that the figures cover, with today: a key for the address, a label, and how many.
type Range = (&'static str, &'static str, Option<i64>);

const USUAL_RANGE: Range = ("30d", "30 days", Some(30));
const ALL_TIME: Range = ("all", "All time", None);
const RANGES: [Range; 4] = [("today", "Today", Some(1)), ("7d", "7 days", Some(7)), USUAL_RANGE, ALL_TIME];

#[derive(Clone)]
pub struct View {
    /// The path that all of the dashboard is under.
    base: String,
    /// Without one it is the last 30 days or, if nothing was spent in those, all time.
    range: Option<Range>,
    /// A project's key. Without one, all are shown.
    project: Option<String>,
    /// Of that project.
    session: Option<String>,
}

pub struct Content {
    title: String,
    body: Markup,
}

/// What every part of one page is rendered from.
pub struct Scene<'a> {
    forge: &'a Forge,
    view: &'a View,
    now: ZonedDateTime,
    ledgers: Vec<Arc<Ledger>>,
    /// Of those.
    paths: Vec<String>,
    /// That of the view's project.
    ledger: Option<Arc<Ledger>>,
}

impl Scene<'_> {
    fn name<'a>(&self, path: &'a str) -> &'a str {
        short_name(path, &self.paths)
    }

    /// A project's name, which leads to its page.
    fn project(&self, path: &str) -> Markup {
        match self.ledgers.iter().zip(&self.paths).find(|(_, known)| *known == path) {
            Some((ledger, _)) => {
                html! { a href=(self.view.link_to(Some(ledger.keys.project()), None)) title=(path) { (self.name(path)) } }
            }
            None => html! { (path) },
        }
    }
}

/// A field of a query or a form.
fn field(fields: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(fields).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

impl View {
    pub fn of(token: &str, query: &str) -> Self {
        let [range, project, session] = ["range", "project", "session"].map(|name| field(query.as_bytes(), name));
        let range = RANGES.into_iter().find(|(key, ..)| Some(*key) == range.as_deref());
        Self { base: format!("/{token}/"), range, project, session }
    }

    pub fn link(&self) -> String {
        let range = self.range.map(|(key, ..)| key);
        let fields = [("range", range), ("project", self.project.as_deref()), ("session", self.session.as_deref())];
        let given = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        format!("{}{}{query}", self.base, if query.is_empty() { "" } else { "?" })
    }

    fn link_to(&self, project: Option<&str>, session: Option<&str>) -> String {
        Self { project: project.map(Into::into), session: session.map(Into::into), ..self.clone() }.link()
    }

    fn shows(&self, project: &str) -> bool {
        self.project.as_deref().is_none_or(|shown| shown == project)
    }

    /// The whole page. `said` answers what the user has just done.
    pub fn page(&self, content: Result<Content, Error>, said: &str) -> String {
        let (base, home) = (&self.base, self.link_to(None, None));
        let Content { title, body } = content.unwrap_or_else(|error| {
            let why = html! { (prose(&format!("{error}. "))) a href=(home) { "Back to all projects" } };
            Content { title: "Not shown".to_owned(), body: heading("This cannot be shown", why) }
        });
        let head = html! {
            link rel="stylesheet" href={ (base) "style.css" };
            link rel="icon" href={ (base) "icon.svg" };
            script type="module" src={ (base) "live.js" } {}
        };
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            div.top role="banner" {
                a.brand href=(home) { img src={ (base) "icon.svg" } alt="" width="24" height="24"; "Forge" }
                span #connection role="status" {}
            }
            main #main tabindex="-1" { (body) }
            div #said role="status" { (prose(said)) }
        };
        document(&format!("{title} · Forge"), head, body)
    }
}

/// It blocks.
pub fn content(forge: &Forge, view: &View) -> Result<Content, Error> {
    let unknown = || Error::NotFound("Forge knows no such project".into());
    let ledgers = forge.projects.ledgers.all()?;
    let ledger =
        view.project.as_deref().map(|key| forge.projects.ledgers.with_key(key).ok_or_else(unknown)).transpose()?;
    let (now, paths) = (clock::now().to_zoned_datetime(clock::zone()), ledgers.iter().map(|it| it.path()).collect());
    let scene = Scene { forge, view, now, ledgers, paths, ledger };
    match view.project.as_deref().zip(view.session.as_deref()) {
        Some(name) => session::content(&scene, name),
        None => overview::content(&scene),
    }
}
