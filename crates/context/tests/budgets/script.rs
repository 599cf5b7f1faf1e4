//! A conversation that can be written in each format.

use forge_models::{Catalog, Model};
use forge_wire::Format;
use serde_json::{Value, json};

pub const PLAIN: &str = "claude-sonnet-4-6";
pub const BINDING: &str = "claude-opus-5-6";

pub fn model(id: &str) -> Model {
    Catalog::default().model(id)
}

/// Distinct lines, about 50 bytes each.
pub fn lines(tag: &str, count: usize) -> String {
    (0..count).map(|n| format!("the {tag} module handles case {n} in the usual way\n")).collect()
}

#[derive(Clone, Debug)]
enum Step {
    User(String),
    Say(String),
    CallContext { tool: String, input: Value, output: String },
}

#[derive(Clone, Debug)]
pub struct Script {
    pub system: String,
    steps: Vec<Step>,
}

impl Script {
    pub fn new(goal: &str) -> Self {
        Self { system: "You are a careful engineer.".into(), steps: vec![Step::User(goal.into())] }
    }

    pub fn user(mut self, text: &str) -> Self {
        self.steps.push(Step::User(text.into()));
        self
    }

    pub fn say(mut self, text: &str) -> Self {
        self.steps.push(Step::Say(text.into()));
        self
    }

    pub fn call(mut self, tool: &str, input: Value, output: &str) -> Self {
        self.steps.push(Step::CallContext { tool: tool.into(), input, output: output.into() });
        self
    }

    /// Turns whose bulk is tool output.
    pub fn reads(self, turns: usize, size: usize) -> Self {
        (0..turns).fold(self, |script, _| {
            let name = format!("r{}", script.steps.len());
            script.call("Read", json!({"file_path": format!("src/{name}.rs")}), &lines(&name, size))
        })
    }

    /// Turns whose bulk is the model's own.
    pub fn writes(self, turns: usize, size: usize) -> Self {
        (0..turns).fold(self, |script, _| {
            let name = format!("w{}", script.steps.len());
            script.call("Write", json!({"file_path": format!("src/{name}.rs"), "content": lines(&name, size)}), "ok")
        })
    }

    pub fn json(&self, format: Format) -> Value {
        let history = self.steps.iter().enumerate().flat_map(|(n, step)| messages(format, &format!("call_{n}"), step));
        let history: Vec<Value> = history.collect();
        let tools = ["Read", "Write"].map(|name| json!({"name": name, "input_schema": {"type": "object"}}));
        match format {
            Format::Anthropic => {
                json!({"model": PLAIN, "tools": tools, "system": self.system, "messages": history, "cache_control": {"type": "ephemeral"}})
            }
            Format::Chat => {
                json!({"model": "gpt-6.2-sol", "messages": ([vec![json!({"role": "system", "content": self.system})], history].concat())})
            }
            Format::Responses => json!({"model": "gpt-6.2-sol", "instructions": self.system, "input": history}),
            Format::Sf | Format::Gemini => json!({"systemPrompt": self.system, "messages": history}),
        }
    }
}

fn messages(format: Format, id: &str, step: &Step) -> Vec<Value> {
    let (tool, input, output) = match step {
        Step::User(text) => return vec![json!({"role": "user", "content": text})],
        Step::Say(text) => return vec![json!({"role": "assistant", "content": text})],
        Step::CallContext { tool, input, output } => (tool, input, output),
    };
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": id});
    match format {
        Format::Anthropic => vec![
            json!({"role": "assistant", "content": [thinking, {"type": "tool_use", "id": id, "name": tool, "input": input}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": output}]}),
        ],
        Format::Chat => vec![
            json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": {"name": tool, "arguments": input.to_string()}}]}),
            json!({"role": "tool", "tool_call_id": id, "content": output}),
        ],
        Format::Responses => vec![
            json!({"type": "reasoning", "id": format!("rs_{id}"), "encrypted_content": "opaque"}),
            json!({"type": "function_call", "call_id": id, "name": tool, "arguments": input.to_string()}),
            json!({"type": "function_call_output", "call_id": id, "output": output}),
        ],
        Format::Sf | Format::Gemini => vec![
            json!({"role": "assistant", "content": [thinking, {"type": "toolCall", "id": id, "name": tool, "arguments": input}]}),
            json!({"role": "toolResult", "toolCallId": id, "toolName": tool, "content": [{"type": "text", "text": output}]}),
        ],
    }
}
