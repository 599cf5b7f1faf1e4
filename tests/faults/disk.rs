//! Each way of not being able to record gives a clear message, harms nothing, and ends with its cause.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use forge_testkit::{Output, Sandbox, sandbox};

use crate::agent::{Agent, CALL_USD};

const NOBODY: u32 = 65534;

fn spend_a_dollar(forge: &Sandbox) {
    forge.ok(&["start", "plan-slice"]);
    forge.ok(&["finish", "--ok", "--cost", "1"]);
}

/// With the store failing for `cause`: nothing is acknowledged, and one call is forwarded until a ceiling is set.
fn check_while_failing(forge: &Sandbox, agent: &Agent, cause: &str) {
    let refusal = forge.fails(&["start", "plan-slice", "--reserve", "5"]);
    assert!(refusal.contains(cause), "{refusal}");
    assert!(forge.json(&["status"])["store_error"].as_str().unwrap().contains(cause));
    assert_eq!(forge.json(&["route", "plan-slice"])["tier"], "standard");

    assert_eq!(agent.call().unwrap().0, 200);
    forge.preferences("budget_ceiling: 100");
    let (status, body) = agent.call().unwrap();
    assert!(status >= 400 && body.contains(cause), "{status} {body}");
}

fn check_recovered(forge: &Sandbox, agent: &Agent) {
    spend_a_dollar(forge);
    assert_eq!(agent.call().unwrap().0, 200);
    forge.kill();
    let budget = forge.json(&["budget"]);
    assert_eq!(budget["spent_usd"], 2.0 + 2.0 * CALL_USD, "the call made meanwhile is booked too");
    assert_eq!(budget["reserved_usd"], 0.0);
}

/// A limit on file size fails writes as a full disk does, and needs no privileges.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let forge = sandbox!();
    let agent = Agent::new(&forge, "");
    spend_a_dollar(&forge);
    let (daemon, usual) = (Pid::from_raw(forge.pid().unwrap().cast_signed()), getrlimit(Resource::Fsize));
    prlimit(daemon, Resource::Fsize, Rlimit { current: Some(0), ..usual }).unwrap();
    check_while_failing(&forge, &agent, "is full");
    prlimit(daemon, Resource::Fsize, usual).unwrap();
    check_recovered(&forge, &agent);
}

fn check_with_a_spoiled(file: &str, spoiled: &[u8], cause: &str) {
    let forge = sandbox!();
    let agent = Agent::new(&forge, "");
    spend_a_dollar(&forge);
    forge.ok(&["stop"]);
    let file = forge.forge_home().join("store").join(file);
    let sound = fs::read(&file).unwrap();
    fs::write(&file, spoiled).unwrap();

    check_while_failing(&forge, &agent, cause);
    assert_eq!(fs::read(&file).unwrap(), spoiled);
    fs::write(&file, sound).unwrap();
    check_recovered(&forge, &agent);
}

#[test]
fn a_damaged_store() {
    check_with_a_spoiled("sled/db", &b"not a database ".repeat(5000), "is damaged");
}

#[test]
fn a_snapshot_that_a_full_disk_cut_short_is_no_damage() {
    let forge = sandbox!();
    for (spent, start) in [(1.0, ""), (2.0, "half a snapshot")] {
        spend_a_dollar(&forge);
        forge.ok(&["stop"]);
        forge.write(forge.forge_home().join("store/sled/snap.00000000000FFFFF.generating"), start);
        assert_eq!(forge.json(&["budget"])["spent_usd"], spent);
    }
}

#[test]
fn a_store_from_a_newer_version() {
    check_with_a_spoiled("FORMAT", b"3\n", "newer Forge");
}

#[test]
fn a_damaged_store_that_is_moved_aside_gives_way_to_an_export() {
    let forge = sandbox!();
    spend_a_dollar(&forge);
    forge.ok(&["export", "backup.json"]);
    forge.ok(&["stop"]);
    let store = forge.forge_home().join("store");
    fs::write(store.join("sled/db"), "").unwrap();
    assert!(forge.fails(&["budget"]).contains("move it aside"));
    fs::rename(&store, forge.root().join("aside")).unwrap();
    forge.ok(&["import", "backup.json"]);
    assert_eq!(forge.json(&["budget"])["spent_usd"], 1.0);
}

#[test]
fn a_store_that_is_removed_under_the_daemon_acknowledges_nothing() {
    let forge = sandbox!();
    spend_a_dollar(&forge);
    fs::remove_dir_all(forge.forge_home().join("store")).unwrap();
    assert!(forge.fails(&["start", "plan-slice"]).contains("forgectl stop"));
    forge.ok(&["stop"]);
    spend_a_dollar(&forge);
    assert_eq!(forge.json(&["budget"])["spent_usd"], 1.0);
}

#[test]
fn a_read_only_home() {
    let forge = sandbox!();
    let set_mode = |path: &std::path::Path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    fs::create_dir(forge.forge_home()).unwrap();
    set_mode(&forge.forge_home(), 0o555);
    // Permissions do not bind root, so root runs a copy as someone else.
    let copy = forge.root().join("forgectl");
    let mut command = if rustix::process::geteuid().is_root() {
        assert!(forge.program("cp").arg(env!("CARGO_BIN_EXE_forgectl")).arg(&copy).status().unwrap().success());
        set_mode(forge.root(), 0o755);
        let mut command = forge.program(&copy);
        command.arg("status").uid(NOBODY);
        command
    } else {
        forge.command(&["status"])
    };
    let message = Output::of(&mut command, b"").failure();
    assert!(message.contains("cannot write to") && message.contains("FORGE_HOME"), "{message}");

    set_mode(&forge.forge_home(), 0o700);
    spend_a_dollar(&forge);
}
