//! `partition`: planning a split, and with `--merge` joining its results.

use forge_api::{MAX_REQUEST_BYTES, v1};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::prelude::*;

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
    let Args { id, subtasks, merge, budget, profile, model, window: window_tokens, startup: startup_tokens } =
        arguments;
    let subtasks = read_list(subtasks, |Subtask { id, description, files, reads, depends, tokens }| v1::Subtask {
        id,
        description,
        files,
        reads,
        depends,
        tokens,
    })?;
    let (scope, slice_id) = (cx.scope(), id.unwrap_or_default());
    let Some(reports) = merge else {
        let request = PlanPartitionRequest { scope, slice_id, subtasks, profile, model, window_tokens, startup_tokens };
        let partition = cx.prompts().await?.plan_partition(request).await?.into_inner();
        render::warn_all(&partition.warnings);
        return cx.show(&partition, describe);
    };
    let reports = read_list(reports, |Report { id, ok, files, text }| PartReport { id, failed: !ok, files, text })?;
    let request = MergePartitionRequest { scope, slice_id, subtasks, reports, profile, budget_tokens: budget };
    let merged = cx.prompts().await?.merge_partition(request).await?.into_inner();
    super::show_text(cx, &merged.text, &merged, Some(account(&merged)))?;
    render::warn_all(&merged.warnings);
    Ok(if merged.complete && merged.conflicts.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read_list<T: DeserializeOwned, M>(path: Option<PathBuf>, message: fn(T) -> M) -> Result<Vec<M>> {
    let Some(path) = path else { return Ok(Vec::new()) };
    let (bytes, unreadable) =
        (input::request(Some(&path))?, format!("cannot read a JSON list from {}", path.display()));
    ensure!(bytes.len() <= MAX_REQUEST_BYTES, "{unreadable}: it is over the limit of {} MiB", MAX_REQUEST_BYTES >> 20);
    let list: Vec<T> =
        serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).context(unreadable)?;
    Ok(list.into_iter().map(message).collect())
}

fn describe(partition: &Partition) -> String {
    let tokens = |tokens: u32| count(tokens.into());
    let title = if partition.split { &format!("Split into {} groups", partition.groups.len()) } else { "Do not split" };
    let reasons: String = partition.reasons.iter().map(|reason| format!("- {}\n", plain(reason))).collect();
    let [window, startup] = [partition.window_tokens, partition.startup_tokens].map(tokens);
    let arithmetic = render::fields([
        ("estimate", format!("{} in one context", tokens(partition.estimate_tokens))),
        ("threshold", format!("{} of a window of {window}", tokens(partition.threshold_tokens))),
        ("saving", format!("{} off the largest context", tokens(partition.saving_tokens))),
        ("overhead", format!("{}, at {startup} to start an agent", tokens(partition.overhead_tokens))),
    ]);
    let unnamed = if partition.split { "the session's" } else { "" };
    let rows = partition
        .groups
        .iter()
        .map(|it| cells![it.id, tokens(it.estimate_tokens), it.files.len(), it.model.as_deref().unwrap_or(unnamed)]);
    let table = render::table(&["group", ">tokens", ">files", "model"], rows);
    let hint = if partition.split { "\n--json gives each group's prompt." } else { "" };
    format!("{}\n{reasons}\n{arithmetic}\n{table}{hint}", paint(BOLD, title))
}

fn account(merged: &MergedPartition) -> String {
    let lists = [("not reported", &merged.missing), ("failed", &merged.failed), ("no room for", &merged.left_out)];
    let lists = lists.into_iter().filter(|(_, ids)| !ids.is_empty()).map(|(label, ids)| (label, plain(ids.join(", "))));
    let conflict =
        |it: &FileConflict| ("conflict", plain(format!("{} was changed by {}", it.path, it.parts.join(", "))));
    let conflicts = merged.conflicts.iter().map(conflict);
    let state = if merged.complete { paint(GOOD, "every part finished") } else { paint(BAD, "incomplete") };
    let size = format!("{} of {}", count(merged.tokens.into()), count(merged.budget_tokens.into()));
    let fields = render::fields([("merge", state), ("tokens", size)].into_iter().chain(lists).chain(conflicts));
    format!("{}\n{fields}", super::prompt::sections(&merged.sections, []))
}
