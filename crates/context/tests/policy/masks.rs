//! What is masked, what never is, and what takes its place.

use forge_context::{Mask, Reference, STUB_PREFIX, holds_user_words, looks_like_error};
use forge_models::Tokens;
use forge_wire::Format;
use serde_json::json;

use crate::{
    script::{Script, Step, source},
    session::{MINUTE, STUBBING, Session},
};

/// What is hidden when the cache is cold.
fn hidden(script: &Script) -> Vec<usize> {
    Session::new(STUBBING).send(script).hidden()
}

#[test]
fn the_last_eight_turns_and_short_results_stay_whole() {
    assert_eq!(hidden(&Script::new().then(Step::read(99, 10)).reads(10)), [1, 2]);
}

#[test]
fn a_full_context_keeps_three_turns() {
    let mut session = Session::new(STUBBING);
    session.model.window = Some(Tokens(12_000));
    assert_eq!(session.send(&Script::reading(10)).hidden(), [0, 1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_stub_says_what_it_is_so_that_nobody_copies_it_or_takes_it_for_a_corrupt_file() {
    let (mut session, failure) = (Session::new(STUBBING), Step::failing(0));
    let sent = session.send(&Script::new().then(failure.clone()).reads(9));
    let (stub, reference) = (&sent.results[0], Reference::of(&failure.output));
    assert!(stub.starts_with(STUB_PREFIX) && (200..=300).contains(&stub.chars().count()), "{stub}");
    for part in
        ["do not copy", "Bash cargo test", "error[E0308]", "…[truncated]", &format!("forgectl recall {reference}")]
    {
        assert!(stub.contains(part), "{part} is not in {stub}");
    }
    assert!(sent.results[1].contains("Read src/part1.rs") && sent.results[1].contains("handle_1_0"));
    assert_eq!(session.originals[&reference], failure.output);
}

#[test]
fn a_stub_names_the_recall_tool_if_the_agent_has_one() {
    let mut body = Script::reading(9).body(Format::Anthropic, STUBBING);
    body["tools"] = json!([{"name": "mcp__forge__recall", "input_schema": {}}]);
    assert!(Session::new(STUBBING).send_body(&body.to_string()).results[0].contains("recall tool, ref "));
}

#[test]
fn errors_stay_while_the_agent_is_debugging() {
    let script = Script::new().then(Step::failing(0)).reads(9).then(Step::failing(1));
    assert!(!hidden(&script.clone().reads(2)).contains(&0));
    assert!(hidden(&script.reads(3)).contains(&0));
}

#[test]
fn failures_are_known_by_each_agents_wording() {
    for failed in
        ["Process exited with code 2\nOutput:", "x\n\nCommand exited with code 1", "Traceback (most recent call last):"]
    {
        assert!(looks_like_error(failed), "{failed}");
    }
    for fine in ["Process exited with code 0", "12\tif err != nil { return error: }", "0 failed"] {
        assert!(!looks_like_error(fine), "{fine}");
    }
}

#[test]
fn the_users_words_and_kept_tools_are_never_masked() {
    let kept = |tool| Step::new(tool, json!({}), format!("{tool}{}", source(500, 40)));
    let script = Script::new().then(Step::rejected()).then(kept("Skill")).then(kept("mcp__docs__lookup")).reads(9);
    let mut session = Session::new(STUBBING);
    session.settings.keep_tools = vec![" Lookup".to_owned()];
    assert_eq!(session.send(&script).hidden(), [3]);
}

#[test]
fn a_result_in_use_is_spared_until_the_agent_has_summarised_it() {
    let quoting = Step::shell("grep -r handle_0_7 .", "none");
    let editing = Step::new("Edit", json!({"file_path": "src/part1.rs"}), "done");
    let mut script = Script::reading(10).then(quoting).then(editing).then(Step::shell("true", ""));
    assert_eq!(hidden(&script), [2, 3, 4]);
    script.turns[12].says = Some("Both handle_0_1 and handle_0_2 add the total twice.".to_owned());
    assert_eq!(hidden(&script), [0, 2, 3, 4]);
}

#[test]
fn an_exact_repeat_becomes_a_pointer_and_its_copy_stays_as_long_as_it_would_have() {
    let (mut session, script) = (Session::new(STUBBING), Script::reading(6).then(Step::read(0, 40)));
    let sent = session.play(&script).pop().unwrap();
    assert!(matches!(sent.plan.masks[6], Mask::Pointer { copy: 0, .. }));
    assert!(sent.results[6].starts_with(STUB_PREFIX) && sent.results[6].contains("call_0_0"));
    session.now += 90 * MINUTE;
    assert!(!session.send(&script.clone().reads(7)).hidden().contains(&0));
    session.now += 90 * MINUTE;
    assert!(session.send(&script.reads(8)).hidden().contains(&0));
}

#[test]
fn a_file_unchanged_reply_gets_a_masked_original_back() {
    let unchanged = |file| Step { output: "File unchanged since last read.".to_owned(), ..Step::read(file, 0) };
    let (mut session, script) = (Session::new(STUBBING), Script::reading(10));
    session.send(&script);
    let sent = session.send(&script.then(unchanged(0)).then(unchanged(9)));
    assert_eq!(sent.results[10..], [source(0, 40), unchanged(9).output]);
}

#[test]
fn a_recalled_result_is_not_masked_again() {
    for recall in [
        Step::new("mcp__forge__recall", json!({"reference": "src/part0.rs"}), source(0, 40)),
        Step::shell("forgectl recall src/part0.rs", source(0, 40)),
        Step::shell("forgectl -C /shop recall src/part0.rs", source(0, 40)),
    ] {
        let (mut session, script) = (Session::new(STUBBING), Script::reading(10));
        session.settings.trim_fresh_results = true;
        session.send(&script);
        let script = script.then(recall);
        assert_eq!(session.send(&script).results[10], source(0, 40));
        session.now += 90 * MINUTE;
        assert_eq!(session.send(&script.reads(20)).results[10], source(0, 40));
    }
}

#[test]
fn fresh_results_are_trimmed_only_on_request() {
    let output = format!("\x1b[32mstarted\x1b[0m\n10%\r90%\rdone\n{}3 passed", source(0, 40));
    let script = Script::new().then(Step::shell("make", output.clone()));
    assert!(hidden(&script).is_empty());
    let mut session = Session::new(STUBBING);
    session.settings.trim_fresh_results = true;
    let trimmed = session.send(&script).results.remove(0);
    assert!(trimmed.starts_with("started\ndone\n") && trimmed.contains("3 passed") && trimmed.chars().count() <= 800);
    assert!(trimmed.contains(&Reference::of(&output).to_string()));
    assert_eq!(session.originals[&Reference::of(&output)], output);
}

#[test]
fn text_that_cannot_be_recalled_exactly_is_left_alone() {
    let body = Script::reading(10).body(Format::Anthropic, STUBBING).to_string().replace("handle_0_3(", "\\ud83d");
    let sent = Session::new(STUBBING).send_body(&body);
    assert!(sent.hidden() == [1] && sent.body.contains("\\ud83d"));
}

#[test]
fn sf_shell_runs_are_masked_under_their_own_commands() {
    let mut body = Script::reading(9).body(Format::Sf, STUBBING);
    for command in ["ls one", "ls two"] {
        let run = json!({"role": "bashExecution", "command": command, "output": source(700, 40), "exitCode": 0});
        body["messages"].as_array_mut().unwrap().insert(1, run);
    }
    let sent = Session { format: Format::Sf, ..Session::new(STUBBING) }.send_body(&body.to_string());
    assert!(sent.results[0].contains("ls two") && sent.results[1].contains("ls one"), "{:?}", &sent.results[..2]);
}

#[test]
fn nothing_changes_when_observing_or_turned_off_or_the_history_is_hidden() {
    let script = Script { mark: None, ..Script::reading(12) };
    let observed = Session { observe: true, ..Session::new(STUBBING) }.send(&script);
    assert!(!observed.changed && observed.plan.forecast.usage.prompt() > Tokens(10_000));
    let mut off = Session::new(STUBBING);
    off.settings.observation_masking = false;
    assert!(!off.send(&script).changed);
    let mut body = script.body(Format::Responses, "gpt-6.2-sol");
    body["previous_response_id"] = json!("resp_1");
    assert!(!Session { format: Format::Responses, ..Session::new("gpt-6.2-sol") }.send_body(&body.to_string()).changed);
}

#[test]
fn a_stub_keeps_the_files_name_and_leaves_out_the_agents_wrapping() {
    let path = "/home/someone/projects/the shop/services/billing/notes/refunds.txt";
    let notes = "Refunds are counted twice.\n".repeat(40);
    let reminded = format!("{notes}<system-reminder>mind the token_budget</system-reminder>");
    let wrapped = format!("Script completed\nWall time 0.2 seconds\nOutput:\n{notes}");
    let script = format!(r#"text(await tools.exec_command({{cmd:"cat {path}"}}))"#);
    let reads = Script::new().then(Step::new("Read", json!({"file_path": path}), reminded));
    let sent = Session::new(STUBBING).send(&reads.then(Step::new("exec", json!(script), wrapped)).reads(8));
    for stub in &sent.results[..2] {
        assert!(stub.contains("refunds.txt. Key points: Refunds are counted twice."), "{stub}");
    }
}

#[test]
fn failures_are_known_by_the_wording_of_compilers_and_test_runners() {
    for failed in [
        "=== 2 failed, 3 passed in 0.1s ===",
        "Tests:  1 failed, 4 total",
        "make: *** [all] Error 2",
        "a.c:3:1: error: expected ';'",
        "a.ts(3,1): error TS2322: no",
        "sh: rgg: command not found",
        "ERROR could not connect",
    ] {
        assert!(looks_like_error(&format!("running\n{failed}")), "{failed}");
    }
    assert!(!looks_like_error("=== 3 passed, 0 failed ==="));
}

#[test]
fn the_users_words_are_known_by_each_agents_wording() {
    for words in [
        "User rejected this tool call. Reason: use the other file",
        "Command denied by the user. Try the staging host",
        "declined by user: 不要",
        "User has answered your questions: \"Which?\"=\"Both\"",
        "1\tfn main() {}\n<system-reminder>\nContents of /shop/api/CLAUDE.md:\nUse tabs.</system-reminder>",
    ] {
        assert!(holds_user_words(words, false), "{words}");
    }
    assert!(!holds_user_words("exec command rejected by user", true));
}

#[test]
fn a_skill_that_is_loaded_by_reading_its_file_stays() {
    let read = Step::new("read", json!({"path": "skills/review/SKILL.md"}), source(500, 40));
    assert_eq!(
        hidden(&Script::new().then(read).then(Step::shell("cat skills/ship/SKILL.md", source(501, 40))).reads(9)),
        [2]
    );
}

#[test]
fn a_task_about_summaries_is_no_compaction_request() {
    let mut script = Script::reading(9);
    script.turns[8].user = Some("Add a button to summarize the conversation".to_owned());
    assert_eq!(hidden(&script), [0]);
}

#[test]
fn a_search_is_named_by_its_pattern_and_its_path() {
    let search = Step::new("Grep", json!({"pattern": "refund", "path": "src/api"}), source(500, 40));
    assert!(
        Session::new(STUBBING).send(&Script::new().then(search).reads(8)).results[0].contains("Grep refund src/api")
    );
}
