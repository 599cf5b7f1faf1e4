//! `prices` and `prices update`.

use forge_testkit::mock::Mock;
use forge_testkit::{Sandbox, sandbox, talk};
use serde_json::{Value, json};

use crate::{Rig, assert_usd};

/// A table in which Sonnet 4.6 costs $7 for input.
fn table() -> Value {
    let prices = json!({"input_mtok": 7, "output_mtok": 9});
    let models = json!([{"id": talk::SONNET, "match": {"equals": talk::SONNET}, "prices": prices}]);
    json!([{"id": "anthropic", "name": "A", "api_pattern": "x", "model_match": {"contains": "claude"}, "models": models}])
}

fn listed(forge: &Sandbox, model: &str) -> Value {
    let first = forge.json(&["prices", model])["models"][0].take();
    json!([first["input_usd"], first["source"]])
}

#[test]
fn the_list_gives_each_price_with_its_source_and_age() {
    let forge = sandbox!();
    forge.user_preferences("model_overrides: {acme-9: {price: {input: 0.125, output: 2}}}");
    let text = forge.ok(&["prices"]);
    let row = |model| text.lines().find(|line| line.starts_with(model)).unwrap().split_whitespace().collect::<Vec<_>>();
    assert_eq!(row("claude-opus-5-6 ")[1..7], ["4.00", "20.00", "0.20", "5.00", "1.0M", "built-in"]);
    assert_eq!(row("acme-9 ")[1..], ["0.125", "2.00", "0.125", "0.125", "-", "user"]);
    assert!(forge.json(&["prices"])["age_days"].is_u64());
    assert_eq!(listed(&forge, "anthropic/claude-sonnet-5.6:nitro"), json!([2.0, "built-in"]));
    assert_eq!(listed(&forge, "gpt-4o"), json!([2.5, "bundled"]));
    assert!(forge.ok(&["prices", "acme-10"]).contains("unpriced model counts at $10"));
}

#[test]
fn a_new_table_prices_the_next_call_and_outlives_a_restart() {
    let rig = Rig::with(|_, out| out.whole(200, "", json!({"usage": {"input_tokens": 10_000}}).to_string()));
    let publisher = Mock::answering(200, table());
    rig.send(&talk::hello());
    let update = rig.forge.json(&["prices", "update", "--from", &format!("{}/data.json", publisher.url)]);
    assert_eq!(
        update["changed"].as_array().unwrap().iter().map(|model| &model["model"]).collect::<Vec<_>>(),
        [talk::SONNET]
    );
    rig.send(&talk::hello());
    rig.restart_after_kill();
    rig.send(&talk::hello());
    assert_usd(rig.spent(), 0.03 + 0.07 + 0.07);
    assert_eq!(publisher.paths(), ["/data.json"]);
}

#[test]
fn a_bad_table_leaves_the_old_one() {
    let forge = sandbox!();
    forge.write("good.json", format!("\u{feff}{:#}\r\n", table())).write("cut.json", &table().to_string()[..80]);
    forge.ok(&["prices", "update", "--from", "good.json"]);
    let (empty, missing) = (Mock::answering(200, json!([])), Mock::answering(404, table()));
    for from in ["cut.json", &empty.url, &missing.url] {
        assert!(forge.fails(&["prices", "update", "--from", from]).contains("stay as they were"), "{from}");
    }
    forge.kill();
    assert_eq!(listed(&forge, talk::SONNET), json!([7.0, "downloaded"]));
}

#[test]
fn a_damaged_table_is_reported_and_the_built_in_prices_apply() {
    let forge = sandbox!();
    forge.write("good.json", table().to_string()).ok(&["prices", "update", "--from", "good.json"]);
    forge.kill();
    forge.write(forge.home().data_dir().join("prices"), "");
    for command in ["prices", "doctor"] {
        let output = forge.run(&[command]);
        assert!((output.stdout + &output.stderr).contains("prices is damaged"), "{command}");
    }
    assert_eq!(listed(&forge, talk::SONNET), json!([3.0, "built-in"]));
}
