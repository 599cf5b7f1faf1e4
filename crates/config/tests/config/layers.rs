//! How profiles and files merge, and what a project may not do.

use forge_config::Preferences;
use forge_config::*;
use forge_models::{Rate, Skill, Tokens, Usd};
use forge_sf::Phase;
use serde_json::{Value, json};

use crate::{frontmatter, layer};

fn merged(user: &str, project: &str) -> Resolved {
    resolve(&layer(&frontmatter(user)), &layer(&frontmatter(project)))
}

fn entry(resolved: &Resolved, key: &str) -> (Value, Source) {
    let entry = resolved.entries.iter().find(|entry| entry.key == key).unwrap();
    (entry.value.clone(), entry.source)
}

fn budget(ceiling: f64, period: Period, enforcement: Enforcement) -> Limit {
    Limit { ceiling: Some(Usd::from_dollars(ceiling)), period, enforcement, ..Limit::default() }
}

#[test]
fn with_no_file_there_is_no_ceiling_no_model_and_no_routing() {
    let Preferences { profile, budget, models, routing, context, .. } = Preferences::default();
    assert_eq!(
        (profile, budget.ceiling, models.values().find_map(|it| it.model.as_ref())),
        (Profile::Balanced, None, None)
    );
    assert_eq!((budget.period, budget.enforcement), (Period::Total, Enforcement::Pause));
    assert!(!routing.enabled && !routing.cross_provider);
    assert!(routing.escalate_on_failure && routing.budget_pressure && routing.capability_routing);
    assert!(context.observation_masking && !context.trim_fresh_results);
    assert_eq!(
        (context.observation_mask_turns, context.tool_result_max_chars, context.compaction_threshold),
        (8, 800, 0.7)
    );
    let shares = context.budgets;
    assert_eq!(
        [shares.tool_outputs, shares.message_history, shares.retrieved_documents, shares.reserved_buffer],
        [0.35, 0.3, 0.2, 0.15]
    );
}

#[test]
fn each_profile_has_its_defaults() {
    for (name, skipped, level, compression, selection) in [
        ("budget", [true, true, true], InlineLevel::Minimal, Compression::Compress, Selection::Smart),
        ("balanced", [false, true, false], InlineLevel::Standard, Compression::Compress, Selection::Full),
        ("quality", [false, false, false], InlineLevel::Full, Compression::Truncate, Selection::Full),
    ] {
        let Preferences { skips, prompts, .. } = merged("", &format!("token_profile: {name}")).preferences;
        assert_eq!([skips.milestone_research, skips.slice_research, skips.reassess], skipped, "{name}");
        assert_eq!((prompts.inline_level, prompts.compression, prompts.selection), (level, compression, selection));
    }
}

#[test]
fn only_quality_leaves_compaction_to_the_agent_and_the_key_overrides_any_profile() {
    let by_price = |yaml| merged("", yaml).preferences.context.compact_by_price;
    assert!(by_price("token_profile: budget") && by_price("token_profile: balanced"));
    assert!(!by_price("token_profile: quality"));
    assert!(by_price("token_profile: quality\ncontext_management: {compact_by_price: true}"));
    assert!(!by_price("context_management: {compact_by_price: false}"));
    assert!(merged("", "token_profile: quality").preferences.context.keep_alive);
}

#[test]
fn layers_merge_key_by_key_and_each_value_knows_its_source() {
    let resolved = merged(
        "context_management: {observation_mask_turns: 3, tool_result_max_chars: 100}",
        "token_profile: budget\ncontext_management: {tool_result_max_chars: 900, observation_mask_turns: null}",
    );
    assert_eq!(entry(&resolved, "context_management.observation_mask_turns"), (json!(3), Source::User));
    assert_eq!(entry(&resolved, "context_management.tool_result_max_chars"), (json!(900), Source::Project));
    assert_eq!(entry(&resolved, "context_selection"), (json!("smart"), Source::Profile));
    assert_eq!(entry(&resolved, "models.planning"), (json!("Sonnet class"), Source::Profile));
    assert_eq!(entry(&resolved, "budget_ceiling"), (Value::Null, Source::Default));
    assert!(resolved.preferences.models.values().all(|phase| phase.model.is_none()));
}

#[test]
fn a_value_in_the_users_file_beats_the_projects_profile() {
    let preferences =
        merged("phases: {skip_research: false}\nmodels: {planning: big}", "token_profile: budget").preferences;
    assert!(!preferences.skips.milestone_research && preferences.skips.reassess);
    assert_eq!(preferences.models[&Phase::Planning].model.as_deref(), Some("big"));
}

#[test]
fn another_profile_changes_only_the_defaults() {
    let project = layer(&frontmatter("token_profile: quality\ncontext_selection: full"));
    let prompts = Resolved::with_profile(&Layer::default(), &project, Profile::Budget).preferences.prompts;
    assert_eq!((prompts.inline_level, prompts.selection), (InlineLevel::Minimal, Selection::Full));
}

#[test]
fn a_project_cannot_loosen_the_users_budget() {
    let loose = "budget_ceiling: 100\nbudget_period: day\nbudget_enforcement: warn";
    for project in [loose, "budget_enforcement: warn", "budget_ceiling: null\nbudget_period: day"] {
        let resolved = merged("budget_ceiling: 10", project);
        assert_eq!(*resolved.preferences.budget, budget(10.0, Period::Total, Enforcement::Pause));
        assert_eq!((resolved.preferences.budget.own().len(), resolved.warnings.len()), (0, 1), "{project}");
        assert_eq!(entry(&resolved, "budget_ceiling"), (json!(10.0), Source::User));
    }
}

#[test]
fn each_ceiling_keeps_its_own_words() {
    let user = "budget_ceiling: 200\nbudget_period: month\nbudget_enforcement: warn\nproject_budget_ceiling: 10\nproject_budget_period: day";
    let resolved = merged(user, "budget_ceiling: 50");
    assert_eq!(resolved.preferences.budget.user, budget(200.0, Period::Month, Enforcement::Warn));
    let each = (Setter::EachProject, budget(10.0, Period::Day, Enforcement::Warn));
    assert_eq!(
        resolved.preferences.budget.own(),
        [each, (Setter::ProjectFile, budget(50.0, Period::Total, Enforcement::Pause))]
    );
    assert_eq!(resolved.warnings, [""; 0]);
}

#[test]
fn the_users_words_with_no_ceiling_are_defaults() {
    let own = *merged("budget_enforcement: warn\nbudget_period: day", "budget_ceiling: 5\nbudget_period: week")
        .preferences
        .budget;
    assert_eq!(own, budget(5.0, Period::Week, Enforcement::Warn));
}

#[test]
fn addresses_prices_and_storage_come_only_from_the_user() {
    let file = "gateway: {anthropic_url: 'http://127.0.0.1:1', openai_url: 'http://127.0.0.1:2'}\n\
        context_management: {summariser_url: 'http://127.0.0.1:3'}\n\
        stored_results: {max_megabytes: 1, max_age_days: 1}\n\
        model_overrides: {gpt-5.4: {price: {input: 0, output: 2.5}}}";
    let from_project = merged("", file);
    assert_eq!(from_project.preferences, Preferences::default());
    assert_eq!(from_project.warnings.len(), 7);
    assert_eq!(entry(&from_project, "model_overrides.gpt-5.4.price.input"), (Value::Null, Source::Default));

    let own = merged(file, "").preferences;
    assert_eq!(own.gateway.openai_url.as_deref(), Some("http://127.0.0.1:2"));
    assert_eq!(own.context.summariser_url.as_deref(), Some("http://127.0.0.1:3"));
    assert_eq!((own.stored_results.max_bytes, own.stored_results.max_age.as_secs()), (1 << 20, 86_400));
    assert_eq!(own.overrides["gpt-5.4"].price.output, Some(Rate::per_million(2.5)));
}

#[test]
fn overrides_of_one_model_merge() {
    let resolved =
        merged("model_overrides: {a/b.1: {window: 32k}}", "modelOverrides: {a/b.1: {capabilities: {longContext: 9}}}");
    let own = &resolved.preferences.overrides["a/b.1"];
    assert_eq!((own.window, own.scores[&Skill::LongContext]), (Some(Tokens(32_000)), 9));
}

#[test]
fn shares_that_add_up_to_too_much_get_a_warning() {
    assert!(merged("", "context_management: {budgets: {tool_outputs: 60%}}").warnings[0].contains("125%"));
}

#[test]
fn a_stored_layer_reads_back_the_same() {
    let original = layer(&frontmatter("budget_ceiling: 0.07\ntoken_profil: x\nmodels: {planning: [a, b]}"));
    assert_eq!(serde_json::from_str::<Layer>(&serde_json::to_string(&original).unwrap()).unwrap(), original);
}

#[test]
fn a_stored_value_that_no_longer_fits_its_key_gives_way_to_the_default() {
    let stored = json!({"settings": {"dynamic_routing.strategy": "psychic", "dynamic_routing.enabled": true}});
    let routing = resolve(&serde_json::from_value(stored).unwrap(), &Layer::default()).preferences.routing;
    assert_eq!((routing.enabled, routing.strategy), (true, Strategy::Tiers));
}

#[test]
fn every_key_has_a_meaning_in_the_manual() {
    assert_eq!(reference().lines().find(|row| row.ends_with("||")), None);
}
