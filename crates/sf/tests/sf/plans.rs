use forge_sf::{Defect, TaskPlan, decode};

const PLAN: &str = "---\nestimated_steps: 40\n---\n# T01: Add a link\n\nIgnored.\n\n## Description\n\nTwelve chars\n\n\
    ## Steps\n\n1. Read `src/old.rs`\n   1. closely\n   - twice\n2. Write\n\n```sh\n# Steps\n1. no\n```\n\n\
    ## Expected Output\n\n- `docs/a.md` — now mentions `b.rs`\n- `./docs/a.md`\n- src/Cart.tsx (new)\n- `All tests pass`\n\n\
    ## Verification\n\n1. Run it\n";

fn files(plan: &TaskPlan) -> Vec<&str> {
    plan.files.iter().map(String::as_str).collect()
}

fn with(body: &str) -> TaskPlan {
    TaskPlan::parse(&format!("# T01: Title\n\n{body}\n"))
}

#[test]
fn a_plan_is_measured_by_its_sections() {
    let plan = TaskPlan::parse(PLAN);
    assert_eq!((plan.steps, plan.description_chars, plan.code_blocks), (2, 12, 1));
    assert_eq!(files(&plan), ["docs/a.md", "src/Cart.tsx"]);
    assert_eq!(plan.tags.iter().map(|tag| tag.as_str()).collect::<Vec<_>>(), ["docs", "frontend"]);
}

#[test]
fn a_plan_measures_the_same_however_it_was_saved() {
    for text in [
        decode(format!("\u{feff}{}", PLAN.replace('\n', "\r\n")).as_bytes()),
        PLAN.replace('\n', "  \n"),
        PLAN.replace("## Steps", "##  STEPS:").replace("Expected Output", "**expected  output**"),
        PLAN.replace(' ', "\u{a0}"),
        format!("\n{PLAN}"),
    ] {
        assert_eq!(TaskPlan::parse(&text), TaskPlan::parse(PLAN), "{text}");
    }
}

#[test]
fn without_its_sections_a_plan_is_measured_by_what_it_has() {
    let plan = with(
        "描述四字\n\n## Do\n\n1. Edit `a/b.rs:12` and `c.toml`\n2. Call `user.name`, `/api/x` or `https://x.org/a.js`\n\n- not numbered",
    );
    assert_eq!((plan.steps, plan.description_chars), (2, 4));
    assert_eq!(files(&plan), ["a/b.rs", "c.toml"]);
}

#[test]
fn steps_may_be_bullets_or_headings() {
    assert_eq!(with("## Steps\n- [ ] a\n- [x] b\n  - c").steps, 2);
    assert_eq!(with("**Steps:**\n- a\n- b\n\nChecks:\n1. c").steps, 2);
    assert_eq!(with("## Steps\n### One\na\n### Two\nb\n### Three\nc").steps, 3);
}

#[test]
fn paths_are_found_inside_remarks_tables_and_chinese() {
    let plan = with(
        "## Files\n- `更新后的 scripts/a.py`\n- ``b/c/` — emptied`\n- `D.java with a and/or b`, `Makefile`\n\n| File | Why |\n|---|---|\n| e.go | new |",
    );
    assert_eq!(files(&plan), ["D.java", "Makefile", "b/c/", "e.go", "scripts/a.py"]);
}

#[test]
fn signal_words_match_at_the_start_of_a_word_in_any_case() {
    let english = "research investigate refactor migrate migration integrate complex architect architecture redesign \
        security performance concurrent concurrency parallel distributed compatibility";
    let chinese = "研究 调研 调查 重构 迁移 集成 复杂 架构 重新设计 安全 性能 并发 并行 分布式 兼容";
    for word in english.split(' ').chain(chinese.split(' ')).chain(["backward compat"]) {
        assert!(with(&format!("先{}ing it", word.to_uppercase())).signal_words.contains(word), "{word}");
    }
    assert!(with("An unparalleled, insecurity-free preresearch integration").signal_words.is_empty());
    assert!(TaskPlan::parse("---\nskills_used: [security]\n---\n# T\nText").signal_words.is_empty());
}

#[test]
fn tags_come_from_the_files() {
    for (path, tag) in [
        ("README.md", "docs"),
        ("src/a.test.tsx", "test"),
        ("tests/a.rs", "test"),
        ("a.css", "frontend"),
        ("ci.yml", "config"),
        ("a.sql", "database"),
        ("src/latest.rs", ""),
    ] {
        let tags: String = with(&format!("## Files\n- `{path}`")).tags.iter().map(|tag| tag.as_str()).collect();
        assert_eq!(tags, tag, "{path}");
    }
}

#[test]
fn what_is_no_plan_says_why() {
    for (text, defect) in [
        (" \n", Defect::Empty),
        ("---\na: 1\n---\n# T01\n## Steps\n", Defect::Empty),
        ("# T01\n\0\u{1}", Defect::NotText),
        ("---\na: 1\n# T01\nText", Defect::OpenFrontmatter),
        ("just some words", Defect::NoStructure),
    ] {
        assert_eq!(TaskPlan::parse(text).defect, Some(defect), "{text:?}");
    }
}

#[test]
fn only_the_first_mebibyte_of_a_plan_is_counted() {
    let plan = with(&format!("{}\n## Steps\n1. Migrate", "字".repeat(400_000)));
    assert_eq!((plan.steps, plan.signal_words.len()), (0, 1));
    assert!(plan.description_chars > 300_000);
}
