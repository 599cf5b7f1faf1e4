//! Joining parts into the prompt's text.

use std::collections::HashSet;

use forge_models::Tokens;
use forge_sf::{Unit, UnitId};

use super::part::{Part, Role};
use crate::cache::Cache;
use crate::{Layer, LeftOut, Section};

/// A longer run of files of one kind is named by its first and last.
const MAX_NAMED_OF_A_KIND: usize = 30;

/// Names what was left out, so that the agent can read it.
pub(super) fn left_out_note(cache: &Cache, left_out: &[LeftOut], budget: Tokens) -> Option<Part> {
    let mut kinds = HashSet::new();
    let kinds: Vec<_> = left_out.iter().map(|file| &file.name).filter(|name| kinds.insert(*name)).collect();
    let note = |most: usize| {
        let lines = kinds.iter().map(|kind| {
            let paths: Vec<_> =
                left_out.iter().filter(|file| file.name == **kind).map(|file| file.path.as_str()).collect();
            if paths.len() > most {
                format!("{} to {} ({} files)\n", paths[0], paths[paths.len() - 1], paths.len())
            } else {
                paths.join("\n") + "\n"
            }
        });
        let text = format!("Not included; read one only if you need it:\n{}", lines.collect::<String>());
        Part::new("left out", Layer::Unit, Role::Fixed, cache.text(text))
    };
    let is_affordable = |part: &Part| part.text.tokens() <= budget.times(super::NOTE_SHARE);
    (!left_out.is_empty()).then(|| Some(note(MAX_NAMED_OF_A_KIND)).filter(is_affordable).unwrap_or_else(|| note(2)))
}

/// The last words of a prompt: which unit this is, and where its results go.
pub(super) fn assignment(
    cache: &Cache,
    unit: &Unit,
    id: Option<&UnitId>,
    paths: &[String],
    title: Option<String>,
) -> Part {
    let title = title.map(|title| format!(" ({title})")).unwrap_or_default();
    let write = if paths.is_empty() { String::new() } else { format!("Write {}\n", paths.join(" and ")) };
    let unit = Unit { kind: unit.kind.clone(), id: id.cloned() };
    Part::new("assignment", Layer::Unit, Role::Fixed, cache.text(format!("Your unit: {unit}{title}\n{write}")))
}

/// Each piece ends a line and is counted apart, as the tokenizer would split them anyway.
pub(crate) fn join(cache: &Cache, parts: &[Part]) -> (String, Vec<Section>) {
    let mut text = String::new();
    let section = |part: &Part| {
        let (start, (open, close)) = (text.len(), part.frame(&part.steps));
        text.extend([open.as_str(), &part.text.body, &close]);
        let frame = if open.is_empty() { Tokens::ZERO } else { cache.text(open + &close).tokens() };
        Section {
            name: part.name.clone(),
            path: part.path.clone(),
            layer: part.layer,
            range: start..text.len(),
            tokens: part.text.tokens() + frame,
            source_tokens: part.source.tokens().times(part.scale) + frame,
            steps: part.steps.clone(),
            dropped: part.text.dropped.clone(),
        }
    };
    let sections = parts.iter().map(section).collect();
    (text, sections)
}
