//! Keep-alives, and the cache lifetime that goes with them.

use std::time::Duration;

use forge_context::{Login, Technique};
use forge_models::{Tokens, Usage, Usd};
use forge_wire::{Format, Request, Ttl};
use serde_json::json;

use crate::{
    script::Script,
    session::{BINDING, MINUTE, Sent, Session},
};

const DAY: u64 = 24 * 60 * MINUTE;

fn with_key() -> Session {
    Session { login: Login::Key, ..Session::new(BINDING) }
}

fn for_an_hour(turns: usize) -> Script {
    Script { mark: Some(json!({"type": "ephemeral", "ttl": "1h"})), ..Script::reading(turns) }
}

fn lifetimes(sent: &Sent) -> Vec<Ttl> {
    Request::parse(sent.body.as_bytes(), None).unwrap().breakpoints().iter().map(|mark| mark.ttl).collect()
}

/// How many keep-alives a pause that never ends gets.
fn keep_alives(mut session: Session) -> usize {
    session.play(&Script::reading(5));
    session.wait(DAY).len()
}

#[test]
fn keep_alives_carry_the_cache_through_a_pause_and_the_saving_is_net_of_them() {
    let (mut session, script) = (with_key(), Script::reading(6));
    session.play(&script.upto(5));
    let sent = session.wait(12 * MINUTE);
    let back = session.send(&script);
    let spent: Usd = sent.iter().map(|settled| settled.by.keep_alive).sum();
    assert!(sent.len() == 2 && spent < Usd::ZERO && sent[0].saved == Some(sent[0].by.total()));
    assert!(back.plan.forecast.usage.cache_read > Tokens::ZERO);
    assert_eq!(back.plan.forecast.plain_usage.cache_read, Tokens::ZERO);
    assert!(back.settled.by.cache > -spent && back.settled.saved == Some(back.settled.by.cache));
}

#[test]
fn a_tool_is_awaited_longer_than_a_user_and_a_finished_sub_agent_not_at_all() {
    let for_user = keep_alives(Session { calls_tool: false, ..with_key() });
    assert!(for_user > 0 && keep_alives(with_key()) > for_user);
    assert!(keep_alives(Session { subagent: true, ..with_key() }) > 0);
    assert_eq!(keep_alives(Session { subagent: true, calls_tool: false, ..with_key() }), 0);
}

#[test]
fn a_long_run_that_never_paused_and_has_saved_nothing_risks_few_keep_alives_when_it_falls_silent() {
    let mut session = with_key();
    session.settings.observation_masking = false;
    session.play(&Script::reading(22));
    assert!((3..keep_alives(with_key())).contains(&session.wait(DAY).len()));
}

#[test]
fn an_hours_cache_is_not_kept_overnight() {
    let mut session = Session { refused: vec![Technique::Lifetime], ..with_key() };
    session.play(&for_an_hour(5));
    assert_eq!(session.wait(DAY).len(), 3);
}

#[test]
fn only_a_key_gets_keep_alives_and_only_where_they_are_allowed() {
    for session in [
        Session { login: Login::Subscription, ..with_key() },
        Session { login: Login::Unknown, ..with_key() },
        Session { keeps_alive: false, ..with_key() },
        Session { observe: true, ..with_key() },
        Session { refused: vec![Technique::KeepAlive], ..with_key() },
    ] {
        assert_eq!(keep_alives(session), 0);
    }
}

#[test]
fn one_pause_never_costs_more_than_the_rebuild_however_surely_the_user_returns() {
    for model in ["claude-opus-5", BINDING, "claude-fable-5-2"] {
        let mut session = Session { login: Login::Key, refused: vec![Technique::Lifetime], ..Session::new(model) };
        session.settings.keep_tools = vec!["Read".to_owned()];
        let script = Script::reading(40);
        for turns in 0..40 {
            session.send(&script.upto(turns));
            session.wait(50 * MINUTE);
        }
        let prompt = session.send(&script).plan.forecast.usage.prompt();
        let spent: Usd = session.wait(DAY).iter().map(|settled| -settled.by.keep_alive).sum();
        let rebuild = session.model.price.unwrap().cost(&Usage { cache_write_short: prompt, ..Usage::default() });
        assert!(spent < rebuild && (spent > Usd::ZERO || model == "claude-opus-5"), "{model}");
    }
}

#[test]
fn a_user_who_never_comes_back_stops_getting_keep_alives() {
    let mut session = Session { calls_tool: false, ..with_key() };
    session.play(&Script::reading(5));
    let pause = session.pause.take().unwrap();
    (0..100).for_each(|_| session.habits.learn(&pause.abandoned(pause.deadline())));
    assert_eq!(keep_alives(session), 0);
}

#[test]
fn a_keep_alive_that_finds_nothing_is_the_conversations_last() {
    let (mut session, script) = (with_key(), Script::reading(6));
    session.play(&script.upto(5));
    let pause = session.pause.as_mut().unwrap();
    let (due, rewritten) = (pause.poll_timeout().unwrap(), pause.usage().cache_read);
    assert!(!pause.is_warm(due + Duration::from_secs(MINUTE)), "one that is late would find nothing");
    let settled = pause.kept_alive(due, &session.model, &Usage { cache_write_short: rewritten, ..Usage::default() });
    assert!(settled.notices[0].contains("keep-alives") && pause.poll_timeout().is_none());
    session.now = due.as_secs();
    session.send(&script);
    assert!(session.wait(DAY).is_empty());
}

#[test]
fn a_key_gets_the_short_lifetime_but_for_what_other_sessions_share_and_a_subscription_keeps_its_own() {
    let calls = with_key().play(&for_an_hour(3));
    assert_eq!(lifetimes(&calls[3]), [Ttl::Long, Ttl::Short]);
    assert!(calls[3].settled.by.cache > Usd::ZERO && calls[3].settled.by.masking == Usd::ZERO);
    let calls = Session { login: Login::Subscription, ..with_key() }.play(&for_an_hour(3));
    assert!(calls.iter().all(|call| !call.changed));
}

/// Pauses before every other call.
fn pausing(session: &mut Session, script: &Script, seconds: u64) -> Sent {
    let last = script.turns.len();
    for turns in 0..last {
        session.send(&script.upto(turns));
        session.wait(if turns % 2 == 0 { seconds } else { 0 });
    }
    session.send(script)
}

#[test]
fn a_user_who_often_pauses_keeps_the_long_lifetime() {
    let mut session = with_key();
    pausing(&mut session, &for_an_hour(30), 40 * MINUTE);
    let next = Script { task: "Another task.".to_owned(), ..for_an_hour(3) };
    assert!(session.play(&next).iter().all(|call| !call.changed));
}

#[test]
fn openai_gets_the_long_lifetime_by_the_same_rule_but_not_on_a_subscription() {
    let ttl = |login, seconds| {
        let mut session =
            Session { login, keeps_alive: false, format: Format::Responses, ..Session::new("gpt-6.2-sol") };
        pausing(&mut session, &Script::reading(30), seconds).json()["prompt_cache_options"]["ttl"].clone()
    };
    assert_eq!(ttl(Login::Key, 50 * MINUTE), "12h");
    assert!(ttl(Login::Key, MINUTE).is_null() && ttl(Login::Subscription, 50 * MINUTE).is_null());
}
