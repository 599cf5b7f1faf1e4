//! A subscription's quota, and alerts.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use forge_testkit::eventually;
use serde_json::json;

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
