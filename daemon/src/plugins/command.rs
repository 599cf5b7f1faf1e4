//! `/forge`: what a session has cost and what Forge did in it, and the switch for its levers.

use std::sync::Arc;

use super::Visit;
use crate::error::{Error, blocking};

impl Visit {
    pub async fn command(&self, words: &str) -> Result<String, Error> {
        let (off, answer) = match words.trim().to_lowercase().as_str() {
            "" => return Ok(self.account()),
            "off" => (
                true,
                "Forge changes nothing more in this session. Its spend is still booked, and ceilings still hold. `/forge on` undoes this.",
            ),
            "on" => (false, "Forge is at work in this session again."),
            _ => return Ok("Type /forge, /forge off or /forge on.".into()),
        };
        let (forge, id) = (Arc::clone(&self.forge), self.id().to_owned());
        blocking(move || Ok(forge.plugins.switch(&id, off)?)).await?;
        Ok(answer.into())
    }

    fn account(&self) -> String {
        let sum = self.sum();
        format!("This session has cost {} in {} calls.", sum.cost, sum.calls)
    }
}
