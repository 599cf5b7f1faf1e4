//! `kill -9` under load.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use forge_api::Channel;
use forge_api::v1::routing_client::RoutingClient;
use forge_api::v1::{FinishRequest, Scope, StartRequest};
use forge_testkit::sandbox;
use futures_util::future::join_all;

use crate::agent::Agent;

const ROUNDS: u64 = 100;
const WORKERS: usize = 6;

fn finish(scope: &Option<Scope>, run: &str) -> FinishRequest {
    FinishRequest { scope: scope.clone(), run: run.into(), ok: true, cost_usd: Some(1.0), ..Default::default() }
}

/// Starts and finishes runs until the daemon dies. Returns each acknowledged run, and whether its finish was too.
async fn work(channel: Channel, scope: Option<Scope>, finished: Arc<AtomicU64>) -> Vec<(String, bool)> {
    let (mut client, mut runs) = (RoutingClient::new(channel), Vec::new());
    let start = StartRequest {
        scope: scope.clone(),
        unit_type: "run-uat".into(),
        reserve_usd: Some(1.0),
        ..Default::default()
    };
    while let Ok(decision) = client.start(start.clone()).await {
        let run = decision.into_inner().run.unwrap();
        let acknowledged = client.finish(finish(&scope, &run)).await.is_ok();
        runs.push((run, acknowledged));
        finished.fetch_add(1, SeqCst);
    }
    runs
}

/// Calls until the daemon dies, and returns the number of whole answers.
fn chat(agent: &Agent) -> u64 {
    let mut answered = 0;
    while let Some((200, _)) = agent.call() {
        answered += 1;
    }
    answered
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_kills_lose_nothing_count_nothing_twice_and_leak_nothing() {
    let forge = sandbox!();
    forge.preferences("budget_ceiling: 1000000\ndynamic_routing: {enabled: true}");
    let (agent, scope) = (Agent::new(&forge, "agent"), forge.scope());
    let (mut runs, mut answered) = (0, 0);

    for round in 1..=ROUNDS {
        let (channel, finished) = (forge.channel().await, Arc::new(AtomicU64::new(0)));
        // In these rounds the kill falls among a conversation's later calls.
        if round % 5 == 0 {
            answered += u64::from(agent.call().unwrap().0 == 200);
        }
        let workers: Vec<_> =
            (0..WORKERS).map(|_| tokio::spawn(work(channel.clone(), scope.clone(), finished.clone()))).collect();
        let caller = agent.clone();
        let chatting = tokio::task::spawn_blocking(move || chat(&caller));
        while finished.load(SeqCst) < 1 + round % 7 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        forge.kill();
        let acknowledged: Vec<_> = join_all(workers).await.into_iter().flat_map(Result::unwrap).collect();
        answered += chatting.await.unwrap();

        let mut client = RoutingClient::new(forge.channel().await);
        for (run, was_finished) in &acknowledged {
            let again = client.finish(finish(&scope, run)).await.expect("an acknowledged start is never lost");
            assert!(again.get_ref().already_finished || !was_finished, "round {round} lost a finish");
        }
        // A start that reached the disk but not its caller is an open run like any other.
        let unanswered = forge.json(&["status"])["open_runs"].as_array().unwrap().clone();
        for run in &unanswered {
            client.finish(finish(&scope, run["run"].as_str().unwrap())).await.unwrap();
        }
        runs += acknowledged.len() + unanswered.len();
        assert_eq!(forge.json(&["budget"])["reserved_usd"], 0.0, "round {round} leaked a reservation");
    }

    let (report, status) = (forge.json(&["report"]), forge.json(&["status"]));
    let session = |name: &str| report["by_session"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
    assert_eq!(session("")["cost_usd"], runs as f64);
    // Each kill can cut off one call, which may have been booked.
    assert!(
        (answered..=answered + ROUNDS).contains(&session("agent")["calls"].as_u64().unwrap()),
        "{answered} {report}"
    );
    assert_eq!(status["budget"]["spent_usd"], report["total"]["cost_usd"]);
    assert_eq!(status["warnings"], serde_json::json!([]));
}
