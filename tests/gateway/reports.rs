//! `report`: what it sums, and how it shows it.

use forge_testkit::{Output, Sandbox, sandbox};
use serde_json::{Value, json};

use crate::ceilings::{SUBSCRIPTION, book, repository};
use crate::mock::ANTHROPIC_USD;
use crate::{Rig, assert_usd, talk};

/// Imports an entry for each day, session and cost in cents.
fn import(forge: &Sandbox, entries: impl IntoIterator<Item = (String, String, i64)>) {
    let records = entries.into_iter().enumerate().map(|(id, (day, session, cents))| {
        let entry = json!({"label": {"day": day, "session": session}, "calls": 1, "cost_nano_usd": cents * 10_000_000});
        json!({"entry": {"id": id.to_string(), "entry": entry}})
    });
    let records: Vec<_> = [json!({"project": {"path": "/old"}})].into_iter().chain(records).collect();
    let export = format!(r#"{{"format": "forge-export", "version": 1, "records": {}}}"#, json!(records));
    forge.feed(&["import", "--here"], export.as_bytes()).ok();
}

fn rows(forge: &Sandbox, flags: &[&str]) -> Value {
    let report = forge.json(&[&["report"], flags].concat());
    report["rows"].as_array().unwrap().iter().map(|row| json!([row["name"], row["cost_usd"]])).collect()
}

#[test]
fn a_report_is_limited_and_grouped_as_asked() {
    let forge = sandbox!();
    let entries = [("2020-01-31", "a", 100), ("2020-02-02", "b", 200), ("2020-02-03", "a", 400)];
    import(&forge, entries.map(|(day, session, cents)| (day.into(), session.into(), cents)));
    let blog = repository(&forge, "blog");
    book(&forge, &blog, "8");

    assert_eq!(rows(&forge, &["--by", "week"]), json!([["2020-01-27", 3.0], ["2020-02-03", 4.0]]));
    assert_eq!(rows(&forge, &["--by", "month", "--session", "a"]), json!([["2020-01", 1.0], ["2020-02", 4.0]]));
    assert_eq!(
        rows(&forge, &["--by", "session", "--since", "2020-02-02", "--until", "2020-02-02"]),
        json!([["b", 2.0]])
    );
    assert_eq!(rows(&forge, &["--all", "--by", "project", "--since", "7d"]), json!([[blog, 8.0]]));
    let all = forge.json(&["report", "--all"]);
    assert_eq!(
        [&all["total"]["cost_usd"], &all["projects"][0]["cost_usd"], &all["projects"][1]["cost_usd"]],
        [15.0, 8.0, 7.0]
    );
    let in_an_agent = Output::of(forge.command(&["--json", "report"]).env("FORGE_SESSION", "a"), b"").json();
    assert_eq!(in_an_agent["total"]["cost_usd"], 7.0);
    let since = |text| forge.json(&["report", "--since", text])["since"].take();
    assert_eq!(["1d", "2d", "24h", "1w"].map(since), ["today", "yesterday", "yesterday", "7d"].map(since));
    assert!(forge.fails(&["report", "--since", "soon"]).contains("7d"));
    assert!(forge.fails(&["report", "--since", "today", "--until", "7d"]).contains("swap"));
}

#[test]
fn the_totals_equal_the_entries_as_those_are_added_and_replaced() {
    let forge = sandbox!();
    for (count, cents) in [(5, 1), (40, 2), (2500, 3), (30, 4)] {
        import(&forge, (0..count).map(|n| (format!("2020-01-{:02}", (n + cents) % 28 + 1), format!("s{n}"), cents)));
        book(&forge, ".", "0.01");
    }
    forge.kill();
    let (report, cost) = (forge.json(&["report", "--by", "session"]), (30.0 * 4.0 + 2470.0 * 3.0 + 4.0) / 100.0);
    assert_eq!((&report["total"]["calls"], &report["by_session"][1000]["name"]), (&json!(2504), &json!("(others)")));
    for (list, length) in [("rows", 2501), ("by_session", 1001), ("by_day", 29)] {
        let rows = report[list].as_array().unwrap();
        assert_eq!(rows.len(), length, "{list}");
        assert_usd(rows.iter().map(|row| row["cost_usd"].as_f64().unwrap()).sum(), cost);
    }
    assert_usd(forge.json(&["budget"])["spent_usd"].as_f64().unwrap(), cost);
}

#[test]
fn names_stay_text_in_tables_and_spreadsheets() {
    let forge = sandbox!();
    let names = ["=1+1", " @SUM(A1);-2", "desk\nforged  $99.00", "a,\"b\"", &"長い名前".repeat(20)];
    import(&forge, names.map(|name| ("2020-01-01".into(), name.into(), 100)));
    let csv = forge.ok(&["report", "--by", "session", "--csv"]);
    let cells = ["\n'=1+1,1,", "\n' @SUM(A1);'-2,1,", "\ndesk\u{fffd}forged", "\n\"a,\"\"b\"\"\",1,"];
    assert!(csv.starts_with("session,cost_usd,") && cells.iter().all(|cell| csv.contains(cell)), "{csv}");

    assert!(!forge.ok(&["report"]).contains("\nforged"));
    let narrow = Output::of(forge.command(&["report", "--by", "session"]).env("COLUMNS", "60"), b"").ok();
    let width = |line: &str| line.chars().map(|c| if "長い名前".contains(c) { 2 } else { 1 }).sum::<usize>();
    assert!(narrow.split_once("\n\n").unwrap().1.lines().all(|line| width(line) <= 60), "{narrow}");
}

#[test]
fn agents_and_kinds_of_dollars_are_kept_apart() {
    let rig = Rig::new();
    rig.send_with(&talk::hello(), &[SUBSCRIPTION[0], ("user-agent", "claude-cli/2.1.0 (external, cli)")]);
    rig.send_with(&talk::responses("a", 0), &[("originator", "codex_cli_rs")]);
    let report = rig.forge.json(&["report"]);
    let (claude, codex) = (&report["by_agent"][0], &report["by_agent"][1]);
    assert_eq!([&claude["name"], &codex["name"]], ["claude", "codex"]);
    assert_eq!([&claude["billed_usd"], &codex["subscription_usd"]], [0.0, 0.0]);
    assert_usd(report["total"]["subscription_usd"].as_f64().unwrap(), ANTHROPIC_USD);
    assert!(rig.forge.ok(&["report"]).contains("not billed") && rig.forge.ok(&["budget"]).contains("list-price"));
}

#[test]
fn the_levers_add_up_to_the_saving() {
    let rig = Rig::with(crate::mock::caching_provider());
    (talk::LONG..talk::LONG + 3).for_each(|turns| drop(rig.send(&talk::messages("a", turns))));
    let total = rig.total();
    let levers = total["saved_by"].as_object().unwrap().values().map(|part| part.as_f64().unwrap());
    assert_ne!(total["saved_by"]["masking_usd"], 0.0);
    assert_usd(levers.sum(), total["saved_usd"].as_f64().unwrap());
}

#[test]
fn each_call_and_run_is_booked_to_the_branch_of_its_own_checkout() {
    let mut rig = Rig::new();
    let tree = rig.forge.root().join("tree");
    rig.forge.write(".git/worktrees/tree/gitdir", format!("{}/.git\n", tree.display()));
    rig.forge.write(tree.join(".git"), format!("gitdir: {}/.git/worktrees/tree\n", rig.forge.project().display()));
    rig.forge.write(".git/worktrees/tree/HEAD", "ref: refs/heads/fix/cart\n");
    for (head, cost) in [("ref: refs/heads/main\n", "4"), ("5f1e2d\n", "2")] {
        book(rig.forge.write(".git/HEAD", head), ".", cost);
    }
    book(rig.forge.write(".git/rebase-merge/head-name", "refs/heads/main\n"), ".", "1");
    rig.url = rig.open(&["-C", tree.to_str().unwrap()]);
    rig.send(&talk::hello());
    let branches = rows(&rig.forge, &["--by", "branch"]);
    assert_eq!([&branches[0], &branches[1]], [&json!(["main", 5.0]), &json!(["", 2.0])]);
    assert_eq!(branches[2][0], "fix/cart");
    assert_usd(branches[2][1].as_f64().unwrap(), ANTHROPIC_USD);
}
