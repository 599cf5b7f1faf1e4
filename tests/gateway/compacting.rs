//! Choosing when Claude Code compacts, through `forgectl run` and the hook.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use forge_testkit::{Output, eventually};
use serde_json::{Value, json};

use crate::mock::caching_provider;
use crate::pauses::KEY;
use crate::{Rig, talk};

const SESSION: (&str, &str) = ("x-claude-code-session-id", "s1");
/// Prints its URL and its settings, and stays until its input ends.
const CLAUDE: &str = r#"#!/bin/sh
echo "$ANTHROPIC_BASE_URL"
previous=; for arg; do [ "$previous" = --settings ] && cat "$arg"; previous=$arg; done; echo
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
    /// Later calls go to the agent's URL. Returns the agent and its settings.
    fn launch(&mut self, flags: &[&str], own: &[&str]) -> (Child, Value) {
        let claude = self.forge.project().join("claude").display().to_string();
        let mut run =
            self.forge.command(&[&["run", "--anthropic", &self.mock.url], flags, &["--", &claude], own].concat());
        let mut child = run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        self.url = lines.next().unwrap();
        let settings = serde_json::from_str(&lines.next().unwrap()).unwrap_or_default();
        (child, settings)
    }

    fn hook(&self, mut event: Value) -> Output {
        event["session_id"] = json!(SESSION.1);
        self.forge.feed(&["hook", "compaction", "--choose"], event.to_string().as_bytes())
    }

    /// With a transcript whose last reply had this model and size.
    fn asks(&self, trigger: &str, last: Option<(&str, u64)>) -> Output {
        let line = |(model, tokens)| json!({"message": {"model": model, "usage": {"cache_read_input_tokens": tokens}}});
        self.forge
            .write("s1.jsonl", format!("{}\n{{\"type\":\"user\"}}\n{{\"half", last.map(line).unwrap_or_default()));
        let path = self.forge.project().join("s1.jsonl");
        self.hook(json!({"hook_event_name": "PreCompact", "trigger": trigger, "transcript_path": path}))
    }

    fn work(&self, turns: usize) -> u64 {
        self.send_at(turns as u64, &talk::messages("a", turns), &[KEY, SESSION]);
        let usage = &self.last_call()["usage"];
        ["input", "cache_read", "cache_write"].iter().map(|bucket| usage[bucket].as_u64().unwrap()).sum()
    }
}

fn end(agent: Child) -> String {
    String::from_utf8(agent.wait_with_output().unwrap().stderr).unwrap()
}

#[test]
fn it_is_postponed_until_it_pays_and_then_nothing_is_lost() {
    let mut rig = rig();
    let (agent, _) = rig.launch(&[], &[]);
    let allowed = (0..120).step_by(2).map(|turns| (turns, rig.work(turns))).find(|(_, size)| {
        let asked = rig.asks("auto", Some((talk::SONNET, *size)));
        assert!(asked.code == Some(2) || asked.stdout.contains("open errors"), "{}", asked.stderr);
        asked.code == Some(0)
    });
    let (turns, size) = allowed.unwrap();
    assert!((100_000..200_000).contains(&size), "{size}");

    rig.send_at(200, &talk::messages("a", turns + 1), &[KEY, SESSION, ("x-claude-code-request-class", "compaction")]);
    let summary = rig.last_call();
    assert_eq!(summary["saved_by"]["compaction_usd"], -summary["cost_usd"].as_f64().unwrap());
    assert_eq!(rig.forge.ok(&["recall", "/repo/a/0.txt"]), talk::file("a", 0));
    let anchor = rig.hook(json!({"hook_event_name": "SessionStart", "source": "compact"})).ok();
    assert!(anchor.contains("<user>\nLook into a.\n</user>") && anchor.contains("recall"), "{anchor}");

    for turns in 1..3 {
        rig.send_at(201, &talk::messages("the summary", turns), &[KEY, SESSION]);
    }
    assert!(rig.last_call()["saved_by"]["compaction_usd"].as_f64().unwrap() > 0.0);
    assert_eq!(rig.asks("auto", None).code, Some(2));
    assert_eq!(rig.asks("manual", None).code, Some(0));
    end(agent);
}

#[test]
fn a_resumed_session_is_weighed_before_its_first_call() {
    let mut rig = rig();
    let (agent, _) = rig.launch(&[], &[]);
    let size = rig.work(80);
    assert!(size > 100_000, "{size}");
    end(agent);
    rig.forge.ok(&["stop"]);
    let (agent, _) = rig.launch(&[], &[]);
    let unknown = rig.asks("auto", Some(("claude-opus-5-6", size / 2)));
    assert!(unknown.code == Some(2) && unknown.stderr.contains("not seen"), "it went on without Forge");
    assert!(!rig.asks("auto", Some(("claude-opus-5-6", size))).stderr.contains("not seen"));
    end(agent);
}

#[test]
fn with_the_daemon_down_it_happens_near_the_limit_or_if_the_size_is_unknown() {
    let rig = rig();
    rig.forge.ok(&["stop"]);
    let compacts = |last| rig.asks("auto", last).code == Some(0);
    for (model, below, near) in [
        ("claude-opus-5-6", 800_000, 960_000),
        ("claude-opus-4-6", 120_000, 160_000),
        ("claude-opus-4-6", 400_000, 960_000),
        ("claude-sonnet-4-20250514", 120_000, 160_000),
        ("my-deployment-7", 120_000, 160_000),
    ] {
        assert!(!compacts(Some((model, below))) && compacts(Some((model, near))), "{model}");
    }
    assert!(compacts(None) && rig.forge.pid().is_none());

    let reply = |tokens| json!({"message": {"model": "claude-opus-5-6", "usage": {"input_tokens": tokens}}});
    let result = json!({"message": {"content": [{"type": "tool_result", "content": "word ".repeat(80_000)}]}});
    for lines in [[reply(800_000), result], [reply(960_000), talk::with(reply(5_000), "isSidechain", true)]] {
        rig.forge.write("s1.jsonl", format!("{}\n{}\n", lines[0], lines[1]));
        let path = rig.forge.project().join("s1.jsonl");
        assert_eq!(rig.hook(json!({"hook_event_name": "PreCompact", "transcript_path": path})).code, Some(0));
    }
}

#[test]
fn the_window_is_lowered_only_where_forge_may_choose_and_the_user_is_told_once() {
    let mut rig = rig();
    let mut launch = |flags, own| {
        let (agent, settings) = rig.launch(flags, own);
        (settings["autoCompactWindow"].as_u64(), end(agent).contains("compact_by_price"))
    };
    assert_eq!(launch(&["--observe"], &[]), (None, false));
    assert_eq!(launch(&[], &["--autocompact=300k"]), (None, false));
    assert_eq!(launch(&[], &[r#"--settings={"disableAllHooks":true}"#]), (None, false));
    assert_eq!(launch(&[], &[]), (Some(150_000), true));
    assert_eq!(launch(&[], &[]), (Some(150_000), false));
    rig.forge.preferences("token_profile: quality");
    eventually("the profile", || rig.forge.json(&["status"])["token_profile"] == "quality");
    let (agent, settings) = rig.launch(&[], &[]);
    assert!(settings["autoCompactWindow"].is_null() && !end(agent).contains("compact"));
}

#[test]
fn keep_alives_stop_when_the_agent_exits() {
    let mut rig = rig();
    let (agent, _) = rig.launch(&[], &[]);
    let size = rig.work(5);
    assert_eq!(rig.wait_until(300, &[SESSION]), 1);
    end(agent);
    eventually("the daemon to notice", || rig.asks("auto", Some((talk::SONNET, size))).stderr.contains("not seen"));
    assert_eq!(rig.wait_until(3600, &[SESSION]), 0);
}
