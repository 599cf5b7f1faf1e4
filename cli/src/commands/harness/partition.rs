//! `partition`: planning a split, and with `--merge` joining its results.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use forge_api::MAX_REQUEST_BYTES;
use forge_api::v1::{self, MergePartitionRequest, MergedPartition, Partition, PlanPartitionRequest};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Cx;
use crate::render::{self, BAD, BOLD, GOOD, count, paint, plain};

#[derive(clap::Args)]
pub struct Args {
    /// A slice, such as M001/S01
    #[arg(required_unless_present_any = ["subtasks", "merge"])]
    id: Option<String>,
    /// A JSON list of {id, description, files, reads, depends, tokens}; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "id")]
    subtasks: Option<PathBuf>,
    /// Merge the reports in a JSON list of {id, ok, files, text} [default: the slice's task summaries]
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    merge: Option<Option<PathBuf>>,
    /// The most tokens that the merged text may have [default: the budget for summaries]
    #[arg(long, value_name = "TOKENS", requires = "merge")]
    budget: Option<u32>,
    /// budget, balanced or quality [default: token_profile]
    #[arg(long, value_name = "P")]
    profile: Option<String>,
    /// The session's own model, which routing never exceeds
    #[arg(long, conflicts_with = "merge")]
    model: Option<String>,
    /// The context window [default: the model's]
    #[arg(long, value_name = "TOKENS", conflicts_with = "merge")]
    window: Option<u32>,
    /// An agent's own system prompt and tools [default: 10000]
    #[arg(long, value_name = "TOKENS", conflicts_with = "merge")]
    startup: Option<u32>,
}

/// A misspelt field is refused, since ignoring it would hide a dependency.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a subtask such as {\"id\": \"a\", \"files\": [\"src/a.rs\"]}")]
struct Subtask {
    id: String,
    #[serde(alias = "title", alias = "text")]
    description: String,
    #[serde(alias = "writes", alias = "outputs")]
    files: Vec<String>,
    #[serde(alias = "inputs")]
    reads: Vec<String>,
    #[serde(alias = "depends_on")]
    depends: Vec<String>,
    tokens: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a report such as {\"id\": \"a\", \"ok\": true, \"text\": \"…\"}")]
struct Report {
    id: String,
    ok: bool,
    #[serde(default)]
    files: Vec<String>,
    #[serde(default)]
    text: String,
}

pub async fn run(arguments: Args, cx: &Cx) -> Result<ExitCode> {
    let Args { id, subtasks, merge, budget, profile, model, window, startup } = arguments;
    let subtasks = read_list(subtasks.as_deref())?.into_iter();
    let subtasks = subtasks.map(|Subtask { id, description, files, reads, depends, tokens }| v1::Subtask {
        id,
        description,
        files,
        reads,
        depends,
        tokens,
    });
    let (scope, slice_id, subtasks) = (cx.scope(), id.unwrap_or_default(), subtasks.collect());
    let Some(reports) = merge else {
        let request = PlanPartitionRequest {
            scope,
            slice_id,
            subtasks,
            profile,
            model,
            window_tokens: window,
            startup_tokens: startup,
        };
        let partition = cx.prompts().await?.plan_partition(request).await?.into_inner();
        render::warn_all(&partition.warnings);
        return cx.show(&partition, describe);
    };
    let reports = read_list(reports.as_deref())?.into_iter().map(|Report { id, ok, files, text }| v1::PartReport {
        id,
        failed: !ok,
        files,
        text,
    });
    let request =
        MergePartitionRequest { scope, slice_id, subtasks, reports: reports.collect(), profile, budget_tokens: budget };
    let merged = cx.prompts().await?.merge_partition(request).await?.into_inner();
    if cx.json {
        render::json(&merged)?;
    } else {
        render::print_text(&merged.text)?;
        render::note(verdict(&merged).trim_end());
    }
    render::warn_all(&merged.warnings);
    Ok(if merged.complete && merged.conflicts.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read_list<T: DeserializeOwned>(path: Option<&Path>) -> Result<Vec<T>> {
    let Some(path) = path else {
        return Ok(Vec::new());
    };
    let read = || {
        let source: Box<dyn Read> =
            if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let text = io::read_to_string(source.take(MAX_REQUEST_BYTES as u64 + 1))?;
        ensure!(text.len() <= MAX_REQUEST_BYTES, "it is over the limit of {} MiB", MAX_REQUEST_BYTES >> 20);
        Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
    };
    read().with_context(|| format!("cannot read a JSON list from {}", path.display()))
}

fn describe(partition: &Partition) -> String {
    let tokens = |tokens: u32| count(tokens.into());
    let verdict = if partition.split {
        format!("Split into {} groups", partition.groups.len())
    } else {
        "Do not split".to_owned()
    };
    let reasons: String = partition.reasons.iter().map(|reason| format!("- {}\n", plain(reason))).collect();
    let arithmetic = render::fields([
        ("estimate", format!("{} in one context", tokens(partition.estimate_tokens))),
        (
            "threshold",
            format!("{} of a window of {}", tokens(partition.threshold_tokens), tokens(partition.window_tokens)),
        ),
        ("saving", format!("{} off the largest context", tokens(partition.saving_tokens))),
        (
            "overhead",
            format!("{}, at {} to start an agent", tokens(partition.overhead_tokens), tokens(partition.startup_tokens)),
        ),
    ]);
    let unnamed = if partition.split { "the session's" } else { "" };
    let rows = partition.groups.iter().map(|it| {
        forge_api::cells![it.id, tokens(it.estimate_tokens), it.files.len(), it.model.as_deref().unwrap_or(unnamed)]
    });
    let table = render::table(&["group", ">tokens", ">files", "model"], rows);
    let hint = if partition.split { "\n--json gives each group's prompt." } else { "" };
    format!("{}\n{reasons}\n{arithmetic}\n{table}{hint}", paint(BOLD, verdict))
}

fn verdict(merged: &MergedPartition) -> String {
    let lists = [("not reported", &merged.missing), ("failed", &merged.failed), ("no room for", &merged.left_out)];
    let lists = lists.into_iter().filter(|(_, ids)| !ids.is_empty()).map(|(label, ids)| (label, plain(ids.join(", "))));
    let conflicts = merged
        .conflicts
        .iter()
        .map(|conflict| ("conflict", plain(format!("{} was changed by {}", conflict.path, conflict.parts.join(", ")))));
    let state = if merged.complete { paint(GOOD, "every part finished") } else { paint(BAD, "incomplete") };
    let size = format!("{} of {}", count(merged.tokens.into()), count(merged.budget_tokens.into()));
    let fields = render::fields([("merge", state), ("tokens", size)].into_iter().chain(lists).chain(conflicts));
    format!("{}\n{fields}", super::prompt::sections(&merged.sections, []))
}
