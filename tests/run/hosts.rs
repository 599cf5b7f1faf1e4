//! Agents whose models are not at Anthropic's or OpenAI's own API.

use forge_testkit::mock::Mock;
use forge_testkit::{Output, Sandbox, client};
use serde_json::json;

use crate::fake::{self, CALL_USD, MODEL, Running, WAIT};

fn start(sandbox: &Sandbox, agent: &str, vars: &[(&str, &str)], flags: &[&str]) -> Running {
    let agent = fake::agent(sandbox, agent, WAIT);
    Running::start(sandbox, sandbox.command(&[&["run"], flags, &["--", &agent]].concat()).envs(vars.iter().copied()))
}

/// What is said before an agent that does nothing starts, or in its place.
fn said(sandbox: &Sandbox, agent: &str, vars: &[(&str, &str)]) -> String {
    let mut command = sandbox.command(&["run", "--", &fake::agent(sandbox, agent, "echo started >&2")]);
    Output::of(command.envs(vars.iter().copied()), b"").stderr.split("started").next().unwrap().to_owned()
}

#[test]
fn claude_on_a_cloud_is_metered_through_that_clouds_variable() {
    let vertex = format!("/projects/p/locations/global/publishers/anthropic/models/{MODEL}:rawPredict");
    for (switch, variable, path) in [
        ("CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_FOUNDRY_BASE_URL", "/v1/messages"),
        ("CLAUDE_CODE_USE_MANTLE", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "/v1/messages"),
        ("CLAUDE_CODE_USE_VERTEX", "ANTHROPIC_VERTEX_BASE_URL", &vertex),
    ] {
        let (sandbox, provider) = (fake::sandbox(), fake::provider());
        let own = format!("{}/cloud", provider.url);
        let running =
            start(&sandbox, "claude", &[(switch, "1"), (variable, &own), ("AWS_BEARER_TOKEN_BEDROCK", "k")], &[]);
        fake::call(&(fake::var(&sandbox, variable).unwrap() + path), "dummy");
        running.finish().ok();
        assert_eq!(
            (provider.paths(), fake::var(&sandbox, "ANTHROPIC_BASE_URL")),
            (vec![format!("/cloud{path}")], None)
        );
        assert_eq!(sandbox.json(&["budget"])["spent_usd"], CALL_USD);
    }
}

#[test]
fn what_keeps_an_agent_from_the_gateway_is_named() {
    let sandbox = fake::sandbox();
    for (agent, vars, cause) in [
        ("claude", &[("CLAUDE_CODE_USE_MANTLE", "1"), ("AWS_REGION", "eu-west-1")][..], "signs each request"),
        ("claude", &[("CLAUDE_CODE_USE_MANTLE", "1"), ("AWS_BEARER_TOKEN_BEDROCK", "k")], "AWS_REGION"),
        ("gemini", &[], "not logged in"),
        ("gemini", &[("GOOGLE_GENAI_USE_VERTEXAI", "true")], "Vertex AI"),
        ("gemini", &[("GEMINI_API_KEY", "k"), ("GEMINI_SANDBOX", "docker")], "sandbox"),
    ] {
        let said = said(&sandbox, agent, vars);
        assert!(said.contains(cause) && said.contains("cannot go through the gateway"), "{said}");
    }
}

#[test]
fn a_project_names_no_upstream_for_a_cloud_or_for_gemini() {
    let (sandbox, provider) = (fake::sandbox(), fake::provider());
    sandbox.write(".claude/settings.json", json!({"env": {"ANTHROPIC_FOUNDRY_BASE_URL": provider.url}}).to_string());
    sandbox.write(".env", format!("GOOGLE_GEMINI_BASE_URL={}", provider.url));
    assert!(said(&sandbox, "claude", &[("CLAUDE_CODE_USE_FOUNDRY", "1")]).contains("--anthropic URL"));
    assert!(said(&sandbox, "gemini", &[("GEMINI_API_KEY", "k")]).contains("--gemini URL"));
}

#[test]
fn gemini_keeps_the_upstream_in_the_users_own_file() {
    let sandbox = fake::sandbox();
    let provider = Mock::answering(200, json!({"usageMetadata": {"promptTokenCount": 100_000}}));
    let saved =
        format!("\u{feff}GEMINI_API_KEY=k\r\nexport GOOGLE_GEMINI_BASE_URL = \"{}/own\" # ours\r\n", provider.url);
    sandbox.write(sandbox.user_home().join(".gemini/.env"), saved);
    let (running, path) = (start(&sandbox, "gemini", &[], &[]), "/v1beta/models/gemini-4-neon:generateContent");
    client::try_post(&(fake::var(&sandbox, "GOOGLE_GEMINI_BASE_URL").unwrap() + path), &[], &json!({"contents": []}));
    assert!(running.finish().stderr.contains("$0.30"));
    assert_eq!(provider.paths(), [format!("/own{path}")]);
}

#[test]
fn geminis_login_decides_which_variable_leads_to_the_gateway() {
    let variables = ["GOOGLE_GEMINI_BASE_URL", "CODE_ASSIST_ENDPOINT"];
    for (login, right) in [("gemini-api-key", [true, false]), ("oauth-personal", [false, true])] {
        let (sandbox, provider) = (fake::sandbox(), fake::provider());
        let settings = format!("// Ours.\n{}", json!({"security": {"auth": {"selectedType": login}}}));
        sandbox.write(sandbox.user_home().join(".gemini/settings.json"), settings);
        start(&sandbox, "gemini", &[], &["--gemini", &provider.url]).finish().ok();
        assert_eq!(variables.map(|name| fake::var(&sandbox, name).is_some()), right);
    }
}

#[test]
fn codex_reaches_chatgpts_backend_under_the_path_that_keeps_its_features() {
    let (sandbox, provider) = (fake::sandbox(), fake::provider());
    let running = start(&sandbox, "codex", &[], &["--openai", &format!("{}/backend-api/codex", provider.url)]);
    let args = fake::args(&sandbox);
    let url = args.iter().find_map(|arg| arg.strip_prefix("openai_base_url=")).unwrap().trim_matches('"');
    assert!(url.ends_with("/backend-api/codex") && !url.starts_with(&provider.url), "{url}");
    fake::call(&format!("{url}/responses"), "dummy");
    running.finish().ok();
    assert_eq!(provider.paths(), ["/backend-api/codex/responses"]);
}
