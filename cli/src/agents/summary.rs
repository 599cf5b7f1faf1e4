//! Saying what one launch spent and saved.

use forge_api::v1::SessionSummary;

use super::UNMETERED;
use crate::render::{LIST_PRICES, count, percent, usd};

pub fn say(summary: &SessionSummary) {
    summary.notices.iter().chain(&summary.refusal).for_each(super::say);
    super::say(line(summary));
}

fn line(summary: &SessionSummary) -> String {
    let mut parts = vec![match summary.calls {
        0 if summary.refusal.is_some() => return "every call was refused, so nothing was spent".to_owned(),
        0 => {
            return format!(
                "warning: no traffic reached the gateway. If the agent did call a model, it has a base URL that \
                 Forge could not set, and {UNMETERED}"
            );
        }
        1 => "1 call".to_owned(),
        calls => format!("{calls} calls"),
    }];
    if summary.unpriced_tokens == 0 || summary.unpriced_tokens < summary.tokens {
        let basis = match summary.subscription_usd {
            0.0 => String::new(),
            all if all == summary.spent_usd => format!(" ({LIST_PRICES})"),
            part => format!(" ({} of it a subscription's {LIST_PRICES})", usd(part)),
        };
        parts.push(format!("spent {}{basis}", usd(summary.spent_usd)));
        parts.push(format!("estimated saving {}", usd(summary.saved_usd)));
        parts.extend(
            (summary.routing_saved_usd != 0.0).then(|| format!("{} by routing", usd(summary.routing_saved_usd))),
        );
    }
    parts.extend((summary.unpriced_tokens > 0).then(|| format!("{} unpriced tokens", count(summary.unpriced_tokens))));
    parts.extend(summary.cache_hit_rate.map(|rate| format!("cache hit rate {}", percent(rate))));
    parts.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_shows_as_one() {
        let summary = SessionSummary { calls: 2, spent_usd: 1.5, saved_usd: -0.25, ..SessionSummary::default() };
        assert_eq!(line(&summary), "2 calls, spent $1.50, estimated saving -$0.25");
    }

    #[test]
    fn refused_calls_are_not_taken_for_missing_traffic() {
        let summary = SessionSummary { refusal: Some("over the ceiling".to_owned()), ..SessionSummary::default() };
        assert_eq!(line(&summary), "every call was refused, so nothing was spent");
    }

    #[test]
    fn an_unpriced_model_does_not_look_free() {
        let summary = SessionSummary { calls: 1, tokens: 1500, unpriced_tokens: 1500, ..SessionSummary::default() };
        assert_eq!(line(&summary), "1 call, 1.5k unpriced tokens");
    }
}
