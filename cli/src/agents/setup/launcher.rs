//! The scripts that stand in for the agents. Each is `launcher.sh` below a few variables.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::Cx;
use crate::agents::invocation::Invocation;
use crate::agents::wiring;

/// Below the user's home and apart from Forge's data, since shells and editors need it after Forge has been deleted.
pub const FOLDER: &str = ".local/share/forge-launchers";
const SHEBANG: &str = "#!/bin/sh\n";
const BODY: &str = include_str!("launcher.sh");

/// The folder that shells put first on the `PATH`.
pub fn bin(home: &Path) -> PathBuf {
    home.join(FOLDER).join("bin")
}

/// Where an editor keeps its own copy of an agent.
#[derive(Clone, Copy)]
pub enum Bundled<'a> {
    None,
    /// The editor passes it as the first argument.
    Argument,
    /// The newest match of this pattern below the home folder.
    Newest(&'a str),
}

pub fn script(cx: &Cx, agent: &Invocation, bundled: Bundled<'_>) -> Result<String> {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let bundled = match bundled {
        Bundled::None => "",
        Bundled::Argument => "argument",
        Bundled::Newest(pattern) => pattern,
    };
    let variables = [
        ("name", text(agent.program.as_ref())),
        // An editor may lack the shell's PATH.
        ("found", agent.locate().as_deref().map(text).unwrap_or_default()),
        ("bundled", bundled.to_owned()),
        ("untouched", wiring::untouched(agent).join(" ")),
        ("forgectl", text(&std::env::current_exe()?)),
        ("launchers", text(&bin(&agent.home()))),
        ("preferences", text(cx.home.config_dir())),
    ];
    let mut script = SHEBANG.to_owned();
    script.extend(variables.map(|(name, value)| format!("_{name}={}\n", quote(&value))));
    if agent.var("FORGE_HOME").is_some() {
        script += &format!("[ -n \"${{FORGE_HOME-}}\" ] || export FORGE_HOME={}\n", quote(&text(cx.home.data_dir())));
    }
    Ok(script + BODY)
}

/// Whether a file holds the whole script of this release, whatever its variables.
pub fn is_whole(file: &Path) -> bool {
    std::fs::read_to_string(file).is_ok_and(|script| script.starts_with(SHEBANG) && script.ends_with(BODY))
}

/// As one word of a POSIX shell.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
