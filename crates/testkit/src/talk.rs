//! Made-up conversations in which an agent reads one file a turn.

use serde_json::{Value, json};

pub const SONNET: &str = "claude-sonnet-4-6";
pub const SOL: &str = "gpt-6.1-sol";
pub const STUB: &str = "[result masked —";
/// Enough turns for the first results to be old.
pub const LONG: usize = 14;

pub fn path_of(request: &Value) -> &'static str {
    match request["model"].as_str() {
        _ if request.get("input").is_some() => "/v1/responses",
        Some(model) if model.starts_with("gpt") => "/v1/chat/completions",
        _ => "/v1/messages",
    }
}

/// About 4 KB, with line ends and characters that a careless copy would change.
pub fn file(topic: &str, turn: usize) -> String {
    (1..=80)
        .map(|line| format!("{topic} {turn}.{line}:\tthe \"quick\" brown fox — 狐 {}\r\n", line * 7919 + turn))
        .collect()
}

pub fn read(topic: &str, turn: usize) -> [Value; 2] {
    let input = json!({"file_path": format!("/repo/{topic}/{turn}.txt")});
    tool_turn(&format!("call_{topic}_{turn}"), "Read", input, &file(topic, turn))
}

pub fn tool_turn(id: &str, tool: &str, input: Value, result: &str) -> [Value; 2] {
    [
        json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": tool, "input": input}]}),
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}),
    ]
}

/// Anthropic Messages, with a breakpoint on the last block.
pub fn messages(topic: &str, turns: usize) -> Value {
    from_turns(topic, (0..turns).map(|turn| read(topic, turn)))
}

pub fn from_turns(topic: &str, turns: impl Iterator<Item = [Value; 2]>) -> Value {
    let opening = json!({"role": "user", "content": [{"type": "text", "text": format!("Look into {topic}.")}]});
    let mut messages: Vec<_> = [opening].into_iter().chain(turns.flatten()).collect();
    messages.last_mut().unwrap()["content"][0]["cache_control"] = json!({"type": "ephemeral"});
    let tools = json!([{"name": "Read", "description": "Reads a file.", "input_schema": {"type": "object"}}]);
    json!({"model": SONNET, "max_tokens": 1000, "system": "Be brief.", "tools": tools, "messages": messages})
}

/// The smallest Messages request.
pub fn hello() -> Value {
    json!({"model": SONNET, "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]})
}

pub fn chat(topic: &str, turns: usize) -> Value {
    let turn = |turn| {
        let function = json!({"name": "Read", "arguments": json!({"file_path": format!("{turn}.txt")}).to_string()});
        [
            json!({"role": "assistant", "tool_calls": [{"id": format!("c{turn}"), "type": "function", "function": function}]}),
            json!({"role": "tool", "tool_call_id": format!("c{turn}"), "content": file(topic, turn)}),
        ]
    };
    let opening = json!({"role": "user", "content": format!("Look into {topic}.")});
    let messages: Vec<_> = [opening].into_iter().chain((0..turns).flat_map(turn)).collect();
    json!({"model": SOL, "messages": messages})
}

pub fn responses(topic: &str, turns: usize) -> Value {
    let turn = |turn| {
        let (id, arguments) = (format!("c{turn}"), json!({"file_path": format!("{turn}.txt")}).to_string());
        [
            json!({"type": "function_call", "call_id": id, "name": "Read", "arguments": arguments}),
            json!({"type": "function_call_output", "call_id": id, "output": file(topic, turn)}),
        ]
    };
    let opening = json!({"role": "user", "content": format!("Look into {topic}.")});
    let input: Vec<_> = [opening].into_iter().chain((0..turns).flat_map(turn)).collect();
    json!({"model": SOL, "input": input})
}

pub fn with(mut request: Value, key: &str, value: impl Into<Value>) -> Value {
    request[key] = value.into();
    request
}

pub fn streamed(request: Value) -> Value {
    with(request, "stream", true)
}

/// A request's messages as the model reads them, which is without breakpoints.
pub fn history(request: &Value) -> Vec<Value> {
    let mut messages = request["messages"].as_array().cloned().unwrap_or_default();
    let blocks = messages.iter_mut().filter_map(|message| message["content"].as_array_mut()).flatten();
    blocks.filter_map(Value::as_object_mut).for_each(|block| drop(block.remove("cache_control")));
    messages
}

/// Each stub in a request, in order.
pub fn stubs(request: &Value) -> Vec<&str> {
    match request {
        Value::String(text) if text.starts_with(STUB) => vec![text],
        Value::Array(items) => items.iter().flat_map(stubs).collect(),
        Value::Object(members) => members.values().flat_map(stubs).collect(),
        _ => Vec::new(),
    }
}

pub fn reference(stub: &str) -> &str {
    let is_reference = |word: &&str| word.len() == 16 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    stub.split(|c: char| !c.is_ascii_alphanumeric()).find(is_reference).expect("a stub has a reference")
}
