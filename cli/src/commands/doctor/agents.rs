//! For each agent: which way is in force, what is missing and why.

use forge_api::v1;
use jiff::{SignedDuration, Timestamp};

use super::{Diagnosis, Health};
use crate::agents::known::claude::install::WITHOUT_MOD;
use crate::agents::setup::{NO_AGENT, Standing, Way, standing};
use crate::prelude::*;

/// A call comes no later than this after its plugin or hook was heard.
const SILENCE: SignedDuration = SignedDuration::from_mins(30);
/// With this many calls, a cache that holds for less than this share of them is worth a warning.
const ENOUGH_CALLS: u64 = 20;
const USUAL_SHARE: f64 = 0.8;

pub async fn check(found: &mut Diagnosis, cx: &Cx, has_daemon: bool) {
    let all = match standing(cx) {
        Ok(all) if all.is_empty() => return found.add("agents", Health::Warning, [NO_AGENT]),
        Err(error) => return found.add("agents", Health::Warning, [render::describe(&error)]),
        Ok(all) => all,
    };
    let seen = if has_daemon { seen(cx).await.ok() } else { None };
    for mut standing in all {
        let agent = standing.agent;
        let last = seen.iter().flat_map(|(_, ways)| ways).find(|it| it.agent == agent).cloned().unwrap_or_default();
        if let Some((places, _)) = seen.as_ref().filter(|_| !matches!(standing.way, Way::NotSetUp | Way::Run)) {
            as_seen(&mut standing, &places.iter().filter(|place| place.agent == agent).collect::<Vec<_>>(), &last);
        }
        let is_heard = last.plugin_at.is_some() || last.hook_at.is_some();
        let (health, words) = match standing.way {
            Way::Plugin if !is_heard => (Health::Ok, "its plugin is installed; no session is known to have run it"),
            Way::Hooks if !is_heard => (Health::Ok, "its hooks are installed; no session is known to have run them"),
            Way::Plugin => (Health::Ok, "by its plugin: each call is metered, and a ceiling stops the next"),
            Way::Hooks => (Health::Ok, "by hooks and transcripts: a ceiling stops the next prompt or tool call"),
            Way::Transcripts => (Health::Warning, "by transcripts alone: spend is booked afterwards"),
            Way::NotSetUp => (Health::Warning, "Forge is not installed in it, or is out of date; run `forgectl setup`"),
            Way::Run => (Health::Ok, "by the gateway, and only under `forgectl run`"),
        };
        found.add(agent, health, [words]);
        found.add(agent, Health::Warning, standing.missing);

        // Nothing else tells whether the provider's cache works as Forge reckons.
        let v1::Way { cache_expected: expected, cache_held: held, .. } = last;
        let words = format!("the provider's cache held as Forge expected in {held} of {expected} calls");
        let is_broken = expected >= ENOUGH_CALLS && (held as f64) < expected as f64 * USUAL_SHARE;
        let fault = is_broken.then(|| format!("{words}; `forgectl inspect --live` names what breaks it"));
        if expected > 0 {
            found.judge(agent, fault, Health::Warning, words);
        }
    }
}

/// What the daemon has seen of the agents.
async fn seen(cx: &Cx) -> Result<(Vec<FollowedPlace>, Vec<v1::Way>)> {
    let places = cx.following().await?.list_followed(ListFollowedRequest {}).await?;
    let ways = cx.plugins().await?.list_ways(ListWaysRequest {}).await?;
    Ok((places.into_inner().places, ways.into_inner().ways))
}

fn time(at: &Option<String>) -> Option<Timestamp> {
    at.as_ref()?.parse().ok()
}

/// Corrects what the agent's files promise by what its last session did.
fn as_seen(Standing { agent, way, missing }: &mut Standing, places: &[&FollowedPlace], last: &v1::Way) {
    missing.extend(places.is_empty().then(|| "its transcripts are not followed; run `forgectl setup`".into()));
    for FollowedPlace { path, problem, damaged_lines, .. } in places {
        missing.extend(problem.iter().map(|problem| format!("{path}: {problem}")));
        let damage = format!("{damaged_lines} unreadable lines in {path} are not booked");
        missing.extend((*damaged_lines > 0).then_some(damage));
    }
    let (by_plugin, by_hook) = (time(&last.plugin_at), time(&last.hook_at));
    let last_call = places.iter().filter_map(|place| time(&place.last_call)).max();
    let is_silent =
        last_call.is_some_and(|call| by_plugin.max(by_hook).is_none_or(|at| call.duration_since(at) > SILENCE));
    if *way != Way::Transcripts && is_silent {
        *way = Way::Transcripts;
        missing.push(format!(
            "no ceiling held in its last session, where nothing of Forge's ran: `{agent}` was started before `setup` or \
             with plugins or hooks off, or it is too old for them"
        ));
    } else if *way == Way::Plugin && by_hook > by_plugin {
        *way = Way::Hooks;
        missing.push(format!(
            "{WITHOUT_MOD}, since the mod did not load in its last session: Claude Code is too old for mods, or they are \
             switched off"
        ));
    } else if *way == Way::Plugin && !last.missing.is_empty() {
        missing.push(format!("Forge goes on without what it lacks: {}", last.missing.join(", ")));
    }
}
