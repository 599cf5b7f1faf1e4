//! What Chat Completions and Responses share: usage in the spellings of compatible endpoints, and marks.

use forge_models::{Medium, Service, Tokens, Usage};

use crate::request::text_parts;
use crate::response::Report;
use crate::{Block, Json, Kind, Request, Role};

/// An endpoint may give one figure in several spellings. Each is looked for in the usage and in its details.
const DETAILS: [&str; 4] =
    ["prompt_tokens_details", "input_tokens_details", "prompt_token_details", "input_token_details"];
const READS: [&str; 6] = [
    "cached_tokens",             // OpenAI, Kimi
    "prompt_cache_hit_tokens",   // DeepSeek
    "cache_read_input_tokens",   // LiteLLM
    "num_cached_tokens",         // Mistral
    "cached_prompt_text_tokens", // xAI
    "cachedContentTokenCount",   // Gemini
];
const WRITES: [&str; 3] = ["cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens"];
const LONG_WRITES: [&str; 3] = [
    "cache_write_tokens_details.ttl_12h_tokens",
    "cache_creation_token_details.ephemeral_1h_input_tokens",
    "cache_creation.ephemeral_1h_input_tokens",
];
const MEDIA: [(Medium, &str); 3] = [
    (Medium::InputAudio, "prompt_tokens_details.audio_tokens"),
    (Medium::OutputAudio, "completion_tokens_details.audio_tokens"),
    (Medium::OutputImage, "completion_tokens_details.image_tokens"),
];
const REASONING: [&str; 3] =
    ["completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens", "reasoning_tokens"];

/// Notes a response's or a chunk's model and tier, and says whether `usage` counted anything.
pub(super) fn note(payload: Json<'_>, usage: Option<Json<'_>>, report: &mut Report) -> bool {
    report.note_model(payload.get("model"));
    if let Some(tier) = payload.str("service_tier") {
        // Groq, whose chunks have `x_groq`, has a flex tier at its standard prices.
        let is_groqs_flex = tier == "flex" && payload.get("x_groq").is_some();
        report.extras.service = if is_groqs_flex { Service::Standard } else { Service::named(&tier) };
    }
    // Some endpoints put zeros in every chunk but the last.
    let Some((usage, tokens)) = usage.map(|usage| (usage, tokens(usage))).filter(|(_, t)| t.total() > Tokens::ZERO)
    else {
        return false;
    };
    report.usage = Some(tokens);
    let media = MEDIA.iter().filter_map(|(medium, path)| Some((*medium, usage.tokens(&[path])?)));
    report.extras.media = media.filter(|(_, tokens)| *tokens > Tokens::ZERO).collect();
    report.note_charges(usage);
    true
}

/// OpenAI counts cache reads and writes within the prompt, and reasoning within the output. Others' totals show
/// where they do not.
fn tokens(usage: Json<'_>) -> Usage {
    let count = |paths: &[&str]| usage.tokens(paths).unwrap_or_default();
    let detail = |paths: &[&str]| {
        let holders = DETAILS.iter().filter_map(|key| usage.get(key)).chain([usage]);
        holders.filter_map(|holder| holder.tokens(paths)).max().unwrap_or_default()
    };
    let (prompt, said) = (count(&["prompt_tokens", "input_tokens"]), count(&["completion_tokens", "output_tokens"]));
    let (read, written, reasoning) = (detail(&READS), detail(&WRITES), count(&REASONING));
    let rest = count(&["total_tokens"]) - prompt - said;
    let cached = read + written;
    let is_beside = rest == cached && rest != reasoning;
    let in_prompt = [cached, read].into_iter().find(|part| *part <= prompt && !is_beside).unwrap_or_default();
    let unsaid = match rest - (cached - in_prompt) {
        Tokens::ZERO if reasoning > said => reasoning,
        unsaid => unsaid,
    };
    let long = detail(&LONG_WRITES).min(written);
    Usage {
        input: prompt - in_prompt,
        cache_read: read,
        cache_write_short: written - long,
        cache_write_long: long,
        output: said + unsaid,
    }
}

/// OpenAI marks parts. A result can be made one; a message is left as it is.
pub(super) fn can_mark(request: &Request<'_>, block: &Block) -> bool {
    match block.kind {
        Kind::Text => block.role != Role::Assistant && request.json(block).is_object() && request.has_text(block),
        Kind::ToolResult => {
            request.payload(block).is_some_and(|content| content.is_string() || text_parts(content).next().is_some())
        }
        _ => false,
    }
}
