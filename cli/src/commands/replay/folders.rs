//! Where the agents keep their transcripts. This is the caller's environment, which the daemon does not share.

use std::{env, path::PathBuf};

use anyhow::{Result, ensure};

/// Those of the usual places that exist.
pub fn usual() -> Result<Vec<PathBuf>> {
    let home = etcetera::home_dir()?;
    let folder = |variable: &str, default: PathBuf| match env::var_os(variable).filter(|value| !value.is_empty()) {
        Some(value) => PathBuf::from(&value).strip_prefix("~").map_or_else(|_| (&value).into(), |rest| home.join(rest)),
        None => default,
    };
    let codex = folder("CODEX_HOME", home.join(".codex"));
    let pi = folder("PI_CODING_AGENT_DIR", home.join(".pi/agent"));
    let opencode = folder("XDG_DATA_HOME", home.join(".local/share")).join("opencode");
    let folders = [
        folder("CLAUDE_CONFIG_DIR", home.join(".claude")).join("projects"),
        codex.join("sessions"),
        codex.join("archived_sessions"),
        opencode.join(folder("OPENCODE_DB", "opencode.db".into())),
        folder("PI_CODING_AGENT_SESSION_DIR", pi.join("sessions")),
    ];
    let found: Vec<_> = folders.iter().filter(|folder| folder.exists()).cloned().collect();
    ensure!(
        !found.is_empty(),
        "there are no transcripts in {}; name a file or folder, such as examples/transcripts in Forge's source",
        folders.map(|folder| folder.display().to_string()).join(", ")
    );
    Ok(found)
}
