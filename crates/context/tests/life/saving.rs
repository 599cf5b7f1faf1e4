//! What is claimed, beside the same work played without Forge.

use forge_context::{Abilities, Agent as Kind, Login};
use forge_models::{Catalog, Tokens, Usd};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::agent::{Agent, DAY, MINUTE};

/// Six long sessions, with pauses of every kind.
fn work(mut agent: Agent) -> Agent {
    for _ in 0..6 {
        for turn in 0..40 {
            agent.turn(5 + turn % 7);
            agent.wait([1, 8, 2, 1, 20, 1, 90][turn as usize % 7] * MINUTE);
        }
        agent.wait(DAY);
        agent.start_again();
    }
    agent
}

fn claimed_over_true(agent: impl Fn() -> Agent) -> f64 {
    let (forge, alone) = (work(agent()), work(agent().without_forge()));
    assert!(forge.bill < alone.bill && alone.claimed.total().dollars().abs() < 0.01 * alone.bill.dollars());
    forge.claimed.total().dollars() / (alone.bill - forge.bill).dollars()
}

#[test]
fn the_claim_is_close_to_the_true_saving_whatever_this_agents_compactions_take() {
    for login in [Login::Key, Login::Subscription] {
        for (summary, afresh) in [(6_500, 13_000), (2_000, 5_000), (15_000, 30_000)] {
            let ratio = claimed_over_true(|| Agent { summary, afresh, ..Agent::new(login) });
            assert!((0.8..=1.05).contains(&ratio), "{login:?} {summary}: {ratio}");
        }
    }
}

#[test]
fn it_is_against_the_window_that_the_agent_has_told() {
    let ratio = claimed_over_true(|| {
        let mut agent = Agent::new(Login::Key);
        agent.abilities.compacts_at = Some(Tokens(250_000));
        agent
    });
    assert!((0.8..=1.05).contains(&ratio), "{ratio}");
}

#[test]
fn a_compaction_of_the_users_own_saves_nothing_and_ends_the_claim() {
    let mut agent = Agent::new(Login::Subscription);
    (0..10).for_each(|_| agent.turn(10));
    assert_eq!(agent.compactions.len(), 1);
    agent.compact(true);
    let so_far = agent.claimed;
    agent.turn(20);
    assert!(so_far.compaction > Usd::ZERO && agent.claimed == so_far);
}

#[test]
fn each_agent_has_its_own_default_limit() {
    let limit = |agent, model| Abilities { agent, ..Abilities::default() }.limit(&Catalog::default().model(model)).0;
    assert_eq!(limit(Kind::ClaudeCode, "claude-opus-5-6"), 367_000);
    assert_eq!(limit(Kind::ClaudeCode, "claude-opus-4-6"), 167_000);
    assert_eq!(limit(Kind::ClaudeCode, "claude-opus-4-6[1m]"), 367_000);
    assert_eq!(limit(Kind::Codex, "gpt-6.3-astra"), 244_800);
    assert_eq!(limit(Kind::Codex, "gpt-6.1-sol"), 450_000);
    assert_eq!(limit(Kind::Other, "claude-opus-5-6"), 967_000);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_life_that_is_stored_between_any_two_events_acts_the_same(
        turns in prop::collection::vec((1..30u64, 0..90u64), 1..12), key: bool,
    ) {
        let [kept, stored] = [false, true].map(|restarts| {
            let mut agent = Agent { restarts, ..Agent::new(if key { Login::Key } else { Login::Subscription }) };
            turns.iter().for_each(|(calls, minutes)| (agent.turn(*calls), agent.wait(minutes * MINUTE)).0);
            agent.log
        });
        prop_assert_eq!(kept, stored);
    }
}
