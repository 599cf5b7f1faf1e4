//! Where two requests differ in what the provider caches.

use std::collections::HashSet;

use forge_wire::{Json, Kind};

use super::difference::{differences, volatile};
use super::{Cause, CauseKind, Part, Survey};
use crate::text::is_billing_note;

/// Changing one of these invalidates the cached messages.
const SETTINGS: [&str; 4] = ["thinking", "tool_choice", "reasoning", "prompt_cache_key"];

/// What in one request is likely to break the cache of the next.
pub fn risks(survey: &Survey<'_>) -> Vec<Cause> {
    let (system, mut kinds) = (survey.parts.iter().filter(|part| is_system_prompt(part)), HashSet::new());
    system.flat_map(|part| volatile(&part.text)).filter(|risk| kinds.insert(risk.kind)).collect()
}

/// What changed in the part of the prompt that `before` had cached, in the cache's order.
pub fn edits(before: &Survey<'_>, after: &Survey<'_>) -> Vec<Cause> {
    changes(before, after).into_iter().map(|(_, cause)| cause).collect()
}

/// Those changes, each with the index of the first block of `before` that it loses.
pub(super) fn changes(before: &Survey<'_>, after: &Survey<'_>) -> Vec<(usize, Cause)> {
    let mut found = Vec::from_iter(tools(before, after).map(|cause| (0, cause)));
    let first_message = before.parts.iter().take_while(|part| part.leads).count();
    let differ = |((_, old), (_, new)): &(&(usize, &Part), &(usize, &Part))| !same(before, old, after, new);

    let (old, new) = (numbered(before, is_system_prompt), numbered(after, is_system_prompt));
    let changed = old.iter().zip(&new).find(differ).map(|(old, _)| old.0);
    let resized = (old.len() != new.len()).then(|| old.get(new.len()).map_or(first_message, |(at, _)| *at));
    if let Some(at) = changed.or(resized) {
        let [was, is] = [old, new].map(|parts| Vec::from_iter(parts.iter().map(|(_, part)| &*part.text)).join("\n"));
        let causes = differences(&was, &is, "the system prompt", CauseKind::SystemPromptChanged);
        found.extend(causes.into_iter().map(|cause| (at, cause)));
    }

    let [old, new] =
        [before, after].map(|it| numbered(it, |part| !part.leads && part.block.kind != Kind::ToolDefinition));
    if let Some(((at, old), (_, new))) = old.iter().zip(&new).find(differ) {
        let place = format!("message {}", old.block.message.map_or(0, |index| index + 1));
        let causes = differences(&old.text, &new.text, &place, CauseKind::EditedMessage);
        // In a rewritten message, its dates and ids are beside the point.
        let from = causes.iter().position(|cause| cause.kind == CauseKind::EditedMessage).unwrap_or(0);
        found.extend(causes.into_iter().skip(from).map(|cause| (*at, cause)));
    }

    let setting = |survey: &Survey<'_>, key| survey.request.root().get(key).map(canonical);
    if let Some(key) = SETTINGS.into_iter().find(|key| setting(before, key) != setting(after, key)) {
        found.push((first_message, Cause::new(CauseKind::SettingChanged, format!("the setting `{key}` changed"))));
    }
    found.sort_by_key(|(at, _)| *at);
    found
}

fn numbered<'a>(survey: &'a Survey<'a>, wanted: fn(&Part) -> bool) -> Vec<(usize, &'a Part<'a>)> {
    survey.parts.iter().enumerate().filter(|(_, part)| wanted(part)).collect()
}

fn tools(before: &Survey<'_>, after: &Survey<'_>) -> Option<Cause> {
    let [old, new] = [before.request, after.request].map(|request| {
        let tools = request.blocks().iter().filter(|block| block.kind == Kind::ToolDefinition);
        Vec::from_iter(tools.map(|it| (request.name(it).unwrap_or_default().into_owned(), canonical(request.json(it)))))
    });
    for (these, those, how) in [(&new, &old, "added"), (&old, &new, "removed")] {
        let names: HashSet<_> = those.iter().map(|(name, _)| name).collect();
        if let Some((name, _)) = these.iter().find(|(name, _)| !names.contains(name)) {
            return Some(Cause::new(CauseKind::ToolsChanged, format!("the tool {name:?} was {how}")));
        }
    }
    if let Some(at) = old.iter().zip(&new).position(|(old, new)| old.0 != new.0) {
        let detail = format!("reordered tools: number {} was {:?} and is now {:?}", at + 1, old[at].0, new[at].0);
        return Some(Cause::new(CauseKind::ReorderedTools, detail));
    }
    let ((name, was), (_, is)) = old.iter().zip(&new).find(|(old, new)| old.1 != new.1)?;
    differences(was, is, &format!("the definition of the tool {name:?}"), CauseKind::ToolsChanged).pop()
}

/// The prompt at the head of a request. A system message in mid-conversation is cached as a message.
fn is_system_prompt(part: &Part<'_>) -> bool {
    part.leads && part.block.kind != Kind::ToolDefinition && !is_billing_note(&part.text)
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
