//! `forgectl setup`, and the launchers that it writes.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use forge_testkit::{Output, Sandbox};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::fake;

const VS_CODE: &str = ".config/Code/User/settings.json";
const LAUNCHERS: &str = ".local/share/forge-launchers";

/// A user with a fake `claude`, and a copy of Forge that can be broken.
struct User(Sandbox);

impl User {
    fn new(files: &[(&str, &str)]) -> Self {
        let sandbox = fake::sandbox();
        fake::agent(&sandbox, "claude", "echo ran; exit 7");
        let forge = [env!("CARGO_BIN_EXE_forgectl"), env!("CARGO_BIN_EXE_forged")];
        assert!(sandbox.program("cp").args(forge).arg(sandbox.root()).status().unwrap().success());
        files.iter().for_each(|(path, text)| _ = sandbox.write(sandbox.user_home().join(path), text));
        // So that a slow start on a busy machine is not taken for a fault.
        sandbox.ok(&["status"]);
        Self(sandbox)
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.0.program(program);
        command.env("PATH", format!("{}:/usr/bin:/bin", self.0.root().display()));
        command
    }

    fn setup(&self, args: &[&str], typed: &str) -> String {
        Output::of(self.command("forgectl").arg("setup").args(args), typed.as_bytes()).ok()
    }

    /// As typed in a new terminal.
    fn types(&self, line: &str) -> Output {
        let _ = fs::remove_file(self.0.project().join("env"));
        Output::of(self.command("sh").args(["-c", &format!(". ~/.bashrc; {line}")]), b"")
    }

    fn went_through_forge(&self) -> bool {
        fake::var(&self.0, "ANTHROPIC_BASE_URL").is_some()
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.user_home().join(path)).unwrap()
    }

    fn files(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        fn walk(path: &Path) -> Vec<PathBuf> {
            let inside = fs::read_dir(path).into_iter().flatten().flat_map(|entry| walk(&entry.unwrap().path()));
            inside.chain([path.to_owned()]).collect()
        }
        walk(&self.0.user_home()).into_iter().map(|path| (path.clone(), fs::read(path).ok())).collect()
    }
}

#[test]
fn setup_asks_first_changes_once_and_is_undone_to_the_byte() {
    let user = User::new(&[
        ("dotfiles/bashrc", "alias ll='ls -l'"),
        (".claude/settings.json", "\u{feff}{\r\n\t\"permissions\": {\"defaultMode\": \"plan\"}\r\n}"),
        (VS_CODE, "{\n    // large\n    \"editor.fontSize\": 20,\n}\n"),
        (".vscode/extensions/openai.chatgpt-1.0/package.json", "{}"),
        (".config/zed/keymap.json", "[]"),
    ]);
    symlink("dotfiles/bashrc", user.0.user_home().join(".bashrc")).unwrap();
    let (before, preferences) = (user.files(), user.0.json(&["prefs"]));
    assert!(user.setup(&[], "n\n").contains("claudeProcessWrapper"));
    assert_eq!(user.files(), before);

    user.setup(&[], "y\nn\n");
    let after = user.files();
    assert!(user.0.user_home().join(".bashrc").is_symlink());
    assert!(user.read(VS_CODE).contains(r#""claudeCode.initialPermissionMode": "plan""#));
    assert!(user.read(VS_CODE).ends_with("\n    // large\n    \"editor.fontSize\": 20,\n}\n"));
    assert!(user.read(".claude/settings.json").contains("forgectl statusline"));
    let zed: Value = user.read(".config/zed/settings.json").parse().unwrap();
    assert!(Path::new(zed["agent_servers"]["claude-acp"]["env"]["CLAUDE_CODE_EXECUTABLE"].as_str().unwrap()).is_file());
    assert!(user.setup(&["--yes"], "").contains("nothing more to change"));
    assert_eq!(user.files(), after);

    user.setup(&["--undo"], "");
    assert_eq!((user.files(), user.0.json(&["prefs"])), (before, preferences));
}

#[test]
fn routing_is_turned_on_only_when_asked_for() {
    let user = User::new(&[]);
    let is_on = || user.0.json(&["prefs"])["preferences"]["dynamic_routing.enabled"] == true;
    fs::remove_file(user.0.forge_home().join("PREFERENCES.md")).unwrap();
    assert!(user.setup(&["--yes"], "").contains("--routing") && !is_on());
    user.setup(&[], "y\n");
    assert!(is_on());
    user.setup(&["--undo"], "");
    assert!(!is_on() && !user.0.forge_home().join("PREFERENCES.md").exists());
}

#[test]
fn the_users_own_settings_and_broken_files_are_left_alone() {
    let files = [(".claude/settings.json", r#"{"statusLine": {"command": "mine"}}"#), (VS_CODE, "{\n\"a\": }")];
    let user = User::new(&files);
    let said = user.setup(&["--yes"], "");
    assert!(said.contains("`statusLine` yourself") && said.contains("line 2 is not valid JSON"), "{said}");
    files.iter().for_each(|(path, text)| assert_eq!(user.read(path), *text));
}

#[test]
fn with_its_record_emptied_undo_leaves_nothing_that_names_a_launcher() {
    let user = User::new(&[(VS_CODE, "{\n  \"a\": 1\n}"), (".bashrc", "mine\n")]);
    user.setup(&["--yes"], "");
    user.0.write(user.0.user_home().join(LAUNCHERS).join("changes.json"), "");
    user.setup(&["--undo"], "");
    assert_eq!([user.read(VS_CODE), user.read(".bashrc")], ["{\n  \"a\": 1\n}", "mine\n"]);
}

#[test]
fn doctor_says_what_keeps_a_plain_launch_from_forge() {
    let user = User::new(&[(".bashrc", "")]);
    let doctor = |before: &str| user.types(&format!("{before} forgectl doctor")).stdout;
    assert!(doctor("").contains("`forgectl setup`"));
    user.setup(&["--yes"], "");
    assert!(doctor("").contains("go through Forge: claude"));
    assert!(doctor(&format!("PATH={}:$PATH", user.0.root().display())).contains("new terminal"));
    user.0.write(user.0.user_home().join(LAUNCHERS).join("bin/claude"), "");
    assert!(doctor("").contains("bin/claude is damaged"));
    user.setup(&["--yes"], "");
    assert_eq!(user.types("claude").stdout, "ran\n");
}

#[test]
fn a_plain_launch_goes_through_forge_once_unless_it_is_told_not_to() {
    let user = User::new(&[(VS_CODE, "{}")]);
    user.setup(&["--yes"], "");
    let wrapped = format!("~/{LAUNCHERS}/vscode-claude {}/claude 'a b'", user.0.root().display());
    for line in ["claude 'a b'", "forgectl run -- claude 'a b'", &wrapped] {
        let output = user.types(line);
        assert_eq!((output.code, user.went_through_forge()), (Some(7), true), "{line}: {output:?}");
        let args = fake::args(&user.0);
        assert_eq!(args.iter().filter(|arg| arg.starts_with("--mcp-config")).count(), 1, "{line}");
        assert_eq!(args.last().unwrap(), "a b");
    }
    for line in ["FORGE=off claude hello", "claude --version", "claude update", "claude login"] {
        let output = user.types(line);
        assert_eq!((output.stderr.as_str(), user.went_through_forge()), ("", false), "{line}");
        assert_eq!(fake::args(&user.0), [line.rsplit(' ').next().unwrap()]);
    }
}

#[test]
fn without_forge_the_agent_starts_and_says_so_unless_a_ceiling_is_in_force() {
    type Fault = fn(&Sandbox);
    let faults: [Fault; 4] = [
        |sandbox| fs::remove_file(sandbox.root().join("forgectl")).unwrap(),
        |sandbox| fs::write(sandbox.root().join("forgectl"), "").unwrap(),
        |sandbox| {
            sandbox.kill();
            fs::remove_file(sandbox.root().join("forged")).unwrap();
        },
        |sandbox| kill_process(Pid::from_raw(sandbox.pid().unwrap().cast_signed()).unwrap(), Signal::STOP).unwrap(),
    ];
    for fault in faults {
        let user = User::new(&[]);
        user.setup(&["--yes"], "");
        user.0.preferences("# budget_ceiling: 5");
        fault(&user.0);
        let output = user.types("claude 'a b'");
        assert_eq!((output.code, fake::args(&user.0)), (Some(7), vec!["a b".to_owned()]), "{output:?}");
        assert!(output.stderr.contains("without Forge") && !user.went_through_forge(), "{output:?}");

        user.0.preferences("budget_ceiling: 5").write("deep/file", "");
        let output = user.types("cd deep; claude");
        assert!(output.stdout.is_empty() && output.stderr.contains("FORGE=off claude"), "{output:?}");
        assert_eq!(user.types("claude --version").stdout, "ran\n");
    }
}
