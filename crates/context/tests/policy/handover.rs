//! What is kept of a history that its agent summarises.

use forge_context::{
    Analyzer, Settings,
    compact::{Handover, hand_over},
};
use forge_models::Catalog;
use forge_wire::{Format, Request};
use serde_json::json;

use crate::{
    script::{Script, Step, source},
    session::BINDING,
};

fn handover(script: &Script, earlier: Vec<String>) -> Handover {
    let body = script.body(Format::Anthropic, BINDING).to_string();
    let request = Request::parse(body.as_bytes(), None).unwrap();
    let (conversation, model) = (Analyzer::default().read(&request), Catalog::default().model(BINDING));
    hand_over(&request, &conversation, &model, &Settings::default(), earlier)
}

#[test]
fn the_anchor_has_the_users_words_the_files_the_open_error_and_the_way_back() {
    let edit = Step::new("Edit", json!({"file_path": "src/refund.rs"}), "Done.");
    let mut script = Script::reading(2).then(edit).then(Step::failing(1));
    script.turns[0].user = Some("<system-reminder>Be brief.</system-reminder>Never round up.".to_owned());
    script.turns[1].user = Some("<task-notification>The build ended.</task-notification>".to_owned());
    script.turns[3].user = Some("Write a detailed summary of the conversation.".to_owned());
    let Handover { anchor, instructions, originals } = handover(&script, Vec::new());

    assert_eq!(instructions, ["Fix the refunds.", "Never round up."]);
    let record = originals.last().unwrap().reference.to_string();
    for wanted in ["<user>\nNever round up.\n</user>", "- src/refund.rs", "E0308", &record] {
        assert!(anchor.contains(wanted), "{wanted} is not in {anchor}");
    }
    assert!(originals.iter().any(|stored| stored.subject == "src/part1.rs" && stored.text == source(1, 40)));
}

#[test]
fn the_goal_outlasts_every_compaction_and_the_anchor_stays_short() {
    let mut earlier = handover(&Script::reading(1), Vec::new()).instructions;
    for round in 0..3 {
        let mut script = Script { task: "This session is being continued.".to_owned(), ..Script::reading(200) };
        for (number, turn) in script.turns.iter_mut().enumerate() {
            turn.user = Some(format!("Rule {round}.{number}: {}", "é".repeat(number * 5)));
        }
        let Handover { anchor, instructions, .. } = handover(&script, earlier);
        assert!(anchor.len() < 10_000 && instructions[0] == "Fix the refunds.");
        assert!(instructions.last().unwrap().starts_with(&format!("Rule {round}.199")));
        earlier = instructions;
    }
}
