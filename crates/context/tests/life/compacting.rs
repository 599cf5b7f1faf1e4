//! When the agent is told to compact.

use forge_context::{Abilities, Event, Login, Steering};
use forge_models::{Catalog, Tokens};

use crate::agent::{Agent, MINUTE, PREAMBLE};

/// The prompt at the first compaction, in turns of this many calls.
fn first(mut agent: Agent, calls: u64) -> u64 {
    while agent.compactions.is_empty() {
        agent.turn(calls);
    }
    agent.compactions[0]
}

fn on_a_plan() -> Agent {
    Agent::new(Login::Subscription)
}

#[test]
fn the_agent_always_gets_its_room_and_compacts_sooner_where_reads_cost_more() {
    let at = |model| first(Agent { model: Catalog::default().model(model), growth: 4_000, ..on_a_plan() }, 1);
    let (dear, cheap) = (at("claude-opus-5"), at("claude-fable-5-2"));
    assert!(PREAMBLE + 100_000 <= dear && dear < cheap && cheap < 367_000, "{dear} {cheap}");

    let mut roomy = on_a_plan();
    roomy.settings.least_room = Tokens(250_000);
    assert!((PREAMBLE + 250_000..367_000).contains(&first(roomy, 1)));
}

#[test]
fn it_waits_for_the_end_of_a_turn_but_not_for_ever() {
    let (at_rest, at_work) = (first(on_a_plan(), 1), first(on_a_plan(), 300));
    assert!(at_rest + 20_000 < at_work && at_work < 250_000, "{at_rest} {at_work}");
}

#[test]
fn a_few_large_reads_are_no_reason_to_compact() {
    let mut agent = Agent { growth: 40_000, ..on_a_plan() };
    (0..5).for_each(|_| agent.turn(1));
    assert!(agent.compactions.is_empty());
}

#[test]
fn the_users_own_settings_win() {
    let mut off = on_a_plan();
    off.settings.compact_by_price = false;
    assert!(first(off, 1) > 367_000 && first(on_a_plan().without_forge(), 1) > 367_000);
}

#[test]
fn one_that_is_due_when_a_turn_ends_waits_until_the_cache_is_about_to_expire() {
    let mut agent = Agent { growth: 500, ..on_a_plan() };
    while agent.history < 110_000 {
        agent.step(true);
    }
    agent.step(false);
    agent.wait(55 * MINUTE);
    assert!(agent.compactions.is_empty());
    agent.wait(5 * MINUTE);
    assert_eq!(agent.compactions.len(), 1);
    agent.turn(1);
    assert_eq!((agent.compactions.len(), agent.life.compactions()), (1, 1));
}

#[test]
fn an_agent_that_must_ask_is_never_held_back_near_its_limit_nor_told_to_compact_another_history() {
    let mut agent = on_a_plan();
    agent.abilities = Abilities { steering: Steering::Asks, compacts_at: Some(Tokens(90_000)), ..agent.abilities };
    agent.turn(5);
    let mut asks = |tokens| agent.tell(Event::Asked { tokens: Some(Tokens(tokens)) }).compact;
    assert!(!asks(50_000) && asks(88_000) && !asks(1_000));
}

#[test]
fn thresholds_at_launch_follow_the_users_history_and_stay_below_the_agents_own() {
    let thresholds = |growth| {
        let mut agent =
            Agent { model: Catalog::default().model("gpt-6.3-astra"), growth, ..on_a_plan() }.without_forge();
        agent.abilities.agent = forge_context::Agent::Codex;
        (0..5).for_each(|_| (agent.turn(30), agent.start_again()).1);
        agent.life.thresholds(&agent.call(), &agent.habits)
    };
    let (slow, fast) = (thresholds(200), thresholds(10_000));
    assert!(slow.at_rest >= Tokens(PREAMBLE + 100_000) && slow.at_rest < slow.at_work, "{slow:?}");
    assert!(slow.growth_at_work >= Tokens(100_000) && slow.at_work < fast.at_work && fast.at_work < Tokens(244_800));
}
