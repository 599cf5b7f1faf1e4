//! Searching a conversation, and finding one whole text.

use forge_notes::REPLY_BYTES;
use serde_json::json;

use crate::talk::{Talk, log};

fn long() -> Talk {
    let mut talk = Talk::default();
    for number in 0..30 {
        talk.read(&format!("/shop/logs/{number}.log"), &log("cart total", 40));
    }
    talk
}

#[test]
fn a_query_finds_code_names_paths_and_chinese_wherever_they_stood() {
    let mut talk = long();
    talk.read("/shop/src/cart.rs", &format!("{}fn refundTotalCents(order: &Order) {{}}\n", log("a", 20)));
    talk.call("Bash", json!({"command": "psql -f db/migrations/0042_orders.sql"}), "ok")
        .reply("数据库迁移必须先备份。");
    talk.call("Agent", json!({"prompt": "Look."}), "The retry budget is MAX_RETRY_COUNT.").compacted();
    for (query, found) in [
        ("refund cents", ": result of Read /shop/src/cart.rs, 2 calls ago>"),
        ("refundTotalCents", "fn refundTotalCents(order"),
        ("0042_orders.sql", "psql -f db/migrations"),
        ("迁移之前要做什么", "数据库迁移必须先备份"),
        ("max retry count", "MAX_RETRY_COUNT"),
    ] {
        let reply = talk.search(query);
        assert!(reply.split("</quote>").next().unwrap().contains(found), "{query}: {reply}");
    }
    let reference = talk.search("refund").split_once("<quote ").unwrap().1[..16].to_owned();
    let whole = talk.find(&reference).unwrap();
    let reply = talk.search("refund");
    let (line, excerpt) = reply.split_once(", line ").unwrap().1.split_once(':').unwrap();
    assert!(whole.starts_with(&log("a", 20)));
    assert_eq!(whole.lines().nth(line.parse::<usize>().unwrap() - 1), excerpt.lines().nth(1));
}

#[test]
fn a_reply_is_bounded_and_repeats_nothing() {
    let reply = long().search(&"cart total worker ".repeat(1000));
    assert!(reply.len() <= REPLY_BYTES && reply.matches("worker 3 took").count() <= 1, "{reply}");
    assert_eq!(["", "  ", "zebra", "(*"].map(|query| long().search(query)), [""; 4]);
}

#[test]
fn what_the_agent_still_sees_comes_last_and_what_it_recalled_not_at_all() {
    let mut talk = long();
    talk.reply("The zebra port is 4100.").compacted().reply("Which zebra port was it?");
    talk.call("mcp__forge__recall", json!({"query": "zebra port"}), "zebra port, recalled");
    let reply = talk.search("zebra port");
    assert!(reply.find("4100") < reply.find("was it") && reply.matches("zebra").count() == 2, "{reply}");
}

#[test]
fn a_text_is_found_by_its_calls_id_path_or_command() {
    let mut talk = Talk::default();
    talk.read("/r/src/a.rs", "old").read("/r/src/a.rs", "new").call("Bash", json!({"command": "cat b.rs | wc"}), "7");
    talk.read("/r/src/a.rs", "File unchanged since last read.");
    for (name, text) in
        [("toolu_0", "old"), ("/r/src/a.rs", "new"), ("./src/a.rs", "new"), ("b.rs", "7"), ("cat b.rs", "7")]
    {
        assert_eq!(talk.find(name).as_deref(), Some(text), "{name}");
    }
    assert_eq!(["", "rs", "c/a.rs"].map(|name| talk.find(name)), [None, None, None]);
}

#[test]
fn an_edited_path_gives_its_content_and_the_edits_since() {
    let mut talk = Talk::default();
    talk.read("a.rs", "let x = 1;").call(
        "Edit",
        json!({"file_path": "a.rs", "new_string": "x = 2"}),
        "The file has been updated.",
    );
    talk.failed(
        "Edit",
        json!({"file_path": "a.rs", "new_string": "x = 3"}),
        "<tool_use_error>Not found</tool_use_error>",
    );
    let text = talk.find("a.rs").unwrap();
    assert!(
        text.starts_with("let x = 1;\n[Forge: the file has changed")
            && text.contains("x = 2")
            && !text.contains("x = 3"),
        "{text}"
    );
    talk.call("Write", json!({"file_path": "a.rs", "content": "let y = 4;"}), "The file has been updated.");
    assert_eq!(talk.find("a.rs").unwrap(), "let y = 4;");
}

#[test]
fn a_file_that_the_agent_has_since_been_denied_is_withheld() {
    let mut talk = long();
    talk.read("/shop/.env", "ZEBRA_TOKEN=1");
    talk.failed("Read", json!({"file_path": "/shop/.env"}), "Permission to read /shop/.env has been denied.");
    assert!(talk.find(".env").unwrap().contains("denied") && talk.search("ZEBRA_TOKEN").is_empty());
    assert!(!talk.notes().contains("ZEBRA_TOKEN"));
    assert_eq!(talk.read("/shop/.env", "ZEBRA_TOKEN=2").find(".env").unwrap(), "ZEBRA_TOKEN=2");
}
