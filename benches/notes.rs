//! How long notes and a query take over the socket, on a conversation of five million tokens.
//!
//! `cargo bench --bench notes`. The conversation reads, edits and tests this repository's own sources, under new names
//! each time round, and is compacted every 100,000 tokens.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use forge_api::v1::compactions_client::CompactionsClient;
use forge_api::v1::masking_client::MaskingClient;
use forge_api::v1::{AgentName, GetHandoverRequest, RecallRequest};
use forge_testkit::{Sandbox, sandbox};
use serde_json::{Value, json};

const NOTES_TARGET: Duration = Duration::from_millis(100);
const QUERY_TARGET: Duration = Duration::from_millis(50);
/// Of 100,000 tokens, at three bytes each.
const STRETCH_BYTES: usize = 300_000;
const STRETCHES: usize = 50;
/// The last compactions are the ones that count.
const MEASURED: usize = 5;
const QUERIES: [&str; 4] = [
    "keep_alive",
    "daemon/src/store/writer.rs",
    "数据库迁移",
    "why does the ledger refuse a call when the ceiling of the project is reached, and which test of the store shows it",
];

fn sources(folder: &Path, found: &mut Vec<PathBuf>) {
    for path in folder.read_dir().expect("a readable folder").flatten().map(|entry| entry.path()) {
        match path.extension() {
            None if path.is_dir() => sources(&path, found),
            Some(kind) if kind == "rs" => found.push(path),
            _ => {}
        }
    }
}

/// The messages of one step, each with who wrote it.
fn step(number: usize, round: usize, path: &Path) -> Vec<(&'static str, Value)> {
    let text = fs::read_to_string(path).expect("a source file").replace("fn ", &format!("fn round{round}_"));
    let edit = json!({"file_path": path, "old_string": text.lines().next(), "new_string": text.lines().take(12).collect::<String>()});
    let test = json!({"command": format!("cargo test step_{number} 2>&1 | tail")});
    let calls = [("Read", json!({"file_path": path}), &*text), ("Edit", edit, "Updated."), ("Bash", test, "3 passed")];
    let mut messages = vec![("user", json!(format!("Tidy step {number}. It should keep its tests.")))];
    for (tool, input, result) in calls {
        let id = format!("{tool}{number}");
        messages.push(("assistant", json!([{"type": "tool_use", "id": id, "name": tool, "input": input}])));
        messages.push(("user", json!([{"type": "tool_result", "tool_use_id": id, "content": result}])));
    }
    messages.push(("assistant", json!("It is tidy now.")));
    messages
}

async fn notes(sandbox: &Sandbox, transcript: &Path) -> Duration {
    let (agent_session, transcript) = (Some("long".to_owned()), Some(transcript.display().to_string()));
    let agent = Some(AgentName { scope: sandbox.scope(), agent_session, transcript, ..AgentName::default() });
    let (mut client, start) = (CompactionsClient::new(sandbox.channel().await), Instant::now());
    let notes = client.get_handover(GetHandoverRequest { agent }).await.expect("notes").into_inner().anchor;
    assert!(notes.contains("Tidy step 0."));
    start.elapsed()
}

async fn query(sandbox: &Sandbox, query: &str) -> Duration {
    let (agent_session, query) = (Some("long".to_owned()), query.to_owned());
    let request = RecallRequest { scope: sandbox.scope(), agent_session, query, ..RecallRequest::default() };
    let (mut client, start) = (MaskingClient::new(sandbox.channel().await), Instant::now());
    assert!(client.recall(request).await.expect("a reply").into_inner().excerpts > Some(0));
    start.elapsed()
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

#[tokio::main]
async fn main() -> ExitCode {
    let (sandbox, mut files) = (sandbox!(), Vec::new());
    ["crates", "daemon", "cli"]
        .iter()
        .for_each(|folder| sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &mut files));
    files.sort();
    let path = sandbox.root().join("long.jsonl");
    let mut transcript = BufWriter::new(File::create(&path).expect("a new file"));
    let mut steps = (0..).flat_map(|number| step(number, number / files.len(), &files[number % files.len()]));
    sandbox.ok(&["status"]);

    let (mut noted, mut asked) = (Vec::new(), QUERIES.map(|_| Vec::new()));
    for stretch in 1..=STRETCHES {
        let mut bytes = 0;
        while let Some((kind, content)) = (bytes < STRETCH_BYTES).then(|| steps.next()).flatten() {
            bytes += content.to_string().len();
            writeln!(transcript, "{}", json!({"type": kind, "message": {"content": content}})).expect("room");
        }
        writeln!(transcript, "{}", json!({"type": "system", "subtype": "compact_boundary"}))
            .and_then(|()| transcript.flush())
            .expect("room");
        if stretch + MEASURED >= STRETCHES {
            noted.push(notes(&sandbox, &path).await);
            // This one waits for the index, as no agent's does: its next call to the model comes first.
            query(&sandbox, QUERIES[0]).await;
            for (times, words) in asked.iter_mut().zip(QUERIES) {
                times.push(query(&sandbox, words).await);
            }
        }
    }
    let (noted, asked) = (median(noted.split_off(1)), asked.map(median).into_iter().max().unwrap_or_default());
    println!("notes {noted:.1?} (at most {NOTES_TARGET:?}); slowest query {asked:.1?} (at most {QUERY_TARGET:?})");

    let restart = || ["stop", "status"].map(|command| sandbox.ok(&[command]));
    restart();
    print!("first after a restart: notes {:.1?}; ", notes(&sandbox, &path).await);
    restart();
    println!("query {:.1?}", query(&sandbox, QUERIES[0]).await);
    if noted <= NOTES_TARGET && asked <= QUERY_TARGET { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
