//! What holds for any command.

use forge_testkit::{Output, eventually};
use rustix::process::{Pid, Signal, kill_process};

use crate::fake::{self, Running, WAIT};

#[test]
fn input_output_arguments_and_status_pass_through() {
    let sandbox = fake::sandbox();
    let agent = fake::agent(&sandbox, "tool", "cat; exit 7");
    let output = sandbox.feed(&["run", "--", &agent, "$(touch x)", "--json", "a b"], b"typed");
    assert_eq!((output.code, output.stdout.as_str()), (Some(7), "typed"));
    assert_eq!(fake::args(&sandbox), ["$(touch x)", "--json", "a b"]);
    assert!(output.stderr.contains("no traffic"), "{}", output.stderr);
}

#[test]
fn a_missing_program_is_named() {
    let output = fake::sandbox().run(&["run", "--", "no-such-agent"]);
    assert_eq!(output.code, Some(127));
    assert!(output.stderr.contains("cannot find no-such-agent") && !output.stderr.contains("traffic"), "{output:?}");
}

#[test]
fn a_signal_reaches_the_agent_which_decides_the_status() {
    let sandbox = fake::sandbox();
    let handles = "trap 'exit 42' TERM HUP INT; : > started; while :; do sleep 0.05; done";
    let dies = ": > started; exec sleep 60";
    for (script, signal, code) in
        [(handles, Signal::TERM, 42), (handles, Signal::HUP, 42), (handles, Signal::INT, 42), (dies, Signal::TERM, 143)]
    {
        let running = Running::start(&sandbox, &mut sandbox.command(&["run", "--", "sh", "-c", script]));
        kill_process(Pid::from_child(&running.0), signal).unwrap();
        assert_eq!(running.finish().code, Some(code), "{signal:?}");
    }
}

#[test]
fn calls_reach_the_upstreams_that_the_user_had_set() {
    let (sandbox, provider) = (fake::sandbox(), fake::provider());
    let mut command = sandbox.command(&["run", "--", &fake::agent(&sandbox, "tool", WAIT)]);
    command.env("ANTHROPIC_BASE_URL", format!("{}/a", provider.url));
    for base in ["/o/v1", "/paas/v4/", ""] {
        let running = Running::start(&sandbox, command.env("OPENAI_BASE_URL", format!("{}{base}", provider.url)));
        fake::call(&format!("{}/chat/completions", fake::var(&sandbox, "OPENAI_BASE_URL").unwrap()), "dummy");
        running.finish().ok();
    }
    assert_eq!(fake::call_messages(&sandbox), Some(200));
    assert_eq!(
        provider.paths(),
        ["/o/v1/chat/completions", "/paas/v4/chat/completions", "/chat/completions", "/a/v1/messages"]
    );
}

#[test]
fn the_summary_covers_this_launch_only() {
    let (sandbox, provider) = (fake::sandbox(), fake::provider());
    let agent = fake::agent(&sandbox, "tool", WAIT);
    let mut command = sandbox.command(&["--session", "editor", "run", "--anthropic", &provider.url, "--", &agent]);
    for _ in 0..2 {
        let running = Running::start(&sandbox, &mut command);
        assert_eq!(fake::call_messages(&sandbox), Some(200));
        let Output { stdout, stderr, .. } = running.finish();
        assert_eq!(stdout, "");
        assert!(stderr.starts_with("forge: 1 call, spent $0.39, estimated saving "), "{stderr}");
        assert!(stderr.ends_with("cache hit rate 75%\n"), "{stderr}");
    }
}

#[test]
fn a_rating_promises_an_ended_session_nothing_unless_it_is_resumed() {
    let (sandbox, provider) = (fake::sandbox(), fake::provider());
    sandbox.ok(&["init"]);
    let agent = fake::agent(&sandbox, "tool", WAIT);
    let running = Running::start(&sandbox, &mut sandbox.command(&["run", "--anthropic", &provider.url, "--", &agent]));
    assert_eq!(fake::call_messages(&sandbox), Some(200));
    let reply = sandbox.ok(&["rate", "ok"]);
    assert!(reply.contains("this session will"), "{reply}");
    running.finish().ok();
    eventually("the launch to end", || sandbox.ok(&["rate", "ok"]).contains("that session, if you resume it, will"));
}

#[test]
fn a_subscription_is_shown_at_list_prices() {
    let (sandbox, provider) = (fake::sandbox(), fake::provider());
    let agent = fake::agent(&sandbox, "tool", WAIT);
    let running = Running::start(&sandbox, &mut sandbox.command(&["run", "--anthropic", &provider.url, "--", &agent]));
    fake::call(&format!("{}/v1/messages", fake::var(&sandbox, "ANTHROPIC_BASE_URL").unwrap()), "sk-ant-oat01-dummy");
    assert!(running.finish().stderr.contains("$0.39 (list-price equivalent)"));
}

#[test]
fn a_killed_daemon_comes_back_and_the_summary_spans_both() {
    let (sandbox, provider) = (fake::sandbox(), fake::provider());
    let agent = fake::agent(&sandbox, "tool", WAIT);
    let running = Running::start(&sandbox, &mut sandbox.command(&["run", "--anthropic", &provider.url, "--", &agent]));
    assert_eq!(fake::call_messages(&sandbox), Some(200));
    eventually("the call to be booked", || sandbox.json(&["report"])["total"]["cost_usd"] == fake::CALL_USD);
    sandbox.kill();
    eventually("the gateway to return", || fake::call_messages(&sandbox) == Some(200));
    let stderr = running.finish().stderr;
    assert!(stderr.contains("2 calls, spent $0.78"), "{stderr}");
}

#[test]
fn a_proxy_is_not_sent_the_gateways_traffic() {
    let sandbox = fake::sandbox();
    let mut command = sandbox.command(&["run", "--", &fake::agent(&sandbox, "tool", "")]);
    Output::of(command.env("HTTPS_PROXY", fake::provider().url).env("NO_PROXY", "corp.example"), b"").ok();
    assert_eq!(fake::var(&sandbox, "no_proxy").unwrap(), "corp.example,127.0.0.1");
}
