//! A recording: one JSON object with a conversation in Anthropic Messages form, and the time of each call.

use std::sync::Arc;

use forge_models::Usage;
use jiff::Timestamp;
use serde::{Deserialize, de::Error};
use serde_json::{Result, value::RawValue};

use super::{
    Call, File, Measure, Speaker, entitle,
    json::{self, Count, Text, Word, owned},
};

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Recording<'a> {
    id: Option<Text<'a>>,
    agent: Option<Text<'a>>,
    #[serde(default)]
    preamble_tokens: Count,
    messages: Vec<Message<'a>>,
    calls: Vec<Moment>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    role: Word,
    content: Option<&'a RawValue>,
}

/// The first `upto` messages were sent at Unix time `at`.
#[derive(Deserialize)]
struct Moment {
    upto: usize,
    at: f64,
}

pub(super) fn read(file: &mut File, text: &str) -> Result<()> {
    let recording: Recording = serde_json::from_str(text)?;
    let agent = recording.agent.as_deref().unwrap_or("recording");
    let mut thread = Arc::new(file.thread(agent, owned(recording.id), String::new()));
    let mut nodes = Vec::new();
    for message in &recording.messages {
        let speaker = if &*message.role == "assistant" { Speaker::Assistant } else { Speaker::User };
        let items = json::items(message.content, speaker)?;
        entitle(&mut thread, &items);
        nodes.push(file.tree.add(nodes.last().copied(), items));
    }
    let whole = crate::fingerprint(text);
    let calls = recording.calls.iter().enumerate().map(|(number, moment)| {
        let request = moment.upto.checked_sub(1).and_then(|last| nodes.get(last).copied());
        let at = Timestamp::from_second(moment.at as i64).map_err(Error::custom)?;
        Ok(Call {
            measure: Measure::Unreported { preamble: recording.preamble_tokens.0 },
            request: Some(request.ok_or_else(|| Error::custom("a call names a message that is not there"))?),
            reply: nodes.get(moment.upto).copied(),
            ..Call::new(&thread, crate::fingerprint((whole, number)), at, String::new(), Usage::default())
        })
    });
    file.ready.extend(calls.collect::<Result<Vec<_>>>()?);
    Ok(())
}
