//! Reading and splicing requests.

use forge_wire::{Breakpoint, Document, Error, Format, Kind, MAX_DEPTH, MAX_REQUEST_BYTES, Request, Splice, Ttl};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

fn parse(body: &str) -> Request<'_> {
    Request::parse(body.as_bytes(), None).unwrap()
}

fn edited(body: &str, edit: impl for<'r> FnOnce(&'r Request<'r>, &mut Splice<'r>)) -> String {
    let request = parse(body);
    let mut splice = Splice::new(&request);
    edit(&request, &mut splice);
    String::from_utf8(splice.finish().unwrap().unwrap()).unwrap()
}

fn one_result(content: &str) -> String {
    format!(
        r#"{{"messages":[{{"role":"user","content":[{{"type":"tool_result","tool_use_id":"a","content":{content}}}]}}]}}"#
    )
}

#[test]
fn the_four_formats_give_the_same_blocks() {
    let (user, input) = (json!({"role": "user", "content": "go"}), json!({"path": "a"}));
    let bodies = [
        json!({"system": "be brief", "messages": [user,
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "read", "input": input}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "x\ny"}]}]}),
        json!({"messages": [{"role": "system", "content": "be brief"}, user,
            {"role": "assistant", "content": null,
             "tool_calls": [{"id": "c", "function": {"name": "read", "arguments": input.to_string()}}]},
            {"role": "tool", "tool_call_id": "c", "content": "x\ny"}]}),
        json!({"instructions": "be brief", "input": [user,
            {"type": "custom_tool_call", "call_id": "c", "name": "read", "input": input.to_string()},
            {"type": "custom_tool_call_output", "call_id": "c",
             "output": [{"type": "input_text", "text": "x"}, {"type": "input_text", "text": "y"}]}]}),
        json!({"systemPrompt": "be brief", "messages": [user,
            {"role": "assistant", "content": [{"type": "toolCall", "id": "c", "name": "read", "arguments": input}]},
            {"role": "toolResult", "toolCallId": "c", "content": [{"type": "text", "text": "x\ny"}]}]}),
    ];
    for (body, format) in bodies.iter().map(Value::to_string).zip(Format::EDITABLE) {
        let request = parse(&body);
        let blocks: Vec<_> = request.blocks().iter().map(|b| (b.kind, b.turn, request.text(b).into_owned())).collect();
        let expected = [
            (Kind::Text, 0, "be brief"),
            (Kind::Text, 0, "go"),
            (Kind::ToolCall, 1, r#"{"path":"a"}"#),
            (Kind::ToolResult, 1, "x\ny"),
        ];
        assert_eq!((request.format(), blocks), (format, expected.map(|(k, t, s)| (k, t, s.to_owned())).to_vec()));
        assert_eq!(request.call_id(&request.blocks()[3]).as_deref(), Some("c"));
    }
}

#[test]
fn a_picture_is_never_read_as_text() {
    let data = "data:image/png;base64,AAAA";
    let screenshot = json!({"type": "computer_call_output", "call_id": "c", "output": {"image_url": data}});
    let responses = json!({"input": [{"type": "image_generation_call", "result": data}, screenshot]});
    let gemini = json!({"contents": [{"parts": [{"inlineData": {"data": data}}, {"inline_data": {"data": data}}]}]});
    for (format, body) in [(Format::Responses, responses.to_string()), (Format::Gemini, gemini.to_string())] {
        let request = Request::parse(body.as_bytes(), Some(format)).unwrap();
        let blocks: Vec<_> = request.blocks().iter().map(|block| (block.kind, request.text(block).len())).collect();
        assert_eq!(blocks, [(Kind::Image, 0); 2]);
    }
}

#[test]
fn a_gemini_request_is_read_in_or_out_of_its_envelope() {
    let bare = json!({"systemInstruction": {"parts": [{"text": "be brief"}]}, "contents": [
        {"role": "model", "parts": [{"functionCall": {"name": "read", "args": {}}, "thoughtSignature": "AAAA"}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"output": "x"}}}]}]});
    for body in [bare.to_string(), json!({"request": bare}).to_string()] {
        let request = Request::parse(body.as_bytes(), Some(Format::Gemini)).unwrap();
        let texts: Vec<_> = request.blocks().iter().map(|block| request.text(block)).collect();
        assert_eq!(texts, ["be brief", "{}", r#"{"output":"x"}"#]);
        assert!(request.blocks().iter().all(|block| !request.can_mark(block)));
    }
}

#[test]
fn the_last_change_of_effort_beats_the_requests_own() {
    let (low, max) = (json!({"effort": "low"}), json!({"effort": "max"}));
    for body in [
        json!({"system": "", "output_config": low, "messages": [{"role": "system", "output_config": max}, {}]}),
        json!({"reasoning": low, "input": [{"type": "configuration_update", "reasoning": max}, {}]}),
        json!({"reasoning_effort": "max", "messages": []}),
    ] {
        assert_eq!(parse(&body.to_string()).effort(), Some(forge_models::Effort::Max), "{body}");
    }
}

#[test]
fn a_digest_ignores_breakpoints_and_the_flip_between_a_string_and_one_part() {
    let digest = |body: &str| parse(body).digest(&parse(body).blocks()[0]);
    let marked = r#"[{"type":"text","text":"hi","cache_control":{"type":"ephemeral"}}]"#;
    let message = |content: &str| format!(r#"{{"system":[],"messages":[{{"role":"user","content":{content}}}]}}"#);
    assert_eq!(digest(&message(r#""hi""#)), digest(&message(marked)));
    assert_eq!(digest(&one_result(r#""hi""#)), digest(&one_result(marked)));
    assert_ne!(digest(&one_result(r#""hi""#)), digest(&one_result(r#""ho""#)));
}

#[test]
fn an_edit_leaves_unknown_blocks_numbers_and_escapes_as_they_were() {
    let body = r#"{ "x":1.50e+2, "messages" : [{"role":"user","content":[{"type":"new","n":12345678901234567890123,"s":"\u00e9\/\ud83d"},
        {"type":"tool_result","tool_use_id":"a","content":"OLD"}]}] }"#;
    let sent = edited(body, |request, splice| splice.set_result_text(&request.blocks()[1], "new \"text\""));
    assert_eq!(sent, body.replace("OLD", r#"new \"text\""#));
}

#[test]
fn replacing_a_results_text_keeps_its_images_and_its_breakpoint() {
    let (image, mark) = (json!({"type": "image", "source": {"data": "AAAA"}}), json!({"type": "ephemeral"}));
    let text = |text: &str| json!({"type": "text", "text": text});
    let marked = |text: &str| json!({"type": "text", "text": text, "cache_control": mark});
    let body = one_result(&json!([text("a"), text("b"), image, marked("c"), text("d"), text("e")]).to_string());
    let sent = edited(&body, |request, splice| splice.set_result_text(&request.blocks()[0], "stub"));
    assert_eq!(sent, one_result(&json!([image, marked("stub")]).to_string()));
}

#[test]
fn breakpoints_can_be_added_lengthened_and_removed() {
    let body = r#"{"system":"s","cache_control":{"type":"ephemeral"},"messages":[{"role":"user","content":[
        {"cache_control":{"type":"ephemeral"},"type":"text","text":"a"},{"type":"text","text":"b"}]}]}"#;
    let sent = edited(body, |request, splice| {
        splice.set_breakpoint(&request.blocks()[0], Ttl::Long);
        splice.remove_breakpoint(&request.blocks()[1]);
        splice.set_breakpoint(&request.blocks()[2], Ttl::Long);
    });
    assert_eq!(parse(&sent).breakpoints(), [0, 2].map(|block| Breakpoint { block, ttl: Ttl::Long }));
    assert_eq!(parse(&sent).text(&parse(&sent).blocks()[0]), "s");
}

#[test]
fn a_lone_surrogate_is_read_but_marked_inexact() {
    let body = one_result(r#""cut \ud83d""#);
    let request = parse(&body);
    assert!(request.text(&request.blocks()[0]).starts_with("cut \u{fffd}"));
    assert!(!request.is_exact(&request.blocks()[0]));
}

#[test]
fn a_byte_order_mark_and_crlf_are_accepted() {
    assert_eq!(
        parse("\u{feff}{\r\n\"messages\": [{\"role\": \"user\", \"content\": \"hi\"}]\r\n}\r\n").blocks().len(),
        1
    );
}

#[test]
fn what_cannot_be_read_names_its_cause() {
    let error = |body: &[u8]| Request::parse(body, None).unwrap_err();
    assert_eq!(error("[".repeat(MAX_DEPTH + 1).as_bytes()), Error::TooDeep);
    assert_eq!(error(&vec![0; MAX_REQUEST_BYTES + 1]), Error::TooLarge);
    assert_eq!(error(b"{\"a\":\"\xff\"}"), Error::NotUtf8(6));
    assert_eq!(error(br#"{"model":"m"}"#), Error::NoHistory);
    for broken in ["", "{", r#"{"messages":[1,]}"#, r#"{"messages":[]} x"#, r#"{"a":"b\"}"#, "[01]", "[nul]"] {
        assert!(matches!(error(broken.as_bytes()), Error::Syntax { .. }), "{broken}");
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        r#"[a"\\é\n]{0,6}"#.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec(("[a-c]", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn rebuilt(json: forge_wire::Json<'_>) -> Value {
    match json.as_str() {
        Some(text) => text.into(),
        None if json.is_array() => json.items().map(rebuilt).collect(),
        None if json.is_object() => {
            json.members().map(|(key, value)| (key.as_str().unwrap(), rebuilt(value))).collect()
        }
        None => serde_json::from_str(json.raw()).unwrap(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_scanner_agrees_with_serde_json(value in any_json()) {
        for text in [value.to_string(), format!("{value:#}")] {
            prop_assert_eq!(&rebuilt(Document::parse(text.as_bytes()).unwrap().root()), &value);
        }
    }
}

#[test]
fn overlapping_edits_are_an_error_unless_one_lies_in_what_the_other_deletes() {
    let request = parse(r#"{"messages":[],"a":{"b":1},"c":2}"#);
    let (root, inner) = (request.root(), request.root().get("a").unwrap());
    let finished = |edit: &dyn Fn(&mut Splice<'_>)| {
        let mut splice = Splice::new(&request);
        splice.set(inner, "b", "7");
        edit(&mut splice);
        splice.finish().map(|body| String::from_utf8(body.unwrap()).unwrap())
    };
    assert_eq!(finished(&|splice| splice.remove(root, "a")).unwrap(), r#"{"messages":[],"c":2}"#);
    assert_eq!(finished(&|splice| splice.set(inner, "b", "7")).unwrap(), r#"{"messages":[],"a":{"b":7},"c":2}"#);
    assert!(matches!(finished(&|splice| splice.set(inner, "b", "8")), Err(Error::Overlap(24))));
    assert!(matches!(finished(&|splice| splice.set(root, "a", "null")), Err(Error::Overlap(24))));
}
