//! An agent's calls leave the machine as the agent would send them, whoever started the daemon.

use forge_testkit::mock::{self, Mock};
use forge_testkit::{Output, client, talk};
use serde_json::json;

use crate::fake::{self, Running, WAIT};

#[test]
fn an_authority_is_trusted_for_the_agent_that_trusts_it_and_no_other() {
    let (sandbox, (upstream, authority)) = (fake::sandbox(), Mock::with_tls(mock::provider));
    let not_one = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    sandbox.write("roots/ca.pem", format!("\u{feff}{authority}{not_one}").replace('\n', "\r\n")).ok(&["status"]);
    let claude = fake::agent(&sandbox, "claude", WAIT);
    let status = |variables: &[(&str, &str)]| {
        let mut command = sandbox.command(&["run", "--anthropic", &upstream.url, "--", &claude]);
        let running = Running::start(&sandbox, command.envs(variables.iter().copied()));
        let status = fake::call_messages(&sandbox);
        running.finish().ok();
        status.unwrap()
    };
    assert_eq!(status(&[("NODE_EXTRA_CA_CERTS", "roots/ca.pem")]), 200);
    assert_eq!(status(&[("SSL_CERT_DIR", "roots"), ("SSL_CERT_FILE", "missing")]), 200);
    assert_eq!(status(&[]), 502);

    let settings = json!({"env": {"NODE_EXTRA_CA_CERTS": "roots/ca.pem"}}).to_string();
    sandbox.write(".claude/settings.json", &settings);
    assert_eq!(status(&[]), 502, "a project's files cannot add an authority");
    sandbox.write(sandbox.user_home().join(".claude/settings.json"), &settings);
    assert_eq!(status(&[]), 200);

    let mut gateway = sandbox.command(&["gateway", "--anthropic", &upstream.url]);
    let url = Output::of(gateway.env("NODE_EXTRA_CA_CERTS", "roots/ca.pem"), b"").ok();
    assert_eq!(client::call(url.trim(), &talk::messages("a", 0), &[]).status, 200);
}

#[test]
fn the_agents_proxy_is_used_and_its_password_is_not_stored() {
    let (sandbox, proxy) = (fake::sandbox(), Mock::start(mock::provider));
    // The daemon's own proxy is on loopback too, so that no fault can send the call elsewhere.
    let daemons = Mock::start(mock::provider);
    Output::of(sandbox.command(&["status"]).env("HTTP_PROXY", &daemons.url), b"").ok();
    let agent = fake::agent(&sandbox, "tool", WAIT);
    let mut command = sandbox.command(&["run", "--anthropic", "http://provider.invalid", "--", &agent]);
    let running = Running::start(&sandbox, command.env("HTTP_PROXY", proxy.url.replace("//", "//me:canary@")));
    assert_eq!(fake::call_messages(&sandbox), Some(200));
    running.finish().ok();
    assert_eq!((proxy.paths(), daemons.count()), (vec!["http://provider.invalid/v1/messages".to_owned()], 0));
    assert!(proxy.last().head.header("proxy-authorization").is_some());
    let found = Output::of(sandbox.program("grep").args(["-rl", "canary"]).arg(sandbox.forge_home()), b"");
    assert_eq!(found.stdout, "");
}
