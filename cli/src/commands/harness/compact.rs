//! `compact`: a shorter request, whose original can be recalled.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::{env, mem};

use anyhow::Result;
use forge_api::v1::{CompactReply, CompactRequest};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::Cx;
use crate::input::{self, Source};
use crate::render::{self, count, percent, plain, usd};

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
    let request = mem::take(&mut reply.request);
    if cx.json {
        let mut rest = serde_json::to_value(&reply)?;
        rest.as_object_mut().and_then(|fields| fields.remove("request"));
        let request = serde_json::from_str(str::from_utf8(&request)?.trim_start_matches('\u{feff}'))?;
        render::json(&Shown { request, rest })?;
    } else {
        render::raw(&request)?;
        render::note(format!("{}{}", if io::stdout().is_terminal() { "\n" } else { "" }, outcome(&reply)));
    }
    render::warn_all(&reply.warnings);
    Ok(ExitCode::SUCCESS)
}

/// The reply, with the request as JSON in place of bytes.
#[derive(Serialize)]
struct Shown<'a> {
    request: &'a RawValue,
    #[serde(flatten)]
    rest: serde_json::Value,
}

fn outcome(reply: &CompactReply) -> String {
    let (before, after) = (count(reply.tokens_before), count(reply.tokens_after));
    let Some(original) = &reply.original else { return format!("The request is unchanged, at {before} tokens.") };
    let steps = [
        ("results shortened", reply.results_shortened),
        ("turns summarised", reply.turns_summarised),
        ("documents shortened", reply.documents_shortened),
    ];
    let mut rows = vec![("tokens", format!("{before} to {after}, {} fewer", percent(reply.reduction)))];
    rows.extend(steps.into_iter().filter(|(_, number)| *number > 0).map(|(step, number)| (step, number.to_string())));
    let cost = reply.summariser_cost_usd.map_or_else(|| "unpriced".to_owned(), usd);
    rows.extend(reply.summariser_model.as_ref().map(|model| ("summariser", format!("{}, {cost}", plain(model)))));
    rows.push(("original history", format!("forgectl recall {original}")));
    render::fields(rows).trim_end().to_owned()
}
