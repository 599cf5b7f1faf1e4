//! What the notes spend their room on.

use forge_notes::NOTES_BYTES;
use serde_json::json;

use crate::talk::{Talk, log};

#[test]
fn a_rule_outlasts_pasted_logs_and_hundreds_of_requests_in_any_script() {
    for rule in ["NEVER touch prod.db.", "不要修改生产数据库。"] {
        let mut talk = Talk::default();
        talk.user("Look at the cart.").reply("Seen.").user(rule).reply("Understood.");
        for number in 0..300 {
            let paste = if number % 10 == 0 { log("the pool must not block", 200) } else { String::new() };
            talk.user(&format!("Page {number} should use the 新的 layout only.\n{paste}"))
                .read(&format!("/shop/pages/page_{number}.rs"), "x")
                .reply("Done.");
        }
        let notes = talk.notes();
        assert!(notes.contains(rule) && notes.contains("Look at the cart.") && notes.contains("Page 299"), "{notes}");
        assert!(
            notes.len() <= NOTES_BYTES
                && notes.contains("more did not fit. For all of them, recall the reference user-messages")
        );
        assert!(talk.find("user-messages").unwrap().contains("Page 17 should"));
    }
}

#[test]
fn a_long_message_keeps_its_ends_and_its_rules_and_names_the_way_to_the_rest() {
    let text =
        format!("Why is it slow?\n{}Do not restart the server.\n{}Answer briefly.", log("a", 100), log("b", 100));
    let mut talk = Talk::default();
    talk.user(&text).read("a.rs", "a");
    let notes = talk.notes();
    assert!(
        ["Why is it slow?", "[…] Do not restart the server.", "Answer briefly."]
            .iter()
            .all(|part| notes.contains(part)),
        "{notes}"
    );
    assert_eq!(talk.find(&notes.split_once("whole=\"").unwrap().1[..16]), Some(text));
}

#[test]
fn a_finished_request_is_past_and_keeps_the_question_that_it_answered() {
    let mut talk = Talk::default();
    talk.user("Tidy up.").reply("Three branches are merged. Delete them?").user("yes, delete them").reply("Deleted.");
    talk.user("continue").reply("Nothing is left.").user("Now fix the cart.").reply("Looking.").read("a.rs", "a");
    let notes = talk.notes();
    assert!(notes.contains("Asked: Three branches are merged. Delete them?\n<user past>\nyes, delete them\n</user>\n<user current>\nNow fix"), "{notes}");
    assert!(!talk.reply("Fixed.").notes().contains("<user current>"));
}

#[test]
fn a_choice_by_its_label_comes_with_that_option() {
    let mut talk = Talk::default();
    talk.reply("**1. Sub-agents** run each task.\n\n**2. Inline** runs them here.\n\nWhich?").user("1").reply("Begun.");
    assert!(talk.notes().contains("Asked: Which? [**1. Sub-agents** run each task.]\n<user past>\n1\n"));
}

#[test]
fn a_list_that_the_work_has_left_behind_is_not_shown() {
    let mut talk = Talk::default();
    talk.call("update_plan", json!({"plan": [{"step": "Port the lexer", "status": "in_progress"}]}), "Plan updated");
    assert!(talk.user("Commit.").reply("Done.").notes().contains("Port the lexer"));
    assert!(!talk.user("Push.").reply("Done.").user("Merge.").notes().contains("Port the lexer"));
}

#[test]
fn only_a_command_that_still_fails_is_listed() {
    let mut talk = Talk::default();
    let run = |command| json!({"command": command});
    talk.failed("Bash", run("go test ./a"), "Exit code 1\n--- FAIL: TestA").call(
        "Bash",
        run("cd x && go test ./..."),
        "ok",
    );
    talk.failed("Bash", run("npm test | grep fail"), "Exit code 1\n12 passed");
    talk.failed("Bash", run("make deploy"), "Permission to use Bash with command make deploy has been denied.");
    talk.call("Bash", run("cat old.log"), "error: long ago");
    talk.call("Bash", run("cargo build 2>&1 | tail"), "error[E0308]: mismatched types");
    talk.call("Edit", json!({"file_path": "src/a.rs"}), "Updated.");
    let notes = talk.notes();
    let listed: Vec<_> = notes.lines().filter(|line| line.starts_with("- ")).collect();
    assert!(
        matches!(listed[..], [line] if line.contains("`cargo build`") && line.contains("files edited since): error[E0308]")),
        "{notes}"
    );
}

#[test]
fn the_plan_the_list_and_the_tasks_show_where_the_work_stands() {
    let mut talk = Talk::default();
    talk.failed(
        "ExitPlanMode",
        json!({"plan": "Rewrite it all."}),
        "The user doesn't want to proceed with this tool use.",
    );
    talk.call(
        "ExitPlanMode",
        json!({"plan": "Draft."}),
        "User has approved your plan.\n\n## Approved Plan (edited by user):\nPort the lexer first.",
    );
    talk.call("TaskCreate", json!({"subject": "Lexer"}), "Task #1 created").call(
        "TaskCreate",
        json!({"subject": "Parser"}),
        "Task #2 created",
    );
    talk.call("TaskUpdate", json!({"taskId": "1", "status": "completed"}), "Updated");
    for (id, what) in [("a1x", "Map the lexer"), ("a2x", "Map the parser")] {
        talk.call(
            "Agent",
            json!({"description": what}),
            &format!("Async agent launched successfully.\nagentId: {id} (internal)"),
        );
    }
    talk.user(
        "<task-notification>\n<task-id>a1x</task-id>\n<status>completed</status>\n<result>It has 12 states.</result>",
    );
    let notes = talk.notes();
    assert!(
        notes.contains("Port the lexer first.") && !notes.contains("Rewrite it all") && !notes.contains("Draft."),
        "{notes}"
    );
    assert!(notes.contains("- [pending] #2 Parser") && !notes.contains("#1 Lexer"), "{notes}");
    assert!(notes.contains("\"Map the parser\" (a2x): begun 0 calls ago, not seen to end"), "{notes}");
    assert!(talk.find(&notes.split_once("(a1x): completed, see ").unwrap().1[..16]).unwrap().contains("12 states"));
}

#[test]
fn files_commands_and_names_come_letter_for_letter_from_before_any_compaction() {
    let mut talk = Talk::default();
    talk.read("/home/me/shop/src/cart.rs", &format!("fn refundTotal() {{}}\n{}", log("a", 3000))).compacted();
    talk.call("Edit", json!({"file_path": "/home/me/shop/src/tax.rs"}), "Updated.");
    talk.failed("Edit", json!({"file_path": "/home/me/shop/src/vat.rs"}), "<tool_use_error>Not found</tool_use_error>");
    talk.call(
        "Bash",
        json!({"command": "cd shop && RUST_LOG=1 cargo test -p 'cart;x' 2>&1 | tail"}),
        "at 3f9c2ab7, see https://ci.test/run/41.",
    );
    let notes = talk.notes();
    assert!(notes.contains("Files edited: /home/me/shop/src/tax.rs\n"), "{notes}");
    for name in
        ["src/cart.rs", "refundTotal", "`RUST_LOG=1 cargo test -p 'cart;x'`", "3f9c2ab7", "https://ci.test/run/41\n"]
    {
        assert!(notes.contains(name), "{name} is not in {notes}");
    }
}

#[test]
fn a_short_history_gets_short_notes_and_none_gets_none() {
    let mut talk = Talk::default();
    assert_eq!(talk.user("Fix the cart.").notes(), "");
    let names: String = (0..500).map(|number| format!("let some_name_{number} = 1;\n")).collect();
    assert!((600..1_300).contains(&talk.read("a.rs", &names).notes().len()));
}
