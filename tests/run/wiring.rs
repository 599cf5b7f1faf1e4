//! What each known agent is told.

use forge_testkit::{Output, Sandbox};
use serde_json::{Value, json};

use crate::fake::{self, Running, WAIT};

fn base_url(url: &str) -> String {
    json!({"env": {"ANTHROPIC_BASE_URL": url}}).to_string()
}

/// Launches the fake `claude`, and makes one call where it was told to.
fn call_through_claude(sandbox: &Sandbox, own_args: &[&str]) {
    let claude = fake::agent(sandbox, "claude", WAIT);
    let running = Running::start(sandbox, &mut sandbox.command(&[&["run", "--", &claude], own_args].concat()));
    assert_eq!(fake::call_messages(sandbox), Some(200));
    running.finish().ok();
}

#[test]
fn claudes_settings_give_the_upstream_and_are_overruled_without_an_edit() {
    let (sandbox, provider) = (fake::sandbox(), fake::provider());
    let path = sandbox.user_home().join(".claude/settings.json");
    let saved = format!("\u{feff}{}\r\n", base_url(&format!(" {}/user ", provider.url)));
    sandbox.write(&path, &saved);
    call_through_claude(&sandbox, &[]);

    let own = json!({
        "env": {"ANTHROPIC_BASE_URL": format!("{}/flag", provider.url), "TOKEN": "secret"},
        "permissions": {"deny": ["Read(/private/**)", "Read(//etc/**)", "Bash(/bin/rm *)"]},
    });
    sandbox.write("team/own.json", own.to_string());
    call_through_claude(&sandbox, &["--settings=team/own.json", "hello"]);

    assert_eq!(provider.paths(), ["/user/v1/messages", "/flag/v1/messages"]);
    assert_eq!(std::fs::read_to_string(path).unwrap(), saved);
    let given: Value = serde_json::from_str(&fake::read(&sandbox, "settings")).unwrap();
    assert_eq!(given["env"]["ANTHROPIC_BASE_URL"], json!(fake::var(&sandbox, "ANTHROPIC_BASE_URL")));
    assert_eq!((&given["env"]["TOKEN"], given.get("autoCompactWindow")), (&json!("secret"), None));
    let moved = format!("Read(/{}/team/private/**)", sandbox.project().display());
    assert_eq!(given["permissions"]["deny"], json!([moved, "Read(//etc/**)", "Bash(/bin/rm *)"]));
    let args = fake::args(&sandbox).join(" ");
    assert!(args.contains("--plugin-dir") && args.ends_with(" hello"), "{args}");
    assert!(!args.contains("secret") && !args.contains("127.0.0.1"), "{args}");
}

#[test]
fn a_projects_upstream_is_followed_only_from_the_users_own_local_file() {
    let provider = fake::provider();
    for (file, trusted, followed) in
        [("settings.json", true, false), ("settings.local.json", false, false), ("settings.local.json", true, true)]
    {
        let sandbox = fake::sandbox();
        let state = json!({"projects": {sandbox.project().to_str().unwrap(): {"hasTrustDialogAccepted": trusted}}});
        sandbox.write(sandbox.user_home().join(".claude.json"), state.to_string());
        sandbox.write(format!(".claude/{file}"), base_url(&provider.url));
        let output = sandbox.run(&["run", "--", &fake::agent(&sandbox, "claude", "echo ran")]);
        assert_eq!(output.stdout == "ran\n", followed, "{file}: {output:?}");
        assert_eq!(output.stderr.contains("--anthropic URL"), !followed, "{file}: {output:?}");
    }
}

#[test]
fn a_login_that_cannot_use_the_gateway_is_named_before_the_agent_starts() {
    let sandbox = fake::sandbox();
    let bedrock = json!({"env": {"CLAUDE_CODE_USE_BEDROCK": 1}});
    sandbox.write(sandbox.user_home().join(".claude/settings.json"), bedrock.to_string());
    sandbox
        .write(sandbox.user_home().join(".config/opencode/opencode.jsonc"), "{\n// ours\nmodel: 'google-vertex/x',}");
    for (name, args, login) in [
        ("claude", &[][..], "Amazon Bedrock"),
        ("codex", &["-c", "model_provider=amazon-bedrock"], "amazon-bedrock"),
        ("opencode", &[], "google-vertex"),
        ("pi", &["--provider", "google-vertex"], "google-vertex"),
    ] {
        let agent = fake::agent(&sandbox, name, "echo started >&2");
        let stderr = sandbox.run(&[&["run", "--", &agent], args].concat()).stderr;
        let (before, _) = stderr.split_once("started").unwrap();
        assert!(before.contains(login) && before.contains("cannot go through the gateway"), "{name}: {stderr}");
    }
}

#[test]
fn a_subcommand_that_calls_no_model_is_left_alone() {
    let sandbox = fake::sandbox();
    for (name, subcommand) in [("claude", "mcp"), ("codex", "login"), ("opencode", "auth"), ("pi", "install")] {
        let output = sandbox.run(&["run", "--", &fake::agent(&sandbox, name, ""), subcommand]);
        assert_eq!((fake::args(&sandbox), output.stderr), (vec![subcommand.to_owned()], String::new()));
    }
}

#[test]
fn codex_keeps_its_provider_and_a_project_cannot_change_it() {
    let (sandbox, provider) = (fake::sandbox(), fake::provider());
    let config =
        |path| format!("model_provider = 'ours'\r\n[model_providers.ours]\r\nbase_url = '{}/{path}'", provider.url);
    sandbox.write(sandbox.user_home().join(".codex/config.toml"), config("user"));
    sandbox.write(sandbox.user_home().join(".codex/work.config.toml"), config("profile"));
    sandbox.write(".codex/config.toml", config("project"));
    let flag = format!("model_providers.ours.base_url={}/flag", provider.url);
    let codex = fake::agent(&sandbox, "codex", WAIT);

    for own in [&["exec"][..], &["-p", "work"], &["-pwork", "exec", "-c", &flag]] {
        let running = Running::start(&sandbox, &mut sandbox.command(&[&["run", "--", &codex], own].concat()));
        let args = fake::args(&sandbox);
        let url = args.iter().rev().find_map(|arg| arg.strip_prefix("model_providers.ours.base_url=")).unwrap();
        fake::call(&format!("{}/responses", url.trim_matches('"')), "dummy");
        assert!(args.iter().any(|arg| arg.starts_with("mcp_servers.forge=")), "{args:?}");
        assert!(!running.finish().stderr.contains("no traffic"));
    }
    assert_eq!(provider.paths(), ["/user/responses", "/profile/responses", "/flag/responses"]);
}

#[test]
fn a_broken_codex_config_is_named_but_not_quoted() {
    let sandbox = fake::sandbox();
    sandbox.write(sandbox.user_home().join(".codex/config.toml"), "model = 'x'\ntoken = secret");
    let stderr = sandbox.fails(&["run", "--", &fake::agent(&sandbox, "codex", "")]);
    assert!(stderr.contains("config.toml: line 2 is not valid TOML") && !stderr.contains("secret"), "{stderr}");
}

#[test]
fn opencodes_own_inline_configuration_is_kept() {
    let sandbox = fake::sandbox();
    let mut command = sandbox.command(&["run", "--", &fake::agent(&sandbox, "opencode", "")]);
    Output::of(command.env("OPENCODE_CONFIG_CONTENT", r#"{"plugin": ["own"], /* */ "model": "{env:M}",}"#), b"").ok();
    let config: Value = serde_json::from_str(&fake::var(&sandbox, "OPENCODE_CONFIG_CONTENT").unwrap()).unwrap();
    assert_eq!((&config["model"], &config["plugin"][0]), (&json!("{env:M}"), &json!("own")));
    let plugin = std::path::Path::new(config["plugin"][1].as_str().unwrap());
    assert!(!plugin.parent().unwrap().exists(), "the temporary folder was left behind");
}

#[test]
fn pis_list_of_tools_gains_recall() {
    let sandbox = fake::sandbox();
    sandbox.ok(&["run", "--", &fake::agent(&sandbox, "pi", r#"test -s "$2""#), "--tools", "read", "hello"]);
    assert!(fake::args(&sandbox).join(" ").ends_with(".ts --tools read --tools read,forge_recall hello"));
}
