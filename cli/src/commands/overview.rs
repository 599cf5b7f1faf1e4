//! `forgectl` alone: today's spend and saving, the running sessions, and one next step.

use crate::agents::setup::{NO_AGENT, Standing, Way, standing};
use crate::prelude::*;

#[derive(serde::Serialize)]
struct Overview {
    /// In all projects. Absent while the store cannot be used.
    today: Option<Spend>,
    sessions: Vec<RunningSession>,
    next: String,
}

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let status = super::status::fetch(cx).await?;
    let request = GetReportRequest { scope: cx.scope(), all: true, since: Some("today".into()), ..Default::default() };
    let today = match cx.ledger().await?.get_report(request).await {
        Err(_) if status.store_error.is_some() => None,
        report => report?.into_inner().total,
    };
    let sessions = cx.gateway().await?.list_sessions(ListSessionsRequest {}).await?.into_inner().sessions;
    let next =
        next_step(&status, &standing(cx).unwrap_or_default(), today.as_ref().is_some_and(|today| today.calls > 0));
    let ceiling = status.budget.filter(|budget| budget.remaining_usd.is_some());
    cx.show(&Overview { today, sessions, next }, |overview| render(overview, ceiling))
}

/// Faults first, then what a new user does in turn.
fn next_step(status: &DaemonStatus, agents: &[Standing], has_calls: bool) -> String {
    let budget = status.budget.as_ref();
    let named = |ways: &[Way]| agents.iter().filter(|of| ways.contains(&of.way)).map(|of| of.agent).collect::<Vec<_>>();
    let (due, ready) = (named(&[Way::NotSetUp]), named(&[Way::Plugin, Way::Hooks, Way::Transcripts]));
    match () {
        _ if status.store_error.iter().chain(&status.file_errors).chain(&status.preference_errors).count() > 0 => {
            "something is wrong, and `forgectl doctor` says what".into()
        }
        _ if budget.and_then(|budget| budget.remaining_usd).is_some_and(|left| left <= 0.0) => {
            "your ceiling is reached; `forgectl budget` shows it, and `forgectl budget set USD` raises it".into()
        }
        _ if !due.is_empty() => format!("run `forgectl setup` to install Forge into {}", due.join(", ")),
        _ if !has_calls && ready.is_empty() => NO_AGENT.into(),
        _ if !has_calls => format!("start {} as usual", ready.join(" or ")),
        _ if budget.is_some_and(|budget| budget.ceiling_usd.is_none()) => {
            "cap your spend, as with `forgectl budget set 200 --user --period month`".into()
        }
        _ => "`forgectl ui` shows where the money goes, live".into(),
    }
}

fn render(Overview { today, sessions, next }: &Overview, ceiling: Option<Budget>) -> String {
    let mut rows = match today {
        None => vec![("Today", "unknown, since the ledger cannot be read".to_owned())],
        Some(today) => vec![("Today", spend(today)), ("Saving", saving(today))],
    };
    rows.extend(ceiling.map(|budget| ("Ceiling", render::document(&budget.document))));
    let running = if sessions.is_empty() { "no session".into() } else { plural(sessions.len() as u64, "session") };
    rows.push(("Running", running));
    let table = render::table(&["Session", "Project", "Model", ">Calls", ">Spent"], sessions.iter().map(session));
    let help = paint(DIM, "`forgectl --help` lists the commands.");
    render::paragraphs([render::fields(rows), table, format!("{} {}.\n{help}", paint(BOLD, "Next:"), plain(next))])
}

fn spend(today: &Spend) -> String {
    let mut parts = vec![format!("{} billed", paint(BOLD, usd(today.billed_usd)))];
    if today.subscription_usd > 0.0 {
        parts.push(format!("{} on a subscription ({LIST_PRICES})", paint(BOLD, usd(today.subscription_usd))));
    }
    parts.extend((today.unpriced_tokens > 0).then(|| format!("{} unpriced tokens", count(today.unpriced_tokens))));
    format!("{}, for {} in all your projects", parts.join(" and "), plural(today.calls, "call"))
}

fn saving(today: &Spend) -> String {
    let mut text = format!("{} (an estimate)", paint(BOLD, usd(today.saved_usd)));
    if today.subscription_saved_usd != 0.0 {
        text += &format!(", of which {} on a subscription", usd(today.subscription_saved_usd));
    }
    if today.routing_saved_usd != 0.0 {
        text += &format!(", and {} by routing", usd(today.routing_saved_usd));
    }
    text
}

fn session(RunningSession { name, project, traffic }: &RunningSession) -> Vec<String> {
    let traffic = traffic.clone().unwrap_or_default();
    let spent = match traffic.unpriced_calls > 0 && traffic.spent_usd == 0.0 {
        true => "unpriced".to_owned(),
        false => usd(traffic.spent_usd) + if traffic.subscription { " (subscription)" } else { "" },
    };
    let project = Path::new(project).file_name().unwrap_or_default().display();
    cells![if name.is_empty() { "-" } else { name }, project, or_dash(traffic.model), traffic.calls, spent]
}
