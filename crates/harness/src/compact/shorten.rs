//! Shorter forms of a tool's output and of a document.

use forge_context::inspect::{Part, documents};
use forge_context::text::{Query, Ranking, best, clip, findings};
use forge_context::{Original, Reference, STUB_PREFIX};
use forge_wire::{Json, Kind, Role, quote};

use super::job::{Job, Size};
use super::record::{original, stored_apart};
use crate::read::edited;

/// The room for a result's findings, and for those of a failure while the agent is debugging.
const FINDINGS_BYTES: usize = 320;
const TRACE_BYTES: usize = 1_600;
/// A document keeps at least this share of its bytes, and one that is shorter than this stays whole.
const DOCUMENT_SHARE: f64 = 0.05;
const DOCUMENT_BYTES: usize = 600;
/// A document's sentence is cut here.
const SENTENCE_BYTES: usize = 600;
/// The task is what the user said first and in this many of the last replies.
const TASK_REPLIES: u32 = 3;

/// What a part becomes.
#[derive(Clone)]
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
    let output = part.facts.output.as_ref().filter(|_| stored_apart(job, part) && !job.is_protected(part))?;
    let debugging = job.debugging && output.is_error;
    let kept = findings(&part.text, spare + if debugging { TRACE_BYTES } else { FINDINGS_BYTES }, debugging);
    let (lines, reference) = (part.text.lines().count(), output.reference);
    let text = format!(
        "{STUB_PREFIX} excerpts of {lines} lines; never copy them. Full text: forgectl recall {reference}]\n{kept}"
    );
    let saved = job.size(&part.text) - job.size(&text);
    (saved.tokens > 0 && saved.bytes > 0).then(|| Shortened { text, json: None, saved, originals: Vec::new() })
}

/// The words by which a document's sentences are judged.
pub(super) fn task(job: &Job<'_>) -> Query {
    let spoken = job.survey.parts.iter().filter(|part| part.is(Role::User, Kind::Text));
    let latest = spoken.clone().next_back().map_or(0, |part| part.block.turn);
    let asked = spoken.filter(|part| part.block.turn == 0 || part.block.turn + TASK_REPLIES > latest);
    let own_words = |text| edited(text, documents::tagged(text).into_iter().map(|document| (document, " ")));
    asked.fold(Query::default(), |task, part| task.with(own_words(&part.text), 1.0))
}

/// A part with `share` of each of its documents left. `None` if it holds none that would shrink.
pub(super) fn document(job: &Job<'_>, part: &Part<'_>, task: &Query, share: f64) -> Option<Shortened> {
    let mut originals = Vec::new();
    let mut select = |text: &str| {
        let room = ((text.len() as f64 * share.max(DOCUMENT_SHARE)) as usize).max(DOCUMENT_BYTES / 2);
        let note =
            format!("[Excerpts that bear on the task. For the whole document, {}.]", way_back(Reference::of(text)));
        if text.len() <= DOCUMENT_BYTES.max(room + note.len()) {
            return text.to_owned();
        }
        originals.push(original("document", text));
        format!("\n{note}\n{}\n", relevant(text, task, room))
    };
    let (text, json) = if part.is(Role::User, Kind::Document) {
        let block = job.survey.request.json(part.block);
        let within = |string: Json| string.span().start - block.span().start..string.span().end - block.span().start;
        let strings = documents::strings(block).into_iter();
        let kept: Vec<_> = strings.filter_map(|string| Some((within(string), select(&string.exact_str()?)))).collect();
        let json = edited(block.raw(), kept.iter().map(|(range, kept)| (range.clone(), quote(kept))));
        (kept.into_iter().map(|(_, kept)| kept).collect(), Some(json))
    } else {
        let tagged = part.is(Role::User, Kind::Text).then(|| documents::tagged(&part.text))?;
        (edited(&part.text, tagged.into_iter().map(|range| (range.clone(), select(&part.text[range])))), None)
    };
    let saved = (!originals.is_empty()).then(|| Size::of(part) - job.size(&text))?;
    Some(Shortened { text, json, saved, originals })
}

/// The sentences of a document that bear most on `task`, within `room` bytes. A figure counts as a little.
fn relevant(document: &str, task: &Query, room: usize) -> String {
    let mut ranking = Ranking::default();
    sentences(document).for_each(|sentence| ranking.add([sentence]));
    let scored = sentences(document).zip(ranking.matches(task)).map(|(sentence, found)| {
        (
            clip(sentence, SENTENCE_BYTES),
            Some(found.product + f64::from(sentence.contains(|c: char| c.is_ascii_digit()))),
        )
    });
    best(scored.collect(), room)
}

/// Lines, divided again after a full stop.
pub(super) fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let in_line = |line| str::split_inclusive(line, ". ").flat_map(|part| part.split_inclusive(['。', '！', '？']));
    text.lines().flat_map(in_line).map(str::trim).filter(|sentence| !sentence.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_keeps_what_the_task_asks_about_in_any_script() {
        let filler: String = (0..99).map(|n| format!("The office in town {n} opens early. 办公室很早开门。")).collect();
        let document = format!("{filler}Refunds take 14 days. 退款需要十四天。{filler}");
        assert!(
            relevant(&document, &Query::default().with("How long does a refund take?", 1.0), 40).contains("14 days")
        );
        assert!(relevant(&document, &Query::default().with("退款要多久", 1.0), 40).contains("十四天"));
    }
}
