//! A running agent, while the daemon is stopped, killed or broken.

use std::fs;
use std::net::TcpListener;

use forge_testkit::{Sandbox, client, eventually, talk};
use rustix::process::{Pid, Signal, kill_process};

use crate::fake::{self, Running, WAIT};

/// With its base URL.
fn agent(sandbox: &Sandbox) -> (Running, String) {
    let running = Running::start(sandbox, &mut sandbox.command(&["run", "--", &fake::agent(sandbox, "tool", WAIT)]));
    (running, fake::var(sandbox, "ANTHROPIC_BASE_URL").unwrap())
}

fn status(url: &str) -> u16 {
    client::call(url, &talk::messages("a", 0), &[]).status
}

#[test]
fn while_the_daemon_is_dead_the_port_cannot_be_taken_and_a_call_waits() {
    let sandbox = fake::sandbox();
    let (running, url) = agent(&sandbox);
    let signal = |signal| kill_process(Pid::from_child(&running.0), signal).unwrap();
    signal(Signal::STOP);
    sandbox.kill();
    let taken = TcpListener::bind(url.split('/').nth(2).unwrap());
    let sent = client::start("POST", &format!("{url}/v1/messages"), &[], talk::messages("a", 0).to_string().as_bytes());
    signal(Signal::CONT);
    assert!(taken.is_err());
    assert_eq!(client::Reply::read(sent).unwrap().status, 200);
    running.finish().ok();
}

#[test]
fn a_stop_costs_a_running_agent_no_call() {
    let sandbox = fake::sandbox();
    let (running, url) = agent(&sandbox);
    assert!(sandbox.ok(&["stop"]).contains("starts it again"));
    assert_eq!(status(&url), 200);
    running.finish().ok();
}

#[test]
fn an_agent_is_told_why_the_daemon_cannot_come_back() {
    let sandbox = fake::sandbox();
    let (running, url) = agent(&sandbox);
    let in_the_way = sandbox.forge_home().join("start.lock");
    fs::remove_file(&in_the_way).and_then(|()| fs::create_dir(&in_the_way)).unwrap();
    sandbox.kill();
    let mut reply = client::call(&url, &talk::messages("a", 0), &[]);
    assert!(reply.status == 503 && reply.text().contains("start.lock"));
    fs::remove_dir(in_the_way).unwrap();
    eventually("the gateway to return", || status(&url) == 200);
    running.finish().ok();
}

#[test]
fn urls_are_revoked_while_an_agent_runs() {
    let ways: [fn(&Sandbox); 2] = [
        |sandbox| drop(sandbox.ok(&["gateway", "--revoke"])),
        |sandbox| fs::remove_file(sandbox.forge_home().join("gateway.json")).unwrap(),
    ];
    for revoke in ways {
        let sandbox = fake::sandbox();
        let open = || sandbox.ok(&["gateway"]).trim().to_owned();
        let (lasting, (running, url)) = (open(), agent(&sandbox));
        revoke(&sandbox);
        assert_eq!([&lasting, &url].map(|url| status(url)), [404; 2]);
        assert_eq!((status(&open()), status(&lasting)), (200, 404));
        running.finish().ok();
    }
}
