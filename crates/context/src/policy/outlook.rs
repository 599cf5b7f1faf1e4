//! What a call shows of the work's course, noted for the pause that follows it.

use forge_wire::Ttl;

use super::{Draft, care::Care};
use crate::{
    Forecast,
    timing::{Outlook, rereading},
};

/// Commands after which a piece of work is done.
const FINISHING: [&str; 3] = ["git commit", "git push", "gh pr create"];

impl Draft<'_> {
    pub(super) fn outlook(&mut self, care: &Care, forecast: &Forecast) -> Outlook {
        let (conversation, call) = (self.conversation, self.call);
        let mut latest = conversation.results().iter().rev().take_while(|result| result.turn == conversation.turns());
        self.state.course.finished = latest.any(|result| {
            !result.output().is_error && FINISHING.iter().any(|command| result.call.subject.contains(command))
        });
        self.state.course.debugging = self.debugging();
        let lasting = care.breakpoints.iter().rfind(|mark| mark.ttl == Ttl::Long && self.state.ttl == Ttl::Short);
        self.state.course.lasting = lasting.map_or(0.0, |mark| self.tokens_to(mark.block + 1));

        let pause = call.pause.filter(|pause| self.gap.is_some() && pause.state.id == self.state.id);
        let starts_afresh = self.state.calls == 0 && self.state.baseline.inherited;
        let grown = (self.raw_tokens() - self.state.raw_tokens.as_f64()).max(0.0);
        Outlook {
            wait: pause.map(|pause| pause.wait(call.now, true)),
            kept_alive: pause.is_some_and(|pause| pause.sent > 0),
            grown: (self.gap.is_some() && !self.compacting()).then_some(grown),
            expired: self.expired,
            rereading: starts_afresh.then(|| rereading(forecast.plain_usage.prompt(), self.state.ttl)),
        }
    }
}
