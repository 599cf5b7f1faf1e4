//! What a life's keep-alives and lifetime do to the requests.

use forge_context::{Agent, Event, Login};
use forge_models::{Tokens, Usage, Usd};
use forge_wire::{Format, Request, Ttl};
use serde_json::json;

use crate::{
    script::Script,
    session::{BINDING, MINUTE, Sent, Session},
};

fn paying(login: Login, model: &str) -> Session {
    let mut session = Session::new(model);
    session.abilities.login = login;
    session
}

fn for_an_hour(turns: usize) -> Script {
    Script { mark: Some(json!({"type": "ephemeral", "ttl": "1h"})), ..Script::reading(turns) }
}

fn lifetimes(sent: &Sent) -> Vec<Ttl> {
    Request::parse(sent.body.as_bytes(), None).unwrap().breakpoints().iter().map(|mark| mark.ttl).collect()
}

/// Pauses before every call, too long for a cache that is left alone.
fn pausing(session: &mut Session, script: &Script) -> Vec<Sent> {
    (0..=script.turns.len()).map(|turns| (session.now += 50 * MINUTE, session.send(&script.upto(turns))).1).collect()
}

#[test]
fn after_a_keep_alive_the_cache_is_known_to_be_warm_and_that_is_the_saving() {
    let (mut session, script) = (paying(Login::Key, BINDING), Script::reading(6));
    session.abilities.agent = Agent::ClaudeCode;
    session.play(&script.upto(5));
    session.now += 290;
    assert!(session.tell(Event::Woken).keep_warm);
    let spent = session.tell(Event::KeptWarm(Some(session.life.usage()))).saved.keep_alive;
    session.now += 4 * MINUTE;
    let back = session.send(&script);
    assert!(
        back.plan.forecast.usage.cache_read > Tokens::ZERO && back.plan.forecast.plain_usage.cache_read == Tokens::ZERO
    );
    assert!(spent < Usd::ZERO && back.actions.saved.cache > -spent);
}

#[test]
fn a_clients_hour_is_never_shortened() {
    assert!(paying(Login::Key, BINDING).play(&for_an_hour(3)).iter().all(|call| !call.changed));
}

#[test]
fn a_user_who_often_pauses_gets_the_hour_until_it_turns_out_not_to_last() {
    let script = Script::reading(60);
    let calls = pausing(&mut paying(Login::Key, BINDING), &script);
    assert!(!lifetimes(&calls[1]).contains(&Ttl::Long) && !lifetimes(&calls[60]).contains(&Ttl::Short));
    assert!(calls[60].actions.saved.cache > Usd::ZERO);

    let mut session = paying(Login::Key, BINDING);
    session.settings.keep_tools = vec!["Read".to_owned()];
    session.provider = |_, report| {
        if report.usage.cache_write_long > Tokens::ZERO {
            report.usage = Usage { cache_write_long: report.usage.prompt(), ..Usage::default() };
        }
    };
    let calls = pausing(&mut session, &script);
    assert!(calls.iter().flat_map(|call| &call.actions.notices).any(|notice| notice.contains("lifetime")));
    assert!(!lifetimes(&calls[60]).contains(&Ttl::Long));
}

#[test]
fn openai_gets_the_long_lifetime_by_the_same_rule_but_not_on_a_subscription() {
    let ttl = |login| {
        let mut session = Session { format: Format::Responses, ..paying(login, "gpt-6.2-sol") };
        pausing(&mut session, &Script::reading(40))[40].json()["prompt_cache_options"]["ttl"].clone()
    };
    assert_eq!(ttl(Login::Key), "12h");
    assert!(ttl(Login::Subscription).is_null());
}
