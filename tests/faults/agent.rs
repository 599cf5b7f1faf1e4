//! An agent whose every call costs the same.

use forge_testkit::mock::Mock;
use forge_testkit::{Sandbox, client, talk};
use serde_json::json;

/// 1,000 input tokens of claude-sonnet-4-6.
pub const CALL_USD: f64 = 0.003;

/// A client of the sandbox's gateway, in front of a new provider.
#[derive(Clone)]
pub struct Agent(String);

impl Agent {
    pub fn new(forge: &Sandbox, session: &str) -> Self {
        let usage = json!({"input_tokens": 1000, "output_tokens": 0});
        let upstream = Mock::answering(200, json!({"type": "message", "model": talk::SONNET, "usage": usage})).url;
        let gateway = forge.json(&["--session", session, "gateway", "--anthropic", &upstream, "--openai", &upstream]);
        Self(format!("{}/v1/messages", gateway["url"].as_str().unwrap()))
    }

    /// The status and the body.
    pub fn call(&self) -> Option<(u16, String)> {
        client::try_post(&self.0, &[("x-api-key", "dummy")], &talk::hello())
    }
}
