//! The daemon's life on its real socket, and its watcher.

use std::collections::BTreeSet;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;
use std::{fs, thread};

use forge_api::v1::daemon_client::DaemonClient;
use forge_api::v1::{Event, WatchRequest};
use forge_testkit::{Output, Sandbox, eventually, sandbox};
use rustix::process::Signal;
use tonic::Streaming;
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus};
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::{ServerReflectionRequest, server_reflection_request, server_reflection_response};

fn ceiling(forge: &Sandbox) -> Option<f64> {
    forge.json(&["budget"])["ceiling_usd"].as_f64()
}

async fn watch(forge: &Sandbox) -> Streaming<Event> {
    let mut client = DaemonClient::new(forge.channel().await);
    let mut events = client.watch(WatchRequest { scope: forge.scope() }).await.unwrap().into_inner();
    next(&mut events, "watching").await;
    events
}

async fn next(events: &mut Streaming<Event>, kind: &str) -> String {
    loop {
        let event = tokio::time::timeout(Duration::from_secs(60), events.message()).await;
        let event = event.unwrap_or_else(|_| panic!("no {kind} event")).unwrap().unwrap();
        if event.kind == kind {
            return event.message;
        }
    }
}

#[test]
fn twenty_racing_first_calls_leave_one_daemon() {
    let forge = sandbox!();
    let pids: BTreeSet<_> = thread::scope(|scope| {
        let calls: Vec<_> = (0..20).map(|_| scope.spawn(|| forge.json(&["status"])["pid"].as_u64())).collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    assert_eq!(pids, BTreeSet::from([forge.pid().map(u64::from)]));
    assert_eq!(fs::read_to_string(forge.home().log()).unwrap().matches("listening").count(), 1);
}

#[test]
fn a_second_daemon_gives_way() {
    let forge = sandbox!();
    let pid = forge.json(&["status"])["pid"].clone();
    assert!(Output::of(&mut forge.program(env!("CARGO_BIN_EXE_forged")), b"").failure().contains("another forged"));
    assert_eq!(forge.json(&["status"])["pid"], pid);
}

#[test]
fn a_stale_socket_is_replaced() {
    let forge = sandbox!();
    let first = forge.json(&["status"])["pid"].clone();
    forge.kill();
    assert!(forge.home().socket().exists());
    assert_ne!(forge.json(&["status"])["pid"], first);
}

#[test]
fn stop_ends_a_daemon_whose_socket_was_deleted() {
    let forge = sandbox!();
    let pid = forge.json(&["status"])["pid"].clone();
    fs::remove_file(forge.home().socket()).unwrap();
    assert_eq!((forge.json(&["stop"])["pid"].clone(), forge.pid()), (pid, None));
}

#[test]
fn a_deleted_socket_and_a_deleted_or_emptied_lock_are_made_again() {
    let forge = sandbox!();
    forge.ok(&["status"]);
    let (home, pid) = (forge.home(), forge.pid());
    for file in [home.socket(), home.loan_socket(), home.lock()] {
        fs::remove_file(&file).unwrap();
        assert_eq!(forge.json(&["status"])["pid"].as_u64(), pid.map(u64::from));
        eventually("the file to return", || file.exists() && forge.pid() == pid);
    }
    fs::write(home.lock(), "").unwrap();
    eventually("the lock to name the daemon", || forge.pid() == pid);
}

#[test]
fn a_daemon_whose_home_is_deleted_ends() {
    let forge = sandbox!();
    let url = forge.json(&["gateway", "--anthropic", "http://127.0.0.1:9", "--openai", "http://127.0.0.1:9"]);
    let address = url["url"].as_str().unwrap().split('/').nth(2).unwrap();
    fs::rename(forge.forge_home(), forge.root().join("deleted")).unwrap();
    eventually("its port to close", || std::net::TcpStream::connect(address).is_err());
}

#[test]
fn the_daemon_keeps_no_descriptor_of_its_caller() {
    let forge = sandbox!();
    // The output is read to its end, which a copy of it in the daemon would put off for good.
    let script = ["-c", r#""$0" status 7>&1"#, env!("CARGO_BIN_EXE_forgectl")];
    assert!(Output::of(forge.program("sh").args(script), b"").ok().contains("pid"));
}

#[test]
fn stop_ends_the_daemon_and_never_starts_one() {
    let forge = sandbox!();
    let pid = forge.json(&["status"])["pid"].clone();
    assert_eq!(forge.json(&["stop"])["pid"], pid);
    assert!(forge.json(&["stop"])["pid"].is_null());
    assert_eq!((forge.pid(), forge.home().socket().exists()), (None, false));
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_ends_streams_cleanly_and_keeps_open_runs() {
    let forge = sandbox!();
    forge.ok(&["start", "plan-slice", "M001/S01", "--reserve", "2"]);
    let mut events = watch(&forge).await;
    forge.end(Signal::TERM);
    assert_eq!(events.message().await.unwrap(), None);
    assert!(fs::read_to_string(forge.home().log()).unwrap().trim_end().ends_with("stopped"));
    assert_eq!(forge.json(&["budget"])["reserved_usd"], 2.0);
}

#[test]
fn an_older_daemon_is_replaced_and_a_newer_one_is_used() {
    let forge = sandbox!();
    assert_eq!(forge.run(&["status"]).stderr, "");
    let pid = forge.pid().unwrap();
    fs::write(forge.home().lock(), format!("{pid} 0.10.0\n")).unwrap();
    assert!(forge.run(&["budget"]).stderr.contains("0.10.0"));
    assert_eq!(forge.pid(), Some(pid));
    fs::write(forge.home().lock(), format!("{pid} 0.1.0\n")).unwrap();
    let status = forge.run(&["--json", "status"]);
    assert_eq!(status.stderr, "");
    assert_ne!(status.json()["pid"], pid);
}

#[test]
fn an_older_daemon_that_cannot_be_replaced_gives_no_answer_and_goes_on() {
    let forge = sandbox!();
    let pid = forge.json(&["status"])["pid"].clone();
    fs::write(forge.home().lock(), format!("{pid} 0.1.0\n")).unwrap();
    let install = r#"(ln "$0" . || cp "$0" .) && printf '#!/bin/sh\necho forged 0.1.0' > forged && chmod +x forged"#;
    Output::of(forge.program("sh").args(["-c", install, env!("CARGO_BIN_EXE_forgectl")]), b"").ok();
    let error = Output::of(forge.program(forge.project().join("forgectl")).arg("budget"), b"").failure();
    assert!(error.contains("0.1.0 is older") && error.contains("forgectl stop"), "{error}");
    assert_eq!(pid, forge.pid().unwrap());
}

#[test]
fn everything_that_forge_stores_is_private() {
    fn shared(path: &std::path::Path) -> Vec<std::path::PathBuf> {
        let own = (path.metadata().unwrap().permissions().mode() & 0o077 != 0).then(|| path.to_owned());
        fs::read_dir(path).into_iter().flatten().flat_map(|entry| shared(&entry.unwrap().path())).chain(own).collect()
    }
    let forge = sandbox!();
    forge.ok(&["start", "plan-slice"]);
    forge.ok(&["gateway", "--anthropic", "http://127.0.0.1:9", "--openai", "http://127.0.0.1:9"]);
    assert!(shared(&forge.forge_home()).is_empty(), "{:?}", shared(&forge.forge_home()));
}

#[test]
fn a_home_too_long_for_a_socket_works() {
    let forge = sandbox!();
    let home = forge.root().join("long".repeat(40));
    let run = |args| Output::of(forge.command(args).env("FORGE_HOME", &home), b"");
    let status = run(&["--json", "status"]);
    run(&["stop"]).ok();
    assert!(status.json()["socket"].as_str().unwrap().len() < 100);
}

#[tokio::test]
async fn health_and_reflection_answer() {
    let forge = sandbox!();
    let channel = forge.channel().await;
    let health = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(health.get_ref().status(), ServingStatus::Serving);

    let message_request = Some(server_reflection_request::MessageRequest::ListServices(String::new()));
    let request = futures_util::stream::iter([ServerReflectionRequest { message_request, ..Default::default() }]);
    let mut replies = ServerReflectionClient::new(channel).server_reflection_info(request).await.unwrap().into_inner();
    let reply = replies.message().await.unwrap().unwrap().message_response;
    let Some(server_reflection_response::MessageResponse::ListServicesResponse(list)) = reply else { panic!() };
    assert!(list.service.iter().any(|service| service.name == "forge.v1.Routing"));
}

#[tokio::test]
async fn every_way_of_saving_preferences_is_noticed() {
    let forge = sandbox!();
    forge.preferences("budget_ceiling: 1");
    let mut events = watch(&forge).await;
    let sf = forge.project().join(".sf");

    forge.preferences("budget_ceiling: 2");
    next(&mut events, "preferences").await;
    assert_eq!(ceiling(&forge), Some(2.0));

    forge.write(".sf/draft", "---\nbudget_ceiling: 3\n---\n");
    fs::rename(sf.join("draft"), sf.join("PREFERENCES.md")).unwrap();
    next(&mut events, "preferences").await;
    assert_eq!(ceiling(&forge), Some(3.0));

    fs::remove_dir_all(&sf).unwrap();
    next(&mut events, "preferences").await;
    assert_eq!(ceiling(&forge), None);
    forge.write("linked.md", "---\nbudget_ceiling: 4\n---\n");
    fs::create_dir(&sf).unwrap();
    symlink("../linked.md", sf.join("PREFERENCES.md")).unwrap();
    next(&mut events, "preferences").await;
    assert_eq!(ceiling(&forge), Some(4.0));

    forge.write("linked.md", "---\nbudget_ceiling: 5\n---\n");
    next(&mut events, "preferences").await;
    forge.user_preferences("budget_ceiling: 0.5");
    next(&mut events, "preferences").await;
    assert_eq!(ceiling(&forge), Some(0.5));
}

#[tokio::test]
async fn a_broken_edit_keeps_the_last_good_ceiling_across_a_restart() {
    let forge = sandbox!();
    forge.preferences("budget_ceiling: 7");
    let mut events = watch(&forge).await;
    forge.preferences("version: 1\nbudget_ceiling: [70");
    assert!(next(&mut events, "preferences_error").await.contains("line "));
    assert_eq!(ceiling(&forge), Some(7.0));

    forge.kill();
    assert_eq!(ceiling(&forge), Some(7.0));
    assert!(forge.ok(&["status"]).contains("last good"));
    assert!(forge.fails(&["prefs"]).contains("PREFERENCES.md"));
}

#[tokio::test]
async fn watch_shows_anchors_finished_units_and_alerts() {
    let forge = sandbox!();
    forge.preferences("budget_ceiling: 10");
    let mut events = watch(&forge).await;

    let anchor = ".sf/milestones/M001/anchors/plan-milestone.json";
    forge.write(anchor, r#"{"intent": "ship"}"#);
    assert!(next(&mut events, "anchor").await.contains(anchor));
    forge.write(anchor, "{");
    assert!(next(&mut events, "anchor_error").await.contains("plan-milestone.json"));

    forge.ok(&["start", "run-uat", "M001/S01"]);
    forge.ok(&["finish", "--ok", "--cost", "10"]);
    for percent in ["75%", "90%", "100%"] {
        assert!(next(&mut events, "budget_alert").await.starts_with(percent));
    }
    assert!(next(&mut events, "unit_finished").await.starts_with("run-uat M001/S01 succeeded"));

    forge.preferences("budget_ceiling: 100").ok(&["budget"]);
    forge.preferences("budget_ceiling: 13");
    assert_eq!(next(&mut events, "budget_alert").await, "75% of the budget is spent: $10.00 of $13.00");
}

#[tokio::test]
async fn a_gsd_folder_in_the_phases_layout_is_watched_and_its_anchors_are_listed() {
    let forge = sandbox!();
    forge.write(".gsd/phases/02-cart/02-01-PLAN.md", "# S01: Totals\n\n**Goal:** Add up the cart.\n");
    let mut events = watch(&forge).await;

    let anchor = ".gsd/phases/02-cart/anchors/plan-slice.json";
    forge.ok(&["anchor", "write", "plan-slice", "M002/S01"]);
    assert!(next(&mut events, "anchor").await.contains(anchor));
    for command in [&["anchor", "show"][..], &["anchor", "show", "M002"]] {
        assert_eq!(forge.json(command)["anchors"][0]["path"], anchor);
    }
    assert!(forge.fails(&["anchor", "write", "plan-slice", "M002/S02"]).contains(".gsd/phases/02-cart/02-02-PLAN.md"));

    // The plans stay where they are when the preferences come in the other folder.
    for ceiling in [5, 7] {
        forge.preferences(&format!("budget_ceiling: {ceiling}"));
        next(&mut events, "preferences").await;
        assert_eq!(forge.json(&["budget"])["ceiling_usd"], f64::from(ceiling));
    }
}

#[test]
fn doctor_passes_until_something_is_wrong() {
    let forge = sandbox!();
    assert_eq!(forge.json(&["doctor"])["ok"], true);
    forge.preferences("budget_ceiling: -1");
    let diagnosis = forge.run(&["doctor"]);
    assert!(diagnosis.code == Some(1) && diagnosis.stdout.contains("budget_ceiling"), "{diagnosis:?}");
}

#[test]
fn completions_need_no_daemon_and_a_pipe_gets_no_colour() {
    let forge = sandbox!();
    for shell in ["bash", "zsh", "fish"] {
        assert!(forge.ok(&["completions", shell]).contains("statusline"));
    }
    assert_eq!(forge.pid(), None);
    assert!(!forge.preferences("budget_ceiling: 1").ok(&["status"]).contains('\x1b'));
}
