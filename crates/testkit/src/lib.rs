//! What end-to-end tests and benchmarks share: a private daemon and project ([`Sandbox`]), a provider on loopback
//! ([`mock::Mock`]), an agent's side of the wire ([`client`]) and things to say on it ([`talk`]).

pub mod client;
pub mod mock;
pub mod talk;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use forge_api::v1::Scope;
use forge_api::{Channel, Home};
use rustix::process::{Pid, Signal};
use serde_json::Value;
use tempfile::TempDir;

/// Far longer than anything should take, so that a busy machine fails no test.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A [`Sandbox`] for the binaries that Cargo built for this test.
#[macro_export]
macro_rules! sandbox {
    () => {
        $crate::Sandbox::new(env!("CARGO_BIN_EXE_forgectl"))
    };
}

/// A temporary home, Forge home and project. Its daemon is ended when it is dropped.
pub struct Sandbox {
    forgectl: PathBuf,
    /// Canonical, as the daemon reports paths.
    root: PathBuf,
    _dir: TempDir,
}

/// What a command printed.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new(forgectl: impl Into<PathBuf>) -> Self {
        let dir = tempfile::Builder::new().prefix("forge").tempdir().expect("a temporary folder");
        let root = dir.path().canonicalize().expect("it was just made");
        let sandbox = Self { forgectl: forgectl.into(), root, _dir: dir };
        for folder in [sandbox.user_home(), sandbox.project().join(".git")] {
            fs::create_dir_all(folder).expect("a folder in the sandbox");
        }
        sandbox
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn user_home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn forge_home(&self) -> PathBuf {
        self.root.join("forge")
    }

    pub fn project(&self) -> PathBuf {
        self.root.join("project")
    }

    pub fn home(&self) -> Home {
        Home::at(self.forge_home())
    }

    pub fn scope(&self) -> Option<Scope> {
        Some(Scope { dir: self.project().display().to_string(), session: String::new() })
    }

    /// Writes a file, making its folders. A relative path is in the project.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.project().join(path);
        fs::create_dir_all(path.parent().expect("a file has a folder")).expect("a folder in the sandbox");
        fs::write(path, contents).expect("a file in the sandbox");
        self
    }

    /// Writes the project's preferences, from their YAML.
    pub fn preferences(&self, yaml: &str) -> &Self {
        self.write(".sf/PREFERENCES.md", format!("---\n{yaml}\n---\n"))
    }

    /// Writes the user's preferences, from their YAML.
    pub fn user_preferences(&self, yaml: &str) -> &Self {
        self.write(self.forge_home().join("PREFERENCES.md"), format!("---\n{yaml}\n---\n"))
    }

    /// Any program, in the project, with nothing of the outer environment but a basic `PATH`.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("TZ", "UTC").current_dir(self.project());
        command.env("HOME", self.user_home()).env("FORGE_HOME", self.forge_home());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.forgectl);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.feed(args, b"")
    }

    /// Runs `forgectl` with this on standard input.
    pub fn feed(&self, args: &[&str], input: &[u8]) -> Output {
        Output::of(&mut self.command(args), input)
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.run(args).ok()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.run(&[&["--json"], args].concat()).json()
    }

    /// The standard error of a command that must fail.
    #[track_caller]
    pub fn fails(&self, args: &[&str]) -> String {
        self.run(args).failure()
    }

    /// To the sandbox's daemon, which is started if need be.
    pub async fn channel(&self) -> Channel {
        self.ok(&["status"]);
        forge_api::connect_if_running(&self.home()).await.expect("a usable home").expect("a running daemon")
    }

    /// The pid of the daemon that holds the sandbox's lock.
    pub fn pid(&self) -> Option<u32> {
        self.home().running().map(|daemon| daemon.pid)
    }

    /// Signals the sandbox's daemon, and waits until it has gone.
    pub fn end(&self, signal: Signal) {
        let Some(pid) = self.pid() else { return };
        let _ = rustix::process::kill_process(Pid::from_raw(pid.cast_signed()).expect("a pid is positive"), signal);
        eventually("the daemon to end", || self.pid() != Some(pid));
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.end(Signal::KILL);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Output {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("a program");
        let mut stdin = child.stdin.take().expect("it is piped");
        let output = thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().expect("a child to wait for")
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).expect("JSON on standard output")
    }

    #[track_caller]
    pub fn failure(self) -> String {
        assert_ne!(self.code, Some(0), "it succeeded: {}{}", self.stdout, self.stderr);
        self.stderr
    }
}

/// Polls until the condition holds.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}
