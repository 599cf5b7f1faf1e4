//! Keep-alives, and the cache lifetime that goes with them.

use forge_context::{Event, Login};
use forge_models::{Catalog, Tokens, Usage, Usd};

use crate::agent::{Agent, DAY, MINUTE};

/// It is in a tool call, after enough work to risk some keep-alives.
fn at_work(mut agent: Agent) -> Agent {
    (0..25).for_each(|_| agent.step(true));
    agent
}

fn with_key() -> Agent {
    Agent::new(Login::Key)
}

#[test]
fn keep_alives_carry_the_cache_through_a_pause_and_the_saving_is_net_of_them() {
    let [forge, alone] = [with_key(), with_key().without_forge()].map(at_work).map(|mut agent| {
        agent.wait(12 * MINUTE);
        agent.step(false);
        agent
    });
    assert!(forge.claimed.keep_alive < Usd::ZERO && forge.bill < alone.bill);
    assert_eq!(forge.claimed.total(), alone.bill - forge.bill);
}

#[test]
fn only_claude_with_a_key_gets_them_and_only_where_they_are_allowed() {
    let mut off = with_key();
    off.settings.keep_alive = false;
    let other = Agent { model: Catalog::default().model("gpt-6.2-sol"), ..with_key() };
    assert!(at_work(with_key()).wait(DAY) > 0);
    for agent in [Agent::new(Login::Subscription), Agent::new(Login::Unknown), with_key().without_forge(), off, other] {
        assert_eq!(at_work(agent).wait(DAY), 0);
    }
}

#[test]
fn a_first_call_a_finished_sub_agent_and_an_agent_that_has_exited_get_none() {
    let (mut first, mut done, mut gone) = (with_key(), with_key(), at_work(with_key()));
    first.step(true);
    done.abilities.subagent = true;
    done.turn(25);
    gone.tell(Event::Ended);
    assert_eq!([first, done, gone].map(|mut agent| agent.wait(DAY)), [0; 3]);
}

#[test]
fn a_session_that_has_saved_nothing_risks_little_on_a_pause_that_never_ends() {
    for calls in [2, 5, 15, 45] {
        let mut agent = with_key();
        agent.turn(calls);
        let before = agent.bill;
        agent.wait(DAY);
        assert!(agent.bill <= before.times(1.02), "{calls}");
    }
}

#[test]
fn one_pause_never_costs_more_than_the_rebuild_however_surely_the_user_returns() {
    let mut agent = Agent { growth: 500, ..with_key() };
    agent.abilities.sets_lifetime = false;
    (0..60).for_each(|_| (agent.turn(1), agent.wait(20 * MINUTE)).0);
    agent.turn(1);
    let (before, rebuild) =
        (agent.bill, Usage { cache_write_short: agent.life.usage().cache_read, ..Usage::default() });
    assert!(agent.wait(DAY) > 0 && agent.bill - before < agent.model.price.unwrap().cost(&rebuild));
}

#[test]
fn a_user_who_never_comes_back_gets_ever_fewer() {
    let mut agent = with_key();
    let sent: Vec<_> = (0..60)
        .map(|_| (agent.turn(1), agent.wait(6 * MINUTE), agent.turn(40), agent.wait(DAY), agent.start_again()).3)
        .collect();
    assert!(sent[0] > sent[59], "{sent:?}");
}

#[test]
fn they_end_once_two_in_a_row_find_nothing_or_one_is_answered_in_full() {
    let rewritten = |prompt| Usage { cache_write_short: prompt, ..Usage::default() };
    let answered = |prompt| Usage { cache_read: prompt, output: Tokens(3_000), ..Usage::default() };
    for (billed, times) in [(rewritten as fn(Tokens) -> Usage, 2), (answered, 1)] {
        let mut agent = at_work(with_key());
        for _ in 0..times {
            agent.now += 290;
            assert!(agent.tell(Event::Woken).keep_warm);
            agent.tell(Event::KeptWarm(Some(billed(agent.life.usage().cache_read))));
        }
        let actions = agent.log.last().unwrap();
        assert!(actions.notices[0].contains("keep-alives") && actions.wake_at.is_none());
        agent.step(true);
        assert_eq!(agent.wait(DAY), 0);
    }
}

#[test]
fn none_is_sent_late_after_the_machine_has_slept() {
    let mut agent = at_work(with_key());
    agent.now += 10 * MINUTE;
    let actions = agent.tell(Event::Woken);
    assert!(!actions.keep_warm && actions.wake_at.is_none());
}

#[test]
fn a_user_who_often_pauses_gets_the_long_lifetime_and_pays_less_for_it() {
    let play = |mut agent: Agent, pause| {
        agent.growth = 500;
        for _ in 0..4 {
            (0..30).for_each(|_| (agent.turn(1), agent.wait(pause)).0);
            agent.start_again();
        }
        (agent.log.iter().any(|actions| actions.lifetime.is_some()), agent.bill, agent.claimed.total())
    };
    let (lengthened, bill, claimed) = play(with_key(), 40 * MINUTE);
    assert!(lengthened && claimed > Usd::ZERO);
    assert_eq!(claimed, play(with_key().without_forge(), 40 * MINUTE).1 - bill);
    assert!(!play(with_key(), MINUTE).0 && !play(Agent::new(Login::Unknown), 40 * MINUTE).0);
}
