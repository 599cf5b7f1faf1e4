//! Where two requests differ in what the provider caches.

use std::collections::HashSet;

use forge_wire::{Json, Kind};

use super::difference::{Difference, differences, volatile};
use super::{Cause, CauseKind, Part, Survey};

/// Changing one of these invalidates the cached messages.
const SETTINGS: [&str; 4] = ["thinking", "tool_choice", "reasoning", "prompt_cache_key"];
/// Claude Code sends this as a system block that the provider takes out before caching.
const BILLING_HEADER: &str = "x-anthropic-billing-header";

/// What in one request is likely to break the cache of the next.
pub fn risks(survey: &Survey<'_>) -> Vec<Cause> {
    let system = survey.parts.iter().filter(|part| is_system_prompt(part));
    let mut risks: Vec<Cause> = Vec::new();
    for (difference, text) in system.flat_map(|part| volatile(&part.text)) {
        let (kind, what) = named(difference, CauseKind::SystemPromptChanged);
        if risks.iter().all(|known| known.kind != kind) {
            risks.push(Cause::new(
                kind,
                format!("{what} in the system prompt, {text:?}, breaks the cache if it changes"),
            ));
        }
    }
    risks
}

/// Each change to what `before` had cached, with the index of the first of its blocks that is lost.
pub(super) fn changes(before: &Survey<'_>, after: &Survey<'_>) -> Vec<(usize, Cause)> {
    let mut found = Vec::from_iter(tools(before, after).map(|cause| (0, cause)));
    for system in [true, false] {
        let in_section = |part: &Part<'_>| if system { is_system_prompt(part) } else { is_message(part) };
        let old: Vec<_> = before.parts.iter().enumerate().filter(|(_, part)| in_section(part)).collect();
        let new: Vec<_> = after.parts.iter().filter(|part| in_section(part)).collect();
        let changed = old.iter().zip(&new).position(|((_, old), new)| !same(before, old, after, new));
        let resized = (system && old.len() != new.len()).then_some(old.len().min(new.len()));
        let Some(first) = changed.or(resized) else { continue };
        let (at, place, edited, was, is) = if system {
            let at = old.get(first).map_or_else(|| first_message(before), |(at, _)| *at);
            let (was, is) = (joined(old.iter().map(|(_, part)| *part)), joined(new.iter().copied()));
            (at, "the system prompt".to_owned(), CauseKind::SystemPromptChanged, was, is)
        } else {
            let (at, part) = old[first];
            let place = format!("message {}", part.block.message.map_or(0, |index| index + 1));
            (at, place, CauseKind::EditedMessage, part.text.to_string(), new[first].text.to_string())
        };
        let mut differences = differences(&was, &is);
        // In a rewritten message, its dates and ids are beside the point.
        if !system && differences.iter().any(|(kind, _)| *kind == Difference::Wording) {
            differences.retain(|(kind, _)| *kind == Difference::Wording);
        }
        found.extend(differences.into_iter().map(|(difference, example)| {
            let (kind, what) = named(difference, edited);
            (at, Cause::new(kind, format!("{what} in {place}: {example}")))
        }));
    }
    let setting = |survey: &Survey<'_>, key| survey.request.root().get(key).map(canonical);
    if let Some(key) = SETTINGS.into_iter().find(|key| setting(before, key) != setting(after, key)) {
        found.push((
            first_message(before),
            Cause::new(CauseKind::SettingChanged, format!("the setting `{key}` changed")),
        ));
    }
    found
}

fn tools(before: &Survey<'_>, after: &Survey<'_>) -> Option<Cause> {
    let list = |survey: &Survey<'_>| -> Vec<(String, String)> {
        let request = survey.request;
        let definitions = request.blocks().iter().filter(|block| block.kind == Kind::ToolDefinition);
        definitions
            .map(|block| (request.name(block).unwrap_or_default().into_owned(), canonical(request.json(block))))
            .collect()
    };
    let (old, new) = (list(before), list(after));
    let lone = |these: &[(String, String)], those: &[(String, String)]| {
        let names: HashSet<&String> = those.iter().map(|(name, _)| name).collect();
        these.iter().map(|(name, _)| name).find(|name| !names.contains(name)).cloned()
    };
    let changed = |detail| Some(Cause::new(CauseKind::ToolsChanged, detail));
    if let Some(name) = lone(&new, &old) {
        return changed(format!("the tool {name:?} was added"));
    }
    if let Some(name) = lone(&old, &new) {
        return changed(format!("the tool {name:?} was removed"));
    }
    if let Some(at) = old.iter().zip(&new).position(|(old, new)| old.0 != new.0) {
        let detail = format!("reordered tools: number {} was {:?} and is now {:?}", at + 1, old[at].0, new[at].0);
        return Some(Cause::new(CauseKind::ReorderedTools, detail));
    }
    let ((name, was), (_, is)) = old.iter().zip(&new).find(|(old, new)| old.1 != new.1)?;
    let (difference, example) = differences(was, is).pop()?;
    let (kind, what) = named(difference, CauseKind::ToolsChanged);
    Some(Cause::new(kind, format!("{what} in the definition of the tool {name:?}: {example}")))
}

fn named(difference: Difference, edited: CauseKind) -> (CauseKind, &'static str) {
    match difference {
        Difference::Timestamp => (CauseKind::Timestamp, "a timestamp"),
        Difference::Id => (CauseKind::Id, "an id"),
        Difference::Whitespace => (CauseKind::Whitespace, "whitespace"),
        Difference::Wording => (edited, "an edit"),
    }
}

/// The prompt at the head of a request. A system message in mid-conversation is cached as a message.
fn is_system_prompt(part: &Part<'_>) -> bool {
    part.leads && part.block.kind != Kind::ToolDefinition && !part.text.starts_with(BILLING_HEADER)
}

fn is_message(part: &Part<'_>) -> bool {
    !part.leads && part.block.kind != Kind::ToolDefinition
}

fn first_message(survey: &Survey<'_>) -> usize {
    survey.parts.iter().take_while(|part| part.leads).count()
}

fn joined<'a>(parts: impl Iterator<Item = &'a Part<'a>>) -> String {
    parts.map(|part| &*part.text).collect::<Vec<_>>().join("\n")
}

/// The layout and escapes of the JSON are no part of the prompt.
fn same(before: &Survey<'_>, old: &Part<'_>, after: &Survey<'_>, new: &Part<'_>) -> bool {
    let json = |survey: &Survey<'_>, part: &Part<'_>| canonical(survey.request.json(part.block));
    old.facts.digest == new.facts.digest
        || (old.block.role == new.block.role
            && if old.block.kind == Kind::Text { old.text == new.text } else { json(before, old) == json(after, new) })
}

/// JSON with its strings decoded and its keys in their order, without layout or breakpoints.
fn canonical(json: Json<'_>) -> String {
    let members =
        json.members().filter(|(key, _)| !key.equals("cache_control") && !key.equals("prompt_cache_breakpoint"));
    let members = members.map(|(key, value)| format!("{}:{}", canonical(key), canonical(value)));
    if json.is_object() || json.is_array() {
        return format!("{{{}}}", json.items().map(canonical).chain(members).collect::<Vec<_>>().join(","));
    }
    json.as_str().unwrap_or(json.raw().into()).into_owned()
}
