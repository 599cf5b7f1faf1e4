//! Choosing when Claude Code compacts, through `forgectl run` and its plugin.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use forge_testkit::eventually;
use serde_json::{Value, json};

use crate::mock::caching_provider;
use crate::pauses::KEY;
use crate::{Rig, talk};

const SESSION: (&str, &str) = ("x-claude-code-session-id", "s1");
/// Prints its URL and its session, and stays until its input ends.
const CLAUDE: &str = r#"#!/bin/sh
echo "$ANTHROPIC_BASE_URL"
echo "$FORGE_SESSION"
cat > /dev/null
"#;

fn rig() -> Rig {
    let provider = caching_provider();
    let rig = Rig::with(
        move |request, out| if request.body.is_empty() { out.whole(200, "", "") } else { provider(request, out) },
    );
    rig.forge.write("script", CLAUDE).preferences("context_management: {observation_masking: false}");
    // Copied by another process: a file that this one has open for writing may be busy when it is run.
    assert!(rig.forge.program("install").args(["script", "claude"]).status().unwrap().success());
    eventually("the preferences", || {
        rig.forge.ok(&["prefs"]).lines().any(|line| line.contains("observation_masking") && line.contains("false"))
    });
    rig
}

impl Rig {
    /// Later calls go to the agent's URL. Returns the agent and its session's name.
    fn launch(&mut self) -> (Child, String) {
        let claude = self.forge.project().join("claude").display().to_string();
        let mut run = self.forge.command(&["run", "--anthropic", &self.mock.url, "--", &claude]);
        let mut child = run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        self.url = lines.next().unwrap();
        let session = lines.next().unwrap();
        (child, session)
    }

    /// As the plugin does.
    fn report(&self, session: &str, mut events: Value) -> Value {
        (events["agent"], events["agent_session"]) = (json!("claude"), json!(SESSION.1));
        (events["gateway"], events["can"]) = (json!(true), json!({"compact": true, "compact_in_turn": true}));
        self.forge.feed(&["--session", session, "hook", "plugin"], events.to_string().as_bytes()).json()
    }

    fn work(&self, turns: usize) -> u64 {
        self.send_at(turns as u64, &talk::messages("a", turns), &[KEY, SESSION]);
        let usage = &self.last_call()["usage"];
        ["input", "cache_read", "cache_write"].iter().map(|bucket| usage[bucket].as_u64().unwrap()).sum()
    }
}

#[test]
fn it_is_ordered_when_it_pays_and_then_nothing_is_lost() {
    let mut rig = rig();
    let (agent, session) = rig.launch();
    let is_due = || rig.report(&session, json!({"next": {}}))["compact"] == true;
    let (turns, size) = (0..200).step_by(2).map(|turns| (turns, rig.work(turns))).find(|_| is_due()).unwrap();
    assert!((100_000..250_000).contains(&size), "{size}");

    let orders = rig.report(&session, json!({"compacting": {}}));
    assert!(orders["instructions"].as_str().unwrap().contains("open errors"));
    rig.send_at(200, &talk::messages("a", turns + 1), &[KEY, SESSION, ("x-claude-code-request-class", "compaction")]);
    assert!(rig.last_call()["saved_by"]["compaction_usd"].as_f64().unwrap() < 0.0);
    assert_eq!(rig.forge.ok(&["recall", "/repo/a/0.txt"]), talk::file("a", 0));
    let notes = rig.report(&session, json!({"compacted": {}}))["notes"].to_string();
    assert!(notes.contains("Look into a.") && notes.contains("recall"), "{notes}");

    for turns in 1..3 {
        rig.send_at(201, &talk::messages("the summary", turns), &[KEY, SESSION]);
    }
    assert!(rig.last_call()["saved_by"]["compaction_usd"].as_f64().unwrap() > 0.0 && !is_due());
    agent.wait_with_output().unwrap();
}

#[test]
fn the_gateway_keeps_the_cache_warm_until_the_session_ends_or_is_switched_off() {
    for ending in [json!({"exited": true}), json!({"command": "off"})] {
        let mut rig = rig();
        let (agent, session) = rig.launch();
        rig.return_at(1000, &talk::messages("a", 20), &[KEY, SESSION]);
        rig.report(&session, json!({"next": {}}));
        assert_eq!(rig.wait_until(1300, &[SESSION]), 1);
        rig.report(&session, ending);
        assert_eq!(rig.wait_until(5000, &[SESSION]), 0);
        agent.wait_with_output().unwrap();
    }
}
