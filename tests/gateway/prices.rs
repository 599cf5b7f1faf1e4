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

/// The same in version 3, with a history that ends on this day, and a model that is priced in a way that is unknown.
fn dated_table(last: &str) -> String {
    let (mut providers, prices) = (table(), json!({"input_mtok": 7, "output_mtok": 9}));
    let days = (10..20).map(|day| format!("2026-03-{day}")).chain([last.to_owned(), "2027-01-01".to_owned()]);
    let changes = days.map(|day| json!({"constraint": {"start_date": day}, "prices": prices}));
    let history: Vec<_> = [json!({"prices": prices})].into_iter().chain(changes).collect();
    let model = |id, prices| json!({"id": id, "match": {"equals": id}, "prices": prices});
    let newer = json!([{"constraint": {"region": "mars"}, "prices": prices}]);
    let models = [model("claude-rare", json!(history)), model("claude-3-haiku", prices), model("claude-odd", newer)];
    providers[0]["models"].as_array_mut().unwrap().extend(models);
    json!({"units": {}, "providers": providers}).to_string()
}

#[test]
fn a_table_is_dated_by_its_content_and_never_beats_a_newer_price() {
    let forge = sandbox!();
    for (last, sonnet, haiku) in [("2026-04-02", 3.0, 0.25), ("2026-12-17", 3.0, 7.0), ("2027-01-02", 7.0, 7.0)] {
        let update = forge.write("table.json", dated_table(last)).json(&["prices", "update", "--from", "table.json"]);
        assert_eq!((&update["date"], &update["is_older"]), (&json!(last), &json!(sonnet == 3.0)));
        forge.kill();
        let shown = [talk::SONNET, "claude-3-haiku", "claude-rare"].map(|model| listed(&forge, model)[0].take());
        assert_eq!(shown, [sonnet, haiku, 7.0], "{last}");
    }
}

#[test]
fn a_local_model_is_free_under_any_name() {
    let rig =
        Rig::with(|_, out| out.whole(200, "", json!({"model": "gpt-4o", "usage": {"input_tokens": 9}}).to_string()));
    rig.forge.preferences("budget_ceiling: 1");
    rig.send(&talk::with(talk::hello(), "model", "ollama/qwen3-coder:30b"));
    rig.send_with(&talk::with(talk::hello(), "model", "acme-9"), &[("x-forge-local", "1")]);
    assert_eq!((rig.spent(), rig.total()["unpriced_tokens"].as_u64()), (0.0, Some(0)));
    assert_ne!(listed(&rig.forge, "ollama/qwen3-coder:480b-cloud")[0], 0.0);
    rig.send_with(&talk::hello(), &[("x-forge-local", "1")]);
    assert!(rig.spent() > 0.0, "a relay to Claude is not free");
}

#[test]
fn audio_and_images_cost_their_own_rates() {
    let part = |modality, count| json!([{"modality": modality, "tokenCount": count}]);
    let image =
        json!({"promptTokenCount": 500, "candidatesTokenCount": 1200, "candidatesTokensDetails": part("IMAGE", 1000)});
    let audio = json!({
        "promptTokenCount": 4000, "promptTokensDetails": part("AUDIO", 3000),
        "cachedContentTokenCount": 1000, "cacheTokensDetails": part("AUDIO", 1000),
    });
    for (model, usage, micros) in [
        ("gemini-3-pro-image-preview", image, 500.0 * 2.0 + 200.0 * 12.0 + 1000.0 * 120.0),
        ("gemini-2.5-flash", audio, 1000.0 * 0.3 + 2000.0 * 1.0 + 1000.0 * 0.1),
    ] {
        let rig = Rig::with(move |_, out| out.whole(200, "", json!({"usageMetadata": usage}).to_string()));
        let url = format!("{}/v1beta/models/{model}:generateContent", rig.open(&["--gemini", &rig.mock.url]));
        crate::client::try_post(&url, &[], &json!({"contents": [{"parts": [{"text": "Hello"}]}]})).unwrap();
        assert_usd(rig.spent(), micros / 1e6);
    }
}
