//! A Gemini response. A stream is a series of them, each with the usage so far.

use forge_models::{Medium, Service, Tokens, Usage};

use crate::Json;
use crate::dialect::Listener;
use crate::response::Report;

#[derive(Debug)]
pub(super) struct Reply;

impl Listener for Reply {
    fn event(&mut self, event: Json<'_>, report: &mut Report) {
        let response = event.get("response").unwrap_or(event);
        report.note_model(response.get("modelVersion"));
        let mut has_stopped = response.at("promptFeedback.blockReason").is_some();
        for candidate in response.each("candidates") {
            has_stopped |= candidate.get("finishReason").is_some();
            for part in candidate.each("content.parts") {
                report.output.add(part, &["text", "functionCall"]);
                report.calls_tool |= part.get("functionCall").is_some();
            }
            // Gemini 2 bills a prompt that searched, and later models each search.
            let most =
                if report.model.as_ref().is_some_and(|model| model.contains("gemini-2")) { 1 } else { usize::MAX };
            let searches = candidate.each("groundingMetadata.webSearchQueries").take(most).count();
            report.extras.searches = report.extras.searches.max(searches as u64);
        }
        report.ended |= has_stopped;
        if let Some(usage) = response.get("usageMetadata") {
            note_usage(usage, report);
        }
        report.usage_is_final = report.ended && report.usage.is_some();
    }

    fn whole(&mut self, response: Json<'_>, report: &mut Report) {
        self.event(response, report);
        report.usage_is_final = report.usage.is_some();
    }
}

/// The prompt includes what was cached. Thoughts and tools' prompts are extra to it and to the candidates.
fn note_usage(usage: Json<'_>, report: &mut Report) {
    let count = |key| usage.tokens(&[key]).unwrap_or_default();
    let Some(prompt) = usage.tokens(&["promptTokenCount"]).filter(|prompt| *prompt > Tokens::ZERO) else { return };
    let cache_read = count("cachedContentTokenCount").min(prompt);
    let input = prompt - cache_read + count("toolUsePromptTokenCount");
    let output = count("candidatesTokenCount") + count("thoughtsTokenCount");
    report.usage = Some(Usage { input, cache_read, output, ..Usage::default() });
    let part = |details, modality| {
        let own = usage.each(details).filter(|detail| detail.is("modality", modality));
        own.filter_map(|detail| detail.tokens(&["tokenCount"])).sum::<Tokens>()
    };
    let fresh = |modality| part("promptTokensDetails", modality) - part("cacheTokensDetails", modality);
    let media = [
        (Medium::InputAudio, fresh("AUDIO")),
        (Medium::InputImage, fresh("IMAGE")),
        (Medium::InputVideo, fresh("VIDEO")),
        (Medium::CachedAudio, part("cacheTokensDetails", "AUDIO")),
        (Medium::OutputAudio, part("candidatesTokensDetails", "AUDIO")),
        (Medium::OutputImage, part("candidatesTokensDetails", "IMAGE")),
    ];
    report.extras.media = media.into_iter().filter(|(_, tokens)| *tokens > Tokens::ZERO).collect();
    let tier = usage.str("serviceTier").or(usage.str("trafficType")).unwrap_or_default().to_ascii_lowercase();
    if tier.ends_with("priority") {
        report.extras.service = Service::Fast;
    } else if tier.ends_with("flex") {
        report.extras.service = Service::Slow;
    }
}
