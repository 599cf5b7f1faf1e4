//! What one launch spent and saved.

use std::time::{Duration, Instant};

use anyhow::Result;
use forge_api::Channel;
use forge_api::v1::gateway_client::GatewayClient;
use forge_api::v1::ledger_client::LedgerClient;
use forge_api::v1::{GetReportRequest, GetTrafficRequest, Scope, Spend, Traffic};
use serde::Serialize;

use super::{UNMETERED, say};
use crate::output::{count, percent, usd};

/// The gateway books a call that the agent dropped within moments.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const SETTLING_POLL: Duration = Duration::from_millis(20);

pub const LIST_PRICES: &str = "list-price equivalent";

/// A session's counters at one moment.
pub struct Reading {
    /// Since the daemon started.
    traffic: Traffic,
    /// From the ledger, which outlives a daemon.
    spend: Spend,
}

impl Reading {
    pub async fn take(channel: Channel, scope: Option<Scope>) -> Result<Self> {
        let traffic = traffic(channel.clone(), scope.clone()).await?;
        let report = LedgerClient::new(channel).get_report(GetReportRequest { scope, session_only: true }).await;
        // While the store is down the gateway still counts.
        let counted = || Spend { cost_usd: Some(traffic.spent_usd), saved_usd: traffic.saved_usd, ..Spend::default() };
        let spend = report.ok().and_then(|report| report.into_inner().total).unwrap_or_else(counted);
        Ok(Self { traffic, spend })
    }
}

async fn traffic(channel: Channel, scope: Option<Scope>) -> Result<Traffic> {
    Ok(GatewayClient::new(channel).get_traffic(GetTrafficRequest { scope, agent_session: None }).await?.into_inner())
}

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    session: String,
    /// Failed and refused calls too.
    pub calls: u64,
    /// Tokens that providers billed.
    pub tokens: u64,
    spent_usd: f64,
    saved_usd: f64,
    unpriced_tokens: u64,
    cache_hit_rate: Option<f64>,
    subscription: bool,
    /// Why the gateway refused a call.
    pub refusal: Option<String>,
    notices: Vec<String>,
}

impl Summary {
    pub async fn since(before: &Reading, channel: Channel, scope: &Scope) -> Result<Self> {
        let started = Instant::now();
        while traffic(channel.clone(), Some(scope.clone())).await?.in_flight > 0 && started.elapsed() < SETTLING_TIME {
            tokio::time::sleep(SETTLING_POLL).await;
        }
        let Reading { traffic, spend } = Reading::take(channel, Some(scope.clone())).await?;
        let [now, then] = [&spend, &before.spend].map(|spend| spend.tokens.unwrap_or_default());
        let [input, input_before] = [now, then].map(|t| t.input + t.cache_read + t.cache_write + t.cache_write_long);
        let input = input.saturating_sub(input_before);
        let read = now.cache_read.saturating_sub(then.cache_read);
        let booked = spend.calls.saturating_sub(before.spend.calls);
        Ok(Self {
            session: scope.session.clone(),
            calls: traffic.calls.saturating_sub(before.traffic.calls).max(booked),
            tokens: input + now.output.saturating_sub(then.output),
            spent_usd: spend.cost_usd() - before.spend.cost_usd(),
            saved_usd: spend.saved_usd - before.spend.saved_usd,
            unpriced_tokens: spend.unpriced_tokens.saturating_sub(before.spend.unpriced_tokens),
            cache_hit_rate: (input > 0).then(|| read as f64 / input as f64),
            subscription: traffic.subscription,
            refusal: traffic.refusal.filter(|_| traffic.refused != before.traffic.refused),
            notices: traffic.notices.into_iter().filter(|notice| !before.traffic.notices.contains(notice)).collect(),
        })
    }

    pub fn say(&self) {
        self.notices.iter().chain(&self.refusal).for_each(say);
        say(self.line());
    }

    fn line(&self) -> String {
        let mut parts = vec![match self.calls {
            0 => {
                return format!(
                    "warning: no traffic reached the gateway. If the agent did call a model, it has a base URL that \
                     Forge could not set, and {UNMETERED}"
                );
            }
            1 => "1 call".to_owned(),
            calls => format!("{calls} calls"),
        }];
        if self.unpriced_tokens == 0 || self.unpriced_tokens < self.tokens {
            let basis = if self.subscription { format!(" ({LIST_PRICES})") } else { String::new() };
            parts.push(format!("spent {}{basis}", usd(self.spent_usd)));
            parts.push(format!("estimated saving {}", usd(self.saved_usd)));
        }
        parts.extend((self.unpriced_tokens > 0).then(|| format!("{} unpriced tokens", count(self.unpriced_tokens))));
        parts.extend(self.cache_hit_rate.map(|rate| format!("cache hit rate {}", percent(rate))));
        parts.join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_shows_as_one() {
        let summary = Summary { calls: 2, spent_usd: 1.5, saved_usd: -0.25, ..Summary::default() };
        assert_eq!(summary.line(), "2 calls, spent $1.50, estimated saving -$0.25");
    }

    #[test]
    fn an_unpriced_model_does_not_look_free() {
        let summary = Summary { calls: 1, tokens: 1500, unpriced_tokens: 1500, ..Summary::default() };
        assert_eq!(summary.line(), "1 call, 1.5k unpriced tokens");
    }
}
