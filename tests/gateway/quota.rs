//! A subscription's quota, and alerts.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use forge_testkit::eventually;
use serde_json::{Value, json};

use crate::ceilings::{SUBSCRIPTION, book, repository};
use crate::mock::{self, ANTHROPIC_USD};
use crate::{Rig, assert_usd, talk};

type Headers<'a> = [(&'a str, String)];

/// A rig, and a way to set the headers of its provider's answers.
fn rig() -> (Rig, impl Fn(&str, &Headers<'_>)) {
    let headers = Arc::new(Mutex::new(String::new()));
    let sent = Arc::clone(&headers);
    let rig = Rig::with(move |request, out| out.whole(200, &sent.lock().unwrap(), mock::reply(request).to_string()));
    (rig, move |prefix: &str, all: &Headers<'_>| {
        *headers.lock().unwrap() = all.iter().map(|(name, value)| format!("{prefix}-{name}: {value}\r\n")).collect();
    })
}

fn in_hours(hours: i64) -> String {
    (SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64 + 3600 * hours).to_string()
}

const CLAUDE: &str = "anthropic-ratelimit-unified";

#[test]
fn both_providers_windows_are_read_and_kept() {
    let (rig, answer_with) = rig();
    assert_eq!(rig.forge.json(&["quota"])["windows"], json!([]));
    let windows = [("5h-utilization", "0.5".into()), ("5h-reset", in_hours(4)), ("7d-utilization", "NaN".into())];
    answer_with(CLAUDE, &windows);
    rig.send_with(&talk::hello(), &SUBSCRIPTION);
    let line = rig.forge.ok(&["statusline"]);
    assert!(line.starts_with("5h 50% (runs out in 1h ") && line.contains("list-price equivalent"), "{line}");

    let primary = [("primary-used-percent", "99".into()), ("primary-reset-at", in_hours(-1))];
    let secondary = [("secondary-used-percent", "12.5".into()), ("secondary-window-minutes", "10080".into())];
    answer_with("x-codex", &[&primary[..], &secondary, &[("secondary-reset-at", in_hours(1))]].concat());
    rig.send_with(&talk::responses("a", 0), &[("chatgpt-account-id", "dummy")]);
    rig.forge.kill();
    let windows = rig.forge.json(&["quota"])["windows"].take();
    let shown = windows
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["name"], it["used_share"], it["runs_out_at"].is_string()]));
    assert_eq!(shown.collect::<Vec<_>>(), [json!(["7d", 0.125, false]), json!(["5h", 0.5, true])]);
    assert!(rig.forge.ok(&["quota"]).contains("At this pace it runs out in"));
}

#[test]
fn a_quota_lowers_only_work_that_draws_on_it_and_only_if_it_will_run_out() {
    let (rig, answer_with) = rig();
    rig.forge.preferences("dynamic_routing: {enabled: true}");
    let tier = || rig.forge.json(&["route", "plan-slice"])["tier"].take();
    answer_with(CLAUDE, &[("7d-utilization", "0.55".into()), ("7d-reset", in_hours(1))]);
    rig.send_with(&talk::hello(), &SUBSCRIPTION);
    assert_eq!(tier(), "standard", "it lasts until its reset");
    answer_with(CLAUDE, &[("7d-utilization", "0.92".into()), ("7d-reset", in_hours(72))]);
    rig.send_with(&talk::hello(), &SUBSCRIPTION);
    assert_eq!(tier(), "light");
    assert!(rig.forge.ok(&["route", "plan-slice"]).contains("92% of Claude's 7d quota is used"));
    assert_eq!(rig.forge.json(&["route", "plan-slice", "--model", "gpt-6.3-astra"])["tier"], "standard");
    assert!(rig.forge.ok(&["statusline"]).contains("90% of Claude's 7d quota is used"));
    answer_with("", &[]);
    rig.send(&talk::hello());
    assert_eq!(tier(), "standard");
}

#[test]
fn calls_past_the_plan_are_billed() {
    let (rig, answer_with) = rig();
    rig.forge.preferences("budget_ceiling: 5\nbudget_counts: billed");
    answer_with(CLAUDE, &[("5h-utilization", "1.0".into()), ("overage-in-use", "true".into())]);
    rig.send_with(&talk::hello(), &SUBSCRIPTION);
    assert_usd(rig.spent(), ANTHROPIC_USD);
    rig.forge.preferences("budget_ceiling: 0.001\nbudget_counts: billed");
    assert_eq!(crate::client::call(&rig.url, &talk::hello(), &SUBSCRIPTION).status, 402);
}

fn status(rig: &Rig, model: &str, token: &str) -> u16 {
    let request = talk::with(talk::hello(), "model", model);
    let mut reply =
        crate::client::call(&rig.url, &request, &[("authorization", &format!("Bearer sk-ant-oat01-{token}"))]);
    reply.text();
    reply.status
}

fn shares(windows: &Value) -> Vec<f64> {
    windows.as_array().unwrap().iter().map(|window| window["used_share"].as_f64().unwrap()).collect()
}

#[test]
fn extra_usage_is_billed_however_it_is_told_and_holds_back_only_its_own_model() {
    for told in [
        &[("overage-in-use", "true")][..],
        &[("representative-claim", "overage")],
        &[("status", "rejected"), ("overage-status", "allowed_warning")],
    ] {
        let (rig, answer_with) = rig();
        rig.forge.preferences("budget_ceiling: 5\nbudget_counts: billed");
        answer_with(CLAUDE, &told.iter().map(|(name, value)| (*name, value.to_string())).collect::<Vec<_>>());
        status(&rig, talk::SONNET, "a");
        answer_with(CLAUDE, &[("representative-claim", "seven_day_overage_included".into())]);
        rig.forge.preferences("budget_ceiling: 0.001\nbudget_counts: billed");
        rig.restart_after_kill();
        assert_eq!([talk::SONNET, "claude-opus-4-6"].map(|model| status(&rig, model, "a")), [402, 200], "{told:?}");
        assert_usd(rig.spent(), ANTHROPIC_USD);
    }
}

#[test]
fn a_login_that_has_never_shown_a_plan_is_billed_and_holds_back_no_other() {
    let (rig, answer_with) = rig();
    answer_with("anthropic-organization", &[("id", "console".into())]);
    status(&rig, talk::SONNET, "console");
    assert_eq!(rig.forge.json(&["statusline"])["subscription"], false);
    rig.forge.preferences("budget_ceiling: 0.001\nbudget_counts: billed");
    rig.restart_after_kill();
    let organisation = ("organization-id", "plan".to_owned());
    answer_with("anthropic", &[organisation.clone(), ("ratelimit-unified-5h-utilization", "0.1".into())]);
    assert_eq!(["console", "plan"].map(|token| status(&rig, talk::SONNET, token)), [402, 200]);
    answer_with("anthropic", &[organisation]);
    assert_eq!(status(&rig, talk::SONNET, "renewed"), 200);
    assert_usd(rig.spent(), ANTHROPIC_USD);
}

#[test]
fn a_models_own_limits_are_kept_apart_and_a_window_that_is_gone_goes() {
    let (rig, answer_with) = rig();
    let call = |session: &str, model: &str, limit: &str, minutes: &str, percent: &str| {
        let told = [("active-limit", limit), ("primary-window-minutes", minutes), ("primary-used-percent", percent)];
        answer_with("x-codex", &told.map(|(name, value)| (name, value.to_owned())));
        let request = talk::with(talk::responses("a", 0), "model", model);
        crate::client::call(&rig.open(&["--session", session]), &request, &[("chatgpt-account-id", "team")]).text();
    };
    let on_line = |session| shares(&rig.forge.json(&["--session", session, "statusline"])["quota"]);
    call("a", talk::SOL, "premium", "10080", "93");
    call("b", "gpt-5.3-codex-spark", "codex_spark", "10080", "22");
    assert_eq!([on_line("a"), on_line("b")], [[0.93], [0.22]]);
    call("a", talk::SOL, "premium", "43200", "4");
    assert_eq!(shares(&rig.forge.json(&["quota"])["windows"]), [0.04, 0.22]);
}

#[test]
fn each_seat_of_a_workspace_or_an_organisation_has_its_own_quota() {
    let (rig, answer_with) = rig();
    // The tokens' claims are {"sub":"ann"} and {"sub":"bob"}.
    for (user, claims, percent) in [("ann", "eyJzdWIiOiJhbm4ifQ", 50), ("bob", "eyJzdWIiOiJib2IifQ", 25)] {
        answer_with("x-codex", &[("primary-used-percent", percent.to_string())]);
        let login = [("chatgpt-account-id", "team"), ("authorization", &format!("Bearer e30.{claims}.dummy"))];
        crate::client::call(&rig.open(&["--session", &format!("{user}-codex")]), &talk::responses("a", 0), &login)
            .text();
        answer_with(CLAUDE, &[("5h-utilization", format!("0.{percent}"))]);
        let request =
            talk::with(talk::hello(), "metadata", json!({"user_id": json!({"account_uuid": user}).to_string()}));
        crate::client::call(&rig.open(&["--session", user]), &request, &SUBSCRIPTION).text();
    }
    let on_line = |session| shares(&rig.forge.json(&["--session", session, "statusline"])["quota"]);
    assert_eq!(["ann", "ann-codex", "bob", "bob-codex"].map(on_line), [[0.5], [0.5], [0.25], [0.25]]);
}

#[test]
fn an_alert_runs_the_users_command_once_and_never_a_projects() {
    let (rig, answer_with) = rig();
    let (forge, log) = (&rig.forge, rig.forge.root().join("alerts"));
    let command = |who| format!("alert_command: 'echo \"{who} $FORGE_ALERT_KIND $FORGE_ALERT\" >> {}'", log.display());
    forge.user_preferences(&format!("budget_ceiling: 10\n{}", command("user"))).preferences(&command("project"));
    let said = |lines| {
        eventually("the command", || fs::read_to_string(&log).is_ok_and(|text| text.lines().count() >= lines));
        fs::read_to_string(&log).unwrap()
    };
    book(forge, &repository(forge, "blog"), "4");
    book(forge, ".", "4");
    let first = "user budget_alert 75% of the budget for all your projects is spent: $8.00 of $10.00\n";
    assert_eq!(said(1), first);
    assert!(forge.ok(&["statusline"]).contains("$8.00 of $10.00 in all projects · "));
    assert!(forge.ok(&["statusline"]).contains("75% of the budget"));

    answer_with(CLAUDE, &[("5h-utilization", "0.91".into())]);
    (0..2).for_each(|_| drop(rig.send_with(&talk::hello(), &SUBSCRIPTION)));
    assert_eq!(said(2), format!("{first}user quota_alert 90% of Claude's 5h quota is used\n"));
}

#[test]
fn a_ceiling_that_refuses_short_of_its_amount_sends_the_last_alert_once_and_it_holds_until_there_is_room() {
    let (rig, _) = rig();
    let (forge, log) = (&rig.forge, rig.forge.root().join("alerts"));
    forge.user_preferences(&format!("alert_command: 'echo \"$FORGE_ALERT\" >> {}'", log.display()));
    forge.preferences("budget_ceiling: 10");
    book(forge, ".", "9.9999");
    let is_refused = || crate::client::call(&rig.url, &talk::messages("a", 1), &[]).status == 402;
    let is_shown = || forge.ok(&["statusline"]).contains("calls are refused");
    assert!(!is_shown() && is_refused() && is_refused());
    let sent = || fs::read_to_string(&log).unwrap_or_default().matches("calls are refused").count();
    eventually("the command", || sent() > 0);
    rig.restart_after_kill();
    assert!(is_shown() && is_refused());
    forge.preferences("budget_ceiling: 20");
    assert_eq!((is_shown(), is_refused(), sent()), (false, false, 1));
}
