//! The daemon under a service manager, which holds the port of lasting URLs.

use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::thread;

use forge_testkit::mock::{self, Mock};
use forge_testkit::{client, eventually, sandbox, talk};

#[test]
fn a_held_port_is_in_new_urls_and_a_call_between_two_daemons_waits_for_the_second() {
    let (forge, mock, held) = (sandbox!(), Mock::start(mock::provider), TcpListener::bind("127.0.0.1:0").unwrap());
    let forged = |stdin: OwnedFd| {
        let mut command = forge.program(env!("CARGO_BIN_EXE_forged"));
        command.arg("--port-on-stdin").stdin(stdin).spawn().unwrap()
    };
    let open = || forge.json(&["gateway", "--anthropic", &mock.url])["url"].as_str().unwrap().to_owned();
    let earlier = open();
    forge.ok(&["stop"]);
    let mut first = forged(held.try_clone().unwrap().into());
    eventually("the daemon", || forge.home().socket().exists());
    let url = open();
    assert!(url.starts_with(&format!("http://{}/", held.local_addr().unwrap())), "{url}");
    assert_eq!(client::call(&earlier, &talk::hello(), &[]).status, 200);

    forge.kill();
    first.wait().unwrap();
    thread::scope(|scope| {
        let call = scope.spawn(|| client::call(&url, &talk::hello(), &[]).status);
        let mut second = forged(held.try_clone().unwrap().into());
        assert_eq!(call.join().unwrap(), 200);
        forge.kill();
        second.wait().unwrap();
    });

    let connected = TcpStream::connect(held.local_addr().unwrap()).unwrap();
    assert!(!forged(connected.into()).wait().unwrap().success());
}
