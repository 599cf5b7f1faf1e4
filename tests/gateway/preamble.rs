//! What `inspect` says of the tools and instructions that begin every call.

use forge_testkit::{mock, talk};
use serde_json::{Value, json};

use crate::{Rig, assert_usd};

/// A conversation with two MCP servers and an instruction file, in which `tool` is called.
fn calling(tool: &str) -> Value {
    let mut request = talk::from_turns(tool, [talk::tool_turn("a", tool, json!({}), "Done.")].into_iter());
    let define = |name| json!({"name": name, "description": "Looks a thing up. ".repeat(20), "input_schema": {}});
    request["tools"] =
        ["Read", "mcp__shop__orders", "mcp__shop__stock", "mcp__mail__send", "mcp__forge__recall"].map(define).into();
    talk::with(request, "system", "Be brief.\nContents of /repo/CLAUDE.md (checked in):\nKeep each change small.")
}

fn part<'a>(parts: &'a Value, name: &str) -> &'a Value {
    parts.as_array().unwrap().iter().find(|part| part["name"] == name).unwrap_or_else(|| panic!("{name}: {parts}"))
}

#[test]
fn each_part_is_named_with_its_cost_over_all_conversations_and_across_a_restart() {
    let rig = Rig::with(mock::provider);
    rig.send(&calling("mcp__shop__stock"));
    rig.send(&calling("Read"));
    rig.last_call();
    let preamble = rig.forge.json(&["inspect", "--live"])["preamble"].take();
    let (parts, dollars) = (&preamble["parts"], |part: &Value| part["week_cost_usd"].as_f64().unwrap());
    // Both calls read it from the cache.
    assert_usd(dollars(&preamble), 2.0 * preamble["tokens"].as_f64().unwrap() * 0.3 / 1e6);
    assert_usd(parts.as_array().unwrap().iter().map(dollars).sum(), dollars(&preamble));
    assert_eq!(["Read", "shop", "mail"].map(|name| &part(parts, name)["used"]), [true, true, false]);
    assert_eq!(part(&part(parts, "shop")["tools"], "orders")["used"], false);
    assert!(dollars(part(parts, "/repo/CLAUDE.md")) > 0.0);

    rig.forge.ok(&["stop"]);
    assert_eq!(rig.forge.json(&["inspect"])["preamble"], preamble);
    let text = rig.forge.ok(&["inspect"]);
    assert!(text.contains("Never used: orders of shop, MCP server mail."), "{text}");
}

#[test]
fn a_given_request_is_itemised_before_any_call_has_been_made() {
    let rig = Rig::new();
    rig.forge.write("request.json", calling("Read").to_string());
    let preamble = rig.forge.json(&["inspect", "request.json"])["preamble"].take();
    assert_eq!((&preamble["week_calls"], &preamble["week_cost_usd"]), (&json!(0), &Value::Null));
    assert_eq!(["Read", "shop"].map(|name| &part(&preamble["parts"], name)["used"]), [true, false]);
}
