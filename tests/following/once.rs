//! A call that the gateway or a plugin tells of, and a transcript too.

use forge_api::v1::plugins_client::PluginsClient;
use forge_api::v1::{EndedCall, PluginReport, TokenCounts};
use forge_testkit::mock::Mock;
use forge_testkit::talk::with;
use forge_testkit::{client, talk};
use serde_json::{Value, json};

use crate::{Rig, SONNET};

impl Rig {
    /// Claude Code's plugin reports a call.
    fn meter(&self, session: &str, input: u64, output: u64) {
        let tokens = Some(TokenCounts { input, output, ..TokenCounts::default() });
        let report = PluginReport {
            scope: self.forge.scope(),
            agent: "claude".into(),
            agent_session: session.into(),
            ended: vec![EndedCall { model: SONNET.into(), tokens, ..EndedCall::default() }],
            ..PluginReport::default()
        };
        self.ask(async |channel| PluginsClient::new(channel).exchange(report).await.unwrap());
    }

    /// A call of 100 tokens in and 5 out, whose reply has this id, passes the gateway in the session `named`.
    fn pass(&self, id: &str, headers: &[(&str, &str)]) {
        let usage = json!({"input_tokens": 100, "output_tokens": 5});
        let mock = Mock::answering(200, json!({"id": id, "model": SONNET, "usage": usage}));
        let url = self.forge.json(&["--session", "named", "gateway", "--anthropic", &mock.url])["url"].take();
        let mut reply = client::call(url.as_str().unwrap(), &talk::hello(), headers);
        assert_eq!((reply.status, reply.json()["id"].as_str()), (200, Some(id)));
    }
}

#[test]
fn the_fullest_account_wins_in_either_order_and_across_a_crash() {
    for (metered, read) in [(5, 5), (5, 90), (90, 5)] {
        for is_read_first in [true, false] {
            let rig = Rig::new("claude");
            for reads in [is_read_first, !is_read_first] {
                if reads {
                    rig.write("s.jsonl", &[rig.reply("s", "a", 100, read)])
                } else {
                    rig.meter("s", 100, metered)
                }
                if reads == is_read_first {
                    rig.forge.kill();
                }
            }
            assert_eq!(rig.booked(), [1, 100, metered.max(read)], "{metered} {read} {is_read_first}");
            let spent = rig.forge.json(&["budget"])["spent_usd"].as_f64().unwrap();
            assert!((spent - (300.0 + 15.0 * metered.max(read) as f64) / 1e6).abs() < 1e-9, "{spent}");
        }
    }
}

#[test]
fn a_surcharge_that_only_the_transcript_shows_is_added() {
    let rig = Rig::new("claude");
    rig.meter("s", 1_000_000, 0);
    let mut line = rig.reply("s", "a", 1_000_000, 0);
    line["message"]["usage"]["server_tool_use"] = json!({"web_search_requests": 100});
    rig.write("s.jsonl", &[line]);
    let total = rig.report()["total"].take();
    assert_eq!((&total["calls"], &total["cost_usd"]), (&json!(1), &json!(4.0)));
}

#[test]
fn a_reply_that_is_read_block_by_block_is_one_call() {
    let rig = Rig::new("claude");
    for output in [1, 1, 70] {
        rig.write("s.jsonl", &[rig.reply("s", "a", 100, output)]);
        assert_eq!(rig.booked(), [1, 100, output]);
    }
    let calls = rig.forge.json(&["explain"])["calls"].take();
    assert_eq!(calls[0]["cost_usd"], rig.report()["total"]["cost_usd"]);
    rig.meter("s", 100, 70);
    assert_eq!(rig.booked(), [1, 100, 70]);
}

#[test]
fn calls_that_look_alike_are_paired_one_to_one_and_only_within_their_session() {
    let rig = Rig::new("claude");
    let prompt = || json!({"type": "user", "uuid": crate::now(), "sessionId": "s", "cwd": rig.forge.project(), "message": {"content": "On"}});
    (0..2).for_each(|_| rig.meter("s", 100, 5));
    rig.meter("other", 100, 5);
    assert_eq!(rig.booked()[0], 3);
    for booked in [3, 3, 4] {
        rig.write("s.jsonl", &[prompt(), rig.reply("s", "reused", 100, 5)]);
        assert_eq!(rig.booked()[0], booked);
    }
}

#[test]
fn the_gateways_call_keeps_its_session_and_is_told_apart_by_a_distinctive_id() {
    let (rig, session) = (Rig::new("claude"), [("x-claude-code-session-id", "s")]);
    let [one, two, three] = ["A", "B", "C"].map(|letter| format!("msg_01{}", letter.repeat(22)));
    rig.write("s.jsonl", &[rig.reply("s", &one, 100, 1)]);
    rig.pass(&one, &session);
    let sessions = rig.report()["by_session"].take();
    assert_eq!((sessions.as_array().unwrap().len(), &sessions[0]["name"]), (1, &json!("named")), "{sessions}");

    rig.pass(&two, &session);
    rig.write("s.jsonl", &[rig.reply("s", &three, 100, 5)]);
    assert_eq!(rig.booked(), [3, 300, 15]);
    // A client that names no session is matched by the time.
    rig.pass("plain", &[]);
    rig.write("t.jsonl", &[rig.reply("t", "plain", 100, 5)]);
    assert_eq!(rig.booked(), [4, 400, 20]);
}

fn total(session: &str, began: i64, input: u64, output: u64) -> Value {
    let usage = json!({"claude-sonnet-4-6[1m]": {"inputTokens": input, "outputTokens": output}});
    json!({"type": "cost-state", "sessionId": session, "startTime": began, "modelUsage": usage})
}

#[test]
fn what_only_claude_codes_total_holds_is_booked_unless_another_has_it() {
    let (rig, began) = (Rig::new("claude"), jiff::Timestamp::now().as_millisecond());
    let first = rig.reply("s", "a", 100, 1);
    rig.forge.ok(&["stop"]);
    rig.append("s.jsonl", crate::jsonl(&[first.clone(), total("s", began, 1300, 13)]));
    rig.write("s/subagents/agent-1.jsonl", &[with(rig.reply("s", "b", 200, 2), "isSidechain", true)]);
    assert_eq!(rig.booked(), [3, 1300, 13]);
    rig.write("s.jsonl", &[total("s", began, 1300, 13), rig.reply("s", "c", 400, 4), total("s", began, 1700, 17)]);
    assert_eq!(rig.booked(), [4, 1700, 17]);

    rig.write(
        "fork.jsonl",
        &[with(first, "sessionId", "fork"), rig.reply("fork", "d", 10, 1), total("fork", began + 2, 1710, 18)],
    );
    rig.write("old.jsonl", &[rig.reply("old", "e", 10, 1), total("old", 0, 9000, 90)]);
    rig.meter("live", 10, 1);
    rig.write("live.jsonl", &[rig.reply("live", "f", 10, 1), total("live", began + 1, 9000, 90)]);
    rig.write("compacted.jsonl", &[rig.reply("compacted", "g", 10, 1), total("compacted", began, 1710, 18)]);
    assert_eq!(rig.booked(), [8, 1740, 21]);
}

#[test]
fn near_a_ceiling_a_hook_waits_for_the_reply_that_it_follows() {
    let rig = Rig::new("claude");
    rig.forge.preferences("budget_ceiling: 0.2");
    let (path, mut reply) = (rig.append("p/s.jsonl", ""), rig.reply("s", "msg_1", 100_000, 10));
    reply["message"]["content"] = json!([{"type": "tool_use", "id": "toolu_7", "name": "Read", "input": {}}]);
    let event = json!({
        "hook_event_name": "PostToolBatch", "session_id": "s", "cwd": rig.forge.project(), "transcript_path": path,
        "tool_calls": [{"tool_use_id": "toolu_7"}],
    });
    let answer = std::thread::scope(|scope| {
        let hook =
            scope.spawn(|| rig.forge.feed(&["hook", "event", "--agent", "claude"], event.to_string().as_bytes()));
        std::thread::sleep(std::time::Duration::from_millis(100));
        rig.append("p/s.jsonl", crate::jsonl(&[reply]));
        hook.join().unwrap().json()
    });
    assert_eq!(answer["continue"], false, "{answer}");
}
