//! Taking away the launchers that `setup` once put in front of the agents, with their shell and editor entries.

use std::fs;
use std::path::{Path, PathBuf};

use super::draft::Draft;
use super::edit::{Edit, Made};
use super::files::Record;
use super::json;
use crate::agents::invocation::Invocation;

/// Below the user's home.
const FOLDER: &str = ".local/share/forge-launchers";
const EDITOR_SETTINGS: [&[&str]; 4] = [
    &["claudeCode.claudeProcessWrapper"],
    &["chatgpt.cliExecutable"],
    &["agent_servers", "claude-acp", "env", "CLAUDE_CODE_EXECUTABLE"],
    &["agent_servers", "codex-acp", "env", "CODEX_PATH"],
];

/// The folder that shells put first on the `PATH`.
pub fn bin(home: &Path) -> PathBuf {
    home.join(FOLDER).join("bin")
}

/// What outlasts them, such as the choice to route, moves to `record`. Says whether they can all go.
pub fn take_away(user: &Invocation, draft: &mut Draft, record: &mut Record) -> bool {
    let folder = user.home().join(FOLDER);
    if !folder.exists() {
        return true;
    }
    let old = Record::load(&folder);
    let (kept, edits): (Vec<_>, Vec<_>) =
        old.edits.into_iter().partition(|(_, edit, _)| matches!(edit, Edit::Preference(_)));
    record.edits.splice(..0, kept);
    record.created.extend(old.created.into_iter().filter(|path| !path.starts_with(&folder)));
    let mut is_clear = true;
    for (file, edit, made) in edits.iter().rev() {
        is_clear &= draft.undo(file, edit, made);
    }
    for (file, edit) in unrecorded(user, draft) {
        is_clear &= draft.undo(&file, &edit, &Made::default());
    }
    // A setting that is left may still name a launcher.
    if is_clear {
        draft.remove(&folder, "the launchers; open a new terminal and restart your editor afterwards");
    }
    is_clear
}

/// The record may be lost, or the entries may have come with the dotfiles of another machine.
fn unrecorded(user: &Invocation, draft: &Draft) -> Vec<(PathBuf, Edit)> {
    let (home, config) = (user.home(), user.folder("XDG_CONFIG_HOME", ".config"));
    let mut found = Vec::new();
    let shells = [".bashrc", ".bash_profile", ".bash_login", ".profile"].map(|name| home.join(name));
    for file in shells.into_iter().chain([user.folder("ZDOTDIR", "").join(".zshrc"), config.join("fish/config.fish")]) {
        let text = draft.text(&file);
        let ours = text.lines().filter(|line| line.contains(FOLDER) && line.contains("# Forge;"));
        found.extend(ours.map(|line| (file.clone(), Edit::Line(line.trim().into()))));
    }
    let programs = [config.clone(), home.join("Library/Application Support")];
    let vs_codes =
        programs.iter().flat_map(|all| ["Code", "Code - Insiders", "VSCodium", "Cursor"].map(|n| all.join(n)));
    let editors = vs_codes.flat_map(|folder| {
        let profiles = fs::read_dir(folder.join("User/profiles")).into_iter().flatten().flatten();
        profiles.map(|profile| profile.path()).chain([folder.join("User")])
    });
    for folder in editors.chain([home.join(".vscode-server/data/Machine"), config.join("zed")]) {
        let file = folder.join("settings.json");
        let text = draft.text(&file);
        for path in EDITOR_SETTINGS {
            let value = json::get(&text, path).ok().flatten().filter(|value| value.to_string().contains(FOLDER));
            found.extend(value.map(|value| (file.clone(), Edit::setting(path, value))));
        }
    }
    found
}
