//! `compact`: a shorter request, whose original can be recalled.

use std::{env, mem};

use crate::input::Source;
use crate::prelude::*;

/// Not a flag, since other users can read a process's arguments.
const KEY_VARIABLE: &str = "FORGE_SUMMARISER_KEY";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Have this model write the summary's notes; its key is read from FORGE_SUMMARISER_KEY
    #[arg(long, value_name = "MODEL", alias = "summarizer")]
    summariser: Option<String>,
    /// The summariser's base URL, such as https://api.anthropic.com
    #[arg(long, value_name = "URL", alias = "summarizer-url")]
    summariser_url: Option<String>,
    /// Call no model, whatever the preferences say
    #[arg(long, conflicts_with_all = ["summariser", "summariser_url"])]
    extractive: bool,
    /// Book the summariser's call to this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
}

pub async fn run(arguments: Args, cx: &Cx) -> Result<ExitCode> {
    let request = CompactRequest {
        scope: cx.scope(),
        request: input::request(arguments.source.file.as_deref())?,
        format: arguments.source.format,
        model: arguments.source.model,
        summariser_model: arguments.summariser,
        summariser_url: arguments.summariser_url,
        summariser_key: env::var(KEY_VARIABLE).ok(),
        extractive: arguments.extractive,
        run: arguments.run,
    };
    let mut reply = cx.budgets().await?.compact(request).await?.into_inner();
    let shown = super::show_request(cx, &mem::take(&mut reply.request), &reply, vec![account(&reply)]);
    render::warn_all(&reply.warnings);
    shown
}

fn account(reply: &CompactReply) -> String {
    let (before, after) = (count(reply.tokens_before), count(reply.tokens_after));
    let Some(original) = &reply.original else { return format!("The request is unchanged, at {before} tokens.") };
    let steps = [
        ("results shortened", reply.results_shortened),
        ("replies summarised", reply.turns_summarised),
        ("documents shortened", reply.documents_shortened),
    ];
    let mut rows = vec![("tokens", format!("{before} to {after}, {} fewer", percent(reply.reduction)))];
    rows.extend(steps.into_iter().filter(|(_, number)| *number > 0).map(|(step, number)| (step, number.to_string())));
    let cost = reply.summariser_cost_usd.map_or_else(|| "unpriced".to_owned(), usd);
    rows.extend(reply.summariser_model.as_ref().map(|model| ("summariser", format!("{}, {cost}", plain(model)))));
    rows.push(("original history", format!("forgectl recall {original}")));
    render::fields(rows).trim_end().to_owned()
}
