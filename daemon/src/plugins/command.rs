//! `/forge`: what a session has cost and what Forge did in it, and the switch for its levers.

use forge_context::{Event, Levers, Steering, Thresholds};
use forge_models::{Tokens, Usd};

use super::Visit;
use crate::error::Error;

impl Visit {
    pub async fn command(&self, words: &str) -> Result<String, Error> {
        let (off, answer) = match words.trim().to_lowercase().as_str() {
            "" => return Ok(self.account()),
            "notes" => return Ok(self.notes().unwrap_or_else(|| "Forge has added no notes in this session.".into())),
            "off" => (
                true,
                "Forge changes nothing more in this session. Its spend is still booked, and ceilings still hold. `/forge on` undoes this.",
            ),
            "on" => (false, "Forge is at work in this session again."),
            _ => return Ok("Type /forge, /forge notes, /forge off or /forge on.".into()),
        };
        let switches = &self.forge.plugins.switches;
        switches.save(switches.key([self.id()]), off).await?;
        self.session.state.lock().is_off = off;
        if off {
            // Whatever was due in this pause is called off.
            self.tell(Event::Calling);
        }
        Ok(answer.into())
    }

    fn notes(&self) -> Option<String> {
        self.forge.conversations.notes_given(&self.agent).map(|given| given.text)
    }

    fn account(&self) -> String {
        let (sum, outlook) = (self.sum(), self.forge.calls.outlook(&self.agent));
        let at_list = if sum.subscription > Usd::ZERO { ", at list prices that your plan covers" } else { "" };
        let mut lines = vec![format!("This session has cost {} in {} calls{at_list}.", sum.cost, sum.calls)];
        lines.extend(
            (sum.unpriced > Tokens::ZERO)
                .then(|| format!("That leaves out {} tokens with no known price.", sum.unpriced.0)),
        );

        let Levers { masking, compaction, cache, keep_alive } = sum.saved_by;
        let levers = [
            (
                compaction,
                format!(
                    "Compactions that Forge chose, where a summary cost less than carrying the history: {}",
                    outlook.life.compactions()
                ),
            ),
            (cache + keep_alive, "Kept the cache through pauses, where that cost less than writing it again".into()),
            (masking, "Hid old tool results, which stay recallable".into()),
            (sum.routing_saved, "Ran turns on a lower effort, or sub-agents on a smaller model".into()),
        ];
        let used: Vec<_> = levers.into_iter().filter(|(saved, _)| *saved != Usd::ZERO).collect();
        let notes = self.notes();
        lines.extend((used.is_empty() && notes.is_none()).then(|| "Forge has changed nothing in it.".into()));
        lines.extend(used.into_iter().map(|(saved, what)| format!("{what} (estimated saving so far: {saved}).")));
        lines.extend(notes.map(|_| "Added notes after the last compaction; `/forge notes` shows them.".into()));

        let Thresholds { at_rest, at_work, .. } = self.forge.calls.thresholds_of(&self.agent.project, &outlook);
        let is_on = self.agent.project.settings().preferences.context.compact_by_price;
        lines.push(match self.abilities().steering {
            _ if self.speaker.off => "FORGE=off: its spend is booked, and no ceiling or lever applies.".into(),
            _ if !self.has_levers() => "Its levers are off; `/forge on` starts them again.".into(),
            _ if !is_on => "The agent compacts by itself, since `compact_by_price` is off.".into(),
            Steering::Own => {
                "The agent compacts by itself for now: you have a setting of your own, or a sub-agent is running."
                    .into()
            }
            _ => format!(
                "It expects to compact at about {}k tokens between turns, or {}k within one. {}",
                at_rest.0 / 1000,
                at_work.0 / 1000,
                outlook.reason.filter(|reason| !reason.starts_with("Compacting now")).unwrap_or_default()
            ),
        });
        lines.join("\n").trim_end().to_owned()
    }
}
