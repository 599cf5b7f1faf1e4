//! Restarts, crashes, and a disk that fails.

use std::fs;
use std::net::TcpListener;

use forge_testkit::eventually;
use rustix::process::Signal;

use crate::masking::assert_extends;
use crate::mock::{self, ANTHROPIC_USD, Latch};
use crate::talk::{self, LONG, reference, stubs};
use crate::{Rig, assert_usd, client};

fn address(url: &str) -> &str {
    url.split('/').nth(2).unwrap()
}

#[test]
fn after_kill_9_the_next_request_extends_the_last_and_every_reference_recalls() {
    let rig = Rig::with(mock::caching_provider());
    let mut last = rig.send(&talk::messages("a", LONG)).json();
    for turns in LONG + 1..LONG + 4 {
        let spent = rig.spent();
        rig.restart_after_kill();
        assert_eq!((rig.open(&[]), rig.spent()), (rig.url.clone(), spent));
        for (turn, stub) in stubs(&last).into_iter().enumerate() {
            assert_eq!(rig.forge.ok(&["recall", reference(stub)]), talk::file("a", turn));
        }
        let next = rig.send(&talk::messages("a", turns)).json();
        assert_extends(&next, &last);
        last = next;
    }
    assert!(!stubs(&last).is_empty());
}

#[test]
fn masks_are_on_disk_before_their_request_leaves() {
    let rig = Rig::with(|request, out| match request.json()["stream"] == true {
        true => out.wait_for_hangup(),
        false => mock::provider(request, out),
    });
    let body = talk::streamed(talk::messages("a", LONG)).to_string();
    let _waiting = client::start("POST", &format!("{}/v1/messages", rig.url), &[], body.as_bytes());
    eventually("the request upstream", || rig.mock.count() == 1);
    rig.restart_after_kill();

    let cut_off = rig.mock.last().json();
    assert_eq!(rig.forge.ok(&["recall", reference(stubs(&cut_off)[0])]), talk::file("a", 0));
    assert_eq!(rig.reserved(), 0.0);
    assert_extends(&rig.send(&talk::messages("a", LONG + 1)).json(), &cut_off);
}

#[test]
fn a_reply_that_a_client_has_is_in_the_ledger_after_kill_9() {
    let rig = Rig::new();
    for round in 1..=4 {
        let request = talk::with(talk::messages("a", 0), "stream", round % 2 == 0);
        rig.send(&request);
        rig.restart_after_kill();
        assert_usd(rig.spent(), f64::from(round) * ANTHROPIC_USD);
    }
}

#[test]
fn a_stop_lets_a_stream_finish_and_serves_others_meanwhile() {
    let latch = Latch::default();
    let finish = latch.clone();
    let rig = Rig::with(move |request, out| {
        if request.json()["stream"] != true {
            return mock::provider(request, out);
        }
        out.start_stream();
        finish.wait();
        out.chunk(&mock::events(request).concat());
        out.chunk("");
    });
    let mut reply = client::call(&rig.url, &talk::streamed(talk::messages("a", 0)), &[]);
    std::thread::scope(|scope| {
        scope.spawn(|| rig.forge.end(Signal::TERM));
        let (streamed, log) = (rig.mock.last(), rig.forge.home().log());
        eventually("the stop to begin", || fs::read_to_string(&log).unwrap().contains("stopping"));
        rig.send(&talk::messages("b", 0));
        assert_eq!(rig.total()["calls"], 1);
        latch.open();
        assert_eq!(reply.text(), mock::events(&streamed).concat());
    });
    assert_usd(rig.spent(), 2.0 * ANTHROPIC_USD);
}

#[test]
fn a_taken_port_gives_a_new_url_and_the_old_one_comes_back() {
    let mut rig = Rig::new();
    let old = rig.url.clone();
    rig.forge.kill();
    let squatter = TcpListener::bind(address(&old)).unwrap();
    rig.url = rig.open(&[]);
    assert_ne!(address(&rig.url), address(&old));
    assert!(rig.forge.ok(&["doctor"]).contains("another program holds port"));
    rig.send(&talk::messages("a", 0));

    drop(squatter);
    eventually("the old port to be served", || rig.open(&[]) == old);
    rig.send(&talk::messages("a", 0));
    rig.url = old;
    rig.send(&talk::messages("a", 0));
}

#[test]
fn when_results_cannot_be_stored_old_masks_stay_and_no_new_one_is_made() {
    let rig = Rig::with(mock::caching_provider());
    let first = rig.send(&talk::messages("a", LONG)).json();
    let results = rig.forge.forge_home().join("results");
    fs::remove_dir_all(&results).unwrap();
    fs::write(&results, "a file in the folder's place").unwrap();

    let much_later = [("x-forge-time", "4000000000")];
    assert_eq!(stubs(&rig.send_with(&talk::messages("a", LONG + 5), &much_later).json()), stubs(&first));
    assert!(stubs(&rig.send(&talk::messages("b", LONG)).json()).is_empty());
    assert!(rig.forge.json(&["status"]).to_string().contains("no new masks"));

    fs::remove_file(&results).unwrap();
    for topic in ["a", "c"] {
        let sent = rig.send(&talk::messages(topic, LONG + 6)).json();
        assert_eq!(rig.forge.ok(&["recall", reference(stubs(&sent)[0])]), talk::file(topic, 0));
    }
}

#[test]
fn while_the_store_is_down_calls_go_through_unless_a_ceiling_is_set() {
    let rig = Rig::new();
    let before = rig.send(&talk::messages("earlier", LONG)).json();
    rig.forge.ok(&["stop"]);
    let format = rig.forge.forge_home().join("store/FORMAT");
    let good = fs::read(&format).unwrap();
    fs::write(&format, "999").unwrap();
    assert_eq!(rig.open(&[]), rig.url);
    assert!(stubs(&rig.send(&talk::messages("a", LONG)).json()).is_empty());
    assert_extends(&rig.send(&talk::messages("earlier", LONG + 1)).json(), &before);
    assert_eq!(rig.forge.ok(&["recall", reference(stubs(&before)[0])]), talk::file("earlier", 0));

    rig.forge.preferences("budget_ceiling: 5");
    let mut refused = client::call(&rig.url, &talk::messages("b", 0), &[]);
    assert!(refused.status == 402 && refused.text().contains("newer Forge"));

    fs::write(&format, good).unwrap();
    rig.send(&talk::messages("b", 0));
    assert_usd(rig.spent(), 4.0 * ANTHROPIC_USD);
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_full_disk_masks_stay_in_force_and_calls_are_booked_afterwards() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let rig = Rig::new();
    let first = rig.send(&talk::messages("a", LONG)).json();
    let (daemon, usual) = (Pid::from_raw(rig.forge.pid().unwrap().cast_signed()), getrlimit(Resource::Fsize));
    prlimit(daemon, Resource::Fsize, Rlimit { current: Some(0), ..usual }).unwrap();
    for (turns, time) in [(LONG + 5, "4000000000"), (LONG + 6, "5000000000")] {
        let sent = rig.send_with(&talk::messages("a", turns), &[("x-forge-time", time)]).json();
        assert_eq!(stubs(&sent), stubs(&first));
    }
    prlimit(daemon, Resource::Fsize, usual).unwrap();
    assert_usd(rig.spent(), 3.0 * ANTHROPIC_USD);
    rig.restart_after_kill();
    assert_usd(rig.spent(), 3.0 * ANTHROPIC_USD);
}

#[test]
fn doctor_names_damaged_results_and_the_next_request_stores_them_again() {
    let rig = Rig::with(mock::caching_provider());
    let sent = rig.send(&talk::messages("a", LONG)).json();
    let (doctor, hidden) = (|| rig.forge.ok(&["doctor"]), reference(stubs(&sent)[0]));
    let folder = fs::read_dir(rig.forge.forge_home().join("results")).unwrap().next().unwrap().unwrap().path();
    assert!(!doctor().contains("results"));
    fs::write(folder.join("index.jsonl"), "").unwrap();
    assert!(doctor().contains("has lost lines"));
    fs::write(folder.join(hidden), "").unwrap();
    assert!(doctor().contains("damaged results"));
    rig.send(&talk::messages("a", LONG + 1));
    assert_eq!(rig.forge.ok(&["recall", hidden]), talk::file("a", 0));
    assert!(!doctor().contains("results"));
}

#[test]
fn a_damaged_list_of_urls_is_restored_from_its_copy() {
    let rig = Rig::new();
    for (file, damage) in [("gateway.json", "{"), ("gateway.json.copy", ""), ("gateway.json", "")] {
        rig.forge.write(rig.forge.forge_home().join(file), damage);
        rig.send(&talk::messages("a", 0));
        rig.restart_after_kill();
        assert_eq!(rig.open(&[]), rig.url);
    }
}

#[test]
fn with_its_copy_damaged_too_the_list_is_named_and_left_alone() {
    let rig = Rig::new();
    rig.forge.kill();
    let file = rig.forge.forge_home().join("gateway.json");
    let good = fs::read(&file).unwrap();
    rig.forge.write(&file, "{").write(file.with_extension("json.copy"), "");
    assert!(rig.forge.fails(&["gateway", "--anthropic", &rig.mock.url]).contains("gateway.json is damaged"));
    let doctor = rig.forge.run(&["doctor"]);
    assert!(doctor.code == Some(1) && doctor.stdout.contains("gateway.json is damaged"), "{doctor:?}");
    assert_eq!(fs::read(&file).unwrap(), b"{");
    fs::write(&file, good).unwrap();
    assert_eq!(rig.open(&[]), rig.url);
}

#[test]
fn an_agent_that_removes_its_own_folder_goes_on() {
    let rig = Rig::new();
    rig.send(&talk::messages("a", 0));
    fs::remove_dir_all(rig.forge.project()).unwrap();
    assert_eq!(rig.send(&talk::messages("a", 1)).json()["messages"].as_array().unwrap().len(), 3);
}
