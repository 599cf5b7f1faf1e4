use forge_context::{Analyzer, Source};
use forge_wire::Request;
use serde_json::{Value, json};

fn parts(body: &Value) -> Vec<(Source, u64, bool)> {
    let body = body.to_string();
    let conversation = Analyzer::default().read(&Request::parse(body.as_bytes(), None).unwrap());
    conversation.preamble().iter().map(|part| (part.source.clone(), part.tokens.0, part.called)).collect()
}

fn mcp(tool: &str) -> Source {
    Source::McpTool { server: "shop".into(), tool: tool.into() }
}

#[test]
fn tools_are_named_with_their_servers_and_whether_they_were_called() {
    let tool = |name: &str| json!({"name": name, "description": "Looks a thing up.", "input_schema": {}});
    let deferred = json!({"name": "mcp__shop__later", "input_schema": {}, "defer_loading": true});
    let messages = json!({
        "tools": [tool("Read"), tool("mcp__shop__orders"), tool("mcp__shop__stock"), deferred],
        "messages": [
            {"role": "user", "content": "Hello."},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "mcp__shop__stock", "input": {}}]},
        ],
    });
    let responses = json!({
        "tools": [tool("Read"), {"type": "namespace", "name": "mcp__shop", "tools": [tool("orders"), tool("stock")]}],
        "input": [{"type": "function_call", "call_id": "a", "namespace": "mcp__shop", "name": "stock", "arguments": "{}"}],
    });
    for body in [messages, responses] {
        let found: Vec<_> =
            parts(&body).into_iter().map(|(source, tokens, called)| (source, tokens > 0, called)).collect();
        assert_eq!(
            found,
            [(Source::Tool("Read".into()), true, false), (mcp("orders"), true, false), (mcp("stock"), true, true)]
        );
    }
}

#[test]
fn instruction_files_are_found_as_each_agent_quotes_them() {
    let (rules, other) = ("Keep each change small.\n".repeat(200), "Answer in few words.\n".repeat(200));
    for quoted in [
        format!("<system-reminder>\nContents of /my shop/AGENTS.md (checked in):\n\n{rules}</system-reminder>"),
        format!("# AGENTS.md instructions for /my shop\n\n<INSTRUCTIONS>\n{rules}</INSTRUCTIONS>"),
        format!("<project_instructions path=\"/my shop/AGENTS.md\">\n{rules}</project_instructions>"),
        format!("Instructions from: /my shop/AGENTS.md\n{rules}"),
        format!("## /my shop/AGENTS.md\n\n{rules}Current date: 2026-01-01"),
    ] {
        let found = parts(&json!({"system": format!("{other}{quoted}"), "messages": []}));
        let [(file, file_tokens, _), (system, system_tokens, _)] = &found[..] else { panic!("{found:?}") };
        assert_eq!((file, system), (&Source::Instructions("/my shop/AGENTS.md".into()), &Source::SystemPrompt));
        assert!([file_tokens, system_tokens].iter().all(|tokens| (800..1400).contains(*tokens)), "{found:?}");
    }
}
