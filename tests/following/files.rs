//! Each agent's files as they come, grow, move and are copied.

use std::fs;

use forge_api::v1::ListFollowedRequest;
use forge_api::v1::following_client::FollowingClient;
use forge_testkit::talk::with;
use forge_testkit::{Output, eventually};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Rig, SONNET, jsonl, now};

#[test]
fn a_folder_that_appears_is_followed_unasked_and_so_is_one_that_is_made_again() {
    let rig = Rig::new("claude");
    let prompt = json!({"type": "user", "uuid": "u", "sessionId": "s", "cwd": rig.forge.project(), "message": {"content": "Tidy the cart"}});
    rig.write("p/s.jsonl", &[prompt]);
    // `status` reads no transcript.
    let spent = || rig.forge.json(&["status"])["budget"]["spent_usd"].clone();
    rig.append("p/s.jsonl", jsonl(&[rig.reply("s", "a", 1_000_000, 0)]));
    eventually("the first call", || spent() == 3.0);
    fs::remove_dir_all(rig.folder.parent().unwrap()).unwrap();
    rig.append("q/t/subagents/agent-1.jsonl", jsonl(&[rig.reply("t", "b", 2_000_000, 0)]));
    eventually("the second", || spent() == 9.0);
    let sessions = rig.report()["by_session"].take();
    assert_eq!((&sessions[1]["name"], &sessions[1]["title"]), (&json!("s"), &json!("Tidy the cart")));
}

#[test]
fn what_was_written_while_no_daemon_ran_is_booked_but_nothing_from_before_the_start_or_after_the_stop() {
    let rig = Rig::new("claude");
    rig.write(
        "s.jsonl",
        &[with(rig.reply("s", "old", 7, 7), "timestamp", "2026-01-01T00:00:00Z"), rig.reply("s", "a", 10, 1)],
    );
    rig.forge.kill();
    rig.append("s.jsonl", jsonl(&[rig.reply("s", "b", 20, 2)]));
    assert_eq!(rig.booked(), [2, 30, 3]);

    rig.append("s.jsonl", jsonl(&[rig.reply("s", "c", 40, 4)]));
    rig.start(None);
    rig.ask(async |channel| FollowingClient::new(channel).stop_following(rig.request(None)).await.unwrap());
    rig.write("s.jsonl", &[rig.reply("s", "d", 80, 8)]);
    assert_eq!(rig.booked(), [3, 70, 7]);
}

#[test]
fn only_whole_new_lines_are_read_and_damage_is_counted_once() {
    let rig = Rig::new("claude");
    let (first, second) = (jsonl(&[rig.reply("s", "a", 10, 1)]), jsonl(&[rig.reply("s", "b", 20, 2)]));
    let padding = jsonl(&[json!({"type": "mode", "sessionId": "s", "mode": "x".repeat(5000)})]);
    let path = rig.append("s.jsonl", [&first, "{damaged\n", &padding, &second[..50]].concat());
    rig.catch_up(&path);
    assert_eq!(rig.booked(), [1, 10, 1]);
    // Were the first line read again, it would now be another call.
    rig.forge.ok(&["stop"]);
    fs::write(&path, fs::read_to_string(&path).unwrap().replacen(r#""id":"a""#, r#""id":"z""#, 1) + &second[50..])
        .unwrap();
    assert_eq!(rig.booked(), [2, 30, 3]);
    let listed = rig.ask(async |channel| FollowingClient::new(channel).list_followed(ListFollowedRequest {}).await);
    assert_eq!(listed.unwrap().into_inner().places[0].damaged_lines, 1);
}

#[test]
fn a_copy_is_no_call_be_it_forked_resumed_rewritten_or_compressed() {
    let rig = Rig::new("claude");
    let lines = [rig.reply("s", "a", 10, 1), rig.reply("s", "b", 20, 2)];
    rig.write("s.jsonl", &lines);
    rig.forge.kill();
    let copy = |line: &Value| with(line.clone(), "sessionId", "fork");
    let of_elsewhere = with(rig.reply("fork", "x", 500, 50), "forkedFrom", json!({"sessionId": "gone"}));
    rig.write("fork.jsonl", &[of_elsewhere, copy(&lines[0]), copy(&lines[1]), rig.reply("fork", "c", 40, 4)]);
    assert_eq!(rig.booked(), [3, 70, 7]);

    fs::write(rig.folder.join("s.jsonl"), "").unwrap();
    rig.write("s.jsonl", &[lines[1].clone(), rig.reply("s", "d", 80, 8), rig.reply("s", "e", 100, 10)]);
    let packed = zstd::encode_all(jsonl(&[lines[0].clone(), rig.reply("s", "f", 200, 20)]).as_bytes(), 1).unwrap();
    rig.catch_up(&rig.append("old/s.jsonl.zst", packed));
    assert_eq!(rig.booked(), [6, 450, 45]);
}

#[test]
fn a_copy_of_a_call_that_has_been_forgotten_is_not_booked_either() {
    let rig = Rig::new("claude");
    let line = rig.reply("s", "a", 10, 1);
    rig.write("s.jsonl", std::slice::from_ref(&line));
    rig.forge.ok(&["stop"]);
    rig.append("s.jsonl", jsonl(&[rig.reply("s", "b", 20, 2)]));
    let mut later = rig.forge.command(&["report"]);
    if let Ok(found) = rig.forge.program("faketime").args(["-f", "+0", "printenv", "LD_PRELOAD"]).output() {
        later.env("LD_PRELOAD", String::from_utf8_lossy(&found.stdout).trim()).env("FAKETIME", "+20d");
        later.envs(["DONT_FAKE_MONOTONIC", "NO_FAKE_STAT", "FAKETIME_DISABLE_SHM"].map(|switch| (switch, "1")));
    }
    Output::of(&mut later, b"").ok();
    rig.write("fork.jsonl", &[with(line, "sessionId", "fork")]);
    assert_eq!(rig.booked(), [2, 30, 3]);
}

fn codex(kind: &str, payload: Value) -> Value {
    json!({"timestamp": now(), "type": kind, "payload": payload})
}

fn codex_call(rig: &Rig, input: u64, cached: u64) {
    let reply =
        codex("response_item", json!({"type": "function_call", "name": "exec", "call_id": "c", "arguments": "{}"}));
    let usage = json!({"input_tokens": input, "cached_input_tokens": cached, "output_tokens": 10});
    rig.write("r.jsonl", &[reply, codex("token_usage_record", json!({"thread_id": "t", "usage": usage}))]);
}

fn begin_codex(rig: &Rig) {
    let meta = codex("session_meta", json!({"id": "t", "cwd": rig.forge.project()}));
    rig.write("r.jsonl", &[meta, codex("turn_context", json!({"model": "gpt-6.2-sol"}))]);
}

#[test]
fn codexs_quota_comes_from_its_rollout_and_shows_that_a_plan_covered_the_call() {
    let rig = Rig::new("codex");
    begin_codex(&rig);
    codex_call(&rig, 100_000, 0);
    let window = json!({"used_percent": 42.0, "window_minutes": 300, "resets_at": Timestamp::now().as_second() + 900});
    let limits = json!({"limit_id": "codex", "primary": window, "plan_type": "plus"});
    rig.write("r.jsonl", &[codex("event_msg", json!({"type": "token_count", "info": null, "rate_limits": limits}))]);
    let (total, quota) = (rig.report()["total"].take(), rig.forge.json(&["quota"])["windows"][0].take());
    assert_eq!((&total["calls"], &total["subscription_usd"]), (&json!(1), &json!(0.2001)));
    assert_eq!((&quota["name"], &quota["used_share"]), (&json!("5h"), &json!(0.42)));
}

#[test]
fn a_compaction_at_forges_threshold_is_claimed_and_one_of_codexs_own_is_not() {
    for (threshold, is_claimed) in [(Some(120_000), true), (None, false)] {
        let rig = Rig::new("codex");
        rig.start(threshold);
        begin_codex(&rig);
        for (input, cached) in [(20_000, 0), (125_000, 20_000), (25_000, 20_000), (26_000, 25_000)] {
            codex_call(&rig, input, cached);
        }
        let calls = rig.forge.json(&["explain"])["calls"].take();
        assert_eq!(calls[0]["saved_usd"].as_f64().unwrap() > 0.0, is_claimed, "{calls}");
        assert_eq!(rig.report()["total"]["saved_usd"] != 0.0, is_claimed);
    }
}

#[test]
fn pis_sessions_and_opencodes_database_are_followed_too() {
    let rig = Rig::new("pi");
    let reply = |input: u64| {
        let message = json!({"role": "assistant", "model": SONNET, "usage": {"input": input, "output": 1}});
        json!({"type": "message", "timestamp": now(), "message": message})
    };
    rig.write("p.jsonl", &[json!({"type": "session", "id": "p", "cwd": rig.forge.project()}), reply(10)]);
    rig.write("p.jsonl", &[reply(20)]);
    assert_eq!(rig.booked(), [2, 30, 2]);

    let rig = Rig::new("opencode");
    let database = rusqlite::Connection::open(rig.append("opencode-stable.db", "")).unwrap();
    let schema = "PRAGMA journal_mode = WAL;
        CREATE TABLE session (id, parent_id, directory, time_created);
        CREATE TABLE message (id PRIMARY KEY, session_id, time_created, time_updated, data);
        CREATE TABLE part (id, message_id, data);";
    database.execute_batch(schema).unwrap();
    database.execute("INSERT INTO session VALUES ('s', NULL, ?1, 0)", [rig.forge.project().to_str()]).unwrap();
    let (began, time) = (Timestamp::now().as_millisecond(), || Timestamp::now().as_millisecond());
    for (id, input, booked) in [(1, 0, 0), (1, 10, 10), (2, 20, 30)] {
        let info = json!({"role": "assistant", "modelID": SONNET, "time": {"created": began + id}, "tokens": {"input": input}});
        let row = (id, began + id, time(), info.to_string());
        database.execute("REPLACE INTO message VALUES (?1, 's', ?2, ?3, ?4)", row).unwrap();
        eventually("the call", || rig.booked()[1] == booked);
    }
    assert_eq!(rig.booked(), [2, 30, 0]);
}
