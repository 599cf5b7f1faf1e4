//! The daemon follows agents' transcripts, and books each call once.

mod files;
mod once;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};

use forge_api::Channel;
use forge_api::v1::following_client::FollowingClient;
use forge_api::v1::{CatchUpRequest, FollowingRequest};
use forge_testkit::{Sandbox, sandbox};
use jiff::Timestamp;
use serde_json::{Value, json};

/// $3 a million for input, and $15 for output.
const SONNET: &str = "claude-sonnet-4-6";

/// A sandbox that follows one agent's folder, which does not exist yet.
struct Rig {
    forge: Sandbox,
    agent: &'static str,
    folder: PathBuf,
}

impl Rig {
    fn new(agent: &'static str) -> Self {
        let forge = sandbox!();
        let rig = Self { folder: forge.user_home().join(agent).join("history"), forge, agent };
        rig.start(None);
        rig
    }

    fn ask<T>(&self, ask: impl AsyncFnOnce(Channel) -> T) -> T {
        tokio::runtime::Runtime::new().unwrap().block_on(async { ask(self.forge.channel().await).await })
    }

    fn request(&self, threshold_tokens: Option<u64>) -> FollowingRequest {
        FollowingRequest { agent: self.agent.into(), paths: vec![self.folder.display().to_string()], threshold_tokens }
    }

    fn start(&self, threshold: Option<u64>) {
        self.ask(async |channel| FollowingClient::new(channel).start_following(self.request(threshold)).await.unwrap());
    }

    /// Adds to a file, and tells the daemon nothing.
    fn append(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        File::options().create(true).append(true).open(&path).unwrap().write_all(text.as_ref()).unwrap();
        path
    }

    fn catch_up(&self, path: &Path) {
        let request = CatchUpRequest { path: path.display().to_string() };
        self.ask(async |channel| FollowingClient::new(channel).catch_up(request).await.unwrap());
        self.report();
    }

    /// Adds lines, and has them read.
    fn write(&self, name: &str, lines: &[Value]) {
        self.catch_up(&self.append(name, jsonl(lines)));
    }

    fn report(&self) -> Value {
        self.forge.json(&["report"])
    }

    /// The project's calls, input and output.
    fn booked(&self) -> [u64; 3] {
        let total = self.report()["total"].take();
        [&total["calls"], &total["tokens"]["input"], &total["tokens"]["output"]].map(|count| count.as_u64().unwrap())
    }

    /// A line of Claude Code's.
    fn reply(&self, session: &str, id: &str, input: u64, output: u64) -> Value {
        let usage = json!({"input_tokens": input, "output_tokens": output});
        let message = json!({"id": id, "model": SONNET, "content": [{"type": "text", "text": "Yes."}], "usage": usage});
        json!({"type": "assistant", "uuid": now(), "sessionId": session, "cwd": self.forge.project(), "timestamp": now(), "message": message})
    }
}

/// Later than any before it.
fn now() -> String {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(Timestamp::now().as_millisecond(), Ordering::Relaxed);
    Timestamp::from_millisecond(LAST.fetch_add(1, Ordering::Relaxed)).unwrap().to_string()
}

fn jsonl(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}
