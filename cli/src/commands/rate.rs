//! `rate`: telling routing how a turn or a unit went.

use crate::prelude::*;

const RATINGS: [&str; 3] = ["over", "ok", "under"];

#[derive(clap::Args)]
#[group(skip)]
#[command(
    override_usage = "forgectl rate <over|ok|under> [ID]\n       forgectl rate --undo [ID]",
    after_help = "Inside Claude Code and pi it is /rate, which calls no model."
)]
pub struct Args {
    /// over: something cheaper would have done; ok; under: it was too weak
    #[arg(required_unless_present = "undo")]
    rating: Option<String>,
    /// A turn's, a run's or a unit's id, from `history` [default: this session's last, else the project's]
    id: Option<String>,
    /// Take back that rating, or else the latest
    #[arg(long)]
    undo: bool,
    /// The agent's own id for the session
    #[arg(long, hide = true)]
    agent_session: Option<String>,
}

pub async fn run(Args { rating, id, undo, agent_session }: Args, cx: &Cx) -> Result<ExitCode> {
    let rating = rating.unwrap_or_default();
    let is_rating = RATINGS.iter().any(|known| known.eq_ignore_ascii_case(&rating));
    ensure!(is_rating || undo, "{rating:?} is not a rating; use over, ok or under");
    let id = id.or_else(|| (!is_rating).then(|| rating.clone())).unwrap_or_default();
    let request = RateRequest { scope: cx.scope(), rating, id, undo, agent_session };
    let reply = cx.routing().await?.rate(request).await?.into_inner();
    render::warn_all(&reply.warnings);
    cx.show(&reply, |reply| plain(&reply.summary))
}
