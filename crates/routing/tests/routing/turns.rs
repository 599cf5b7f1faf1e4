//! Turns of an agent's session, and what their ratings move.

use forge_models::Effort::{High, Max, Medium, XHigh};
use forge_models::Usd;
use forge_routing::Rating::{self, Over, Under};
use forge_routing::{Choice, Last, SessionId, TurnInputs, Work};
use jiff::Timestamp;

use crate::{Case, assert_says, written};

const OPUS: &str = "claude-opus-5-6";

impl Case {
    /// The next turn's choice, with `@` for the session's own model.
    fn next(&mut self, session: &'static str) -> String {
        self.turn.get_or_insert_default().session = SessionId::named(session);
        written(&self.route("turn")).replace(self.session.unwrap(), "")
    }

    fn rate_turn(&mut self, session: &'static str, rating: Rating) -> Work {
        self.next(session);
        let decision = self.route("turn");
        let finished = self.ran("turn", &decision, true, 1.0);
        self.rate(&finished, rating);
        finished
    }
}

#[test]
fn a_turn_starts_on_the_users_model_with_effort_at_most_high() {
    assert_eq!([Max, High, Medium].map(|effort| Case::measured(OPUS, effort).next("a")), ["@high", "@high", "@medium"]);
    assert_eq!(Case::measured("acme-large", Max).next("a"), "@high");
    let tiers = Case { effort: Some(Max), ..Case::on("").session(OPUS) }.route("turn");
    assert_eq!((written(&tiers).as_str(), tiers.routed), ("claude-opus-5-6@max", false));
    assert_says(&tiers, "strategy: measured");
}

#[test]
fn over_lowers_the_sessions_effort_and_never_its_model_and_under_raises_it_to_the_users_own() {
    let mut case = Case::measured(OPUS, Max);
    let mut after = |rating| {
        case.rate_turn("a", rating);
        case.next("a")
    };
    let lowered = ["@medium", "@low", "@low"];
    assert_eq!([Over; 3].map(&mut after), lowered);
    assert_eq!([Under; 4].map(&mut after), ["@medium", "@high", "@max", "@max"]);
    assert_eq!(case.next("b"), "@high", "one session moves no other");
}

#[test]
fn two_sessions_that_agree_move_the_others_whatever_their_agent() {
    let mut case = Case::measured(OPUS, XHigh);
    case.rate_turn("a", Over);
    let second = case.rate_turn("b", Over);
    assert_eq!(case.next("new"), "@medium");
    let mut codex = Case { history: case.history.clone(), ..Case::measured("gpt-6.2-sol", Medium) };
    assert_eq!(codex.next("new"), "@low");

    case.rate_turn("c", Under);
    assert_eq!([case.next("c"), case.next("new")], ["@high", "@medium"]);
    case.history.rate(&second, None, None, Timestamp::UNIX_EPOCH);
    assert_eq!([case.next("a"), case.next("b"), case.next("new")], ["@medium", "@high", "@high"]);
}

#[test]
fn a_vote_the_other_way_breaks_a_pair() {
    let mut case = Case::measured(OPUS, Max);
    for (session, rating) in [("a", Over), ("b", Under), ("c", Over)] {
        case.rate_turn(session, rating);
    }
    assert_eq!(case.next("new"), "@high");
}

#[test]
fn pressure_lowers_a_turn_until_it_is_rated_under() {
    let mut case = Case { budget_used: Some(0.95), ..Case::measured(OPUS, Max) };
    assert_eq!(case.next("a"), "@low");
    case.rate_turn("a", Under);
    assert_eq!(case.next("a"), "@medium");
}

#[test]
fn what_the_user_picks_or_asks_for_stands() {
    let mut case = Case::measured(OPUS, Max);
    (0..3).for_each(|_| drop(case.rate_turn("a", Over)));
    let mut with = |turn| {
        case.turn = Some(turn);
        case.next("a")
    };
    assert_eq!(with(TurnInputs { keeps_effort: true, ..TurnInputs::default() }), "@max");
    assert_eq!(with(TurnInputs { prompt: "No. Think harder about it.".into(), ..TurnInputs::default() }), "@max");
}

#[test]
fn at_the_lowest_effort_over_names_the_model_to_try() {
    let mut case = Case::measured(OPUS, forge_models::Effort::Low);
    case.rate_turn("a", Over);
    assert_eq!(case.next("a"), "@low");
    assert_says(&case.route("turn"), "start a session on claude-sonnet-5-6");
}

fn after(choice: &str, is_warm: bool, appends_effort: bool) -> Option<TurnInputs> {
    let last = Last { choice: Choice::parse(choice), is_kept: true, is_warm, appends_effort };
    Some(TurnInputs { last: Some(last), ..TurnInputs::default() })
}

#[test]
fn a_warm_cache_is_not_given_up_for_a_lower_effort() {
    let mut case = Case::measured("claude-opus-4-6", Max);
    case.rate_turn("a", Over);
    case.turn = after("claude-opus-4-6@high", true, true);
    assert_eq!(case.next("a"), "@high");
    assert_says(&case.route("turn"), "would rewrite the cache");
    case.turn = after("claude-opus-4-6@high", false, true);
    assert_eq!(case.next("a"), "@medium");
}

#[test]
fn effort_stays_where_a_change_would_drop_reasoning() {
    for (rating, moved) in [(Over, "@medium"), (Under, "@max")] {
        let mut case = Case::measured("gpt-6.2-sol", Max);
        case.rate_turn("a", rating);
        case.turn = after("gpt-6.2-sol@high", false, false);
        assert_eq!(case.next("a"), "@high");
        assert_says(&case.route("turn"), "would drop the model's reasoning");
        assert_eq!(case.route("turn").change, None);
        case.turn = after("gpt-6.2-sol@high", true, true);
        assert_eq!(case.next("a"), moved, "an appended message drops none");
    }
}

#[test]
fn each_change_comes_with_its_reason_once() {
    let mut case =
        Case { budget_used: Some(0.6), turn: after("claude-opus-5-6@high", true, true), ..Case::measured(OPUS, Max) };
    let change = "claude-opus-5-6 at medium effort, in place of high: 60% of the ceiling is spent";
    assert_eq!(case.route("turn").change.as_deref(), Some(change));
    case.turn = after("claude-opus-5-6@medium", true, true);
    assert_eq!(case.route("turn").change, None);
}

#[test]
fn a_lower_effort_saves_only_on_output() {
    let basis = Case { turn: Some(TurnInputs::default()), ..Case::measured(OPUS, Max) }.route("turn").basis;
    let saving = |by_output| basis.saving(Usd::from_dollars(1.0), Usd::from_dollars(by_output), true).dollars();
    assert_eq!(saving(0.0), 0.0);
    assert!(saving(0.02) > 0.0 && saving(0.02) < 0.02 && saving(1.0) > 0.9);
}

#[test]
fn a_sub_agents_rating_moves_its_kind_alone() {
    let mut case = Case { turn: Some(TurnInputs::default()), ..Case::measured(OPUS, Max) };
    let decision = case.tag(&["explore"]).route("subagent");
    let finished = case.ran("subagent", &decision, true, 1.0);
    case.rate(&finished, Over);
    assert_eq!(case.route("subagent").effort, Some(Medium));
    for _ in 0..2 {
        let decision = case.route("subagent");
        let finished = case.ran("subagent", &decision, true, 1.0);
        case.rate(&finished, Over);
    }
    assert_eq!(written(&case.route("subagent")), "claude-haiku-5-5@low", "its model is chosen at its start");
    assert_eq!(case.tag(&["plan"]).route("subagent").effort, Some(High));
    assert_eq!(case.tag(&[]).next(""), "@high");
}
