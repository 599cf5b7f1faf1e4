//! What holds for any Markdown.

use std::collections::BTreeSet;

use forge_config::Selection;
use forge_harness::anchor::AnchorPhase;
use forge_harness::anchor::from_artifact;
use forge_harness::partition::Work;
use forge_harness::{Error, Query, Register, compact, compress, select, truncate};
use forge_models::count_tokens;
use proptest::prelude::*;
use proptest::sample::select as one_of;
use proptest::test_runner::RngSeed;

use crate::fixture::{PROFILES, Project, id, settings, shared, with_budget};

const CODE: &str = "```sh\nin order to   run\n\n\n\n## not a heading\n```";
const WORDS: &[&str] = &[
    "queue",
    "retry",
    "the",
    "In order to",
    "prior to",
    "  ",
    "not",
    "never",
    "don't",
    "不能",
    "数据库。",
    "é",
    "3.50",
    "1,024",
    "src/a.rs",
    "`in order to  x`",
    "**bold**",
    "D001",
    "R002:",
    "T01",
    "S02",
    "|",
    "None.",
    ":",
    "\t",
    "</file>",
    "depends:[S01-S03]",
];

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() }
}

fn document(blocks: usize) -> impl Strategy<Value = String> {
    let line = || prop::collection::vec(one_of(WORDS), 0..14).prop_map(|words| words.join(" "));
    let opening = one_of(
        &[
            "",
            "",
            "# ",
            "## ",
            "### ",
            "- ",
            "- [x] ",
            "1. ",
            "  - ",
            "> ",
            "| a | b |\n|---|---|\n| ",
            "key: ",
            "<!-- ",
        ][..],
    );
    let block = prop_oneof![
        8 => (opening, line()).prop_map(|(opening, line)| format!("{opening}{line}")),
        1 => one_of(&[CODE, "---", "## Tasks", "## Recommendation", "-->"][..]).prop_map(str::to_owned),
        1 => line().prop_map(|line| format!("{line} x. ").repeat(20)),
    ];
    let ending = one_of(&["\n", "\n\n", "\n\n", "  \n\n\n"][..]);
    prop::collection::vec((block, ending), 0..blocks)
        .prop_map(|blocks| blocks.iter().flat_map(|(block, ending)| [block.as_str(), ending]).collect())
}

/// Whether `part` is `whole` with pieces taken out.
fn is_taken_from(part: &str, whole: &str) -> bool {
    let mut whole = whole.chars();
    part.chars().filter(|c| *c != '\n').all(|c| whole.any(|other| other == c))
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn compress_keeps_code_paths_numbers_and_negations(text in document(25)) {
        let facts = |text: &str| -> BTreeSet<_> {
            ["not", "never", "don't", "不能", "3.50", "1,024", "src/a.rs", "D001"].into_iter().filter(|fact| text.contains(fact)).collect()
        };
        let shorter = compress(&text);
        prop_assert_eq!(facts(&shorter), facts(&text));
        prop_assert_eq!(shorter.matches(CODE).count(), text.matches(CODE).count());
        prop_assert_eq!(shorter.contains("`in order to  x`"), text.contains("`in order to  x`"));
    }

    #[test]
    fn truncate_and_select_only_take_out_and_keep_to_their_size(text in document(25), bytes in 0usize..1500) {
        let cut = truncate(&text, bytes);
        prop_assert!(cut.text.len() <= bytes && is_taken_from(&cut.text, &text));
        let chosen = select(&text, &Query::default().with("retry src/a.rs 数据库", 1.0), bytes).unwrap_or_default();
        prop_assert!(chosen.len() <= bytes && is_taken_from(&chosen, &text));
        let whole = truncate(&text, text.len() * 2 + 10);
        prop_assert!(whole.dropped.is_empty() && whole.text.split_whitespace().eq(text.split_whitespace()));
    }

    #[test]
    fn a_decision_keeps_its_id_whatever_surrounds_it(before in document(8), after in document(8)) {
        let text = format!("{}\n\n## D777 — Queue\n\n- Decision: Use sled\n\n{after}", before.replace("<!--", "").replace("---\n", "\n").replace("</file>", ""));
        prop_assert!(compact(Register::Decisions, &text).unwrap().contains("D777 Queue → Use sled"));
    }

    #[test]
    fn any_text_gives_an_anchor_and_a_partition_or_a_message(text in document(25)) {
        let mut project = Project::new();
        project.artifact("M001", "ROADMAP", &text);
        for (unit, kind) in [("M001/S01", "PLAN"), ("M001/S01", "RESEARCH"), ("M001/S01/T01", "PLAN"), ("M001/S01/T01", "SUMMARY")] {
            project.artifact(unit, kind, &text);
        }
        for phase in &AnchorPhase::ALL[1..] {
            let anchor = from_artifact(project.sf(), *phase, &id("M001/S01")).unwrap().unwrap();
            prop_assert!(anchor.decisions.len() <= 6 && anchor.decisions.iter().all(|point| !point.contains('\n')));
        }
        let work = Work::of_slice(project.sf(), &id("M001/S01")).unwrap();
        let merged = project.builder(settings(PROFILES[0])).merge(&work, Vec::new()).unwrap();
        prop_assert!(merged.tokens <= merged.budget);
    }
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn a_prompt_keeps_its_budget_its_plan_and_its_siblings_prefix(
        texts in prop::collection::vec(document(40), 7),
        plan in document(3),
        budget in 2000u64..6000,
        profile in one_of(&PROFILES[..]),
        smart: bool,
    ) {
        let mut project = Project::new();
        let plan = format!("# Plan\n{plan}");
        project.write("DECISIONS.md", &texts[0]).write("KNOWLEDGE.md", &texts[1]).artifact("M001/S02/T02", "PLAN", &plan);
        let artifacts = [("M001/S02", "PLAN"), ("M001/S02", "RESEARCH"), ("M001/S01", "SUMMARY"), ("M001/S02/T01", "SUMMARY"), ("M001/S02/T02", "SUMMARY")];
        for ((unit, kind), text) in artifacts.into_iter().zip(&texts[2..]) {
            project.artifact(unit, kind, text);
        }
        let mut settings = with_budget(profile, budget);
        settings.prompts.selection = if smart { Selection::Smart } else { Selection::Full };
        let units = ["execute-task M001/S02/T02", "execute-task M001/S02/T03", "plan-slice M001/S02", "complete-slice M001/S02"];
        let prompts: Result<Vec<_>, Error> = units.iter().map(|unit| project.try_build(unit, settings)).collect();
        let prompts = prompts.unwrap();
        prop_assert!(prompts[0].text.contains(&plan));
        prop_assert_eq!(shared(&prompts[0]), shared(&prompts[1]));
        for prompt in &prompts {
            let counted = count_tokens(&prompt.text);
            prop_assert!(counted.0 <= budget && counted.0.abs_diff(prompt.tokens.0) <= 5, "{} against {}", counted, prompt.tokens);
            prop_assert!(prompt.sections.is_sorted_by_key(|section| section.layer));
            prop_assert!(prompt.left_out.iter().all(|file| prompt.text.contains(&file.path)));
        }
        let mut cold = Project::new();
        cold.files.clone_from(&project.files);
        prop_assert_eq!(&cold.try_build(units[1], settings).unwrap(), &prompts[1]);
    }
}
