//! Anthropic's usage object. Its input count leaves out cache reads and writes.

use forge_models::{Service, Tokens, Usage};

use crate::Json;
use crate::response::Report;

/// The figures of one usage object over those of an earlier one, since a stream's are cumulative.
pub(super) fn tokens(usage: Json<'_>, earlier: Usage) -> Usage {
    let split = ["cache_creation.ephemeral_5m_input_tokens", "cache_creation.ephemeral_1h_input_tokens"];
    let [short, long] = split.map(|path| usage.tokens(&[path]).unwrap_or_default());
    let is_split = short + long > Tokens::ZERO;
    let written = usage.tokens(&["cache_creation_input_tokens"]).or(is_split.then_some(short + long));
    let inputs = [usage.tokens(&["input_tokens"]), usage.tokens(&["cache_read_input_tokens"]), written];
    // Compatible endpoints send zeros where Anthropic sends nothing.
    let is_said = inputs.iter().flatten().any(|count| *count > Tokens::ZERO);
    let [input, read, written] = inputs.map(|count| count.filter(|_| is_said));
    let written = written.unwrap_or(earlier.cache_write());
    let long = if is_split { long } else { earlier.cache_write_long }.min(written);
    Usage {
        input: input.unwrap_or(earlier.input),
        cache_read: read.unwrap_or(earlier.cache_read),
        cache_write_short: written - long,
        cache_write_long: long,
        output: usage.tokens(&["output_tokens"]).unwrap_or(earlier.output),
    }
}

pub(super) fn note(usage: Json<'_>, report: &mut Report) {
    report.usage = Some(tokens(usage, report.usage.unwrap_or_default()));
    report.note_charges(usage);
    let extras = &mut report.extras;
    extras.regional |= usage.is("inference_geo", "us");
    if usage.is("speed", "fast") {
        extras.service = Service::Fast;
    } else if usage.is("service_tier", "batch") {
        extras.service = Service::Slow;
    }
}
