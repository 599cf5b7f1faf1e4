//! A Messages response, and the passes that it is billed for.

use forge_models::{Pass, Tokens, Usage};

use super::usage;
use crate::Json;
use crate::dialect::Listener;
use crate::response::Report;

/// A refusal before any output is free, except in these categories.
const BILLED_REFUSALS: [&str; 3] = ["bio", "frontier_llm", "reasoning_extraction"];
/// Far more than a real response has. It bounds the work of billing one.
const MAX_ITERATIONS: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Reply {
    /// Each with whether it is an attempt at the reply, and not a compaction or an advisor's answer.
    iterations: Vec<(Pass, bool)>,
    /// The models that declined in a billed category, before another took over.
    billed_declines: Vec<Option<String>>,
    is_free_refusal: bool,
}

impl Listener for Reply {
    fn event(&mut self, event: Json<'_>, report: &mut Report) {
        report.ended |= event.is("type", "message_stop");
        event.get("message").into_iter().chain([event]).for_each(|payload| self.note(payload, report));
        report.usage_is_final |= event.get("usage").is_some_and(Json::is_object);
        if let Some(block) = event.get("content_block") {
            self.block(block, report);
        }
        if let Some(delta) = event.get("delta") {
            self.stop(delta, report);
            report.output.add(delta, &["text", "thinking", "partial_json", "content"]);
        }
    }

    fn whole(&mut self, response: Json<'_>, report: &mut Report) {
        self.note(response, report);
        self.stop(response, report);
        report.usage_is_final = report.usage.is_some();
        for block in response.each("content") {
            self.block(block, report);
            if !report.usage_is_final {
                report.output.add(block, &["text", "thinking", "input"]);
            }
        }
    }

    /// The top-level usage covers the attempts of the model that answered, and no other iteration.
    fn finish(&mut self, report: &mut Report) {
        let Some(usage) = report.usage else { return };
        let answering = self.iterations.iter().rfind(|(_, replies)| *replies).and_then(|(pass, _)| pass.model.clone());
        let (mut own, mut passes) = (Vec::new(), Vec::new());
        for (pass, replies) in self.iterations.drain(..) {
            if replies && (pass.model == answering || answering.is_none()) {
                own.push(Pass { model: None, ..pass });
            } else {
                let is_billed = self.billed_declines.iter().any(|model| model.is_none() || *model == pass.model);
                passes.push(Pass { free: replies && pass.usage.output == Tokens::ZERO && !is_billed, ..pass });
            }
        }
        let listed: Usage = own.iter().map(|pass| pass.usage).sum();
        if own.is_empty() || listed.total() < usage.total() || listed.cache_write_long < usage.cache_write_long {
            own = vec![Pass { usage, ..Pass::default() }];
        }
        let free = self.is_free_refusal && usage.output == Tokens::ZERO;
        passes.extend(own.into_iter().map(|pass| Pass { free, ..pass }));
        if passes != [Pass { usage, ..Pass::default() }] {
            report.extras.passes = passes;
        }
    }
}

impl Reply {
    fn note(&mut self, payload: Json<'_>, report: &mut Report) {
        report.note_model(payload.get("model"));
        report.id = report.id.take().or_else(|| payload.str("id").map(Into::into));
        if let Some(usage) = payload.get("usage").filter(|usage| usage.is_object()) {
            usage::note(usage, report);
            if let Some(iterations) = usage.get("iterations") {
                self.iterations = iterations.items().take(MAX_ITERATIONS).map(iteration).collect();
            }
            // A stream names its model before any other takes over.
            let fallback = usage.each("iterations").filter(|iteration| iteration.is("type", "fallback_message")).last();
            report.note_model(fallback.and_then(|iteration| iteration.get("model")));
        }
        let edits = payload.each("context_management.applied_edits");
        let cleared = edits.filter_map(|edit| edit.tokens(&["cleared_tool_uses"])).last();
        report.cleared_tool_uses = cleared.map(|count| count.0).or(report.cleared_tool_uses);
    }

    fn stop(&mut self, holder: Json<'_>, report: &mut Report) {
        report.calls_tool |= holder.is("stop_reason", "tool_use") || holder.is("stop_reason", "pause_turn");
        self.is_free_refusal |= holder.is("stop_reason", "refusal") && !is_billed(holder.get("stop_details"));
    }

    fn block(&mut self, block: Json<'_>, report: &mut Report) {
        if block.is("type", "fallback") && self.billed_declines.len() < MAX_ITERATIONS {
            report.note_model(block.at("to.model"));
            if is_billed(block.get("trigger")) {
                self.billed_declines.push(block.at("from.model").and_then(Json::as_str).map(Into::into));
            }
        }
    }
}

fn iteration(iteration: Json<'_>) -> (Pass, bool) {
    let replies = iteration.str("type").is_none_or(|kind| kind == "message" || kind == "fallback_message");
    let (model, usage) = (iteration.str("model").map(Into::into), usage::tokens(iteration, Usage::default()));
    (Pass { model, usage, free: false }, replies)
}

fn is_billed(refusal: Option<Json<'_>>) -> bool {
    refusal.is_some_and(|refusal| BILLED_REFUSALS.iter().any(|category| refusal.is("category", category)))
}
