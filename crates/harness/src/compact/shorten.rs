//! Shorter forms of a tool's output and of a document.

use std::collections::HashSet;

use forge_wire::{Kind, Role, quote};

use super::extract::{relevant, terms};
use super::job::{Job, Size};
use forge_context::inspect::{Part, documents};
use forge_context::text::findings;
use forge_context::{Original, Reference, STUB_PREFIX};

/// The room for a result's findings, and for those of a failure while the agent is debugging.
const FINDINGS_BYTES: usize = 320;
const TRACE_BYTES: usize = 1_600;
/// A document keeps at least this share of its bytes, and one that is shorter than this stays whole.
const DOCUMENT_SHARE: f64 = 0.05;
const DOCUMENT_BYTES: usize = 600;
/// The task is what the user said first and in this many of the last turns.
const TASK_TURNS: u32 = 3;

/// What a part becomes.
#[derive(Clone, Debug)]
pub(super) struct Shortened {
    pub text: String,
    /// The whole block, where it is a document block.
    pub json: Option<String>,
    pub saved: Size,
    pub originals: Vec<Original>,
}

pub(super) fn way_back(reference: Reference) -> String {
    format!("recall {reference} (the recall tool, or `forgectl recall {reference}`)")
}

/// A result's findings, with room for `spare` more bytes than usual. `None` if it must stay whole or would not shrink.
pub(super) fn result<'a>(job: &Job<'a>, part: &Part<'a>, spare: usize) -> Option<Shortened> {
    let output = part.facts.output.as_ref()?;
    if !output.replaceable || output.chars <= job.settings.tool_result_max_chars || job.is_protected(part) {
        return None;
    }
    let debugging = job.debugging && output.is_error;
    let kept = findings(&part.text, spare + if debugging { TRACE_BYTES } else { FINDINGS_BYTES }, debugging);
    let (lines, reference) = (part.text.lines().count(), output.reference);
    let text = format!(
        "{STUB_PREFIX} excerpts of {lines} lines; never copy them. Full text: forgectl recall {reference}]\n{kept}"
    );
    let saved = Size::of_text(job.survey, &part.text) - Size::of_text(job.survey, &text);
    (saved.tokens > 0 && saved.bytes > 0).then(|| Shortened { text, json: None, saved, originals: Vec::new() })
}

/// The words by which a document's sentences are judged.
pub(super) fn task(job: &Job<'_>) -> HashSet<String> {
    let spoken = job.survey.parts.iter().filter(|part| part.is(Role::User, Kind::Text));
    let latest = spoken.clone().next_back().map_or(0, |part| part.block.turn);
    let mut words = HashSet::new();
    for part in spoken.filter(|part| part.block.turn == 0 || part.block.turn + TASK_TURNS > latest) {
        let mut from = 0;
        for document in documents::tagged(&part.text).into_iter().chain(std::iter::once(part.text.len()..0)) {
            words.extend(terms(&part.text[from..document.start]));
            from = document.end;
        }
    }
    words
}

/// A part with `share` of each of its documents left. `None` if it holds none that would shrink.
pub(super) fn document(job: &Job<'_>, part: &Part<'_>, task: &HashSet<String>, share: f64) -> Option<Shortened> {
    let mut originals = Vec::new();
    let mut select = |text: &str| {
        let room = ((text.len() as f64 * share.max(DOCUMENT_SHARE)) as usize).max(DOCUMENT_BYTES / 2);
        let note =
            format!("[Excerpts that bear on the task. For the whole document, {}.]", way_back(Reference::of(text)));
        if text.len() <= DOCUMENT_BYTES.max(room + note.len()) {
            return text.to_owned();
        }
        originals.push(super::record::original("document", text));
        format!("\n{note}\n{}\n", relevant(text, task, room))
    };
    let (mut text, mut json) = (String::new(), None);
    if part.is(Role::User, Kind::Document) {
        let block = job.survey.request.json(part.block);
        let (mut raw, mut from) = (String::new(), block.span().start);
        for (string, whole) in documents::strings(block).into_iter().filter_map(|s| Some((s, s.exact_str()?))) {
            let kept = select(&whole);
            raw.extend([&job.survey.request.body()[from..string.span().start], &quote(&kept)]);
            text += &kept;
            from = string.span().end;
        }
        json = Some(raw + &job.survey.request.body()[from..block.span().end]);
    } else if part.is(Role::User, Kind::Text) {
        let mut from = 0;
        for document in documents::tagged(&part.text) {
            text.extend([&part.text[from..document.start], &select(&part.text[document.clone()])]);
            from = document.end;
        }
        text += &part.text[from..];
    }
    (!originals.is_empty()).then(|| Shortened {
        saved: Size::of(part) - Size::of_text(job.survey, &text),
        text,
        json,
        originals,
    })
}
