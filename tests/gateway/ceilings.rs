//! Whose ceiling holds, and that nothing frees its money or loses it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, thread};

use forge_testkit::{Output, Sandbox, sandbox};
use serde_json::{Value, json};

use crate::mock::{self, ANTHROPIC_USD};
use crate::{Rig, assert_usd, client, talk};

pub const SUBSCRIPTION: [(&str, &str); 1] = [("authorization", "Bearer sk-ant-oat01-dummy")];

/// Makes a repository beside the sandbox's project.
pub fn repository(forge: &Sandbox, path: &str) -> String {
    fs::create_dir_all(forge.root().join(path).join(".git")).unwrap();
    forge.root().join(path).display().to_string()
}

pub fn book(forge: &Sandbox, dir: &str, cost: &str) {
    forge.ok(&["-C", dir, "start", "plan-slice", "--reserve", "0"]);
    forge.ok(&["-C", dir, "finish", "--ok", "--cost", cost]);
}

/// The run stays open.
fn admits(forge: &Sandbox, dir: &str, cost: &str) -> bool {
    let code = forge.run(&["-C", dir, "--session", "other", "start", "plan-slice", "--reserve", cost]).code;
    assert!(matches!(code, Some(0 | 3)), "{code:?}");
    code == Some(0)
}

fn status(rig: &Rig, headers: &[(&str, &str)]) -> u16 {
    client::try_post(&format!("{}/v1/messages", rig.url), headers, &talk::hello()).unwrap().0
}

#[test]
fn the_users_ceiling_caps_all_projects_together_also_after_a_restart() {
    let forge = sandbox!();
    let [blog, shop] = ["blog", "shop"].map(|name| repository(&forge, name));
    forge.user_preferences("budget_ceiling: 300");
    book(&forge, ".", "200");
    assert!(admits(&forge, &shop, "60"));
    forge.kill();
    assert!(forge.fails(&["-C", &blog, "start", "plan-slice", "--reserve", "50"]).contains("all your projects"));
    let budget = forge.json(&["-C", &blog, "budget"]);
    assert_eq!([&budget["spent_usd"], &budget["remaining_usd"], &budget["others"][0]["spent_usd"]], [0.0, 40.0, 200.0]);
    forge.ok(&["-C", &blog, "budget", "reset"]);
    assert!(!admits(&forge, &blog, "50"), "one project's reset frees nothing of another's");
    forge.ok(&["budget", "reset", "--all"]);
    assert!(admits(&forge, &blog, "240"));
}

#[test]
fn each_project_has_the_default_ceiling_and_may_only_tighten_it() {
    let forge = sandbox!();
    let blog = repository(&forge, "blog");
    forge.user_preferences("project_budget_ceiling: 10").preferences("budget_ceiling: 99\nproject_budget_ceiling: 99");
    book(&forge, ".", "8");
    assert!(!admits(&forge, ".", "8") && admits(&forge, &blog, "8") && !admits(&forge, &blog, "8"));
}

/// Each ceiling's amount, period and enforcement, as they hold in the sandbox's project.
fn ceilings(forge: &Sandbox) -> Vec<String> {
    let budget = forge.json(&["budget"]);
    let all = [&budget].into_iter().chain(budget["others"].as_array().unwrap());
    let set = all.filter(|one| one["inherited"] == false && !one["ceiling_usd"].is_null());
    set.map(|one| format!("{} {} {}", one["ceiling_usd"], one["period"], one["enforcement"]).replace('"', "")).collect()
}

#[test]
fn setting_one_ceiling_changes_no_other() {
    let forge = sandbox!();
    let set = |words: &str| forge.run(&[&["budget", "set"], &words.split(' ').collect::<Vec<_>>()[..]].concat());
    forge.user_preferences("project_budget_ceiling: 10\nbudget_period: day");
    assert!(set("200 --user --period month --enforcement warn").stderr.contains("`--counts billed` leaves it out"));
    assert!(set("$25 --period week --counts billed").stderr.contains("Only billed dollars count"));
    assert_eq!(ceilings(&forge), ["10.0 day pause", "25.0 week pause", "200.0 month warn"]);
    set("90 --each-project --period total").ok();
    assert_eq!(ceilings(&forge), ["25.0 week pause", "90.0 total pause", "200.0 month warn"]);
    set("none --user").ok();
    assert!(set("95").stderr.contains("tighter"));
    assert_eq!(ceilings(&forge), ["90.0 total pause"]);
    set("none --each-project").ok();
    assert_eq!(ceilings(&forge), ["95.0 week pause"]);
    assert!(set("-1").failure().contains("amount of dollars"));
    book(&forge, ".", "5");
    let shown = forge.ok(&["budget"]);
    assert!(shown.contains("$5.00 of $95.00 billed this week") && shown.contains("$5.00 a day"), "{shown}");
    set("none").ok();
    assert_eq!((ceilings(&forge).len(), forge.project().join(".sf").exists()), (0, false));
}

#[test]
fn a_ceiling_that_was_set_outlives_the_projects_files_and_the_store() {
    let rig = Rig::new();
    let (forge, file) = (&rig.forge, rig.forge.project().join(".sf/PREFERENCES.md"));
    forge.preferences("budget_ceiling: 5\nbudget_period: week").ok(&["budget", "set", "8"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), "---\nbudget_ceiling: 8\nbudget_period: week\n---\n");
    assert_eq!(ceilings(forge), ["8.0 week pause"]);
    assert_eq!(ceilings(forge.preferences("budget_ceiling: 99\nbudget_period: week")), ["8.0 week pause"]);
    fs::remove_dir_all(file.parent().unwrap()).unwrap();
    assert!(!admits(forge, ".", "9"));
    forge.ok(&["stop"]);
    forge.write(forge.forge_home().join("store/FORMAT"), "999").ok(&["prefs"]);
    assert_eq!(status(&rig, &[]), 402);
}

#[test]
fn a_restart_in_another_time_zone_frees_no_money() {
    let forge = sandbox!();
    forge.preferences("budget_ceiling: 5\nbudget_period: day");
    let in_zone = |zone: &str, args: &[&str]| {
        let output = Output::of(forge.command(args).env("TZ", zone), b"");
        forge.ok(&["stop"]);
        output
    };
    // It is noon in the first zone, and another day in each of the others.
    let hour = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64 / 3600 % 24;
    let [first, later, earlier] = [0, -12, 13].map(|hours| format!("XXX{}", hour - 12 + hours));
    in_zone(&first, &["start", "plan-slice"]).ok();
    in_zone(&first, &["finish", "--ok", "--cost", "4.5"]).ok();
    for zone in [later, earlier] {
        assert_eq!(in_zone(&zone, &["start", "plan-slice", "--reserve", "4"]).code, Some(3), "{zone}");
    }
}

#[test]
fn a_nested_launch_stays_under_the_outer_budget_and_its_own_ends_with_it() {
    let rig = Rig::new();
    let (forgectl, blog) = (env!("CARGO_BIN_EXE_forgectl"), repository(&rig.forge, "blog"));
    let run = format!("{forgectl} run --anthropic {0} --openai {0}", rig.mock.url);
    let spend = |cost| format!("sh -c '{forgectl} start plan-slice --reserve {cost} && echo admitted {cost} >&2'");
    let script = format!(
        "{run} --budget 100 -- {}; {run} --budget 0.1 -- {}; {}; (cd {blog}; {run} --session other -- {}; {run} --session other -- {}); {}",
        spend("2"),
        spend("0.2"),
        spend("0.3"),
        spend("0.8"),
        spend("0.5"),
        spend("0.4")
    );
    let outer =
        ["run", "--anthropic", &rig.mock.url, "--openai", &rig.mock.url, "--budget", "1", "--", "sh", "-c", &script];
    let said = rig.forge.run(&outer).stderr;
    let admitted: Vec<_> = said.lines().filter_map(|line| line.strip_prefix("admitted ")).collect();
    assert_eq!(admitted, ["0.3", "0.5"], "{said}");
}

#[test]
fn parallel_calls_take_turns_and_pass_the_ceiling_by_one_at_most() {
    for limit in [json!(16_000), Value::Null] {
        let rig = Rig::with(|request, out| {
            thread::sleep(Duration::from_millis(100));
            let mut reply = mock::reply(request);
            reply["usage"] = json!({"input_tokens": 0, "output_tokens": 16_000});
            out.whole(200, "content-type: application/json\r\n", reply.to_string());
        });
        rig.forge.preferences("budget_ceiling: 1");
        let (url, request) = (format!("{}/v1/messages", rig.url), talk::with(talk::hello(), "max_tokens", limit));
        thread::scope(|scope| (0..32).for_each(|_| drop(scope.spawn(|| client::try_post(&url, &[], &request)))));
        assert!((0.95..1.25).contains(&rig.spent()), "${} is spent, by calls of $0.24", rig.spent());
        assert_eq!(rig.reserved(), 0.0);
    }
}

#[test]
fn calls_that_might_not_fit_together_wait_and_do_not_fail() {
    let (under_way, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = Arc::clone(&most);
    let rig = Rig::with(move |request, out| {
        seen.fetch_max(under_way.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        thread::sleep(Duration::from_millis(30));
        under_way.fetch_sub(1, Ordering::SeqCst);
        mock::provider(request, out);
    });
    rig.forge.user_preferences("budget_ceiling: 0.5");
    let request = talk::with(talk::hello(), "max_tokens", 64_000);
    thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| rig.send(&request)))));
    assert_eq!((rig.mock.count(), most.load(Ordering::SeqCst)), (8, 1));
}

#[test]
fn an_unpriced_model_counts_at_a_stated_guess_and_a_free_one_at_nothing() {
    let rig = Rig::new();
    rig.forge.preferences("budget_ceiling: 0.1");
    let call =
        |model| client::try_post(&format!("{}/v1/messages", rig.url), &[], &talk::with(talk::hello(), "model", model));
    rig.forge.user_preferences("model_overrides:\n  local-1: {price: {input: 0, output: 0}}");
    assert!((0..20).all(|_| call("local-1").unwrap().0 == 200));
    let (_, refusal) = (0..20).filter_map(|_| call("acme-9")).find(|(status, _)| *status == 402).unwrap();
    assert!(refusal.contains("per million"), "{refusal}");
    assert_eq!((rig.spent(), rig.forge.json(&["budget"])["guessed_usd"].as_f64() > Some(0.05)), (0.0, true));
    rig.forge.preferences("budget_ceiling: 0.01");
    assert_eq!(["local-1", "acme-9"].map(|model| call(model).unwrap().0), [200, 402], "at a ceiling that is reached");
}

#[test]
fn a_ceiling_can_count_billed_dollars_alone() {
    let rig = Rig::new();
    rig.send_with(&talk::hello(), &SUBSCRIPTION);
    rig.forge.preferences("budget_ceiling: 0.001");
    assert_eq!(status(&rig, &SUBSCRIPTION), 402);
    rig.forge.preferences("budget_ceiling: 0.001\nbudget_counts: billed");
    assert_eq!((status(&rig, &SUBSCRIPTION), rig.spent()), (200, 0.0));
    rig.forge.preferences("budget_ceiling: 0\nbudget_counts: billed");
    assert_eq!((status(&rig, &SUBSCRIPTION), status(&rig, &[])), (200, 402));
}

#[test]
fn a_ledger_follows_its_folder_and_not_a_copy_or_a_newcomer() {
    let forge = sandbox!();
    let [old, new, moved, copy] =
        ["old", "new", "moved", "copy"].map(|name| forge.root().join(name).display().to_string());
    let spent = |dir: &str| forge.json(&["-C", dir, "budget"])["spent_usd"].clone();
    let duplicate =
        |from: &str, to: &str| assert!(forge.program("cp").args(["-R", from, to]).status().unwrap().success());
    forge.write(Path::new(&old).join(".git/logs/HEAD"), "0000 1234 A <a@example.com> 1 +0000\tclone\n");
    book(&forge, &old, "4.5");
    fs::rename(&old, &new).unwrap();
    assert_eq!(spent(&new), 4.5);
    assert_eq!(spent(&repository(&forge, "old")), 0.0);

    forge.kill();
    duplicate(&new, &moved);
    fs::remove_dir_all(&new).unwrap();
    assert_eq!(spent(&moved), 4.5, "as after a move to another disk");
    duplicate(&moved, &copy);
    assert_eq!([spent(&copy), spent(&old), spent(&moved)], [0.0, 0.0, 4.5]);
    assert_eq!(forge.json(&["report", "--all"])["projects"][0]["name"], moved);
}

#[test]
fn a_nested_repository_is_under_the_ceiling_around_it() {
    let forge = sandbox!();
    let inner = repository(&forge, "project/vendor/lib");
    forge.preferences("budget_ceiling: 5");
    book(&forge, ".", "2");
    book(&forge, &inner, "2");
    forge.kill();
    assert!(!admits(&forge, &inner, "2") && !admits(&forge, ".", "2"));
    assert_eq!(forge.json(&["budget"])["spent_usd"], 4.0);
    forge.ok(&["budget", "reset"]);
    assert!(admits(&forge, &inner, "5"));
}

#[test]
fn an_agent_in_a_removed_worktree_keeps_its_ledger_and_ceiling_across_a_restart() {
    let mut rig = Rig::new();
    let (forge, tree) = (&rig.forge, rig.forge.root().join("tree"));
    forge.write(".git/HEAD", "ref: refs/heads/main\n");
    forge.write(".git/worktrees/tree/gitdir", format!("{}/.git\n", tree.display()));
    forge.write(tree.join(".git"), format!("gitdir: {}/.git/worktrees/tree\n", forge.project().display()));
    forge.write(tree.join(".sf/PREFERENCES.md"), "---\nbudget_ceiling: 1\n---\n");
    rig.url = rig.open(&["-C", tree.to_str().unwrap()]);
    fs::remove_dir_all(&tree).unwrap();
    rig.restart_after_kill();
    assert_eq!(status(&rig, &[]), 200);
    assert_usd(rig.spent(), ANTHROPIC_USD);
    book(&rig.forge, ".", "1");
    assert_eq!(status(&rig, &[]), 402);
}

#[test]
fn work_that_was_metered_is_not_booked_again_from_metrics() {
    let rig = Rig::new();
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
    let started = now();
    (0..2).for_each(|turn| drop(rig.send(&talk::messages("a", turn))));
    let (finished, cost) = (now(), 2.0 * ANTHROPIC_USD);
    rig.restart_after_kill();
    let unit = |id, model, from: u64| json!({"type": "plan-slice", "id": id, "model": model, "startedAt": from, "finishedAt": finished.max(from), "cost": cost});
    let (other_model, later) =
        (unit("M001/S01", "claude-opus-4-6", started), unit("M001/S02", talk::SONNET, now() + 1));
    let [metered, beside_it] = ["M001/S03", "M001/S04"].map(|id| unit(id, talk::SONNET, started));
    rig.forge.write(".sf/metrics.json", json!({"units": [other_model, later, metered, beside_it]}).to_string());
    assert_usd(rig.spent(), 4.0 * cost);
    let report = rig.forge.json(&["report"])["by_unit"].to_string();
    assert!(!report.contains("M001/S03") && report.contains("M001/S04"), "{report}");
}
