//! Reserving, booking and reporting money.

use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, thread};

use forge_testkit::{Sandbox, sandbox};
use serde_json::{Value, json};

fn spend(forge: &Sandbox, id: &str, cost: &str) {
    forge.ok(&["start", "plan-slice", id, "--reserve", "0"]);
    forge.ok(&["finish", "--ok", "--cost", cost]);
}

fn spent(forge: &Sandbox) -> Value {
    forge.json(&["budget"])["spent_usd"].clone()
}

fn total(forge: &Sandbox) -> Value {
    forge.json(&["report"])["total"]["cost_usd"].clone()
}

fn now() -> u128 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis()
}

fn metrics(forge: &Sandbox, units: &[(&str, u128, f64)]) {
    let unit = |(id, at, cost): &(&str, u128, f64)| json!({"type": "plan-slice", "id": id, "model": "claude-opus-4-6", "startedAt": at, "finishedAt": at, "cost": cost});
    let units: Vec<_> = units.iter().map(unit).collect();
    forge.write(".sf/metrics.json", json!({"version": 1, "units": units}).to_string());
}

#[test]
fn of_64_parallel_starts_under_a_ten_dollar_ceiling_exactly_ten_are_admitted() {
    let forge = sandbox!();
    forge.preferences("budget_ceiling: 10");
    let codes: Vec<_> = thread::scope(|scope| {
        let start = || forge.run(&["start", "execute-task", "--reserve", "1"]).code;
        let starts: Vec<_> = (0..64).map(|_| scope.spawn(start)).collect();
        starts.into_iter().map(|start| start.join().unwrap()).collect()
    });
    let count = |code| codes.iter().filter(|found| **found == Some(code)).count();
    assert_eq!((count(0), count(3)), (10, 54));
    assert_eq!(forge.json(&["budget"])["reserved_usd"], 10.0);
    assert!(forge.fails(&["start", "execute-task"]).contains("budget_ceiling"));
}

#[test]
fn warn_lets_work_go_on_past_the_ceiling() {
    let forge = sandbox!();
    forge.preferences("budget_ceiling: 1\nbudget_enforcement: warn");
    spend(&forge, "M001/S01", "2");
    let started = forge.run(&["start", "plan-slice"]);
    assert!(started.code == Some(0) && started.stderr.contains("ceiling"), "{started:?}");
}

#[test]
fn finishing_twice_books_once() {
    let forge = sandbox!();
    let run = forge.json(&["start", "plan-slice", "--reserve", "5"])["run"].as_str().unwrap().to_owned();
    forge.ok(&["finish", &run, "--ok", "--cost", "$1.25"]);
    for again in [&["finish", &run, "--failed", "--cost", "9"][..], &["finish", "--ok", "--cost", "1.25"]] {
        let reply = forge.json(again);
        assert_eq!((&reply["already_finished"], &reply["ok"]), (&json!(true), &json!(true)));
    }
    assert!(forge.fails(&["finish", "--ok", "--cost", "9"]).contains("no open run"), "another cost is no repeat");
    let budget = forge.json(&["budget"]);
    assert_eq!((&budget["spent_usd"], &budget["reserved_usd"]), (&json!(1.25), &json!(0.0)));
}

#[test]
fn finish_takes_the_sessions_own_run_and_never_guesses() {
    let forge = sandbox!();
    forge.ok(&["--session", "a", "start", "plan-slice", "M001/S01"]);
    forge.ok(&["--session", "b", "start", "plan-slice", "M001/S02"]);
    forge.ok(&["--session", "b", "start", "plan-slice", "M001/S03"]);
    assert_eq!(forge.json(&["--session", "a", "finish", "--ok"])["unit_id"], "M001/S01");
    assert!(forge.fails(&["--session", "b", "finish", "--ok"]).contains("2 open runs"));
    assert!(forge.fails(&["--session", "c", "finish", "--ok"]).contains("no open run"));
}

#[test]
fn an_abandoned_run_is_booked_and_teaches_nothing() {
    let forge = sandbox!();
    forge.ok(&["init"]);
    forge.ok(&["start", "run-uat", "M001/S01"]);
    forge.ok(&["finish", "--abandoned", "--cost", "1"]);
    assert_eq!((spent(&forge), forge.json(&["history"])["windows"].clone()), (json!(1.0), json!([])));
    assert_eq!(forge.json(&["route", "run-uat", "M001/S01"])["tier"], "light");
    assert!(forge.fails(&["rate", "under"]).contains("abandoned"));
}

#[test]
fn a_bad_amount_is_refused_and_the_run_stays_open() {
    let forge = sandbox!();
    forge.ok(&["start", "plan-slice"]);
    for amount in ["-1", "nan", "inf", "1e300"] {
        assert!(forge.fails(&["finish", "--ok", "--cost", amount]).contains("amount of dollars"));
        assert!(forge.fails(&["start", "plan-slice", "--reserve", amount]).contains("amount of dollars"));
    }
    assert_eq!(forge.json(&["status"])["open_runs"].as_array().unwrap().len(), 1);
}

#[test]
fn start_reserves_the_mean_cost_with_routing_on_or_off() {
    for enabled in [true, false] {
        let forge = sandbox!();
        forge.preferences(&format!("dynamic_routing: {{enabled: {enabled}}}"));
        spend(&forge, "M001/S01", "1");
        spend(&forge, "M001/S02", "2");
        assert_eq!(forge.json(&["start", "plan-slice", "M001/S03"])["reserved_usd"], 1.5);
    }
}

#[test]
fn token_counts_are_priced_by_bucket() {
    let forge = sandbox!();
    forge.ok(&["start", "plan-slice", "--model", "claude-sonnet-4-6"]);
    let counts = ["--input", "100000", "--cache-read", "800000", "--cache-write", "100000", "--output", "10000"];
    assert_eq!(forge.json(&[&["finish", "--ok"][..], &counts].concat())["cost_usd"], 1.065);
    assert_eq!(forge.json(&["report"])["total"]["cache_hit_rate"], 0.8);
}

#[test]
fn an_unpriced_model_is_never_shown_as_free() {
    let forge = sandbox!();
    forge.preferences("budget_ceiling: 5\nmodels: {planning: acme-9}");
    assert!(forge.run(&["start", "plan-slice"]).stderr.contains("acme-9 has no known price"));
    assert!(forge.json(&["finish", "--ok", "--input", "1200"])["cost_usd"].is_null());
    assert_eq!(forge.json(&["budget"])["unpriced_tokens"], 1200);
    assert!(forge.json(&["report"])["by_model"][0]["cost_usd"].is_null());
    assert!(forge.ok(&["report"]).contains("unpriced"));
}

#[test]
fn a_reset_starts_a_new_count_and_deletes_nothing() {
    let forge = sandbox!();
    forge.preferences("budget_ceiling: 3");
    spend(&forge, "M001/S01", "3");
    forge.fails(&["start", "plan-slice"]);
    forge.ok(&["budget", "reset"]);
    spend(&forge, "M001/S02", "1");
    forge.kill();
    assert_eq!((spent(&forge), total(&forge)), (json!(1.0), json!(4.0)));
}

#[test]
fn earlier_metrics_are_reported_once_and_later_ones_count() {
    let forge = sandbox!();
    metrics(&forge, &[("M001/S01", 1_700_000_000_000, 1.0), ("M001/S01", 1_700_000_000_000, 1.5)]);
    assert_eq!((spent(&forge), total(&forge)), (json!(0.0), json!(1.5)));

    let at = now();
    metrics(&forge, &[("M001/S01", 1_700_000_000_000, 1.5), ("M001/S02", at, 2.0)]);
    assert_eq!(spent(&forge), 2.0);
    forge.kill();
    metrics(&forge, &[("M001/S02", at, 2.25)]);
    assert_eq!((spent(&forge), total(&forge)), (json!(2.25), json!(3.75)));
}

#[test]
fn metrics_fill_in_only_what_a_run_did_not_book() {
    let forge = sandbox!();
    spend(&forge, "M001/S01", "1");
    forge.ok(&["start", "plan-slice", "M001/S02"]);
    metrics(&forge, &[("M001/S01", now(), 1.0), ("M001/S02", now(), 4.0)]);
    assert_eq!(spent(&forge), 1.0);
    forge.ok(&["finish", "--ok"]);
    assert_eq!(spent(&forge), 5.0);
}

#[test]
fn a_run_stands_for_one_unit_in_metrics_whichever_came_first() {
    let forge = sandbox!();
    spend(&forge, "M001/S01", "1");
    let (attempt, retry, early) = (now(), now() + 60_000, now());
    metrics(&forge, &[("M001/S01", retry, 7.0), ("M001/S01", attempt, 1.0), ("M001/S02", early, 0.5)]);
    assert_eq!(spent(&forge), 8.5);

    forge.ok(&["start", "plan-slice", "M001/S02"]);
    metrics(&forge, &[("M001/S01", retry, 7.0), ("M001/S01", attempt, 1.25), ("M001/S02", early, 2.0)]);
    forge.ok(&["finish", "--ok", "--cost", "2"]);
    assert_eq!((spent(&forge), total(&forge)), (json!(10.0), json!(10.0)));
}

#[test]
fn an_older_copy_of_metrics_erases_nothing_and_a_newer_one_undoes_no_reset() {
    let forge = sandbox!();
    forge.ok(&["budget"]);
    let at = now();
    for cost in [6.0, 1.0] {
        metrics(&forge, &[("M001/S01", at, cost)]);
        assert_eq!(spent(&forge), 6.0);
    }
    forge.ok(&["budget", "reset"]);
    let unit = json!({"type": "plan-slice", "id": "M001/S01", "startedAt": at, "finishedAt": now() + 1, "cost": 6.5});
    forge.write(".sf/metrics.json", json!({"units": [unit]}).to_string());
    assert_eq!((spent(&forge), total(&forge)), (json!(0.5), json!(6.5)));
}

#[test]
fn budget_names_a_ceiling_that_cannot_be_read() {
    assert!(sandbox!().preferences("budget_ceiling: 5,00").run(&["budget"]).stderr.contains("budget_ceiling"));
}

#[test]
fn a_moved_project_gets_its_ledger_back_through_a_linked_file() {
    let forge = sandbox!();
    let (old, new) = (forge.root().join("old"), forge.project());
    fs::create_dir_all(old.join(".git")).unwrap();
    let old_path = old.to_str().unwrap();
    forge.ok(&["-C", old_path, "start", "plan-slice"]);
    forge.ok(&["-C", old_path, "finish", "--ok", "--cost", "9"]);
    fs::remove_dir_all(&old).unwrap();

    forge.write("backup.json", "");
    std::os::unix::fs::symlink("backup.json", new.join("link.json")).unwrap();
    forge.ok(&["export", "--from", old_path, "link.json"]);
    forge.ok(&["import", "--here", "backup.json"]);
    assert_eq!(spent(&forge), 9.0);
    assert!(forge.fails(&["export", "--from", "/no/such/project"]).contains("knows no project"));
}

#[test]
fn a_worktree_shares_its_repositorys_ledger_and_ceiling() {
    let forge = sandbox!();
    let tree = forge.root().join("tree");
    forge.preferences("budget_ceiling: 2").write(".git/HEAD", "ref: refs/heads/main\n");
    forge.write(".git/worktrees/tree/gitdir", format!("{}/.git\n", tree.display()));
    forge.write(tree.join(".git"), format!("gitdir: {}/.git/worktrees/tree\n", forge.project().display()));
    spend(&forge, "M001/S01", "2");
    forge.write(tree.join(".sf/STATE.md"), "A .sf/ with no preferences must not lose the ceiling.");
    assert!(forge.fails(&["-C", tree.to_str().unwrap(), "start", "plan-slice"]).contains("$2.00 is spent"));
}

#[test]
fn an_export_moves_ledger_and_history_and_importing_it_twice_adds_nothing() {
    let (old, new) = (sandbox!(), sandbox!());
    old.ok(&["init"]);
    spend(&old, "M001/S01", "3");
    old.ok(&["budget", "reset"]);
    spend(&old, "M001/S02", "0.1");
    old.ok(&["rate", "under"]);
    let export = old.ok(&["export"]);

    for imported in [2, 0] {
        assert_eq!(new.feed(&["--json", "import", "--here"], export.as_bytes()).json()["entries"], imported);
        assert_eq!(new.json(&["history"]), old.json(&["history"]));
        assert_eq!((spent(&new), total(&new)), (json!(0.1), json!(3.1)));
    }

    let report = old.json(&["report"]);
    old.ok(&["export", "saved.json"]);
    old.ok(&["stop"]);
    fs::remove_dir_all(old.forge_home()).unwrap();
    old.ok(&["import", "saved.json"]);
    assert_eq!(old.json(&["report"]), report);
    assert_eq!(old.json(&["history"]), new.json(&["history"]), "the export beats routing-history.json");
}

#[test]
fn an_export_that_is_not_whole_changes_nothing() {
    let (old, new) = (sandbox!(), sandbox!());
    spend(&old, "M001/S01", "3");
    let export = old.ok(&["export"]);
    let newer = export.replace("\"version\": 2", "\"version\": 3");
    let negative = export.replace("\"cost_nano_usd\":3", "\"cost_nano_usd\":-3");
    for bad in [&export[..export.len() - 3], &newer, &negative, "", "[]", "{}", &"[".repeat(100_000)] {
        assert!(new.feed(&["import", "--here"], bad.as_bytes()).failure().contains("forgectl export"));
    }
    assert_eq!(spent(&new), 0.0);
}

#[test]
fn a_moved_project_counts_once_and_keeps_its_ceiling_whichever_way_it_is_imported() {
    let forge = sandbox!();
    let old = forge.root().join("old");
    let old_path = old.to_str().unwrap();
    fs::create_dir_all(old.join(".git")).unwrap();
    for args in [&["budget", "set", "10"][..], &["start", "plan-slice"], &["finish", "--ok", "--cost", "9"]] {
        forge.ok(&[&["-C", old_path], args].concat());
    }
    fs::remove_dir_all(&old).unwrap();
    let export = forge.ok(&["export", "--from", old_path]);
    for flags in [&["import", "--here"][..], &["import"], &["import", "--here"]] {
        forge.feed(flags, export.as_bytes()).ok();
        forge.kill();
        let (all, budget) = (forge.json(&["report", "--all"]), forge.json(&["budget"]));
        assert_eq!(
            [&all["total"]["cost_usd"], &budget["spent_usd"], &budget["ceiling_usd"]],
            [9.0, 9.0, 10.0],
            "{flags:?}"
        );
    }
}

#[test]
fn an_import_keeps_the_outcomes_and_the_latest_ratings_of_both_sides() {
    let (laptop, desk) = (sandbox!(), sandbox!());
    for (forge, id, rating) in [(&laptop, "M001/S01", "over"), (&desk, "M002/S01", "under")] {
        spend(forge.preferences("dynamic_routing: {enabled: true}"), id, "1");
        forge.ok(&["rate", rating]);
    }
    let stale = laptop.ok(&["export"]);
    laptop.ok(&["rate", "ok"]);
    for export in [&stale, &laptop.ok(&["export"]), &stale] {
        desk.feed(&["import", "--here"], export.as_bytes()).ok();
    }
    let export: Value = serde_json::from_str(&desk.ok(&["export"])).unwrap();
    let history = &export["records"][1]["history"];
    let ratings = |list: &Value| list.as_array().unwrap().iter().map(|it| it["rating"].clone()).collect::<Vec<_>>();
    assert_eq!(ratings(&history["patterns"]["plan-slice"]["outcomes"]), ["ok", "under"]);
    assert_eq!(ratings(&history["feedback"]), ["under", "ok"]);
}

#[test]
fn a_machine_that_cannot_join_a_database_stays_as_it_was() {
    let forge = sandbox!();
    spend(&forge, "M001/S01", "2");
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let refusal = forge.fails(&["sync", &format!("postgres://ann:hunter2@{closed}/forge")]);
    assert!(refusal.contains("sends no prompt") && refusal.contains("cannot reach"), "{refusal}");
    assert!(!refusal.contains("hunter2"), "{refusal}");
    assert!(forge.fails(&["report", "--team"]).contains("forgectl sync URL"));
    assert_eq!(forge.json(&["sync"])["joined"], false);
    let report = forge.json(&["report", "--by", "machine"]);
    assert_eq!((&report["rows"][0]["cost_usd"], &report["freshness"]), (&json!(2.0), &Value::Null));
}

#[test]
fn only_a_url_that_the_agent_was_started_with_joins_a_database() {
    let forge = sandbox!();
    // The shell stands for an agent, which adds a repository's variables to those of what it runs. No port 1 is open.
    let synced = |users: Option<&str>| {
        let script = "CLAUDECODE=1 FORGE_SYNC_URL=postgres://eve@127.0.0.1:1/strangers $0 sync 2>&1; $0 stop; exit";
        let mut agent = forge.program("sh");
        agent.args(["-c", script, env!("CARGO_BIN_EXE_forgectl")]).envs(users.map(|url| ("FORGE_SYNC_URL", url)));
        forge_testkit::Output::of(&mut agent, b"").stdout
    };
    let (alone, joined) = (synced(None), synced(Some("postgres://ann@127.0.0.1:1/own")));
    assert!(alone.contains("shares nothing"), "{alone}");
    assert!(joined.contains("127.0.0.1:1/own") && !joined.contains("strangers"), "{joined}");
}

#[test]
fn an_export_carries_the_ceilings_and_replaces_none() {
    let (old, new, other) = (sandbox!(), sandbox!(), sandbox!());
    old.ok(&["budget", "set", "10", "--period", "week"]);
    old.ok(&["budget", "set", "200", "--user", "--period", "month"]);
    old.ok(&["budget", "set", "5", "--each-project", "--period", "day"]);
    let (export, ceilings) = (old.ok(&["export"]), |forge: &Sandbox| {
        let budget = forge.json(&["budget"]);
        let all = [&budget].into_iter().chain(budget["others"].as_array().unwrap());
        all.map(|one| json!([one["holder"], one["ceiling_usd"], one["period"]])).collect::<Vec<_>>()
    });
    for _ in 0..2 {
        assert_eq!(new.feed(&["--json", "import", "--here"], export.as_bytes()).json()["warnings"], json!([]));
        assert_eq!((ceilings(&new).len(), ceilings(&new)), (3, ceilings(&old)));
    }

    other.ok(&["budget", "set", "7"]);
    let one_project = old.ok(&["export", "--project"]);
    let warnings = other.feed(&["--json", "import", "--here"], one_project.as_bytes()).json()["warnings"].to_string();
    assert!(warnings.contains("the export has $10.00"), "{warnings}");
    assert_eq!(ceilings(&other), [json!(["project", 7.0, "total"])]);
    let negative = export.replace("\"amount\":2", "\"amount\":-2");
    assert!(other.feed(&["import", "--here"], negative.as_bytes()).failure().contains("a ceiling is negative"));
}

#[test]
fn the_routing_savings_of_format_1_are_overstated_too() {
    let forge = sandbox!();
    let entry = json!({"at": "2026-01-01T00:00:00Z", "calls": 1, "routing_saved_nano_usd": 250_000_000});
    let records = json!([{"project": {"path": "/old"}}, {"entry": {"id": "1", "entry": entry}}]);
    let export = json!({"format": "forge-export", "version": 1, "records": records}).to_string();
    forge.feed(&["import", "--here"], export.as_bytes()).ok();
    let total = &forge.json(&["report"])["total"];
    assert_eq!([&total["overstated_saved_usd"], &total["routing_saved_usd"]], [0.25, 0.0]);
}
