//! Where the agents keep their transcripts. This is the caller's environment, which the daemon does not share.

use std::{env, fs};

use crate::prelude::*;

/// Each place with its agent's name, whether or not it exists. That of opencode is a database, or a folder of them.
pub fn all() -> Result<Vec<(&'static str, PathBuf)>> {
    let home = etcetera::home_dir()?;
    let named = |variable: &str| {
        let value = PathBuf::from(env::var_os(variable).filter(|value| !value.is_empty())?);
        Some(value.strip_prefix("~").map_or_else(|_| value.clone(), |rest| home.join(rest)))
    };
    let folder = |variable: &str, default: &str| named(variable).unwrap_or_else(|| home.join(default));
    let (codex, pi) = (folder("CODEX_HOME", ".codex"), folder("PI_CODING_AGENT_DIR", ".pi/agent"));
    let mut opencode = folder("XDG_DATA_HOME", ".local/share").join("opencode");
    opencode.extend(named("OPENCODE_DB"));
    let places = [
        ("claude", folder("CLAUDE_CONFIG_DIR", ".claude").join("projects")),
        ("codex", codex.join("sessions")),
        ("codex", codex.join("archived_sessions")),
        ("opencode", opencode),
        ("pi", named("PI_CODING_AGENT_SESSION_DIR").unwrap_or_else(|| pi.join("sessions"))),
    ];
    places.into_iter().map(|(agent, place)| Ok((agent, std::path::absolute(place)?))).collect()
}

/// What `replay` reads of those.
pub fn usual() -> Result<Vec<PathBuf>> {
    let (places, mut found) = (all()?, Vec::new());
    for (agent, place) in &places {
        match fs::read_dir(place) {
            // It names its database after its build's channel, and keeps much else there.
            Ok(entries) if *agent == "opencode" => found.extend(
                entries.flatten().map(|entry| entry.path()).filter(|path| path.extension() == Some("db".as_ref())),
            ),
            _ => found.extend(place.exists().then(|| place.clone())),
        }
    }
    ensure!(
        !found.is_empty(),
        "there are no transcripts in {}; name a file or folder, such as examples/transcripts in Forge's source",
        places.iter().map(|(_, place)| place.display().to_string()).collect::<Vec<_>>().join(", ")
    );
    Ok(found)
}
