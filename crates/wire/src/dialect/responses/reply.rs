//! A response object, or the events that build one.

use super::CALLS;
use crate::Json;
use crate::dialect::{Listener, openai};
use crate::response::Report;

const LAST_EVENTS: [&str; 4] = ["response.completed", "response.incomplete", "response.failed", "response.done"];

#[derive(Debug, Default)]
pub(super) struct Reply {
    /// Among the items as they were streamed. Some backends leave the items out of the last event.
    searches: u64,
}

impl Listener for Reply {
    fn event(&mut self, event: Json<'_>, report: &mut Report) {
        let kind = event.str("type").unwrap_or_default();
        report.ended |= LAST_EVENTS.contains(&&*kind);
        if let Some(response) = event.get("response") {
            report.usage_is_final |= note(response, report) && report.ended;
        } else if let Some(item) = event.get("item").filter(|_| kind == "response.output_item.done") {
            self.searches += note_item(item, report);
            report.extras.searches = report.extras.searches.max(self.searches);
        } else if !kind.contains("audio") {
            report.output.add(event, &["delta"]);
        }
    }

    fn whole(&mut self, response: Json<'_>, report: &mut Report) {
        report.usage_is_final = note(response, report) && !report.unfinished;
        if report.unfinished {
            report.background = response.str("id").map(Into::into);
        }
        for item in response.each("output").filter(|_| !report.usage_is_final) {
            report.output.add(item, &["arguments", "input"]);
            item.each("content").for_each(|part| report.output.add(part, &["text"]));
        }
    }
}

/// Says whether the response counts its tokens.
fn note(response: Json<'_>, report: &mut Report) -> bool {
    report.note_error(response);
    report.unfinished = response.is("status", "queued") || response.is("status", "in_progress");
    if response.flag("background") {
        report.background = response.str("id").map(Into::into);
    }
    report.dropped_reasoning |= response.each("input_transformations").any(|t| t.is("reason", "prefix_mismatch"));
    let searches = response.each("output").map(|item| note_item(item, report)).sum();
    report.extras.searches = report.extras.searches.max(searches);
    openai::note(response, response.get("usage"), report)
}

/// Gives the searches that an output item is billed for. Opening a page, or looking within it, is no search.
fn note_item(item: Json<'_>, report: &mut Report) -> u64 {
    report.calls_tool |= CALLS.iter().chain(&["computer_call"]).any(|call| item.is("type", call));
    let searched = item.at("action.type").is_none_or(|action| action.equals("search"));
    u64::from(item.is("type", "web_search_call") && searched && !item.is("status", "failed"))
}
