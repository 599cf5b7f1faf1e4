//! The gateway and `optimize`, end to end against an upstream on loopback.

mod background;
mod bills;
mod binding;
mod carried;
mod ceilings;
mod compacting;
mod dashboard;
mod endpoints;
mod forwarding;
mod harness;
mod ledger;
mod masking;
mod pauses;
mod preamble;
mod prices;
mod quota;
mod random;
mod recovery;
mod rejections;
mod reports;
mod stored;
mod trust;
mod turns;
mod upstream_faults;

use forge_testkit::mock::{self, Mock, Request, Responder};
use forge_testkit::{Sandbox, client, eventually, sandbox, talk};
use serde_json::Value;

/// A sandbox whose gateway URL leads to a mock for both providers.
struct Rig {
    forge: Sandbox,
    mock: Mock,
    url: String,
}

impl Rig {
    /// With an upstream that answers every call.
    fn new() -> Self {
        Self::with(mock::provider)
    }

    fn with(answer: impl Fn(&Request, &mut Responder) + Send + Sync + 'static) -> Self {
        let mut rig = Self { forge: sandbox!(), mock: Mock::start(answer), url: String::new() };
        rig.url = rig.open(&[]);
        rig
    }

    fn open(&self, flags: &[&str]) -> String {
        let upstreams = ["gateway", "--anthropic", &self.mock.url, "--openai", &self.mock.url];
        self.forge.json(&[&upstreams, flags].concat())["url"].as_str().unwrap().to_owned()
    }

    /// Makes a call that must succeed, and returns what the upstream got.
    #[track_caller]
    fn send(&self, request: &Value) -> Request {
        self.send_with(request, &[])
    }

    #[track_caller]
    fn send_with(&self, request: &Value, headers: &[(&str, &str)]) -> Request {
        let mut reply = client::call(&self.url, request, headers);
        let text = reply.text();
        assert_eq!(reply.status, 200, "{text}");
        self.mock.last()
    }

    fn spent(&self) -> f64 {
        self.forge.json(&["budget"])["spent_usd"].as_f64().unwrap()
    }

    fn reserved(&self) -> f64 {
        self.forge.json(&["budget"])["reserved_usd"].as_f64().unwrap()
    }

    fn total(&self) -> Value {
        self.forge.json(&["report"])["total"].take()
    }

    /// The last call, once it has ended.
    fn last_call(&self) -> Value {
        let last = || self.forge.json(&["explain"])["calls"][0].take();
        eventually("the call to end", || last()["outcome"] != "pending");
        last()
    }

    fn restart_after_kill(&self) {
        self.forge.kill();
        self.forge.ok(&["status"]);
    }
}

#[track_caller]
fn assert_usd(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-8, "${actual} is not ${expected}");
}
