//! A recording: one JSON object with a conversation in Anthropic Messages form, and the time of each call.

use std::sync::Arc;

use forge_models::Usage;
use jiff::Timestamp;

use super::{
    Field, File, Recorded, Role, entitle,
    json::{Damage, Result},
};

pub(super) fn read(file: &mut File, recording: Field<'_>) -> Result<()> {
    let (agent, [preamble]) = (recording.at("agent").str(), recording.counts(["preamble_tokens"])?);
    let thread = file.thread(agent.as_deref().unwrap_or("recording"), recording.at("id").string(), String::new());
    let (mut thread, mut nodes) = (Arc::new(thread), Vec::new());
    for message in recording.at("messages").list()? {
        let role = message.at("role").str().ok_or(Damage::Field)?;
        let speaker = if role.trim().eq_ignore_ascii_case("assistant") { Role::Assistant } else { Role::User };
        let items = message.at("content").items(speaker)?;
        entitle(&mut thread, &items);
        nodes.push(file.tree.add(nodes.last().copied(), items));
    }
    let whole = crate::fingerprint(recording.raw());
    // The first `upto` messages were sent at Unix time `at`.
    let calls = recording.at("calls").list()?.enumerate().map(|(number, call)| {
        let (upto, at): (usize, f64) = (call.at("upto").parse()?, call.at("at").parse()?);
        Ok(Recorded {
            at: Timestamp::from_second(at as i64).map_err(|_| Damage::Field)?,
            left_out: Some(preamble),
            request: Some(*upto.checked_sub(1).and_then(|last| nodes.get(last)).ok_or(Damage::Field)?),
            reply: nodes.get(upto).copied(),
            ..file.call(&thread, crate::fingerprint((whole, number)), String::new(), Usage::default())
        })
    });
    file.ready.extend(calls.collect::<Result<Vec<_>>>()?);
    Ok(())
}
