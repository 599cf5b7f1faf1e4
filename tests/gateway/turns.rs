//! An ordinary session's turns as units, and what rating them changes.

use serde_json::{Value, json};

use crate::{Rig, assert_usd, mock, talk};

const OPUS: &str = "claude-opus-5-6";
const MEASURED: &str = "dynamic_routing: {enabled: true, strategy: measured}";

fn measured() -> Rig {
    let rig = Rig::new();
    rig.forge.user_preferences(MEASURED);
    rig
}

/// A conversation that ends with the last of these prompts.
fn saying(prompts: &[&str], effort: &str) -> Value {
    let exchange =
        |prompt| [json!({"role": "assistant", "content": "Done."}), json!({"role": "user", "content": prompt})];
    let messages: Vec<_> = prompts.iter().flat_map(exchange).skip(1).collect();
    let request = talk::with(talk::with(talk::messages("", 0), "messages", messages), "model", OPUS);
    talk::with(request, "output_config", json!({"effort": effort}))
}

impl Rig {
    /// What the plugin of an agent on Opus at max effort is told.
    fn effort_for(&self, session: &str, prompt: &str) -> String {
        let question =
            json!({"session": session, "prompt": prompt, "model": OPUS, "effort": "max", "effortKeepsCache": true});
        let answer = self.forge.feed(&["--json", "hook", "turn"], question.to_string().as_bytes()).json();
        answer["effort"].as_str().unwrap_or("max").to_owned()
    }

    /// Takes a turn as such an agent does, and returns its effort.
    fn turn(&self, session: &str, prompt: &str) -> String {
        let effort = self.effort_for(session, prompt);
        self.send_with(&saying(&[prompt], &effort), &[("x-claude-code-session-id", session)]);
        self.last_call();
        effort
    }

    fn rate(&self, session: &str, words: &[&str]) -> String {
        self.forge.ok(&[&["rate", "--agent-session", session], words].concat())
    }

    /// Oldest first.
    fn units(&self, field: &str) -> Vec<Value> {
        self.last_call();
        self.forge.json(&["history"])["runs"].as_array().unwrap().iter().rev().map(|run| run[field].clone()).collect()
    }
}

#[test]
fn each_prompt_and_each_sub_agent_is_a_unit_with_a_title_and_a_cost() {
    let (rig, session) = (Rig::new(), ("x-claude-code-session-id", "s"));
    (0..3).for_each(|reads| drop(rig.send_with(&talk::messages("refunds", reads), &[session])));
    rig.send_with(&talk::hello(), &[session]);
    let subagent = [session, ("x-claude-code-agent-id", "a"), ("x-claude-code-agent-type", "Explore")];
    (0..2).for_each(|reads| drop(rig.send_with(&talk::messages("tests", reads), &subagent)));
    rig.last_call();
    rig.restart_after_kill();
    rig.send_with(&saying(&["Look into refunds.", "Now\n  fix them."], "high"), &[session]);

    assert_eq!(rig.units("unit_type"), ["turn", "subagent", "turn"]);
    assert_eq!(rig.units("title"), ["Look into refunds.", "Look into tests.", "Now fix them."]);
    assert_eq!(rig.units("tags")[1], json!(["explore"]));
    assert_eq!(rig.units("effort")[2], "high");
    assert_usd(rig.units("cost_usd").iter().filter_map(Value::as_f64).sum(), rig.spent());
    assert!(rig.forge.ok(&["report", "--by", "unit"]).contains("Now fix them."));
    assert!(rig.forge.fails(&["rate", "under"]).contains("strategy: measured"));
}

#[test]
fn purge_leaves_no_title_on_the_disk() {
    let rig = Rig::new();
    rig.turn("s", "Rename the marmalade service.");
    let on_disk =
        || rig.forge.program("grep").args(["-rq", "marmalade"]).arg(rig.forge.forge_home()).status().unwrap().success();
    assert!(on_disk());
    rig.forge.ok(&["purge"]);
    assert!(!on_disk());
    assert_eq!(rig.forge.json(&["history"])["runs"][0]["title"], Value::Null);
}

#[test]
fn a_rating_moves_its_session_and_two_that_agree_move_the_project() {
    let rig = measured();
    assert_eq!(rig.turn("a", "One."), "high");
    let reply = rig.rate("a", &["over"]);
    assert!(reply.contains("\"One.\"") && reply.contains("at medium effort"), "{reply}");
    assert_eq!([rig.turn("a", "Two."), rig.turn("b", "Three.")], ["medium", "high"]);
    assert!(rig.rate("b", &["over"]).contains("New sessions in this project now start on"));
    assert_eq!(rig.forge.json(&["route", "turn", "--model", OPUS, "--effort", "max"])["effort"], "medium");
    assert_eq!(rig.effort_for("c", "Think harder about it."), "max");

    rig.rate("a", &["under"]);
    assert_eq!(rig.turn("a", "Four."), "high");
    rig.rate("a", &["under"]);
    assert_eq!(rig.turn("a", "Five."), "max");
    assert!(rig.rate("a", &["under"]).contains("never exceeds"));
    rig.rate("b", &["--undo"]);
    assert_ne!(rig.effort_for("c", "Six."), "medium");
    assert!(!rig.forge.project().join(".sf").exists());
}

#[test]
fn the_status_line_shows_the_choice_and_a_turn_that_fell_short_is_all_loss() {
    let rig = measured();
    rig.turn("a", "One.");
    assert!(rig.forge.feed(&["statusline"], br#"{"session_id": "a"}"#).ok().contains(" at high effort"));
    let saved = || rig.total()["routing_saved_usd"].as_f64().unwrap();
    let estimate = saved();
    assert!(estimate > 0.0 && estimate < 0.5 * rig.spent(), "the input would have cost the same: {estimate}");
    rig.rate("a", &["under"]);
    assert_usd(saved(), -rig.spent());
    rig.rate("a", &["--undo"]);
    assert_usd(saved(), estimate);
}

#[test]
fn turns_that_overlapped_are_listed_and_not_guessed_at() {
    let rig = measured();
    for (session, reads) in [("a", 0), ("b", 0), ("a", 1)] {
        rig.send_with(&talk::messages(session, reads), &[("x-claude-code-session-id", session)]);
    }
    let (ids, refusal) = (rig.units("unit_id"), rig.forge.fails(&["rate", "ok"]));
    assert!(ids.iter().all(|id| refusal.contains(id.as_str().unwrap())), "{refusal}");
    assert_eq!(rig.forge.json(&["rate", "ok", ids[0].as_str().unwrap()])["title"], "Look into b.");
    assert_eq!(rig.units("rating"), [json!("ok"), Value::Null]);

    rig.turn("c", "Alone.");
    assert_eq!(rig.forge.json(&["rate", "ok"])["title"], "Alone.");
}

#[test]
fn a_session_that_was_refused_overlaps_no_later_one() {
    let calls_tool = |request: &mock::Request, out: &mut mock::Responder| {
        out.whole(200, "", talk::with(mock::reply(request), "stop_reason", "tool_use").to_string());
    };
    let (rig, session) = (Rig::with(calls_tool), [("x-claude-code-session-id", "a")]);
    rig.forge.user_preferences(MEASURED).preferences("budget_ceiling: 100");
    rig.send_with(&talk::messages("a", 0), &session);
    rig.forge.preferences("budget_ceiling: 0.001");
    assert_eq!(crate::client::call(&rig.url, &talk::messages("a", 1), &session).status, 402);
    rig.forge.preferences("budget_ceiling: 100");
    rig.turn("b", "Later.");
    assert_eq!(rig.forge.json(&["rate", "ok"])["title"], "Later.");
}
