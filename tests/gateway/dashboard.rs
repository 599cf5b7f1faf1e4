//! The dashboard, as a program without a browser sees it. `checks/ui` drives it with one.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use forge_testkit::{Output, eventually};
use serde_json::json;

use crate::client::{self, Reply};
use crate::{Rig, talk};

const ROUTING: &str = "dynamic_routing: {enabled: true, strategy: measured}";

fn address(rig: &Rig, flags: &[&str]) -> String {
    rig.forge.json(&[&["ui", "--no-open"], flags].concat())["url"].as_str().unwrap().to_owned()
}

fn get(url: &str, headers: &[(&str, &str)]) -> Reply {
    client::send("GET", url, headers, b"")
}

#[track_caller]
fn assert_shows(page: &str, texts: &[&str]) {
    assert_eq!(texts.iter().filter(|text| !page.contains(**text)).collect::<Vec<_>>(), [&""; 0], "{page}");
}

/// What lies between `start` and the next quote.
fn after<'a>(page: &'a str, start: &str) -> &'a str {
    page.split_once(start).and_then(|(_, rest)| rest.split('"').next()).unwrap_or_else(|| panic!("{start}: {page}"))
}

/// `http://127.0.0.1:PORT`, and the token.
fn split(url: &str) -> (&str, &str) {
    url.trim_end_matches('/').rsplit_once('/').unwrap()
}

#[test]
fn an_empty_dashboard_says_what_to_do_and_may_load_only_its_own_files() {
    let rig = Rig::new();
    let mut reply = get(&address(&rig, &[]), &[]);
    let policy = reply.head.header("content-security-policy").unwrap().to_owned();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe") && !policy.contains("http"));
    let page = reply.text();
    assert_shows(&page, &["forgectl setup", "forgectl replay"]);
    assert!(!page.contains("//"), "{page}");
}

#[test]
fn spend_from_long_ago_is_shown_unless_a_recent_period_is_asked_for() {
    let rig = Rig::new();
    let entry = json!({"label": {"day": "2020-03-02"}, "calls": 1, "cost_nano_usd": 1_250_000_000});
    let records = json!([{"project": {"path": "/gone/shop"}}, {"entry": {"id": "0000000000001", "entry": entry}}]);
    rig.forge.write("old.json", json!({"format": "forge-export", "version": 1, "records": records}).to_string());
    rig.forge.ok(&["import", "old.json"]);
    let url = address(&rig, &[]);
    assert_shows(&get(&url, &[]).text(), &["$1.25", "/gone/shop"]);
    assert!(!get(&format!("{url}?range=30d"), &[]).text().contains("$1.25"));
}

#[test]
fn only_its_own_token_host_and_origin_open_it() {
    let rig = Rig::new();
    let url = address(&rig, &[]);
    let ((origin, token), (gateway, agents_token)) = (split(&url), split(&rig.url));
    for wrong in [format!("{origin}/"), format!("{origin}/{agents_token}/"), format!("{gateway}/{token}/")] {
        assert_eq!(get(&wrong, &[]).status, 404, "{wrong}");
    }
    for foreign in [("host", "forge.example"), ("origin", "https://forge.example"), ("origin", gateway)] {
        for method in ["GET", "POST"] {
            assert_eq!(client::send(method, &url, &[foreign], b"").status, 403, "{foreign:?}");
        }
    }
    assert_eq!((get(&url, &[("origin", origin)]).status, rig.mock.count()), (200, 0));
}

#[test]
fn its_address_and_its_sessions_outlast_the_daemon_until_a_new_address_is_asked_for() {
    let rig = Rig::new();
    rig.send(&talk::messages("a", 1));
    rig.last_call();
    let url = address(&rig, &[]);
    rig.restart_after_kill();
    assert_shows(&get(&url, &[]).text(), &["session=", talk::SONNET]);
    assert_eq!(address(&rig, &[]), url);

    assert_eq!(get(&address(&rig, &["--new-url"]), &[]).status, 200);
    eventually("the old port to close", || TcpStream::connect(split(&url).0.trim_start_matches("http://")).is_err());
}

#[test]
fn a_page_is_sent_again_once_a_call_has_changed_it() {
    let rig = Rig::new();
    rig.forge.preferences("budget_ceiling: 0.004\nbudget_enforcement: warn");
    let url = address(&rig, &[]);
    let version = || get(&url, &[]).head.header("etag").unwrap().to_owned();
    eventually("an unchanged page", || get(&url, &[("if-none-match", &version())]).status == 304);
    let before = version();
    rig.send(&talk::messages("a", 1));
    let cost = format!("${:.4}", rig.last_call()["cost_usd"].as_f64().unwrap());
    let page = get(&url, &[("if-none-match", &before)]).text();
    assert_shows(&page, &[&format!("{cost} of $0.0040"), "% of the budget", "Warm"]);
}

#[test]
fn a_sessions_page_explains_its_masks_and_its_name_stays_text() {
    let mut rig = Rig::new();
    rig.url = rig.open(&["--session", "<i>a&b"]);
    rig.send(&talk::messages("a", talk::LONG));
    let masked = format!("Masked {} results", rig.last_call()["masked_results"]);
    let url = address(&rig, &[]);
    let overview = get(&url, &[]).text();
    let link = after(&overview, r#"<span class="clip"><a href=""#).replace("&amp;", "&");
    let page = get(&format!("{}{link}", split(&url).0), &[]).text();
    assert_shows(&page, &["&lt;i&gt;a&amp;b", &masked, "fewer tokens"]);
    assert!(!(overview + &page).contains("<i>"));
    assert_eq!(get(&format!("{url}?project=none"), &[]).status, 404);
}

#[test]
fn a_turn_is_rated_from_the_page_and_the_rating_can_be_taken_back() {
    let rig = Rig::new();
    rig.forge.preferences(ROUTING);
    rig.send(&talk::messages("a", 1));
    rig.last_call();
    let url = address(&rig, &[]);
    let page = get(&url, &[]).text();
    let [project, id] = ["project", "work"].map(|name| after(&page, &format!(r#"name="{name}" value=""#)));
    let rate =
        |rating| client::send("POST", &url, &[], format!("project={project}&work={id}&rating={rating}").as_bytes());
    assert_shows(&rate("under").text(), &["Rated ", r#"aria-pressed="true""#]);
    assert_eq!(rig.forge.json(&["history"])["feedback"][0]["rating"], json!("under"));
    assert_eq!(rate("superb").status, 400);
    assert!(!rate("none").text().contains(r#"aria-pressed="true""#));
}

#[test]
fn ui_hands_the_browser_a_link_that_works_once_or_says_that_it_could_not() {
    let rig = Rig::new();
    let browser = rig.forge.project().join("browser");
    rig.forge.write("browser", "#!/bin/sh\necho \"$1\" > \"$0.opened\"\n");
    fs::set_permissions(&browser, fs::Permissions::from_mode(0o755)).unwrap();
    let ui = |browser: &std::path::Path| Output::of(rig.forge.command(&["ui"]).env("BROWSER", browser), b"");
    let printed = ui(&browser).stdout;
    let opened = || fs::read_to_string(browser.with_extension("opened")).unwrap_or_default();
    eventually("the browser", || opened().ends_with('\n'));
    let [first, second] = [(); 2].map(|()| forge_testkit::client::send("GET", opened().trim(), &[], b""));
    assert!(printed.trim().ends_with(first.head.header("location").unwrap()));
    assert_eq!((first.status, second.status), (303, 404));
    let failed = ui(&browser.with_extension("missing"));
    assert!(failed.code == Some(0) && failed.stdout == printed && failed.stderr.contains("open the address yourself"));
}

#[test]
fn a_miss_with_no_request_is_the_same_in_explain_inspect_and_the_sessions_page() {
    let rig = Rig::new();
    for (read, written) in [(0, 100_000), (60_000, 41_000)] {
        let ended = json!([{"model": talk::SONNET, "tokens": {"cache_read": read, "cache_write": written}}]);
        let report =
            json!({"scope": {"dir": rig.forge.project()}, "agent": "claude", "agent_session": "s", "ended": ended});
        rig.forge.feed(&["hook", "plugin"], report.to_string().as_bytes()).ok();
    }
    let (miss, cache) = (rig.last_call()["miss"].take(), rig.forge.json(&["inspect", "--live"])["cache"].take());
    assert_eq!((&miss["tokens"], &miss["cost_usd"]), (&json!(40_000), &cache["cost_usd"]));
    assert_shows(&rig.forge.ok(&["explain"]), &["40.0k tokens again, about $0.14"]);
    let url = address(&rig, &[]);
    let link = after(&get(&url, &[]).text(), r#"<span class="clip"><a href=""#).replace("&amp;", "&");
    assert_shows(&get(&format!("{}{link}", split(&url).0), &[]).text(), &["40k tokens, which cost $0.14 more"]);
}
