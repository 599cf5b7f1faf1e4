//! A conversation that a test writes, as Claude Code's transcript has it.

use forge_notes::{History, Place, Reader};
use serde_json::{Value, json};

#[derive(Default)]
pub struct Talk {
    pub lines: Vec<String>,
}

impl Talk {
    pub fn line(&mut self, line: Value) -> &mut Self {
        self.lines.push(line.to_string());
        self
    }

    pub fn user(&mut self, text: &str) -> &mut Self {
        self.line(json!({"type": "user", "message": {"content": text}}))
    }

    pub fn reply(&mut self, text: &str) -> &mut Self {
        self.line(json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}))
    }

    pub fn call(&mut self, tool: &str, input: Value, result: &str) -> &mut Self {
        self.ending(tool, input, result, false)
    }

    pub fn failed(&mut self, tool: &str, input: Value, result: &str) -> &mut Self {
        self.ending(tool, input, result, true)
    }

    pub fn read(&mut self, path: &str, content: &str) -> &mut Self {
        self.call("Read", json!({"file_path": path}), content)
    }

    pub fn compacted(&mut self) -> &mut Self {
        self.line(json!({"type": "system", "subtype": "compact_boundary"}))
    }

    fn ending(&mut self, tool: &str, input: Value, result: &str, is_error: bool) -> &mut Self {
        let id = format!("toolu_{}", self.lines.len());
        let call = json!({"type": "tool_use", "id": id, "name": tool, "input": input});
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": result, "is_error": is_error});
        self.line(json!({"type": "assistant", "message": {"content": [call]}}));
        self.line(json!({"type": "user", "message": {"content": [result]}}))
    }

    fn with<T>(&self, work: impl FnOnce(&mut Reader<'_>) -> T) -> T {
        let mut history = History::default();
        for (file, line) in self.lines.iter().enumerate() {
            history.add_line(Place::Line { file, start: 0, bytes: line.len() }, line.as_bytes());
        }
        let fetch = |place| match place {
            Place::Line { file, .. } => Some(self.lines[file].clone().into_bytes()),
            Place::Stored(_) => None,
        };
        work(&mut history.reader(&fetch))
    }

    pub fn notes(&self) -> String {
        self.with(|reader| reader.notes())
    }

    /// What the notes give as the user's.
    pub fn quoted(&self) -> Vec<String> {
        let notes = self.notes();
        let passages = notes.split("\n<user ").skip(1).map(|rest| rest.split_once(">\n").unwrap().1);
        passages.map(|rest| rest.split_once("\n</user>").unwrap().0.to_owned()).collect()
    }

    pub fn search(&self, query: &str) -> String {
        self.with(|reader| reader.search(query, true, jiff::Timestamp::UNIX_EPOCH)).unwrap_or_default().0
    }

    pub fn find(&self, name: &str) -> Option<String> {
        self.with(|reader| reader.find(name, true)).map(|found| found.text)
    }
}

pub fn log(name: &str, lines: usize) -> String {
    (0..lines)
        .map(|line| format!("2026-03-02T10:00:{:02}Z INFO {name}: worker {line} took {} ms\n", line % 60, line * 7))
        .collect()
}
