//! `route`: which model and effort a unit would get.

use crate::prelude::*;

#[derive(clap::Args)]
pub struct Unit {
    /// Such as execute-task or plan-slice; or turn, for an agent's next turn
    #[arg(value_name = "TYPE")]
    pub kind: String,
    /// Such as M001/S01/T01
    pub id: Option<String>,
    /// What the unit is about, such as docs or frontend; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    pub tags: Vec<String>,
    /// The session's own model, which routing never exceeds
    #[arg(long)]
    pub model: Option<String>,
    /// The session's own effort, which routing never exceeds: low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL")]
    pub effort: Option<String>,
    /// A failure of this unit would be noticed, so it may start lower and be tried again
    #[arg(long)]
    pub checked: bool,
}

pub async fn run(Unit { kind, id, tags, model, effort, checked }: Unit, cx: &Cx) -> Result<ExitCode> {
    let (scope, unit_type, unit_id) = (cx.scope(), kind, id.unwrap_or_default());
    let request = RouteRequest { scope, unit_type, unit_id, tags, model, effort, checked, prompt_tokens: None };
    show(cx.routing().await?.route(request).await?.get_ref(), cx)
}

pub fn show(decision: &Decision, cx: &Cx) -> Result<ExitCode> {
    render::warn_all(&decision.warnings);
    cx.show(decision, render_decision)
}

fn render_decision(decision: &Decision) -> String {
    let unit = plain(unit_name(&decision.unit_type, &decision.unit_id));
    let model = paint(BOLD, choice_name(decision.model.as_deref(), decision.effort.as_deref()));
    let mut text = match decision.skip {
        true => format!("{unit}: {}\n", paint(CAUTION, "skipped")),
        false if decision.unit_type == "turn" => format!("The next turn runs on {model}\n"),
        false => format!("{unit}: {} on {model}\n", paint(BOLD, &decision.tier)),
    };
    text.extend(decision.reasons.iter().map(|reason| format!("  {} {}\n", paint(DIM, "-"), plain(reason))));
    if !decision.fallbacks.is_empty() {
        let names =
            decision.fallback_choices.iter().map(|other| choice_name(Some(&other.model), other.effort.as_deref()));
        text += &format!("Fallbacks: {}\n", plain(names.collect::<Vec<_>>().join(", ")));
    }
    if let Some(run) = &decision.run {
        let reserved = usd(decision.reserved_usd());
        text += &format!(
            "Run {run} is open, with {reserved} reserved. End it with `forgectl finish {run} --ok` or `--failed`.\n"
        );
    }
    text
}
