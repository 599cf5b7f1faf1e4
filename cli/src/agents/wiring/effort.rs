//! Each agent's effort: the level that the user has set, and how one launch gets another.

use super::claude_settings::{Layer, Settings};
use super::{Invocation, Kind, codex, pi, recognise};

const CLAUDE_VAR: &str = "CLAUDE_CODE_EFFORT_LEVEL";
const CODEX_KEY: &str = "model_reasoning_effort";
/// Agents have other words too, such as `auto` and `off`. Those are left to them.
const LEVELS: [&str; 6] = ["minimal", "low", "medium", "high", "xhigh", "max"];

fn flag(agent: Kind) -> Option<&'static str> {
    match agent {
        Kind::Claude => Some("--effort"),
        Kind::Opencode => Some("--variant"),
        Kind::Pi => Some("--thinking"),
        _ => None,
    }
}

/// Whether the user gave an effort for this very launch.
pub fn is_given(line: &Invocation) -> bool {
    let has_suffix = |model: &str| model.rsplit_once(':').is_some_and(|(_, level)| LEVELS.contains(&level));
    flag(Kind::of(line)).is_some_and(|flag| line.has(&[flag]))
        || match Kind::of(line) {
            Kind::Codex => codex::is_given(line, CODEX_KEY),
            Kind::Pi => line.value(&["--model"]).is_some_and(has_suffix),
            _ => false,
        }
}

/// `None` if it cannot be told before the agent runs.
pub fn own(line: &Invocation) -> Option<String> {
    let given = flag(Kind::of(line)).and_then(|flag| line.value(&[flag])).map(str::to_owned);
    let level = given.or_else(|| match Kind::of(line) {
        Kind::Claude => of_claude(line),
        Kind::Codex if !codex::is_set_by_project(line, CODEX_KEY) || codex::is_given(line, CODEX_KEY) => {
            let configured = codex::Config::load(line).ok()?.text(&[CODEX_KEY]).map(Into::into);
            configured.or_else(|| codex::default_effort(line))
        }
        Kind::Pi => pi::settings(line).iter().find_map(|file| file["defaultThinkingLevel"].as_str().map(Into::into)),
        _ => None,
    });
    level.filter(|level| LEVELS.contains(&level.as_str()))
}

fn of_claude(line: &Invocation) -> Option<String> {
    let (settings, model) = (Settings::load(line).ok()?, recognise(line).model(line)?);
    let of_layer = |layer: &Layer| {
        let mut by_model = layer.json["modelSettings"].as_object().into_iter().flatten();
        let for_model = by_model.find(|(name, _)| model.contains(*name)).map(|(_, set)| &set["effortLevel"]);
        // The newer models take no level that the user's own file sets for all.
        let for_all = (!layer.path.starts_with(line.folder("CLAUDE_CONFIG_DIR", ".claude")) || model.contains("-4-"))
            .then(|| &layer.json["effortLevel"]);
        for_model.into_iter().chain(for_all).find_map(|level| level.as_str()).map(str::to_owned)
    };
    settings.var(line, CLAUDE_VAR).or_else(|| settings.layers.iter().rev().find_map(of_layer))
}

/// A variable in Claude Code's settings beats anything on its command line.
pub fn can_set(line: &Invocation) -> bool {
    Kind::of(line) != Kind::Claude || Settings::load(line).is_ok_and(|settings| settings.source(CLAUDE_VAR).is_none())
}

pub fn set(line: &mut Invocation, level: &str) {
    let agent = Kind::of(line);
    if agent == Kind::Claude && line.var(CLAUDE_VAR).is_some() {
        line.set_var(CLAUDE_VAR, level);
    }
    match flag(agent) {
        Some(flag) => {
            line.remove(&[flag]);
            line.append([flag, level]);
        }
        None if agent == Kind::Codex => codex::set(line, CODEX_KEY, &level.into()),
        None => {}
    }
}
