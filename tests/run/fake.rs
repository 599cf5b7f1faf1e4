//! A fake agent and a fake provider.

use std::fs;
use std::process::{Child, Command, Stdio};

use forge_testkit::mock::Mock;
use forge_testkit::{Output, Sandbox, client, eventually, talk};
use serde_json::json;

/// Each call bills 100k input tokens and 300k read from the cache: $0.39.
pub const MODEL: &str = "claude-sonnet-4-6";
pub const CALL_USD: f64 = 0.39;

/// A sandbox in which even the default upstreams are on loopback.
pub fn sandbox() -> Sandbox {
    let (sandbox, url) = (forge_testkit::sandbox!(), provider().url);
    sandbox.user_preferences(&format!("gateway: {{anthropic_url: '{url}', openai_url: '{url}'}}"));
    sandbox
}

/// Records its arguments, environment and settings, and then runs `script`.
pub fn agent(sandbox: &Sandbox, name: &str, script: &str) -> String {
    let record = r#"[ "$1" = debug ] && exit 1
printf '%s\n' "$@" > args; env > env
previous=; for arg; do [ "$previous" = --settings ] && cp "$arg" settings; previous=$arg; done"#;
    sandbox.write("script", format!("#!/bin/sh\n{record}\n{script}\n"));
    // Copied by another process: a file that this one has open for writing may be busy when it is run.
    let path = sandbox.root().join(name).display().to_string();
    assert!(sandbox.program("install").args(["script", &path]).status().unwrap().success());
    path
}

pub fn read(sandbox: &Sandbox, file: &str) -> String {
    fs::read_to_string(sandbox.project().join(file)).unwrap_or_default()
}

/// The agent's arguments.
pub fn args(sandbox: &Sandbox) -> Vec<String> {
    read(sandbox, "args").lines().map(Into::into).collect()
}

/// One of the agent's variables.
pub fn var(sandbox: &Sandbox, name: &str) -> Option<String> {
    read(sandbox, "env").lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

/// The script of an agent that stays until its input ends.
pub const WAIT: &str = ": > started; cat > /dev/null";

/// `forgectl run`, with an agent that has created the file `started`.
pub struct Running(pub Child);

impl Running {
    pub fn start(sandbox: &Sandbox, command: &mut Command) -> Self {
        let started = sandbox.project().join("started");
        let _ = fs::remove_file(&started);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        eventually("the agent to start", || started.exists());
        Self(child)
    }

    pub fn finish(self) -> Output {
        let output = self.0.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

pub fn provider() -> Mock {
    let usage = json!({"input_tokens": 100_000, "cache_read_input_tokens": 300_000, "output_tokens": 0});
    let reply = json!({"type": "message", "model": MODEL, "content": [], "usage": usage}).to_string();
    let headers = "content-type: application/json\r\nanthropic-ratelimit-unified-representative-claim: five_hour\r\n";
    Mock::start(move |_, out| out.whole(200, headers, &reply))
}

/// Posts a small request as an agent would, and returns the status; nothing if no gateway listens.
pub fn call(url: &str, key: &str) -> Option<u16> {
    Some(client::try_post(url, &[("authorization", &format!("Bearer {key}"))], &talk::hello())?.0)
}

/// A Messages call to the base URL that the agent was given.
pub fn call_messages(sandbox: &Sandbox) -> Option<u16> {
    call(&format!("{}/v1/messages", var(sandbox, "ANTHROPIC_BASE_URL")?), "dummy")
}
