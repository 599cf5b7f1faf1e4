//! What is paid for and never used.

use forge_models::Catalog;
use forge_replay::{Survey, Unused};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{claude::SONNET, codex::Rollout, jsonl, time};

/// A session of Claude Code's, whose calls after the first read 20,000 tokens from the cache.
struct Session(Vec<Value>, i64);

impl Session {
    fn line(&mut self, kind: &str, mut line: Value) -> &mut Self {
        let at = self.1 + self.0.len() as i64;
        let common = json!({"type": kind, "uuid": format!("u{at}"), "sessionId": format!("s{}", self.1), "cwd": "/shop", "timestamp": time(at)});
        line.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        self.0.push(line);
        self
    }

    fn attach(&mut self, attachment: Value) -> &mut Self {
        self.line("attachment", json!({"attachment": attachment}))
    }

    fn skills(&mut self, names: &[&str]) -> &mut Self {
        let lines: Vec<_> =
            names.iter().map(|name| format!("- {name}: {}", "Does a thing with care. ".repeat(20))).collect();
        self.attach(json!({"type": "skill_listing", "content": lines.join("\n"), "names": names}))
    }

    fn call(&mut self, tool: &str, input: Value) -> &mut Self {
        let is_first = self.0.iter().all(|line| line["type"] != "assistant");
        let usage = json!({if is_first { "cache_creation_input_tokens" } else { "cache_read_input_tokens" }: 20_000});
        let content = json!([{"type": "tool_use", "id": "t", "name": tool, "input": input}]);
        self.line("assistant", json!({"message": {"id": format!("m{}", self.0.len()), "model": SONNET, "usage": usage, "content": content}}))
    }
}

fn survey(files: &[&[Value]]) -> Vec<Unused> {
    let catalog = Catalog::default();
    let mut survey = Survey::new(&catalog, Timestamp::MIN);
    files.iter().for_each(|file| survey.read(jsonl(file).as_bytes()));
    survey.finish()
}

fn names(found: &[Unused]) -> Vec<String> {
    let name =
        |it: &Unused| format!("{} {}{}", it.part.kind.as_str(), it.part.name, if it.is_unknown { "?" } else { "" });
    let mut names: Vec<_> = found.iter().map(name).collect();
    names.sort();
    names
}

#[test]
fn each_kind_is_named_unless_any_session_used_it() {
    let (mut one, mut other) = (Session(Vec::new(), 0), Session(Vec::new(), 100));
    for session in [&mut one, &mut other] {
        let tools =
            ["mcp__mail__send", "mcp__shop__stock", "mcp__forge__recall", "mcp__plugin_db_main__query", "WebFetch"];
        let file = |path: &str, content: &str| json!({"path": path, "content": content});
        let files = [
            file("/go.md", "Run `gofmt`, `govet` and `golint`."),
            file("/rs.md", "`cargo test`, `rustc`, `clippy`"),
            file("/tone.md", "Be brief."),
        ];
        session
            .skills(&["tidy", "typed", "idle", "kit:a", "kit:b", "db:c", "box:d"])
            .attach(json!({"type": "deferred_tools_delta", "addedNames": tools, "addedLines": tools}))
            .attach(json!({"type": "agent_listing_delta", "addedTypes": ["Plan", "rev", "scout"], "addedLines": ["- Plan", "- rev", "- scout"]}))
            .attach(json!({"type": "instructions", "files": files}));
    }
    one.call("Skill", json!({"skill": "tidy"}))
        .call("mcp__shop__stock", json!({}))
        .call("Bash", json!({"command": "cargo build"}));
    one.line("user", json!({"message": {"content": "<command-name>/typed</command-name>"}}));
    other.call("mcp__plugin_db_main__query", json!({})).call("Agent", json!({"subagent_type": "scout"}));
    other.call("Skill", json!({"skill": "box:d"}));
    let found = survey(&[&one.0, &other.0]);
    let expected = [
        "instruction_file /go.md",
        "instruction_file /tone.md?",
        "mcp_server mail",
        "plugin kit",
        "skill idle",
        "subagent rev",
    ];
    assert_eq!(names(&found), expected);
    assert!(found.iter().all(|it| it.sessions == 2));
}

#[test]
fn a_listing_costs_one_write_and_then_reads_until_a_compaction_and_a_copy_costs_nothing() {
    let mut session = Session(Vec::new(), 0);
    session.skills(&["idle"]);
    (0..11).for_each(|_| _ = session.call("Read", json!({})));
    session.line("system", json!({"subtype": "compact_boundary"})).call("Read", json!({}));
    let found = survey(&[&session.0, &session.0]);
    let tokens = found[0].tokens.as_f64() * Catalog::default().model(SONNET).token_ratio;
    assert!((found[0].cost.dollars() - tokens * (3.75 + 10.0 * 0.3) / 1e6).abs() < 1e-8, "{found:?}");
}

#[test]
fn what_has_been_turned_off_is_no_longer_named() {
    let (mut before, mut after) = (Session(Vec::new(), 0), Session(Vec::new(), 100));
    before.skills(&["gone", "idle"]).call("Read", json!({}));
    after.skills(&["idle"]).call("Read", json!({}));
    assert_eq!(names(&survey(&[&after.0, &before.0])), ["skill idle"]);
}

#[test]
fn suggestions_show_in_the_sessions_total_and_count_until_one_is_accepted() {
    let with = |suggested: u64, source: &str| {
        let mut session = Session(Vec::new(), 0);
        for _ in 0..4 {
            session.line("user", json!({"message": {"content": "On"}, "promptSource": source})).call("Read", json!({}));
            session.line("system", json!({"subtype": "turn_duration"}));
        }
        let read = json!({SONNET: {"cacheReadInputTokens": 20_000 * (3 + 1 + suggested)}});
        session.line("system", json!({"subtype": "away_summary"})).line("cost-state", json!({"modelUsage": read}));
        survey(&[&session.0])
    };
    let found = with(2, "typed");
    assert_eq!(names(&found), ["side_call prompt suggestions", "side_call recaps?"]);
    assert_eq!((found[0].cost.dollars(), found[1].cost.dollars()), (0.0132, 0.0066));
    assert_eq!(
        [with(0, "typed"), with(2, "suggestion_accepted")].map(|found| names(&found)),
        [["side_call recaps?"]; 2]
    );
}

#[test]
fn codex_uses_a_skill_by_reading_it_and_a_server_from_its_code() {
    let mut rollout = Rollout::new();
    let skills = "<skills_instructions>\n- `r0` = `/skills`\n- Tidy: Tidies. (file: r0/cart/SKILL.md)\n- idle: (file: r0/idle/SKILL.md)\n- Discovery: A rule.";
    let tools = "<tools>\nDeferred tool namespaces:\n- goals: Own.\n- mcp__mail: Mail.\n- mcp__shop: Shop.\n</tools>";
    let content = [skills, tools].map(|text| json!({"type": "input_text", "text": text}));
    rollout.line("response_item", json!({"type": "message", "role": "developer", "content": content}));
    let input = "tools.mcp__shop__stock(); tools.exec_command({cmd: 'cat /skills/cart/SKILL.md'})";
    rollout.line("response_item", json!({"type": "custom_tool_call", "name": "exec", "call_id": "c", "input": input}));
    rollout.step("shell", false);
    let found = survey(&[&rollout.lines]);
    assert_eq!(names(&found), ["mcp_server mail", "skill idle"]);
    assert!(found.iter().any(|it| it.part.setting().1 == "[mcp_servers.\"mail\"]\nenabled = false"));
}
