//! When the agent is told to compact.

use forge_context::{Call, Login, Verdict, compaction_threshold};
use forge_models::{Tokens, Usd};

use crate::{
    script::{Script, Step},
    session::{BINDING, MINUTE, Session},
};

const ROOM: u64 = 100_000;

fn timed(model: &str) -> Session {
    let mut session = Session { times_compaction: true, login: Login::Subscription, ..Session::new(model) };
    // So that the history's size is the script's.
    session.settings.keep_tools = vec!["Read".to_owned()];
    session
}

fn verdict(session: &Session) -> Verdict {
    session.pause.as_ref().unwrap().weigh_compaction(&session.call())
}

/// Takes steps until the verdict is to compact, and returns the history and the size of its prompt.
fn work(session: &mut Session, step: impl Fn(usize) -> Step) -> (Script, Tokens) {
    let mut script = Script::new();
    loop {
        let prompt = session.send(&script).plan.forecast.usage.prompt();
        if verdict(session).now {
            return (script, prompt);
        }
        let turn = script.turns.len();
        assert!(turn < 300, "{}", verdict(session).reason);
        script = script.then(step(turn));
    }
}

fn reading(turn: usize) -> Step {
    Step::read(turn, 100)
}

#[test]
fn the_agent_always_gets_its_room_and_compacts_sooner_where_reads_cost_more() {
    let [dear, usual, cheap] =
        ["claude-opus-5", BINDING, "claude-fable-5-2"].map(|model| work(&mut timed(model), reading).1);
    assert!(Tokens(ROOM) < dear && dear < usual && usual < cheap, "{dear:?} {usual:?} {cheap:?}");
}

#[test]
fn an_expired_cache_brings_it_forward_but_never_into_the_room() {
    let (script, _) = work(&mut timed(BINDING), reading);
    let mut session = timed(BINDING);
    for turns in 0..script.turns.len() {
        let prompt = session.send(&script.upto(turns)).plan.forecast.usage.prompt();
        assert!(!verdict(&session).now);
        session.now += 10 * MINUTE;
        let cold = verdict(&session);
        session.now -= 10 * MINUTE;
        assert!(!cold.now || prompt > Tokens(ROOM) && cold.reason.contains("expired"));
        assert!(cold.now || turns + 1 < script.turns.len());
    }
}

#[test]
fn the_end_of_a_turn_or_a_commit_brings_it_forward_and_debugging_holds_it_off() {
    let turns = |mut session: Session, step: &dyn Fn(usize) -> Step| work(&mut session, step).0.turns.len();
    let model = "claude-fable-5-2";
    let committing = |turn| Step { input: serde_json::json!({"command": "git commit -am x"}), ..reading(turn) };
    let at_work = turns(timed(model), &reading);
    assert!(turns(Session { calls_tool: false, ..timed(model) }, &reading) < at_work);
    assert!(turns(timed(model), &committing) < at_work);
    assert!(turns(timed(model), &|turn| Step { failed: true, ..reading(turn) }) > at_work + 10);
}

#[test]
fn an_earlier_loss_does_not_hold_back_one_that_is_sure_to_pay() {
    let turns = |idle| {
        let mut session = Session { login: Login::Key, keeps_alive: false, ..timed("claude-opus-5") };
        let mut script = Script { mark: Some(serde_json::json!({"type": "ephemeral", "ttl": "1h"})), ..Script::new() };
        while session.pause.is_none() || !verdict(&session).now {
            session.now += if script.turns.len() == 40 { idle } else { 0 };
            session.send(&script);
            script = script.clone().then(Step::read(script.turns.len(), 40));
        }
        script.turns.len()
    };
    assert!(turns(10 * MINUTE) <= turns(0));
}

#[test]
fn a_few_large_reads_are_no_reason_to_compact() {
    let mut session = timed(BINDING);
    session.play(&(0..3).fold(Script::new(), |script, turn| script.then(Step::read(turn, 2500))));
    assert!(session.pause.as_ref().unwrap().state().raw_tokens() > Tokens(2 * ROOM) && !verdict(&session).now);
}

#[test]
fn near_the_limit_nothing_postpones_it_and_what_masks_hide_counts() {
    let mut session = Session::new("claude-haiku-4-5");
    let (_, prompt) = work(&mut session, |turn| Step { failed: turn % 9 == 0, ..reading(turn) });
    let raw = session.pause.as_ref().unwrap().state().raw_tokens();
    assert!(!verdict(&session).by_price && prompt < raw && (150_000..167_000).contains(&raw.0), "{raw:?}");
}

#[test]
fn a_summary_writes_nothing_and_its_cost_and_the_rereading_are_booked_as_losses() {
    for (idle, reads) in [(0, true), (10 * MINUTE, false)] {
        let mut session = timed(BINDING);
        let (script, _) = work(&mut session, reading);
        (session.compaction, session.extra, session.now) = (true, true, session.now + idle);
        let summary = session.send(&script.then(reading(999)));
        let usage = summary.plan.forecast.usage;
        assert!(usage.cache_write() < Tokens(5_000) && (usage.cache_read > Tokens(ROOM)) == reads, "{usage:?}");
        assert!(summary.settled.by.compaction < Usd::ZERO);

        session.inherited = session.pause.as_ref().map(|pause| pause.state().clone());
        let calls = session.play(&Script { task: "The summary.".to_owned(), ..Script::reading(2) });
        assert!(!reads || calls[0].settled.by.compaction < Usd::ZERO);
        assert!(calls[2].settled.by.compaction > Usd::ZERO && !verdict(&session).now);
        assert!(calls.iter().all(|call| call.settled.saved == Some(call.settled.by.total())));
    }
}

#[test]
fn a_threshold_at_launch_follows_the_users_history_and_stays_below_a_price_step() {
    let threshold = |lines| {
        let mut session = Session::new("gpt-6.2-sol");
        session.play(&(0..25).fold(Script::new(), |script, turn| script.then(Step::read(turn, lines))));
        compaction_threshold(&Call { pause: None, ..session.call() }).0
    };
    let (slow, fast) = (threshold(5), threshold(1000));
    assert!(ROOM < slow && slow < fast && fast < 272_000, "{slow} {fast}");
}
