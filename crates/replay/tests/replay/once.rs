//! Each call counts once, at what it cost, wherever it is recorded and in whatever order the files come.

use forge_models::Usd;
use forge_replay::Summary;
use serde_json::{Value, json};

use crate::{
    buckets,
    claude::{SONNET, Session},
    codex::Rollout,
    jsonl, pi, replay, time,
};

/// Each conversation's session, whether it is a sub-agent's, and its calls, which must not depend on the order.
fn in_both_orders(one: &[Value], other: &[Value]) -> (Summary, Vec<(String, bool, u64)>) {
    let [(summary, found), (reversed, found_reversed)] = [[one, other], [other, one]].map(|files| {
        let summary = replay(&files.map(jsonl).each_ref().map(String::as_str));
        let each = summary.conversations.iter();
        let mut found: Vec<_> =
            each.map(|it| (it.thread.session.clone(), it.thread.subagent, it.totals.calls)).collect();
        found.sort();
        (summary, found)
    });
    assert_eq!((summary.totals.usage, summary.totals.cost()), (reversed.totals.usage, reversed.totals.cost()));
    assert_eq!(found, found_reversed);
    (summary, found)
}

fn micros(cost: Option<Usd>) -> i64 {
    cost.unwrap().nanos() / 1000
}

/// One reply with this usage.
fn replied(model: &'static str, usage: Value) -> Summary {
    let mut session = Session::new(model);
    session.reply(json!({"type": "text", "text": "Done."}))["message"]["usage"] = usage;
    replay(&[&session.text()])
}

#[test]
fn what_a_codex_fork_or_subagent_inherits_is_not_its_own() {
    let mut parent = Rollout::new();
    (0..3).for_each(|_| parent.step("shell", false));
    let subagent = json!({"id": "two", "source": {"subagent": {"thread_spawn": {}}}});
    for (header, is_subagent) in [(json!({"id": "two", "forked_from_id": "one"}), false), (subagent, true)] {
        let mut child = parent.fork(header, |line| !is_subagent || line["type"] != "response_item");
        child.step("shell", false);
        let (summary, found) = in_both_orders(&parent.lines, &child.lines);
        assert_eq!(found, [("one".into(), false, 3), ("two".into(), is_subagent, 1)]);
        assert_eq!((summary.repeated_replies, replay(&[&jsonl(&child.lines)]).totals.calls), (3, 1));
    }
}

#[test]
fn two_codex_sessions_that_went_alike_both_count_and_a_second_copy_of_one_does_not() {
    let mut one = Rollout::new();
    one.step("shell", false);
    assert_eq!(in_both_orders(&one.lines, &one.lines).0.totals.calls, 1);
    let mut other = one.clone();
    other.lines[0]["payload"]["id"] = json!("two");
    assert_eq!(in_both_orders(&one.lines, &other.lines).0.totals.calls, 2);
}

#[test]
fn a_codex_call_with_a_record_counts_once_and_so_does_a_compaction_with_nothing_else() {
    let record = |usage: &Value| json!({"type": "token_usage_record", "payload": {"thread_id": "one", "usage": usage}});
    for before_its_event in [true, false] {
        let mut rollout = Rollout::new();
        rollout.step("shell", true);
        let last = rollout.lines.len() - 1;
        let usage = rollout.lines[last]["payload"]["info"]["last_token_usage"].clone();
        rollout.lines.insert(if before_its_event { last - 1 } else { last + 1 }, record(&usage));
        rollout.lines.push(record(&json!({"input_tokens": 4000, "cached_input_tokens": 3000, "output_tokens": 700})));
        let summary = replay(&[&jsonl(&rollout.lines)]);
        assert_eq!((summary.totals.calls, buckets(summary.totals.usage)), (2, [4000, 3000, 0, 0, 750]));
        assert_eq!(micros(Some(summary.breakdown.beside)), 1000 * 2 + 3000 / 10 + 700 * 10);
    }
}

#[test]
fn codex_pays_for_its_tier_and_its_searches() {
    let mut rollout = Rollout::new();
    let settings = json!({"model": "gpt-6.2-sol", "service_tier": "priority"});
    rollout.line("event_msg", json!({"type": "thread_settings_applied", "thread_settings": settings}));
    for action in ["search", "open_page"] {
        rollout.line("response_item", json!({"type": "web_search_call", "action": {"type": action}}));
    }
    rollout.step("shell", false);
    assert_eq!(micros(replay(&[&jsonl(&rollout.lines)]).totals.cost()), 2 * (3000 * 2 + 50 * 10) + 10_000);
}

#[test]
fn a_call_costs_what_it_did_on_its_day() {
    let on = |day: &str| {
        let mut rollout = Rollout::new();
        rollout.line("turn_context", json!({"model": "gpt-5.6-luna"}));
        rollout.step("shell", false);
        rollout.lines.iter_mut().for_each(|line| line["timestamp"] = json!(format!("{day}T12:00:00Z")));
        micros(replay(&[&jsonl(&rollout.lines)]).totals.cost())
    };
    assert_eq!([on("2026-07-20"), on("2026-08-10")], [3000 + 50 * 6, 600 + 60]);
}

#[test]
fn each_agents_effort_and_login_are_read_where_it_records_them() {
    let (mut claude, mut codex, mut pi) = (Session::new(SONNET), Rollout::new(), pi::session(&["read"]));
    claude.reply(json!({"type": "text", "text": "Done."}))["effort"] = json!("max");
    codex.line("turn_context", json!({"effort": "xhigh"}));
    codex.line("event_msg", json!({"type": "token_count", "rate_limits": {"plan_type": "team"}}));
    codex.step("shell", false);
    pi.insert(1, json!({"type": "thinking_level_change", "thinkingLevel": "off"}));
    let Summary { above_cap, logins, .. } = replay(&[&claude.text(), &jsonl(&codex.lines), &jsonl(&pi)]);
    assert_eq!((above_cap.of_calls, above_cap.totals.calls), (3, 2));
    assert_eq!((logins.key, logins.subscription, logins.unknown), (1, 1, 1));
}

#[test]
fn fast_mode_and_a_providers_own_figure_set_the_cost() {
    let cost = |usage| micros(replied("claude-opus-5", usage).totals.cost());
    assert_eq!(cost(json!({"input_tokens": 1000, "output_tokens": 100, "speed": "fast"})), 2 * (5000 + 2500));
    assert_eq!(cost(json!({"input_tokens": 1000, "output_tokens": 100, "cost": 0.25})), 250_000);
}

#[test]
fn an_advisor_and_a_compaction_within_a_reply_are_billed_at_their_own_models() {
    let iterations = json!([
        {"type": "compaction", "input_tokens": 9000, "output_tokens": 200},
        {"type": "advisor_message", "model": "claude-opus-4-8", "input_tokens": 2000, "output_tokens": 400},
        {"type": "message", "input_tokens": 1000, "output_tokens": 100},
    ]);
    let summary = replied(SONNET, json!({"input_tokens": 1000, "output_tokens": 100, "iterations": iterations}));
    assert_eq!((summary.totals.calls, buckets(summary.totals.usage)), (1, [12_000, 0, 0, 0, 700]));
    let costs = [SONNET, "claude-opus-4-8"].map(|model| micros(summary.models[model].cost()));
    assert_eq!(costs, [10_000 * 3 + 300 * 15, 2000 * 5 + 400 * 25]);
    assert_eq!(Some(summary.breakdown.total()), summary.totals.cost());
}

#[test]
fn an_echo_of_a_subagent_counts_only_without_its_own_file() {
    let mut agent = Session::new("claude-haiku-4-5");
    agent.reads(0..2);
    let mut parent = Session::new(SONNET);
    for line in &mut agent.lines {
        (line["isSidechain"], line["agentId"]) = (json!(true), json!("a"));
        let mut echo = json!({"type": line["type"], "timestamp": line["timestamp"], "message": line["message"]});
        // An echo is written before the reply's output has been counted.
        echo["message"]["usage"]["output_tokens"] = json!(1);
        parent.line(json!({"type": "progress", "data": {"type": "agent_progress", "agentId": "a", "message": echo}}));
    }
    parent.clock = 60;
    parent.chat(1);
    let (summary, found) = in_both_orders(&parent.lines, &agent.lines);
    assert_eq!((summary.totals.usage.output.0, found), (120, vec![("s1".into(), false, 1), ("s1".into(), true, 2)]));
    assert_eq!(replay(&[&parent.text()]).totals.calls, 3);
}

#[test]
fn a_branch_leaves_the_replies_that_it_copied_to_their_session() {
    let mut session = Session::new(SONNET);
    session.chat(2);
    let mut branch = session.clone();
    branch.lines.iter_mut().for_each(|line| line["forkedFrom"] = json!({"sessionId": "s1"}));
    branch.chat(1);
    branch.lines.iter_mut().for_each(|line| line["sessionId"] = json!("s2"));
    assert_eq!(in_both_orders(&session.lines, &branch.lines).1, [("s1".into(), false, 2), ("s2".into(), false, 1)]);
    let sizes = replay(&[&branch.text()]).conversations.remove(0).sizes;
    assert!(sizes.len() == 3 && sizes.is_sorted_by_key(|size| size.direct));
}

#[test]
fn an_endpoint_that_reuses_one_id_still_has_each_reply_counted() {
    let session = |start| {
        let mut session = Session { clock: start, ..Session::new(SONNET) };
        session.reads(0..3);
        session.chat(2);
        let replies = session.lines.iter_mut().filter(|line| line["type"] == "assistant");
        replies.for_each(|line| line["message"]["id"] = json!("chatcmpl"));
        session.lines
    };
    let calls = |one: &[Value], other: &[Value]| replay(&[&jsonl(one), &jsonl(other)]).totals.calls;
    assert_eq!([calls(&session(0), &session(0)), calls(&session(0), &session(900))], [5, 10]);

    let mut lines = pi::session(&["read"; 3]);
    lines.iter_mut().skip(1).for_each(|line| line["message"]["responseId"] = json!("chatcmpl"));
    assert_eq!(calls(&lines, &lines), 3);
}

#[test]
fn claude_codes_notes_on_its_requests_are_neither_damage_nor_calls() {
    let mut session = Session::new(SONNET);
    let sent = json!({"role": "assistant", "content": "Yes."});
    session.lines.push(json!({"type": "api-request-blob", "hash": "h", "message": sent}));
    session.lines.push(json!({"type": "api-request", "id": "r", "tail": ["h"], "params": {"model": SONNET}}));
    session.chat(1);
    assert_eq!(replay(&[&session.text()]).totals.calls, 1);
}

#[test]
fn pi_pays_for_its_summaries_at_the_model_of_their_branch() {
    let mut lines = pi::session(&["read"]);
    let usage = json!({"input": 1000, "output": 100});
    lines.push(json!({"type": "model_change", "modelId": "claude-haiku-4-5"}));
    for (n, kind) in ["compaction", "branch_summary"].into_iter().enumerate() {
        let id = format!("e{n}");
        lines.push(json!({"type": kind, "id": id, "timestamp": time(60), "summary": "So far", "usage": usage}));
    }
    let (summary, _) = in_both_orders(&lines, &lines);
    assert_eq!((summary.totals.calls, micros(summary.models["claude-haiku-4-5"].cost())), (3, 2 * (1000 + 500)));
}
