//! One session's page: its figures, its context call by call, its turns, and a timeline that explains what happened.

use forge_api::view::{Figure, Section};
use forge_models::Usd;

use super::sessions::Session;
use super::{Content, Scene, limits, routing};
use crate::conversations::AgentName;
use crate::error::Error;
use crate::views::amount;
use crate::views::report::{levers, named_levers};
use crate::web::html::*;
use crate::web::timeline::{Kind, Moment, moments};

const SHOWN_MOMENTS: usize = 10;
const MOST_MOMENTS: usize = 300;
const SHOWN_TURNS: usize = 10;
const CONTEXT_NOTE: &str = "Of the session's own conversation. Each dot is a moment of the timeline below.";

pub fn content(scene: &Scene, (project, name): (&str, &str)) -> Result<Content, Error> {
    let gone =
        || Error::NotFound("None of the latest calls is this session's. `forgectl report` still has its cost".into());
    let session = Session::all(scene, |call| call.session() == (project, name)).pop().ok_or_else(gone)?;
    let (activity, sum, (cache, meaning)) = (&session.activity, &session.sum, session.cache(scene));
    let projects = Vec::from_iter(scene.forge.projects.with_key(project));
    let work = routing::work(&projects, Some(name))?;
    let limits = limits::of_session(scene, &session);
    let given = projects.first().cloned().and_then(|project| {
        let (session, agent_session) = (name.to_owned(), activity.last().agent_session.clone());
        scene.forge.conversations.notes_given(&AgentName { project, session, agent_session, subagent: None })
    });

    let (moments, mut series) = (moments(activity), activity.series());
    let ids: Vec<_> = activity.main().map(|call| (call.time, &call.id)).collect();
    let place = |moment: &Moment| ids.partition_point(|id| *id <= (moment.call.time, &moment.call.id)).max(1) as u64;
    let marked = moments.iter().filter(|moment| moment.kind != Kind::Other && moment.call.hints.subagent.is_none());
    series.marks = marked.map(|moment| (place(moment), moment.kind.as_str(), moment.title.clone())).collect();
    let series = Vec::from_iter((!ids.is_empty()).then_some(series));

    let subtitle = html! {
        a href=(scene.view.link_to(None, None)) { "All projects" } " › "
        (scene.project(&session.path)) " › " (session.about())
    };
    let (per_turn, per_call) = activity.means().unzip();
    let hidden = activity.main().next_back().map(|call| call.removed_tokens).filter(|hidden| hidden.0 > 0);
    let hidden = hidden.map_or("tokens".into(), |hidden| format!("tokens, with {} masked", tokens(hidden)));
    let covered = if sum.subscription > Usd::ZERO { ", at list prices" } else { "" };
    let figures = Section::Figures(vec![
        Figure::new("Cost", amount(sum.priced_cost()), format!("in {}{covered}", plural(sum.calls, "call"))),
        Figure::saving(sum.saved.dollars(), "net of what it cost to save"),
        Figure::new("Per turn", or_dash(per_turn), per_call.map(|call| format!("{call} a call")).unwrap_or_default()),
        Figure::new("Context", or_dash(activity.context().map(tokens)), hidden),
        Figure::new("Cache", cache, meaning),
    ]);
    let body = html! {
        div.spread { (heading(&session.title, subtitle)) (session.state(scene)) }
        (limits::alerts(&limits))
        (section(&figures))
        (context_size(Legend::METERED, CONTEXT_NOTE, &series))
        div.columns.uneven { (timeline(scene, moments)) div.columns { @if !limits.is_empty() { (limits::listed(&limits)) } (section(&levers(sum))) } }
        @if let Some(given) = given { (notes(&given.text, &time(given.at, &scene.now))) }
        (routing::turns(scene, &work, SHOWN_TURNS))
    };
    Ok(Content { title: session.title.clone(), body })
}

fn notes(text: &str, given_at: &str) -> Markup {
    let note = format!("What Forge gave the agent after its last compaction, at {given_at}.");
    card("Notes", &note, html! { pre tabindex="0" { (text) } })
}

fn timeline(scene: &Scene, mut moments: Vec<Moment>) -> Markup {
    let misses = moments.iter().filter(|moment| moment.kind == Kind::Miss);
    let note = match misses.filter_map(|moment| moment.call.miss.as_ref()?.cost).sum::<Usd>() {
        Usd::ZERO => "The latest first.".to_owned(),
        missed => format!("The latest first. These cache misses cost {missed} in all."),
    };
    moments.reverse();
    moments.truncate(MOST_MOMENTS);
    let list = |moments: &[Moment]| {
        html! {
            ol.timeline {
                @for Moment { call, kind, title, why, edits } in moments {
                    li id={ (kind) "-" (call.id) } {
                        time datetime=(call.time) { (time(call.time, &scene.now)) }
                        div.(kind) {
                            strong { (title) } @if call.hints.subagent.is_some() { small { " in a sub-agent" } }
                            p { (prose(why)) }
                            @if matches!(kind, Kind::Mask | Kind::Other) {
                                p { @for (lever, saved) in named_levers(call.saved_by) { @if saved != Usd::ZERO { span { (lever) ": " (saving(saved)) } } } }
                            }
                            @if !edits.is_empty() { details { summary { (plural(edits.len() as u64, "edit")) } ul { @for edit in edits { li { (edit) } } } } }
                        }
                    }
                }
            }
        }
    };
    let none = "Nothing yet. Masks, compactions, keep-alives and cache misses appear here, each with its reason.";
    card("Timeline", &note, if moments.is_empty() { empty(none) } else { folded(&moments, SHOWN_MOMENTS, list) })
}
