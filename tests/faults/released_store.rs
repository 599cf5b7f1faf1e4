//! What a released version stored opens, whole, in this one.
//!
//! Each fixture's project is `/`, the one folder that every machine has, so no unit here may be of a type that leaves
//! an anchor. A fixture is never rewritten: `FORGE_BIN=FOLDER cargo test --test faults -- --ignored` has a release's
//! binaries write its own. `store-1` is from the first commit with that format, before there were sessions and totals.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use forge_testkit::mock::{self, Mock};
use forge_testkit::{Sandbox, client, sandbox, talk};
use serde_json::{Value, json};

/// The age limit keeps the fixture's masked results from expiring.
const PREFERENCES: &str = "budget_ceiling: 50\ndynamic_routing: {enabled: true}\nstored_results: {max_age_days: 36500}";

fn fixture(release: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/store-{release}"))
}

fn ask(forge: &Sandbox, args: &[&str]) -> Value {
    forge.json(&[&["-C", "/", "--session", "editor"], args].concat())
}

fn copy(forge: &Sandbox, from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    let folders = ["store", "results"].map(|name| from.join(name));
    assert!(forge.program("cp").arg("-R").args(folders).arg(to).status().unwrap().success());
}

fn result(turn: usize) -> String {
    (0..40).map(|line| format!("{line}: line {line} of file {turn}\n")).collect::<String>().repeat(2)
}

/// Optimizes a conversation of twelve turns, and returns the request to send.
fn optimize(forge: &Sandbox) -> String {
    let mut messages = vec![json!({"role": "user", "content": "Read the files."})];
    for turn in 0..12 {
        let (id, input) = (format!("toolu_{turn}"), json!({"file_path": format!("file{turn}.txt")}));
        messages.push(
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "Read", "input": input}]}),
        );
        messages.push(
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result(turn)}]}),
        );
    }
    let request = json!({"model": "claude-sonnet-4-6", "max_tokens": 100, "messages": messages});
    forge.feed(&["-C", "/", "optimize"], request.to_string().as_bytes()).ok()
}

fn opened(release: &str) -> Sandbox {
    let forge = sandbox!();
    forge.user_preferences(PREFERENCES);
    copy(&forge, &fixture(release), &forge.forge_home());
    forge
}

/// What 0.1.0 itself reported of its fixture.
const COST: f64 = 5.008428;
const COUNTED: f64 = 2.008428;
const SAVED: f64 = 0.0233775;

fn assert_costs_stay_and_savings_are_marked(forge: &Sandbox) {
    let total = ask(forge, &["report", "--all"])["total"].take();
    let shown = ["cost_usd", "saved_usd", "subscription_saved_usd", "overstated_saved_usd"].map(|name| &total[name]);
    assert_eq!(shown, [COST, 0.0, 0.0, SAVED]);
    assert!(total["saved_by"].as_object().unwrap().values().all(|part| part == 0.0), "{total}");
    assert_eq!(ask(forge, &["budget"])["spent_usd"], COUNTED);
    assert_eq!(forge.json(&["-C", "/", "statusline"])["saved_usd"], 0.0);
    assert!(forge.ok(&["-C", "/", "report"]).contains("overstated"));
    forge.ok(&["report", "--all", "--html", "report.html"]);
    assert!(fs::read_to_string(forge.project().join("report.html")).unwrap().contains("overstated"));
}

#[test]
fn the_savings_of_0_1_0_are_marked_as_overstated_in_its_store_and_in_exports() {
    let forge = opened("0.1.0");
    assert_costs_stay_and_savings_are_marked(&forge);
    assert_eq!(fs::read_to_string(forge.forge_home().join("store/FORMAT")).unwrap(), "2\n", "older releases refuse it");
    let session = ask(&forge, &["statusline"]);
    assert!(session["saved_usd"] == 0.0 && session["cache_hit_rate"] == 0.0, "{session}");
    assert_eq!(ask(&forge, &["finish", "--ok"])["unit_id"], "M001/S05/T01", "the open run can be finished");
    assert_eq!(forge.ok(&["-C", "/", "recall", "file0.txt"]), result(0));

    let old_export = fs::read_to_string(fixture("0.1.0").with_file_name("export-0.1.0.json")).unwrap();
    for export in [old_export, forge.ok(&["export"])] {
        for into in [&sandbox!(), &forge] {
            into.feed(&["import"], export.as_bytes()).ok();
            assert_costs_stay_and_savings_are_marked(into);
        }
    }
}

#[test]
fn an_upgrade_that_is_killed_at_any_moment_loses_nothing() {
    for step in 0..12 {
        let forge = opened("0.1.0");
        let mut daemon = forge.program(env!("CARGO_BIN_EXE_forged")).spawn().unwrap();
        let format = forge.forge_home().join("store/FORMAT");
        forge_testkit::eventually("the format to rise", || step == 0 || fs::read(&format).unwrap() == b"2\n");
        std::thread::scope(|scope| {
            scope.spawn(|| forge.run(&["report", "--all"]));
            std::thread::sleep(Duration::from_millis(step * step));
            daemon.kill().unwrap();
        });
        daemon.wait().unwrap();
        assert_costs_stay_and_savings_are_marked(&forge);
        assert_eq!(ask(&forge, &["statusline"])["saved_usd"], 0.0);
    }
}

#[test]
fn format_1_opens_whole() {
    let forge = opened("1");

    assert_eq!(ask(&forge, &["budget"])["spent_usd"], 1.875);
    let report = ask(&forge, &["report"]);
    assert_eq!((&report["total"]["cost_usd"], &report["total"]["unpriced_tokens"]), (&json!(4.875), &json!(700)));
    assert_eq!(report["by_session"][0]["name"], "editor");

    let history = ask(&forge, &["history"]);
    assert_eq!((history["runs"].as_array().unwrap().len(), &history["feedback"][0]["rating"]), (4, &json!("under")));
    assert_eq!(ask(&forge, &["route", "run-uat", "M001/S09"])["tier"], "standard", "the rating still counts");
    assert_eq!(ask(&forge, &["route", "execute-task", "M001/S02/T01"])["tier"], "heavy", "the failure still escalates");
    assert_eq!(ask(&forge, &["finish", "--ok"])["unit_id"], "M001/S05/T01", "the open run can be finished");

    assert_eq!(forge.ok(&["-C", "/", "recall", "file0.txt"]), result(0));
    // With no new masks allowed, any stub comes from the stored conversation.
    forge.user_preferences(&format!("{PREFERENCES}\ncontext_management: {{observation_mask_turns: 50}}"));
    assert!(optimize(&forge).contains("[result masked"));
}

#[test]
fn export_1_is_imported_whole() {
    let forge = sandbox!();
    forge.user_preferences(PREFERENCES);
    let export = fs::read(fixture("1").with_file_name("export-1.json")).unwrap();
    forge.feed(&["import"], &export).ok();

    assert_eq!(ask(&forge, &["budget"])["spent_usd"], 1.875);
    let report = ask(&forge, &["report"]);
    assert_eq!((&report["total"]["cost_usd"], &report["total"]["unpriced_tokens"]), (&json!(4.875), &json!(700)));
    assert_eq!(ask(&forge, &["route", "run-uat", "M001/S09"])["tier"], "standard", "the rating still counts");
}

#[test]
#[ignore = "writes the fixtures of the release in FORGE_BIN, if there are none"]
fn write_a_releases_fixtures() {
    let forge = Sandbox::new(Path::new(&env::var("FORGE_BIN").unwrap()).join("forgectl"));
    forge.user_preferences(PREFERENCES);
    let run = |unit: &[&str], outcome: &[&str]| {
        ask(&forge, &[&["start"], unit].concat());
        ask(&forge, &[&["finish"], outcome].concat());
    };
    run(&["validate-milestone", "M001"], &["--ok", "--cost", "3"]);
    ask(&forge, &["budget", "reset"]);
    run(&["execute-task", "M001/S02/T01"], &["--failed", "--cost", "1.875"]);
    run(&["complete-slice", "M001/S03"], &["--ok", "--model", "acme-9", "--input", "700"]);
    run(&["run-uat", "M001/S04", "--tag", "docs"], &["--ok"]);
    ask(&forge, &["rate", "under"]);
    ask(&forge, &["start", "execute-task", "M001/S05/T01", "--reserve", "2"]);
    assert!(optimize(&forge).contains("[result masked"));
    let upstream = Mock::start(mock::caching_provider());
    let gateway = ask(&forge, &["gateway", "--anthropic", &upstream.url, "--openai", &upstream.url]);
    for (topic, login) in [("a", ("x-api-key", "dummy")), ("b", ("authorization", "Bearer sk-ant-oat01-dummy"))] {
        client::call(gateway["url"].as_str().unwrap(), &talk::messages(topic, 10), &[login]).text();
    }
    let (release, export) = (ask(&forge, &["status"])["version"].take(), forge.ok(&["export"]));
    println!("{}\n{}", ask(&forge, &["report", "--all"])["total"], ask(&forge, &["budget"]));
    forge.ok(&["stop"]);

    let release = release.as_str().unwrap();
    assert!(!fixture(release).exists(), "a release's fixture is never rewritten");
    copy(&forge, &forge.forge_home(), &fixture(release));
    fs::write(fixture(release).with_file_name(format!("export-{release}.json")), export).unwrap();
}
