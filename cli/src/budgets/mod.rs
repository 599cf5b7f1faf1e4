//! `inspect` and `compact`.

mod inspection;
mod preamble;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, mem};

use anyhow::{Context, Result, ensure};
use forge_api::v1::budgets_client::BudgetsClient;
use forge_api::v1::{CompactReply, CompactRequest, InspectRequest};
use forge_api::{Channel, MAX_REQUEST_BYTES};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::Cx;
use crate::output::{self, count, percent, plain, usd};

/// Not a flag, since other users can read a process's arguments.
const KEY_VARIABLE: &str = "FORGE_SUMMARISER_KEY";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show where a request's tokens go, what its tools and instructions cost, and what broke its cache
    ///
    /// With no request given, it inspects the latest calls of this project.
    Inspect(Inspect),
    /// Print a request with 50 to 70% fewer tokens; what it leaves out can be recalled
    Compact(Compact),
}

#[derive(clap::Args)]
struct Source {
    /// The request [default: standard input]
    file: Option<PathBuf>,
    /// anthropic, chat, responses or sf [default: detected]
    #[arg(long)]
    format: Option<String>,
    /// The model, for a request that names none
    #[arg(long)]
    model: Option<String>,
}

#[derive(clap::Args)]
pub struct Inspect {
    #[command(flatten)]
    source: Source,
    /// The request that was sent before it, to name what broke the cache
    #[arg(long, value_name = "FILE")]
    previous: Option<PathBuf>,
    /// The time between the two requests
    #[arg(long, value_name = "SECONDS", requires = "previous")]
    pause: Option<u64>,
    /// Inspect the latest calls through the gateway or `optimize` instead
    #[arg(long, conflicts_with_all = ["file", "previous", "format"])]
    live: bool,
    /// The context window [default: the model's]
    #[arg(long, value_name = "TOKENS")]
    window: Option<u64>,
    /// Check the success rate of this unit type only
    #[arg(long, value_name = "TYPE")]
    unit: Option<String>,
}

#[derive(clap::Args)]
pub struct Compact {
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

pub async fn run(command: Command, cx: &Cx) -> Result<ExitCode> {
    match command {
        Command::Inspect(arguments) => inspect(arguments, cx).await,
        Command::Compact(arguments) => compact(arguments, cx).await,
    }
}

async fn inspect(Inspect { source, previous, pause, live, window, unit }: Inspect, cx: &Cx) -> Result<ExitCode> {
    let is_unnamed = source.file.is_none() && previous.is_none();
    let given =
        (!(live || is_unnamed && io::stdin().is_terminal())).then(|| read(source.file.as_deref())).transpose()?;
    let request = InspectRequest {
        scope: cx.scope(),
        request: given.filter(|request| !(is_unnamed && request.is_empty())),
        previous: previous.map(|file| read(Some(&file))).transpose()?,
        pause_seconds: pause,
        format: source.format,
        model: source.model,
        window,
        unit_type: unit,
    };
    let reply = client(cx).await?.inspect(request).await?.into_inner();
    output::warn_all(&reply.warnings);
    cx.show(&reply, inspection::render)
}

async fn compact(arguments: Compact, cx: &Cx) -> Result<ExitCode> {
    let request = CompactRequest {
        scope: cx.scope(),
        request: read(arguments.source.file.as_deref())?,
        format: arguments.source.format,
        model: arguments.source.model,
        summariser_model: arguments.summariser,
        summariser_url: arguments.summariser_url,
        summariser_key: env::var(KEY_VARIABLE).ok(),
        extractive: arguments.extractive,
        run: arguments.run,
    };
    let mut reply = client(cx).await?.compact(request).await?.into_inner();
    let request = mem::take(&mut reply.request);
    if cx.json {
        let mut rest = serde_json::to_value(&reply)?;
        rest.as_object_mut().and_then(|fields| fields.remove("request"));
        let request = serde_json::from_str(str::from_utf8(&request)?.trim_start_matches('\u{feff}'))?;
        output::json(&Shown { request, rest })?;
    } else {
        output::raw(&request)?;
        output::note(format!("{}{}", if io::stdout().is_terminal() { "\n" } else { "" }, outcome(&reply)));
    }
    output::warn_all(&reply.warnings);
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
    output::fields(rows).trim_end().to_owned()
}

/// A file, or standard input. One byte past the limit is enough for the daemon to refuse it.
pub(crate) fn read(file: Option<&Path>) -> Result<Vec<u8>> {
    let (limit, mut request) = (MAX_REQUEST_BYTES as u64 + 1, Vec::new());
    if let Some(path) = file.filter(|path| *path != Path::new("-")) {
        let read = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut request));
        read.with_context(|| format!("cannot read {}", path.display()))?;
    } else {
        ensure!(!io::stdin().is_terminal(), "name the request's file, or give it on standard input");
        io::stdin().take(limit).read_to_end(&mut request)?;
    }
    Ok(request)
}

async fn client(cx: &Cx) -> Result<BudgetsClient<Channel>> {
    Ok(forge_api::roomy!(BudgetsClient::new(cx.channel().await?)))
}
