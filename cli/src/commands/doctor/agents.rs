//! For each agent: which way is in force, what is missing and why.

use anyhow::Result;
use forge_api::v1::following_client::FollowingClient;
use forge_api::v1::plugins_client::PluginsClient;
use forge_api::v1::{self, FollowedPlace, ListFollowedRequest, ListWaysRequest};

use super::{Check, Verdict, check};
use crate::Cx;
use crate::agents::setup::{NO_AGENT, Standing, WITHOUT_MOD, Way, standing};
use crate::render;

/// What the daemon has seen of the agents.
struct Seen {
    places: Vec<FollowedPlace>,
    ways: Vec<v1::Way>,
}

pub async fn checks(cx: &Cx, has_daemon: bool) -> Vec<Check> {
    let seen = if has_daemon { seen(cx).await.ok() } else { None };
    match standing(cx) {
        Ok(all) if all.is_empty() => vec![check("agents", Verdict::Warning, NO_AGENT)],
        Ok(all) => all.into_iter().flat_map(|standing| of_agent(standing, seen.as_ref())).collect(),
        Err(error) => vec![check("agents", Verdict::Warning, render::describe(&error))],
    }
}

async fn seen(cx: &Cx) -> Result<Seen> {
    let places = FollowingClient::new(cx.channel().await?).list_followed(ListFollowedRequest {}).await?;
    let ways = PluginsClient::new(cx.channel().await?).list_ways(ListWaysRequest {}).await?;
    Ok(Seen { places: places.into_inner().places, ways: ways.into_inner().ways })
}

fn of_agent(Standing { agent, mut way, mut missing }: Standing, seen: Option<&Seen>) -> Vec<Check> {
    if let Some(seen) = seen.filter(|_| !matches!(way, Way::NotSetUp | Way::Run)) {
        if let Some(last) = seen.ways.iter().find(|last| last.agent == agent && way == Way::Plugin) {
            let time = |at: &Option<String>| at.as_ref()?.parse::<jiff::Timestamp>().ok();
            if time(&last.hook_at) > time(&last.plugin_at) {
                way = Way::Hooks;
                missing.push(format!(
                    "{WITHOUT_MOD}, since the mod did not load in its last session: Claude Code is too old for mods, \
                     or they are switched off"
                ));
            } else if !last.missing.is_empty() {
                missing.push(format!("Forge goes on without what it lacks: {}", last.missing.join(", ")));
            }
        }
        let places: Vec<_> = seen.places.iter().filter(|place| place.agent == agent).collect();
        missing.extend(places.is_empty().then(|| "its transcripts are not followed; run `forgectl setup`".into()));
        for FollowedPlace { path, problem, damaged_lines, .. } in places {
            missing.extend(problem.iter().map(|problem| format!("{path}: {problem}")));
            missing.extend(
                (*damaged_lines > 0).then(|| format!("{damaged_lines} unreadable lines in {path} are not booked")),
            );
        }
    }
    let (verdict, words) = match way {
        Way::Plugin => (Verdict::Ok, "by its plugin: each call is metered, and a ceiling stops the next"),
        Way::Hooks => (Verdict::Ok, "by hooks and transcripts: a ceiling stops the next prompt or tool call"),
        Way::Transcripts => (Verdict::Warning, "by transcripts alone: spend is booked afterwards"),
        Way::NotSetUp => (Verdict::Warning, "Forge is not installed in it, or is out of date; run `forgectl setup`"),
        Way::Run => (Verdict::Ok, "by the gateway, and only under `forgectl run`"),
    };
    let missing = missing.into_iter().map(|what| check(agent, Verdict::Warning, what));
    [check(agent, verdict, words)].into_iter().chain(missing).collect()
}
