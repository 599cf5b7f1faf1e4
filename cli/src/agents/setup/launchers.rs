//! Taking away the launchers that `setup` once put in front of the agents, with their shell and editor entries.

use std::fs;
use std::path::PathBuf;

use super::edit::Made;
use super::{Draft, Edit, Record, json};

/// Below the user's home.
pub const FOLDER: &str = ".local/share/forge-launchers";
const EDITOR_SETTINGS: [&[&str]; 4] = [
    &["claudeCode.claudeProcessWrapper"],
    &["chatgpt.cliExecutable"],
    &["agent_servers", "claude-acp", "env", "CLAUDE_CODE_EXECUTABLE"],
    &["agent_servers", "codex-acp", "env", "CODEX_PATH"],
];

/// What outlasts them, such as the choice to route, moves to the draft's record.
pub fn take_away(draft: &mut Draft) {
    let folder = draft.user.home().join(FOLDER);
    if !folder.exists() {
        return;
    }
    let old = Record::load(&folder);
    let (kept, edits): (Vec<_>, _) = old.edits.into_iter().partition(|made| matches!(made.1, Edit::Preference(_)));
    draft.record.edits.splice(..0, kept);
    draft.record.created.extend(old.created.into_iter().filter(|path| !path.starts_with(&folder)));
    edits.iter().rev().for_each(|(file, edit, made)| draft.undo(file, edit, made));
    unrecorded(draft).iter().for_each(|(file, edit)| draft.undo(file, edit, &Made::default()));
    // A setting that is left may still name a launcher.
    if draft.plan.notes.is_empty() {
        draft.remove(&folder, "the launchers; open a new terminal and restart your editor afterwards");
    }
}

/// The record may be lost, or the entries may have come with the dotfiles of another machine.
fn unrecorded(draft: &Draft) -> Vec<(PathBuf, Edit)> {
    let (user, mut found) = (&draft.user, Vec::new());
    let (home, config) = (user.home(), user.folder("XDG_CONFIG_HOME", ".config"));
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
