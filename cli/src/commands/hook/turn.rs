//! `forgectl hook turn`: what a plugin of the user's own runs before a turn, to learn its model and effort.

use std::process::ExitCode;

use anyhow::{Context, Result};
use forge_api::v1::routing_client::RoutingClient;
use forge_api::v1::{ChooseTurnRequest, TurnMeans};
use serde::{Deserialize, Serialize};

use super::{ask, read_event};
use crate::Cx;
use crate::agents::steering::KEEPS_EFFORT;
use crate::render::choice_name;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    session: Option<String>,
    prompt: String,
    model: String,
    effort: Option<String>,
    picked_model: bool,
    picked_effort: bool,
    effort_keeps_cache: bool,
    subagent: Option<String>,
    kind: Option<String>,
}

/// It is empty if the agent's own choice stands.
#[derive(Default, Serialize)]
struct Answer {
    model: Option<String>,
    effort: Option<String>,
    /// For the agent's status line.
    status: Option<String>,
}

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let event: Event = read_event().context("standard input must be a turn, as JSON with `model`")?;
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let request = ChooseTurnRequest {
        scope: cx.scope(),
        agent_session: event.session,
        prompt: event.prompt,
        model: event.model,
        effort: event.effort,
        keeps_model: event.picked_model,
        keeps_effort: event.picked_effort || is_set(KEEPS_EFFORT),
        means: TurnMeans::EachTurn.into(),
        effort_keeps_cache: event.effort_keeps_cache,
        resumes: false,
        subagent: event.subagent,
        subagent_kind: event.kind,
    };
    let decision = ask(cx, async |daemon| RoutingClient::new(daemon).choose_turn(request).await).await;
    let answer = decision.filter(|decision| decision.routed).map_or_else(Answer::default, |decision| Answer {
        status: Some(choice_name(decision.model.as_deref(), decision.effort.as_deref())),
        model: decision.model,
        effort: decision.effort,
    });
    cx.show(&answer, |answer| answer.status.clone().unwrap_or_default())
}
