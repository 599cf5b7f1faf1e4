//! `forgectl` alone.

use forge_testkit::{Output, client, eventually, talk};

use crate::fake::{self, Running, WAIT};

#[test]
fn it_shows_todays_spend_in_all_projects_and_the_sessions_that_are_running() {
    let sandbox = fake::sandbox();
    let agent = fake::agent(&sandbox, "tool", WAIT);
    let running = Running::start(&sandbox, &mut sandbox.command(&["--session", "desk", "run", "--", &agent]));
    assert_eq!(fake::call_messages(&sandbox), Some(200));
    sandbox.write("../other/.git/HEAD", "");
    let url = sandbox.ok(&["-C", "../other", "--session", "by-url", "gateway"]);
    client::call(url.trim(), &talk::messages("a", 0), &[]).text();

    let names = || {
        let overview = sandbox.json(&[]);
        overview["sessions"].as_array().unwrap().iter().map(|session| session["name"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(names(), ["by-url", "desk"]);
    let text = sandbox.ok(&[]);
    assert!(
        ["$0.78 billed, for 2 calls", "Saving", "desk", "budget set"].iter().all(|part| text.contains(part)),
        "{text}"
    );
    running.finish().ok();
    eventually("the ended session to go", || names() == ["by-url"]);
}

#[test]
fn the_next_step_is_to_mend_a_fault_or_else_to_set_up() {
    let sandbox = fake::sandbox();
    fake::agent(&sandbox, "claude", "");
    let says = || Output::of(sandbox.command(&[]).env("PATH", sandbox.root()), b"").ok();
    assert!(says().contains("Next: run `forgectl setup`"));
    sandbox.preferences("budget_ceiling: -1");
    assert!(says().contains("`forgectl doctor`"));
}

#[test]
fn it_shows_a_ceiling_once_there_is_one() {
    let sandbox = fake::sandbox();
    assert!(!sandbox.ok(&[]).contains("Ceiling"));
    sandbox.ok(&["budget", "set", "200", "--user", "--period", "month"]);
    assert!(sandbox.ok(&[]).contains("$0.00 of $200.00 spent this month (0%), in all your projects"));
}
