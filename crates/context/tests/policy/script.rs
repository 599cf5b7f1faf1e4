//! Made-up conversations that can be written in any format.

use forge_wire::Format;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Step {
    pub tool: String,
    pub input: Value,
    pub output: String,
    pub failed: bool,
}

impl Step {
    pub fn new(tool: &str, input: Value, output: impl Into<String>) -> Self {
        Self { tool: tool.to_owned(), input, output: output.into(), failed: false }
    }

    /// Reads the file numbered `file`, of about 60 bytes a line.
    pub fn read(file: usize, lines: usize) -> Self {
        Self::new("Read", json!({"file_path": format!("src/part{file}.rs")}), source(file, lines))
    }

    pub fn shell(command: &str, output: impl Into<String>) -> Self {
        Self::new("Bash", json!({"command": command}), output)
    }

    pub fn failing(run: usize) -> Self {
        let output = format!("Exit code 1\nerror[E0308]: mismatched types\n{}", source(900 + run, 30));
        Self { failed: true, ..Self::shell("cargo test", output) }
    }

    pub fn rejected() -> Self {
        let output = format!("The tool use was rejected, and the user said: {}", "keep the old name. ".repeat(60));
        Self { failed: true, ..Self::new("Edit", json!({"file_path": "src/lib.rs"}), output) }
    }
}

pub fn source(file: usize, lines: usize) -> String {
    (0..lines).map(|n| format!("{n}\tfn handle_{file}_{n}(order: &Order) -> Cents {{ order.total({n}) }}\n")).collect()
}

/// One reply with its parallel calls, and their results.
#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub says: Option<String>,
    pub steps: Vec<Step>,
    /// What the user adds after the results.
    pub user: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Script {
    pub system: String,
    pub task: String,
    pub turns: Vec<Turn>,
    /// The client's `cache_control`, which it puts on the system prompt and the last block.
    pub mark: Option<Value>,
}

impl Script {
    pub fn new() -> Self {
        let (system, task) = ("Keep each change small. ".repeat(300), "Fix the refunds.".to_owned());
        Self { system, task, turns: Vec::new(), mark: Some(json!({"type": "ephemeral"})) }
    }

    /// Reads a new file in each of `turns` turns.
    pub fn reading(turns: usize) -> Self {
        Self::new().reads(turns)
    }

    pub fn reads(self, turns: usize) -> Self {
        let first = self.turns.len();
        (first..first + turns).fold(self, |script, file| script.then(Step::read(file, 40)))
    }

    pub fn then(mut self, step: Step) -> Self {
        self.turns.push(Turn { steps: vec![step], ..Turn::default() });
        self
    }

    pub fn upto(&self, turns: usize) -> Self {
        Self { turns: self.turns[..turns].to_vec(), ..self.clone() }
    }

    pub fn steps(&self) -> impl Iterator<Item = (usize, &Step)> {
        self.turns.iter().enumerate().flat_map(|(number, turn)| turn.steps.iter().map(move |step| (number, step)))
    }

    pub fn body(&self, format: Format, model: &str) -> Value {
        let mut history = vec![json!({"role": "user", "content": self.task})];
        for (number, turn) in self.turns.iter().enumerate() {
            history.extend(messages(format, number, turn));
        }
        match format {
            Format::Anthropic => {
                let mut body = json!({"model": model, "system": [text(&self.system)], "messages": history});
                if let Some(mark) = &self.mark {
                    body["system"][0]["cache_control"] = mark.clone();
                    let last = &mut body["messages"].as_array_mut().unwrap().last_mut().unwrap()["content"];
                    if let Some(string) = last.as_str() {
                        *last = json!([text(string)]);
                    }
                    last.as_array_mut().unwrap().last_mut().unwrap()["cache_control"] = mark.clone();
                }
                body
            }
            Format::Chat => {
                history.insert(0, json!({"role": "system", "content": self.system}));
                json!({"model": model, "messages": history})
            }
            Format::Responses => json!({"model": model, "instructions": self.system, "input": history}),
            Format::Sf | Format::Gemini => json!({"model": model, "systemPrompt": self.system, "messages": history}),
        }
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn messages(format: Format, number: usize, turn: &Turn) -> Vec<Value> {
    let each = |write: &dyn Fn(String, &Step) -> Value| -> Vec<Value> {
        turn.steps.iter().enumerate().map(|(n, step)| write(format!("call_{number}_{n}"), step)).collect()
    };
    let reply = |calls: Vec<Value>| {
        let content: Vec<_> = turn.says.as_deref().map(text).into_iter().chain(calls).collect();
        vec![json!({"role": "assistant", "content": content})]
    };
    let said = |role: &str, words: &Option<String>| words.iter().map(|w| json!({"role": role, "content": w})).collect();
    let parts: Vec<Vec<Value>> = match format {
        Format::Anthropic => {
            let mut results = each(
                &|id, s| json!({"type": "tool_result", "tool_use_id": id, "content": s.output, "is_error": s.failed}),
            );
            results.extend(turn.user.as_deref().map(text));
            let calls = each(&|id, s| json!({"type": "tool_use", "id": id, "name": s.tool, "input": s.input}));
            vec![reply(calls), vec![json!({"role": "user", "content": results})]]
        }
        Format::Chat => {
            let calls =
                each(&|id, s| json!({"id": id, "function": {"name": s.tool, "arguments": format!("{:#}", s.input)}}));
            vec![
                vec![json!({"role": "assistant", "content": turn.says, "tool_calls": calls})],
                each(&|id, s| json!({"role": "tool", "tool_call_id": id, "content": s.output})),
                said("user", &turn.user),
            ]
        }
        Format::Responses => vec![
            said("assistant", &turn.says),
            each(
                &|id, s| json!({"type": "function_call", "call_id": id, "name": s.tool, "arguments": s.input.to_string()}),
            ),
            each(
                &|id, s| json!({"type": "function_call_output", "call_id": id, "output": [{"type": "input_text", "text": s.output}]}),
            ),
            said("user", &turn.user),
        ],
        Format::Sf | Format::Gemini => vec![
            reply(each(&|id, s| json!({"type": "toolCall", "id": id, "name": s.tool, "arguments": s.input}))),
            each(
                &|id, s| json!({"role": "toolResult", "toolCallId": id, "content": [text(&s.output)], "isError": s.failed}),
            ),
            said("user", &turn.user),
        ],
    };
    parts.concat()
}
