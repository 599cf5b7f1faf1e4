//! What each provider's report comes to.

use forge_models::{Catalog, Served, Usage};
use forge_wire::Format;
use forge_wire::response::{Reader, Report};
use serde_json::{Value, json};

use crate::responses::{stream, usage};

fn whole(format: Format, body: &Value) -> Report {
    Reader::read(format, body.to_string().as_bytes())
}

fn streamed(format: Format, events: &[Value]) -> Report {
    Reader::read(format, stream(events).as_bytes())
}

fn cents(requested: &str, report: &Report) -> f64 {
    let call = Served::plain(requested, report.usage.unwrap(), "2027-01-15T12:00:00Z".parse().unwrap());
    let bill = Catalog::default().bill(&Served { answered: report.model.as_deref(), extras: &report.extras, ..call });
    (bill.cost().unwrap().dollars() * 1e6).round() / 1e4
}

fn with(mut base: Value, more: &Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

#[test]
fn compatible_endpoints_are_read_in_their_own_spellings() {
    let (reasoning, details) = (json!({"reasoning_tokens": 200}), json!({"cached_tokens": 600}));
    let cached = usage(400, 600, 0, 0, 50);
    let cases: [(Value, Usage); _] = [
        (json!({"total_tokens": 1250, "completion_tokens_details": reasoning}), usage(1000, 0, 0, 0, 250)),
        (json!({"completion_tokens_details": reasoning}), usage(1000, 0, 0, 0, 250)),
        (json!({"completion_tokens": 250, "total_tokens": 1250, "reasoning_tokens": 200}), usage(1000, 0, 0, 0, 250)),
        (json!({"total_tokens": 1250, "prompt_tokens_details": details}), usage(400, 600, 0, 0, 250)),
        (json!({"cached_tokens": 600, "prompt_tokens_details": details}), cached),
        (json!({"prompt_cache_hit_tokens": 600, "prompt_tokens_details": {"cached_tokens": 0}}), cached),
        (json!({"num_cached_tokens": 600, "prompt_tokens_details": null}), cached),
        (json!({"prompt_token_details": details, "prompt_tokens": 1000.0}), cached),
        (json!({"cache_read_input_tokens": 600, "cache_creation_input_tokens": 300}), usage(100, 600, 300, 0, 50)),
        (
            json!({"prompt_tokens_details": {"cache_creation_tokens": 300,
                "cache_creation_token_details": {"ephemeral_1h_input_tokens": 100}}}),
            usage(700, 0, 200, 100, 50),
        ),
        // Proxies that leave the cache out of the prompt, as Anthropic does.
        (json!({"cache_read_input_tokens": 600, "total_tokens": 1650}), usage(1000, 600, 0, 0, 50)),
        (json!({"cache_read_input_tokens": 600, "cache_creation_input_tokens": 900}), usage(400, 600, 900, 0, 50)),
        (json!({"cache_read_input_tokens": 9000}), usage(1000, 9000, 0, 0, 50)),
    ];
    for (more, right) in cases {
        let body = json!({"usage": with(json!({"prompt_tokens": 1000, "completion_tokens": 50}), &more)});
        assert_eq!(whole(Format::Chat, &body).usage, Some(right), "{more}");
    }
}

#[test]
fn a_streams_usage_is_found_wherever_it_is_and_a_running_count_is_not_final() {
    let (counts, zeros) = (json!({"prompt_tokens": 9, "completion_tokens": 2}), json!({"prompt_tokens": 0}));
    for (chunk, is_final) in [
        (json!({"choices": [{"finish_reason": "stop", "usage": counts}], "usage": zeros}), true),
        (json!({"choices": [{"finish_reason": "stop"}], "x_groq": {"usage": counts}}), true),
        (json!({"choices": [{"delta": {"content": "a"}}], "usage": counts}), false),
    ] {
        let report = streamed(Format::Chat, &[chunk, json!({"choices": [], "usage": zeros})]);
        assert_eq!((report.usage, report.usage_is_final), (Some(usage(9, 0, 0, 0, 2)), is_final));
    }
}

#[test]
fn a_providers_own_cost_is_the_bill() {
    let upstream = json!({"upstream_inference_cost": 0.09});
    for (more, right) in [
        (json!({"cost": 0.09, "cost_details": upstream}), 9.0),
        (json!({"cost": 0.0045, "is_byok": true, "cost_details": upstream}), 9.45),
        (json!({"cost": 0, "is_byok": true}), 2.0),
        (json!({"cost": {"total_cost": 0.09}}), 9.0),
        (json!({"cost_in_usd_ticks": 900_000_000}), 9.0),
        (json!({"cost": -1}), 2.0),
    ] {
        let body = json!({"usage": with(json!({"input_tokens": 10_000}), &more)});
        for format in [Format::Anthropic, Format::Chat, Format::Responses] {
            assert_eq!(cents("gpt-6.2-sol", &whole(format, &body)), right, "{more}");
        }
    }
}

#[test]
fn anthropics_surcharges_are_read_from_either_end_of_a_stream() {
    for (more, right) in [
        (json!({"speed": "fast", "inference_geo": "us"}), 11.0),
        (json!({"speed": "standard", "service_tier": "priority", "inference_geo": "global"}), 5.0),
        (json!({"service_tier": "batch"}), 2.5),
        (json!({"server_tool_use": {"web_search_requests": 3}}), 8.0),
    ] {
        let (plain, said) = (json!({"input_tokens": 10_000}), with(json!({"input_tokens": 10_000}), &more));
        for (first, last) in [(&plain, &said), (&said, &plain), (&said, &said)] {
            let report = streamed(Format::Anthropic, &[json!({"message": {"usage": first}}), json!({"usage": last})]);
            assert_eq!(cents("claude-opus-5", &report), right, "{more}");
        }
    }
}

#[test]
fn openai_bills_the_tier_that_served_and_each_search_once() {
    let [search, open] =
        ["search", "open_page"].map(|kind| json!({"type": "web_search_call", "action": {"type": kind}}));
    for output in [json!([search, open]), json!([])] {
        let done = json!({"service_tier": "flex", "output": output, "usage": {"input_tokens": 10_000}});
        let events = [
            json!({"type": "response.created", "response": {"service_tier": "priority"}}),
            json!({"type": "response.output_item.added", "item": search}),
            json!({"type": "response.output_item.done", "item": search}),
            json!({"type": "response.completed", "response": done}),
        ];
        assert_eq!(cents("gpt-6.2-sol", &streamed(Format::Responses, &events)), 2.0);
    }
}

#[test]
fn a_refusal_before_any_output_is_free_outside_the_billed_categories() {
    for (category, output, right) in [(Some("cyber"), 0, 0.0), (None, 0, 0.0), (Some("bio"), 0, 4.0), (None, 500, 5.0)]
    {
        let stop = json!({"stop_reason": "refusal", "stop_details": {"category": category}});
        let counts = json!({"usage": {"input_tokens": 10_000, "output_tokens": output}});
        assert_eq!(cents("claude-opus-5-6", &whole(Format::Anthropic, &with(stop.clone(), &counts))), right);
        assert_eq!(
            cents("claude-opus-5-6", &streamed(Format::Anthropic, &[with(json!({"delta": stop}), &counts)])),
            right
        );
    }
}

#[test]
fn compactions_and_advisors_are_billed_beside_the_reply() {
    let body = json!({"usage": {"input_tokens": 120_000, "iterations": [
        {"type": "compaction", "input_tokens": 90_000},
        {"type": "message", "input_tokens": 60_000},
        {"type": "advisor_message", "model": "claude-opus-5-6", "input_tokens": 10_000},
        {"type": "message", "input_tokens": 60_000}]}});
    let report = whole(Format::Anthropic, &body);
    assert_eq!((report.usage, cents("claude-haiku-5-5", &report)), (Some(usage(120_000, 0, 0, 0, 0)), 6.1));
}

#[test]
fn a_fallback_is_billed_at_each_model_that_ran() {
    let (first, second) = ("claude-fable-5-2", "claude-opus-5");
    for (category, output, right) in [("cyber", 0, 5.0), ("bio", 0, 13.0), ("cyber", 1000, 17.0)] {
        let block = json!({"type": "fallback", "from": {"model": first}, "trigger": {"category": category}});
        let events = [
            json!({"type": "message_start", "message": {"model": first, "usage": {"input_tokens": 10_000}}}),
            json!({"type": "content_block_start", "content_block": block}),
            json!({"type": "message_delta", "usage": {"input_tokens": 10_000, "iterations": [
                {"type": "message", "model": first, "input_tokens": 10_000, "output_tokens": output},
                {"type": "fallback_message", "model": second, "input_tokens": 10_000}]}}),
        ];
        let report = streamed(Format::Anthropic, &events);
        assert_eq!((report.model.as_deref(), cents(first, &report)), (Some(second), right));
    }
}

#[test]
fn geminis_thoughts_and_tool_prompts_are_extra_in_any_framing() {
    let counts = json!({"promptTokenCount": 1000, "cachedContentTokenCount": 600, "candidatesTokenCount": 50,
        "thoughtsTokenCount": 200, "toolUsePromptTokenCount": 30});
    let first =
        json!({"candidates": [{"content": {"parts": [{"text": "a"}]}}], "usageMetadata": {"promptTokenCount": 1}});
    let last = json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": counts});
    for report in [
        whole(Format::Gemini, &last),
        whole(Format::Gemini, &json!([first, last])),
        streamed(Format::Gemini, &[first.clone(), json!({"response": last})]),
    ] {
        assert_eq!((report.usage, report.usage_is_final), (Some(usage(430, 600, 0, 0, 250)), true));
    }
    assert!(!streamed(Format::Gemini, &[first]).usage_is_final);
}
