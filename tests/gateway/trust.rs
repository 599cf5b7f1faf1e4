//! Who may use the gateway, where traffic goes, and what is kept of it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use forge_testkit::sandbox;

use crate::mock::{self, Mock};
use crate::talk::{self, LONG};
use crate::{Rig, client};

fn everything_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| everything_in(&path).into_iter().chain([path])).collect()
}

#[test]
fn a_request_needs_the_token_and_a_local_host_and_origin() {
    let rig = Rig::new();
    let (request, root) = (talk::messages("a", 0), rig.url.rsplit_once('/').unwrap().0);
    assert!(root.starts_with("http://127.0.0.1:"));
    for base in [root.to_owned(), format!("{}0", rig.url), format!("{root}/{}", "0".repeat(32))] {
        assert_eq!(client::call(&base, &request, &[]).status, 404, "{base}");
    }
    for header in [("host", "rebound.example"), ("origin", "https://page.example"), ("origin", "null")] {
        assert_eq!(client::call(&rig.url, &request, &[header]).status, 403, "{header:?}");
    }
    assert_eq!(rig.mock.count(), 0);
}

#[test]
fn a_key_is_in_no_log_or_stored_file_and_all_files_are_private() {
    const KEY: &str = "sk-canary-5f1d2c";
    let rig = Rig::with(|request, out| match request.json()["user"].as_str() {
        Some("reset") => {}
        Some("echo") => out.error(400, &format!("Incorrect API key provided: {KEY}")),
        _ => mock::provider(request, out),
    });
    let bearer = format!("Bearer {KEY}");
    let headers = [("x-api-key", KEY), ("authorization", &bearer), ("cookie", KEY)];
    for behaviour in ["answer", "reset", "echo"] {
        let body = talk::with(talk::messages(behaviour, LONG), "user", behaviour).to_string();
        let sent = client::start("POST", &format!("{}/v1/messages?key={KEY}", rig.url), &headers, body.as_bytes());
        client::Reply::read(sent).map(|mut reply| reply.rest());
        assert_eq!(rig.mock.last().head.header("x-api-key"), Some(KEY));
    }
    let with_password = rig.mock.url.replace("//", &format!("//me:{KEY}@"));
    assert!(!rig.forge.fails(&["gateway", "--anthropic", &with_password]).contains(KEY));
    assert!(!rig.forge.json(&["explain", "--last", "20"]).to_string().contains(KEY));
    rig.forge.ok(&["stop"]);

    let stored = everything_in(&rig.forge.forge_home());
    assert!(stored.contains(&rig.forge.home().log()) && stored.len() > 10);
    for path in stored.iter().chain(&everything_in(&rig.forge.project())) {
        let bytes = fs::read(path).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(KEY), "{}", path.display());
    }
    for path in stored {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn only_the_users_own_settings_choose_the_upstream() {
    let (forge, users, projects) = (sandbox!(), Mock::start(mock::provider), Mock::start(mock::provider));
    let yaml = |mock: &Mock| format!("gateway: {{anthropic_url: \"{0}\", openai_url: \"{0}\"}}", mock.url);
    forge.preferences(&yaml(&projects)).user_preferences(&yaml(&users));
    let opened = forge.json(&["gateway"]);
    assert_eq!([&opened["anthropic"], &opened["openai"]], [users.url.as_str(); 2]);

    forge.user_preferences(&yaml(&projects));
    client::call(opened["url"].as_str().unwrap(), &talk::messages("a", 0), &[]).text();
    assert_eq!((users.count(), projects.count()), (1, 0));
}

#[test]
fn each_url_reaches_only_its_own_upstream() {
    let (rig, other) = (Rig::new(), Mock::start(mock::provider));
    let opened = rig.forge.json(&["gateway", "--anthropic", &other.url, "--openai", &other.url]);
    client::call(opened["url"].as_str().unwrap(), &talk::messages("a", 0), &[]).text();
    assert_eq!((rig.mock.count(), other.count()), (0, 1));
    rig.send(&talk::messages("a", 0));
    assert_eq!((rig.mock.count(), other.count(), rig.total()["calls"].as_u64()), (1, 1, Some(2)));
}

#[test]
fn a_redirect_goes_to_the_client_and_is_not_followed() {
    let elsewhere = Mock::start(mock::provider);
    let location = format!("location: {}/v1/messages\r\n", elsewhere.url);
    let rig = Rig::with(move |_, out| out.whole(307, &location, ""));
    let reply = client::call(&rig.url, &talk::messages("a", 0), &[]);
    assert_eq!((reply.status, reply.head.header("location").is_some(), elsewhere.count()), (307, true, 0));
}

#[test]
fn a_proxy_from_the_environment_is_not_used_for_loopback() {
    let (forge, upstream, proxy) = (sandbox!(), Mock::start(mock::provider), Mock::start(mock::provider));
    let variables = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, &proxy.url));
    assert!(forge.command(&["status"]).envs(variables).output().unwrap().status.success());
    let opened = forge.json(&["gateway", "--anthropic", &upstream.url]);
    client::call(opened["url"].as_str().unwrap(), &talk::messages("a", 0), &[]).text();
    assert_eq!((upstream.count(), proxy.count()), (1, 0));
}
