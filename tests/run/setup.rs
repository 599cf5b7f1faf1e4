//! `forgectl setup`, and what `doctor` makes of it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use forge_testkit::{Output, Sandbox};
use serde_json::{Value, json};

use crate::fake;

const CLAUDE: &str = ".claude/settings.json";
const CODEX: &str = ".codex/config.toml";
const HOOKS: &str = ".codex/hooks.json";
const PLUGINS: &str = ".local/share/forge-plugins";
const LAUNCHERS: &str = ".local/share/forge-launchers";
/// A home before and after `setup --yes --routing` of the release that wrote launchers.
const OLD_HOME: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/home-1");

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

    fn with_old_home(state: &str) -> Self {
        let user = Self::new(&[]);
        let (from, home) = (Path::new(OLD_HOME).join(state), user.0.user_home());
        for (path, content) in files(&from) {
            let Some(text) = content else { continue };
            let text = text.replace("@HOME@", home.to_str().unwrap()).replace("@BIN@", user.0.root().to_str().unwrap());
            user.0.write("file", text);
            // Copied by another process: a file that this one has open for writing may be busy when it is run.
            assert!(user.0.program("install").args(["-D", "file"]).arg(home.join(path)).status().unwrap().success());
        }
        user
    }

    fn types(&self, line: &str) -> Output {
        Output::of(self.command("sh").args(["-c", line]), b"{}")
    }

    fn doctor(&self) -> String {
        self.types("forgectl doctor").stdout
    }

    fn write(&self, path: &str, text: &str) {
        self.0.write(self.0.user_home().join(path), text);
    }

    fn json(&self, path: &str) -> Value {
        self.read(path).trim_start_matches('\u{feff}').parse().unwrap()
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.user_home().join(path)).unwrap()
    }

    fn files(&self) -> BTreeMap<PathBuf, Option<String>> {
        files(&self.0.user_home())
    }
}

/// A folder has no text.
fn files(root: &Path) -> BTreeMap<PathBuf, Option<String>> {
    fn walk(path: &Path) -> Vec<PathBuf> {
        let inside = fs::read_dir(path).into_iter().flatten().flat_map(|entry| walk(&entry.unwrap().path()));
        inside.chain([path.to_owned()]).collect()
    }
    walk(root).iter().map(|path| (path.strip_prefix(root).unwrap().into(), fs::read_to_string(path).ok())).collect()
}

#[test]
fn setup_asks_first_changes_once_and_is_undone_to_the_byte() {
    let user = User::new(&[
        ("dotfiles/claude.json", "\u{feff}{\r\n\t\"enabledPlugins\": {\"own@own\": true}\r\n}"),
        (".claude/CLAUDE.md", ""),
        (CODEX, "# mine\nmodel = 'gpt-6.2-sol'\n\n[mcp_servers.own]\ncommand = 'own' # why"),
        (HOOKS, r#"{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "own"}]}]}}"#),
        (".config/opencode/opencode.json", "{}"),
        (".pi/agent/settings.json", "{}"),
        (".bashrc", "mine"),
    ]);
    symlink("../dotfiles/claude.json", user.0.user_home().join(CLAUDE)).unwrap();
    let before = user.files();
    let said = user.setup(&[], "n\n");
    assert!(["forge@forge", "mcp_servers.forge", "no ceiling holds"].iter().all(|part| said.contains(part)), "{said}");
    assert_eq!(user.files(), before);

    user.setup(&[], "y\nn\n");
    let (after, settings) = (user.files(), user.json(CLAUDE));
    assert!(user.0.user_home().join(CLAUDE).is_symlink() && user.read(".bashrc") == "mine");
    let marketplace = Path::new(settings["extraKnownMarketplaces"]["forge"]["source"]["path"].as_str().unwrap());
    assert!(marketplace.join(".claude-plugin/marketplace.json").is_file());
    assert_eq!(user.json(HOOKS)["hooks"]["PreToolUse"][0]["hooks"][0]["command"], "own");
    assert!(user.setup(&["--yes"], "").contains("nothing more to change"));
    assert_eq!(user.files(), after);

    user.setup(&["--undo"], "");
    assert_eq!(user.files(), before);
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
    let files = [(CLAUDE, "{\n\"a\": }"), (CODEX, "model_context_window = 9\n[mcp_servers.forge]\ncommand = 'own'\n")];
    let user = User::new(&files);
    let said = user.setup(&["--yes"], "");
    assert!(said.contains("`mcp_servers.forge` yourself") && said.contains("line 2 is not valid JSON"), "{said}");
    files.iter().for_each(|(path, text)| assert_eq!(user.read(path), *text));
}

#[test]
fn the_users_status_line_is_joined_and_shows_even_without_forge() {
    let own = r#"{"statusLine": {"type": "command", "command": "echo \"it's\" $(cat)", "padding": 1}}"#;
    let user = User::new(&[(CLAUDE, own)]);
    user.setup(&["--yes"], "");
    assert!(user.setup(&["--yes"], "").contains("nothing more to change"));
    let command = user.json(CLAUDE)["statusLine"]["command"].as_str().unwrap().to_owned();
    assert!(command.contains("statusline --after") && user.types(&command).ok().starts_with("it's {}"));
    user.setup(&["--undo"], "");
    assert_eq!(user.read(CLAUDE), own);
    let alone = user.types(&command);
    assert_eq!((alone.stderr.clone(), alone.ok()), (String::new(), "it's {}\n".into()));
}

#[test]
fn with_its_record_lost_undo_still_leaves_nothing_of_forges() {
    let own = "{\n  \"statusLine\": {\"command\": \"own\"}\n}";
    let user = User::new(&[(CLAUDE, own), (CODEX, "model_context_window = 9\n"), (".pi/agent/settings.json", "{}")]);
    user.setup(&["--yes"], "");
    assert!(user.read(".pi/agent/extensions/forge.ts").contains("./forge/pi/index.ts"));
    user.write(&format!("{PLUGINS}/changes.json"), "");
    user.setup(&["--undo"], "");
    assert_eq!(user.read(CLAUDE), own);
    assert!(user.files().values().flatten().all(|text| !text.contains("forge")), "{:?}", user.files());
}

#[test]
fn codexs_threshold_follows_the_preferences_and_gives_way_to_the_users_own() {
    let user = User::new(&[(CODEX, "")]);
    let has_threshold =
        || user.setup(&["--yes"], "").contains("codex") && user.read(CODEX).contains("body_after_prefix");
    assert!(has_threshold() && has_threshold());
    user.0.user_preferences("context_management: {compact_by_price: false}");
    assert!(!has_threshold());
    user.0.user_preferences("");
    assert!(has_threshold());
    user.write(CODEX, &format!("model_context_window = 9\n{}", user.read(CODEX)));
    assert!(!has_threshold() && user.read(CODEX).starts_with("model_context_window = 9\n"));
}

#[test]
fn a_second_profile_is_set_up_beside_the_first_and_both_are_undone() {
    let user = User::new(&[]);
    let before = user.files();
    user.setup(&["--yes"], "");
    user.types("CLAUDE_CONFIG_DIR=~/work forgectl setup --yes").ok();
    assert_eq!(user.read(CLAUDE), user.read("work/settings.json"));
    user.setup(&["--undo"], "");
    assert_eq!(user.files(), before);
}

#[test]
fn doctor_says_which_way_is_in_force_and_what_is_missing() {
    let user = User::new(&[(CODEX, "")]);
    assert!(user.doctor().contains("run `forgectl setup`"));
    user.setup(&["--yes"], "");
    let said = user.doctor();
    assert!(said.contains("claude    its plugin is installed; no session"), "{said}");
    assert!(said.contains("only once you trust them"), "{said}");
    let report = json!({"agent": "claude", "agent_session": "s", "next": {"model": fake::MODEL}});
    user.0.feed(&["hook", "plugin"], report.to_string().as_bytes()).ok();
    assert!(user.doctor().contains("claude    by its plugin"));

    let trust = ["session_start", "user_prompt_submit", "pre_tool_use", "pre_compact"]
        .map(|event| format!("[hooks.state.'/home/.codex/hooks.json:{event}:0:0']\ntrusted_hash = 'sha256:0'\n"));
    user.write(CODEX, &(user.read(CODEX) + &trust.concat()));
    user.write(CLAUDE, &user.read(CLAUDE).replacen('{', r#"{"disableAllHooks": true,"#, 1));
    let said = user.doctor();
    assert!(
        said.contains("codex     its hooks are installed") && said.contains("`disableAllHooks` keeps the plugin out"),
        "{said}"
    );

    let guard = r#""pluginConfigs": {"cc-plugin-sec-default@builtin": {"options": {"allowManagedModsOnly": true}}}"#;
    user.write(CLAUDE, &user.read(CLAUDE).replace(r#""disableAllHooks": true"#, guard));
    assert!(user.doctor().contains("`allowManagedModsOnly` keeps the mod out"));

    user.write(&format!("{PLUGINS}/claude/hooks/hooks.json"), "");
    assert!(user.doctor().contains("out of date; run `forgectl setup`"));
}

#[test]
fn the_plugins_find_a_forge_that_has_moved_and_are_silent_without_one() {
    let user = User::new(&[]);
    user.setup(&["--yes"], "");
    let ask = |path: &str| user.types(&format!("PATH={path} ~/{PLUGINS}/forgectl --version"));
    user.types("mkdir ~/other && mv $(command -v forgectl) ~/other").ok();
    assert!(ask("$HOME/other").ok().starts_with("forgectl "));
    let lost = ask(&format!("$HOME/{PLUGINS}"));
    assert_eq!((lost.code, lost.stderr.as_str()), (Some(127), ""));
    user.types("mv ~/other ~/.local/bin").ok();
    assert!(ask(&format!("$HOME/{PLUGINS}")).ok().starts_with("forgectl "));
}

#[test]
fn an_old_launcher_starts_its_agent_until_setup_takes_it_away() {
    let user = User::with_old_home("set-up");
    let output = user.types(". ~/.bashrc; claude 'a b'");
    assert_eq!((output.code, fake::args(&user.0).pop()), (Some(7), Some("a b".into())), "{output:?}");
    assert!(fake::var(&user.0, "ANTHROPIC_BASE_URL").is_some());

    user.types(". ~/.bashrc; forgectl setup --yes").ok();
    assert!(!user.0.user_home().join(LAUNCHERS).exists() && !user.0.user_home().join(".profile").exists());
    assert!(user.files().values().flatten().all(|text| !text.contains(LAUNCHERS)));
    assert!(user.read(".config/forge/PREFERENCES.md").contains("dynamic_routing"));
    assert!(user.json(CLAUDE)["statusLine"]["command"].as_str().unwrap().contains(PLUGINS));
    user.setup(&["--undo"], "");
    assert_eq!(user.files(), files(&Path::new(OLD_HOME).join("before")));
}

#[test]
fn launchers_go_even_if_their_record_is_lost_but_not_while_a_setting_names_them() {
    let (user, zed) = (User::with_old_home("set-up"), ".config/zed/settings.json");
    let whole = user.read(zed);
    user.write(zed, &whole[1..]);
    assert!(user.setup(&["--yes"], "").contains("not valid JSON") && user.0.user_home().join(LAUNCHERS).exists());
    user.write(zed, &whole);
    user.write(&format!("{LAUNCHERS}/changes.json"), "");
    user.setup(&["--yes"], "");
    assert!(user.files().values().flatten().all(|text| !text.contains("forge-launchers")), "{:?}", user.files());
}

#[test]
fn an_old_launcher_starts_its_agent_when_the_daemon_cannot_start() {
    let user = User::with_old_home("set-up");
    user.0.kill();
    fs::remove_file(user.0.root().join("forged")).unwrap();
    let output = user.types(". ~/.bashrc; claude");
    assert!(output.code == Some(7) && output.stderr.contains("without Forge"), "{output:?}");
}
