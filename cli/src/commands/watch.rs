//! `watch`: the project's events as they happen.

use crate::prelude::*;

pub async fn run(cx: &Cx) -> Result<ExitCode> {
    let mut events = cx.daemon().await?.watch(WatchRequest { scope: cx.scope() }).await?.into_inner();
    while let Some(event) = events.message().await? {
        if cx.json {
            render::raw((serde_json::to_string(&event)? + "\n").as_bytes())?;
        } else {
            render::print(&render_event(&event))?;
        }
    }
    render::note("forged has stopped.");
    Ok(ExitCode::SUCCESS)
}

fn render_event(event: &Event) -> String {
    let style = match event.kind.as_str() {
        "preferences_error" | "anchor_error" => BAD,
        "budget_alert" | "notice" => CAUTION,
        _ => anstyle::Style::new(),
    };
    format!("{}  {}", paint(DIM, local_time(&event.time)), paint(style, &event.message))
}
