//! Reading responses as they pass.

use forge_models::{Tokens, Usage};
use forge_wire::Format;
use forge_wire::response::{MAX_PAYLOAD_BYTES, Output, Reader, Refusal, UsageChunkFilter};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

pub fn usage(input: u64, read: u64, short: u64, long: u64, output: u64) -> Usage {
    Usage {
        input: Tokens(input),
        cache_read: Tokens(read),
        cache_write_short: Tokens(short),
        cache_write_long: Tokens(long),
        output: Tokens(output),
    }
}

pub fn stream(events: &[Value]) -> String {
    events.iter().map(|event| format!("event: e\ndata: {event}\n\n")).collect()
}

fn anthropic_events() -> Vec<Value> {
    vec![
        json!({"type": "message_start", "message": {"model": "claude-sonnet-4-6", "content": [], "usage": {
            "input_tokens": 10, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 70, "output_tokens": 1,
            "cache_creation": {"ephemeral_5m_input_tokens": 30, "ephemeral_1h_input_tokens": 40}}}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "héllo\n"}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}}),
        json!({"type": "message_delta", "delta": {}, "usage": {
            "input_tokens": 10, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 70, "output_tokens": 9},
            "context_management": {"applied_edits": [
                {"type": "clear_thinking_20251015", "cleared_thinking_turns": 1, "cleared_input_tokens": 5},
                {"type": "clear_tool_uses_20250919", "cleared_tool_uses": 3, "cleared_input_tokens": 900}]}}),
        json!({"type": "message_stop"}),
    ]
}

#[test]
fn cumulative_usage_is_overwritten_and_keeps_its_lifetimes() {
    let report = Reader::read(Format::Anthropic, stream(&anthropic_events()).as_bytes());
    assert_eq!(report.usage, Some(usage(10, 200, 30, 40, 9)));
    assert!(report.usage_is_final);
    assert_eq!(report.model.as_deref(), Some("claude-sonnet-4-6"));
    assert_eq!(report.cleared_tool_uses, Some(3));
}

#[test]
fn a_cut_stream_has_its_input_and_the_text_so_far() {
    let mut reader = Reader::new(Format::Anthropic);
    reader.feed(stream(&anthropic_events()[..2]).as_bytes());
    assert!(!reader.has_ended());
    let report = reader.finish();
    assert_eq!((report.usage, report.usage_is_final), (Some(usage(10, 200, 30, 40, 1)), false));
    assert_eq!(report.output, Output { bytes: 7, sample: "héllo\n".into() });
}

#[test]
fn zeros_in_a_delta_do_not_erase_the_input() {
    let delta = json!({"type": "message_delta", "usage": {"input_tokens": 0, "output_tokens": 4}});
    let report = Reader::read(Format::Anthropic, stream(&[anthropic_events().remove(0), delta]).as_bytes());
    assert_eq!(report.usage, Some(usage(10, 200, 30, 40, 4)));
}

#[test]
fn a_reply_that_asks_for_a_tool_says_so() {
    let candidate = |part| json!({"candidates": [{"content": {"parts": [part]}}]});
    for (format, asks, answers) in [
        (Format::Anthropic, json!({"stop_reason": "tool_use"}), json!({"stop_reason": "end_turn"})),
        (
            Format::Chat,
            json!({"choices": [{"message": {"tool_calls": [{"function": {}}]}}]}),
            json!({"choices": [{"message": {"tool_calls": []}}]}),
        ),
        (Format::Responses, json!({"output": [{"type": "shell_call"}]}), json!({"output": [{"type": "mcp_call"}]})),
        (Format::Gemini, candidate(json!({"functionCall": {}})), candidate(json!({"text": "Ten."}))),
    ] {
        let calls_tool = |reply: Value| Reader::read(format, reply.to_string().as_bytes()).calls_tool;
        assert_eq!([asks, answers].map(calls_tool), [true, false], "{format}");
    }
}

#[test]
fn reasoning_that_is_sent_twice_counts_once() {
    let details = json!([{"type": "reasoning.text", "text": "ab"}]);
    for delta in [
        json!({"reasoning": "ab", "reasoning_details": details}),
        json!({"reasoning": "ab", "reasoning_content": "ab"}),
        json!({"reasoning": "ab", "reasoning_content": ""}),
        json!({"reasoning_details": details}),
    ] {
        let report = Reader::read(Format::Chat, stream(&[json!({"choices": [{"delta": delta}]})]).as_bytes());
        assert_eq!(report.output.sample, "ab", "{delta}");
    }
}

#[test]
fn a_background_response_is_unfinished_until_it_says_otherwise() {
    let read = |status: &str| {
        let dropped = json!([{"reason": "prefix_mismatch"}]);
        let body = json!({"id": "r", "background": true, "status": status, "input_transformations": dropped});
        Reader::read(Format::Responses, body.to_string().as_bytes())
    };
    assert_eq!(["queued", "in_progress", "cancelled"].map(|status| read(status).unfinished), [true, true, false]);
    assert_eq!((read("queued").background.as_deref(), read("completed").dropped_reasoning), (Some("r"), true));
}

#[test]
fn openai_reads_and_writes_are_part_of_the_input_count() {
    let chat = json!({"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 50,
        "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300},
        "completion_tokens_details": {"reasoning_tokens": 20}}});
    let expected = Some(usage(100, 600, 300, 0, 50));
    assert_eq!(Reader::read(Format::Chat, chat.to_string().as_bytes()).usage, expected);
    assert_eq!(Reader::read(Format::Chat, stream(&[chat]).as_bytes()).usage, expected);

    let mut reader = Reader::new(Format::Responses);
    let events = [
        json!({"type": "response.created", "response": {"model": "gpt-6.2-sol", "usage": null, "error": null}}),
        json!({"type": "response.output_text.delta", "delta": "hi"}),
        json!({"type": "response.completed", "response": {"usage": {"input_tokens": 1000, "output_tokens": 50,
            "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300,
                "cache_write_tokens_details": {"ttl_30m_tokens": 100, "ttl_12h_tokens": 200}}}}}),
    ];
    reader.feed(stream(&events).as_bytes());
    assert!(reader.has_ended());
    let report = reader.finish();
    assert_eq!((report.usage, report.usage_is_final), (Some(usage(100, 600, 100, 200, 50)), true));
    assert_eq!((report.error, report.output.sample.as_str()), (None, "hi"));
}

#[test]
fn an_sf_message_reports_disjoint_buckets() {
    let message = br#"{"role":"assistant","usage":{"input":3,"output":4,"cacheRead":5,"cacheWrite":6,"cost":{}}}"#;
    assert_eq!(Reader::read(Format::Sf, message).usage, Some(usage(3, 5, 6, 0, 4)));
}

#[test]
fn a_chat_stream_without_usage_still_shows_what_it_generated() {
    let events = [
        json!({"choices": [{"delta": {"content": "ab"}}], "usage": null}),
        json!({"choices": [{"delta": {"content": null, "tool_calls": [{"function": {"arguments": "{}"}}]}}]}),
    ];
    let report = Reader::read(Format::Chat, stream(&events).as_bytes());
    assert_eq!((report.usage, report.output.sample.as_str()), (None, "ab{}"));
}

#[test]
fn errors_are_found_in_bodies_and_events() {
    let nested = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}});
    let failed = json!({"type": "response.failed", "response": {"error": {"message": "Busy"}}});
    for (format, body) in [
        (Format::Anthropic, nested.to_string()),
        (Format::Anthropic, stream(&[nested])),
        (Format::Chat, json!({"error": "Busy"}).to_string()),
        (Format::Responses, stream(&[json!({"type": "error", "message": "Busy"})])),
        (Format::Responses, stream(&[failed])),
        (Format::Gemini, json!([{"error": {"code": 503, "message": "Busy"}}]).to_string()),
    ] {
        assert_eq!(Reader::read(format, body.as_bytes()).error.as_deref(), Some("Busy"), "{body}");
    }
}

#[test]
fn broken_and_oversized_events_do_not_hide_later_ones() {
    let huge = format!("data: \"{}\"\n\n", "x".repeat(MAX_PAYLOAD_BYTES));
    let noise = format!(": ping\n\ndata: {{\"type\":\n\ndata: {{\"delta\":{{\"text\":\"\\ud83d\"}}}}\n\n{huge}");
    let report = Reader::read(Format::Anthropic, (noise + &stream(&anthropic_events())).as_bytes());
    assert_eq!(report.usage, Some(usage(10, 200, 30, 40, 9)));
}

#[test]
fn a_budget_refusal_is_402_on_messages_and_400_elsewhere() {
    let statuses = [Format::Anthropic, Format::Chat, Format::Responses].map(|format| Refusal::Budget.status(format));
    assert_eq!(statuses, [402, 400, 400]);
    let body: Value = serde_json::from_str(&Refusal::Budget.body(Format::Anthropic, "a \"b\"")).unwrap();
    assert_eq!(body["error"], json!({"type": "billing_error", "message": "a \"b\""}));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn chunking_and_line_ends_do_not_change_the_report(
        size in 1..200usize,
        line_end in prop::sample::select(&["\n", "\r\n", "\r"][..]),
    ) {
        let clean = stream(&anthropic_events());
        let mut reader = Reader::new(Format::Anthropic);
        clean.trim_end().replace('\n', line_end).as_bytes().chunks(size).for_each(|chunk| reader.feed(chunk));
        prop_assert_eq!(reader.finish(), Reader::read(Format::Anthropic, clean.as_bytes()));
    }

    #[test]
    fn the_filter_removes_the_usage_chunk_and_nothing_else(size in 1..100usize, crlf: bool) {
        let before = "data: {\"choices\":[]}\n\n: hi\n\ndata: {\"choices\":[{\"delta\":{}}],\"usage\":{}}\n\n";
        let (usage, after) = ("data: {\"choices\":[],\"usage\":{\"prompt_tokens\":1}}\n\n", "data: [DONE]\n\ncut");
        let spelled = |text: String| if crlf { text.replace('\n', "\r\n") } else { text }.into_bytes();
        let mut filter = UsageChunkFilter::default();
        let input = spelled([before, usage, after].concat());
        let mut relayed: Vec<u8> = input.chunks(size).flat_map(|chunk| filter.feed(chunk)).collect();
        relayed.extend(filter.finish());
        prop_assert_eq!(relayed, spelled([before, after].concat()));
    }
}
