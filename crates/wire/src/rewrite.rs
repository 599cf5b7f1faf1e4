//! Edits that change which messages a request holds.

use std::ops::Range;

use crate::{Format, Json, Kind, Message, Request, Role, Splice, quote};

const NO_REPLY: &str = r#"{"type":"text","text":"(no reply)"}"#;

impl Request<'_> {
    /// Whether a message must stay as it is when those around it are summarised: a system or developer message, or an
    /// unknown item that answers no call.
    pub fn stands_alone(&self, message: &Message) -> bool {
        self.blocks()[message.blocks.clone()].first().is_some_and(|block| {
            let answers = ["call_id", "approval_request_id"].iter().any(|key| self.json(block).get(key).is_some());
            let unknown = block.kind == Kind::Other && block.role == Role::User && block.span == message.span;
            block.role == Role::System || (unknown && !answers)
        })
    }
}

impl Splice<'_> {
    /// Puts one user message in the place of the first `count` messages: `text`, then the JSON parts in `attachments`.
    /// Messages that [stand alone](Request::stands_alone) stay: before it if they led the history, else after it.
    pub fn summarise(&mut self, count: usize, text: &str, attachments: &[&str]) {
        let request = self.request();
        let messages = &request.messages()[..count];
        let Some(first) = messages.iter().position(|message| !request.stands_alone(message)) else { return };
        let kind = if request.format() == Format::Responses { r#""type":"message","# } else { "" };
        let part = request.format().dialect().text_part;
        let stamp = request.history().and_then(|all| all.items().nth(first)?.get("timestamp"));
        let stamp = stamp.map(|stamp| format!(r#","timestamp":{}"#, stamp.raw())).unwrap_or_default();
        let attachments: String = attachments.iter().flat_map(|part| [",", part]).collect();
        let content = format!(r#"[{{"type":"{part}","text":{}}}{attachments}]"#, quote(text));
        let mut json = format!(r#"{{{kind}"role":"user","content":{content}{stamp}}}"#);
        for message in messages[first..].iter().filter(|message| request.stands_alone(message)) {
            json.extend([",", &request.body()[message.span.clone()]]);
        }
        self.replace(messages[first].span.start..messages[count - 1].span.end, json);
    }

    /// Removes the thinking from these messages, and each message that holds nothing else.
    pub fn remove_thinking(&mut self, messages: Range<usize>) {
        let request = self.request();
        let all = request.history().into_iter().flat_map(Json::items).zip(request.messages());
        for (index, (json, message)) in all.enumerate().filter(|(index, _)| messages.contains(index)) {
            // Where Chat-compatible hosts carry Claude's signed thinking.
            if let Some(key) = ["reasoning_details", "thinking_blocks"].into_iter().find(|key| json.get(key).is_some())
            {
                self.remove(json, key);
            }
            let blocks = &request.blocks()[message.blocks.clone()];
            let thinking: Vec<_> = blocks.iter().filter(|b| b.kind == Kind::Thinking).map(|b| b.span.start).collect();
            if thinking.is_empty() {
                continue;
            }
            // At Anthropic a system message must be followed by a reply, so that reply cannot go.
            let before = message.blocks.start.checked_sub(1).map(|before| request.blocks()[before].role);
            let needed = index == 0 || (request.format() == Format::Anthropic && before == Some(Role::System));
            if thinking.len() == blocks.len() && !needed {
                self.replace(request.messages()[index - 1].span.end..message.span.end, "");
            } else if let Some(content) = json.get("content") {
                let kept = content.items().filter(|part| thinking.binary_search(&part.span().start).is_err());
                let kept = kept.map(Json::raw).collect::<Vec<_>>().join(",");
                self.replace(content.span(), format!("[{}]", if kept.is_empty() { NO_REPLY } else { &kept }));
            }
        }
    }
}
