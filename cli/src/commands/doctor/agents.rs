//! For each agent: which way is in force, what is missing and why.

use anyhow::Result;
use forge_api::v1::following_client::FollowingClient;
use forge_api::v1::{FollowedPlace, ListFollowedRequest};

use super::{Check, Verdict, check};
use crate::Cx;
use crate::agents::setup::{NO_AGENT, Standing, Way, standing};
use crate::render;

/// What the daemon has seen of the agents.
struct Seen {
    places: Vec<FollowedPlace>,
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
    Ok(Seen { places: places.into_inner().places })
}

fn of_agent(Standing { agent, way, mut missing }: Standing, seen: Option<&Seen>) -> Vec<Check> {
    if let Some(seen) = seen.filter(|_| !matches!(way, Way::NotSetUp | Way::Run)) {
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
