//! An agent's notes and recall, from its transcript and through the daemon.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use forge_api::v1::compactions_client::CompactionsClient;
use forge_api::v1::{AgentName, GetHandoverRequest};
use forge_testkit::{Output, Sandbox, eventually, sandbox};
use serde_json::json;

/// Adds a prompt and one reading of `.env` to a session's transcript.
fn work(sandbox: &Sandbox, session: &str, prompt: &str, content: &str) -> PathBuf {
    let call = json!({"type": "tool_use", "id": prompt, "name": "Read", "input": {"file_path": "/shop/.env"}});
    let result = json!({"type": "tool_result", "tool_use_id": prompt, "content": content});
    let path = sandbox.root().join(format!("{session}.jsonl"));
    let mut file = File::options().create(true).append(true).open(&path).unwrap();
    for (kind, content) in [("user", json!(prompt)), ("assistant", json!([call])), ("user", json!([result]))] {
        writeln!(file, "{}", json!({"type": kind, "message": {"content": content}})).unwrap();
    }
    path
}

async fn notes(sandbox: &Sandbox, session: &str, parent: Option<&str>) -> String {
    sandbox.ok(&["status"]);
    let agent = Some(AgentName {
        scope: sandbox.scope(),
        agent_session: Some(session.into()),
        transcript: Some(sandbox.root().join(format!("{session}.jsonl")).display().to_string()),
        parent: parent.map(Into::into),
        ..AgentName::default()
    });
    let mut client = CompactionsClient::new(sandbox.channel().await);
    client.get_handover(GetHandoverRequest { agent }).await.unwrap().into_inner().anchor
}

/// As Claude Code's shell runs it.
fn recall(sandbox: &Sandbox, session: &str, args: &[&str]) -> Output {
    Output::of(sandbox.command(&[&["recall"], args].concat()).env("CLAUDE_CODE_SESSION_ID", session), b"")
}

fn holds(sandbox: &Sandbox, words: &str) -> bool {
    sandbox.program("grep").args(["-rq", words]).arg(sandbox.forge_home()).status().unwrap().success()
}

#[tokio::test(flavor = "multi_thread")]
async fn notes_follow_a_growing_transcript_through_a_crash_and_copy_none_of_its_results() {
    let sandbox = sandbox!();
    let path = work(&sandbox, "s1", "Never push.", "a quiet zebra");
    assert!(notes(&sandbox, "s1", None).await.contains("Never push."));
    work(&sandbox, "s1", "Use tabs.", "a quiet yak");
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() - 9]).unwrap();
    assert_eq!(recall(&sandbox, "s1", &[".env"]).ok(), "a quiet zebra");
    fs::write(&path, &whole).unwrap();
    assert_eq!(recall(&sandbox, "s1", &[".env"]).ok(), "a quiet yak");

    sandbox.kill();
    assert!(recall(&sandbox, "s1", &["--query", "zebra"]).ok().contains("a quiet zebra"));
    let second = notes(&sandbox, "s1", None).await;
    assert!(second.contains("Never push.") && second.contains("Use tabs.") && !holds(&sandbox, "quiet"));

    fs::remove_file(&path).unwrap();
    for prompt in ["One.", "Two.", "Three."] {
        work(&sandbox, "s1", prompt, "a loud gnu");
    }
    let rewritten = notes(&sandbox, "s1", None).await;
    assert!(rewritten.contains("One.") && !rewritten.contains("Never push."));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_reaches_its_own_conversation_and_its_ancestors_and_a_person_the_project() {
    let sandbox = sandbox!();
    for (session, content) in [("first", "zebra one"), ("other", "zebra two")] {
        work(&sandbox, session, &format!("Never stop {session}."), content);
        notes(&sandbox, session, None).await;
    }
    work(&sandbox, "fork", "Go on from there.", "yak");
    notes(&sandbox, "fork", Some("first")).await;
    work(&sandbox, "first", "Drop it all.", "zebra three");
    let inherited = notes(&sandbox, "fork", Some("first")).await;
    assert!(inherited.contains("Never stop first.") && !inherited.contains("Drop it all."), "{inherited}");

    let found = |reply: String| ["one", "two", "three"].map(|number| reply.contains(&format!("zebra {number}")));
    assert_eq!(found(recall(&sandbox, "fork", &["-q", "zebra"]).ok()), [true, false, false]);
    assert_eq!(found(recall(&sandbox, "stranger", &["-q", "zebra"]).ok()), [false; 3]);
    assert_eq!(found(sandbox.ok(&["recall", "--query", "zebra"])), [true; 3]);
    assert!(recall(&sandbox, "stranger", &[".env"]).failure().contains("this conversation has no stored result"));

    let elsewhere = sandbox.user_home().display().to_string();
    assert_eq!(recall(&sandbox, "other", &["-C", &elsewhere, ".env"]).ok(), "zebra two");
    let reference = recall(&sandbox, "other", &["-q", "zebra"]).ok().split_once("<quote ").unwrap().1[..16].to_owned();
    assert_eq!(recall(&sandbox, "stranger", &[&reference]).ok(), "zebra two");
    recall(&sandbox, "stranger", &["-C", &elsewhere, &reference]).failure();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fork_that_names_no_parent_is_traced_by_its_first_compaction() {
    let sandbox = sandbox!();
    let compact = |session: &str, id: &str| {
        let mut file =
            File::options().create(true).append(true).open(sandbox.root().join(format!("{session}.jsonl"))).unwrap();
        writeln!(file, "{}", json!({"type": "system", "subtype": "compact_boundary", "uuid": id})).unwrap();
    };
    work(&sandbox, "first", "Never push.", "zebra");
    ["first", "second", "sibling"].iter().for_each(|session| compact(session, "one"));
    work(&sandbox, "first", "Drop the table.", "yak");
    work(&sandbox, "sibling", "Drop the index.", "yak");
    work(&sandbox, "second", "Use tabs.", "gnu");
    ["second", "third"].iter().for_each(|session| compact(session, "two"));
    work(&sandbox, "third", "Fix the cart.", "emu");

    let notes = notes(&sandbox, "third", None).await;
    assert!(notes.contains("Never push.") && notes.contains("Use tabs.") && !notes.contains("Drop"), "{notes}");
    assert!(recall(&sandbox, "third", &["-q", "zebra"]).ok().contains("zebra"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_purge_takes_the_notes_and_the_index_and_leaves_the_transcript() {
    let sandbox = sandbox!();
    let path = work(&sandbox, "s1", "Never push.", "zebra");
    notes(&sandbox, "s1", None).await;
    assert!(holds(&sandbox, "Never push."));
    sandbox.ok(&["purge"]);
    assert!(!holds(&sandbox, "Never push.") && path.exists());
    assert!(recall(&sandbox, "s1", &["--query", "zebra"]).ok().starts_with("Nothing matches"));
}

#[tokio::test(flavor = "multi_thread")]
async fn notes_are_given_when_they_cannot_be_stored() {
    let sandbox = sandbox!();
    sandbox.write(sandbox.forge_home().join("conversations"), "A file is in the folder's place.");
    work(&sandbox, "s1", "Never push.", "zebra");
    assert!(notes(&sandbox, "s1", None).await.contains("Never push."));
    assert_eq!(recall(&sandbox, "s1", &[".env"]).ok(), "zebra");
}

#[tokio::test(flavor = "multi_thread")]
async fn notes_and_each_title_expire_by_their_own_age() {
    let sandbox = sandbox!();
    work(&sandbox, "s1", "Never push.", "zebra");
    notes(&sandbox, "s1", None).await;
    sandbox.ok(&["stop"]);
    let project = fs::read_dir(sandbox.forge_home().join("conversations")).unwrap().next().unwrap().unwrap().path();
    for file in fs::read_dir(project).unwrap() {
        File::open(file.unwrap().path())
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_hours(24 * 31))
            .unwrap();
    }
    let titles = "\n[\"a\",\"An old title\",\"2020-01-01T00:00:00Z\"]\n[\"b\",\"An undated title\"]";
    sandbox.write(sandbox.forge_home().join("titles/shop/current.jsonl"), titles);

    sandbox.ok(&["status"]);
    eventually("the old texts are gone", || !holds(&sandbox, "Never push.") && !holds(&sandbox, "An old title"));
    assert!(holds(&sandbox, "An undated title"));
}
