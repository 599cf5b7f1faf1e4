//! Preferences as people really write them.

use forge_config::Preferences;
use forge_config::{Layer, Profile, resolve};
use forge_models::{Tier, Usd};
use forge_sf::{Phase, decode};

use crate::{alone, frontmatter};

const CLEAN: &str = "---\ntoken_profile: budget\nbudget_ceiling: 5\nmodels:\n  planning:\n    model: big-1\n    \
    fallbacks: [a/b:free, llama3:8b]\ndynamic_routing:\n  enabled: true\ncontext_management:\n  observation_mask_turns: 3\n---\n";

fn ceiling(text: &str) -> Option<f64> {
    alone(text).preferences.budget.ceiling.map(Usd::dollars)
}

fn error(text: &str) -> String {
    Layer::parse("P.md", text).expect_err(text).to_string()
}

#[test]
fn every_layout_gives_the_same_settings() {
    let yaml = CLEAN.replace("---\n", "");
    for text in [
        yaml.clone(),
        format!("# Title\n\n{CLEAN}"),
        format!("\n\n{}", CLEAN.replace('\n', "  \n")),
        format!("# Title\n\n```yaml\n{yaml}```\n"),
        format!("# Title\n\n~~~YAML\n{CLEAN}~~~\n"),
        CLEAN.replace(' ', "\u{a0}"),
        CLEAN.replace("token_profile: budget", "Token-Profile : \"BUDGET\"").replace("enabled: true", "Enabled: Yes"),
        decode(format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).as_bytes()),
        "## General\n- **Token profile:** budget\n\n## Budget\n* `ceiling`: `$5`\n\n## Model settings\n- Planning:\n  \
            - model: big-1\n  - fallbacks:\n    - a/b:free # cheap\n    - llama3:8b\n\n## Routing\n1. enabled = on\n\n\
            ## Context\n| Key | Value |\n|---|---|\n| observation_mask_turns | 3 |\n"
            .to_owned(),
        "## Models\n```yaml\nplanning: [big-1, a/b:free, llama3:8b]\n```\n## Rest\ntokenProfile: budget\nbudget_ceiling:5\n\
            dynamic_routing.enabled: true\nobservation_mask_turns：3\n"
            .to_owned(),
    ] {
        let resolved = alone(&text);
        assert_eq!(resolved.preferences, alone(CLEAN).preferences, "{text}");
        assert_eq!(resolved.warnings, [""; 0], "{text}");
    }
    assert_eq!(alone(CLEAN).preferences.models[&Phase::Planning].fallbacks, ["a/b:free", "llama3:8b"]);
}

#[test]
fn a_comment_after_a_fallback_is_not_part_of_it() {
    let text = decode(
        b"---\r\nmodels:\r\n  planning:\r\n    model: x\r\n    fallbacks:\r\n      - a/b:free # cheap\r\n---\r\n",
    );
    assert_eq!(alone(&text).preferences.models[&Phase::Planning].fallbacks, ["a/b:free"]);
}

#[test]
fn empty_values_and_the_harnesss_own_keys_give_the_defaults_quietly() {
    let resolved = alone(&frontmatter(
        "version: 1\nmode: solo\nmodels: {}\nbudget_ceiling:\ntoken_profile: ''\nphases:\n  skip_research: ~\n  \
         reassess_after_slice: true\ndynamic_routing:\n  enabled:\n  hooks: true\n  tier_models: {light: …}\n\
         parallel: {enabled: true, budget_ceiling: null}\nnotifications: {enabled: true, on_budget: true}\n\
         git: {isolation: none}\nexecution: {stuckThreshold: 3}\ncontext: {always: [a]}\ncontext_pause_threshold: 80",
    ));
    assert_eq!((resolved.preferences, resolved.warnings), (Preferences::default(), vec![]));
}

#[test]
fn an_amount_may_be_written_in_any_plain_way() {
    for amount in ["5", "$5", "\"5.00\"", "'$ 5'", "5 USD", "US$5", "5$", "“5”", "5 # a month"] {
        assert_eq!(ceiling(&frontmatter(&format!("budget_ceiling: {amount}"))), Some(5.0), "{amount}");
        assert_eq!(ceiling(&format!("## Budget\nbudget_ceiling: {amount}\n")), Some(5.0), "{amount}");
    }
    assert_eq!(ceiling("budget_ceiling: $1,000"), Some(1000.0));
    assert_eq!(ceiling("budget_ceiling: 1,000.50"), Some(1000.5));
    assert_eq!(ceiling("budget_ceiling: 0"), Some(0.0));
    assert_eq!(ceiling("- [x] Budget ceiling: **$5.00**."), Some(5.0));
}

#[test]
fn a_bad_or_ambiguous_amount_is_an_error_with_its_line() {
    for amount in
        ["-1", ".nan", "NaN", ".inf", "1e99", "5,00", "1,000", "€5", "five", "true", "[5]", "{usd: 5}", "$5 per month"]
    {
        for text in
            [frontmatter(&format!("budget_ceiling: {amount}")), format!("## Budget\n- budget_ceiling: {amount}")]
        {
            assert!(error(&text).starts_with("P.md, line 2: `budget_ceiling` must be an amount"), "{}", error(&text));
        }
    }
}

#[test]
fn a_misspelt_or_misplaced_ceiling_applies_with_a_warning() {
    for yaml in
        ["budget_celing: 5", "git:\n  budget_ceiling: 5", "budget: {celing: 5}", "dynamic_routing: {budget_ceiling: 5}"]
    {
        let resolved = alone(&frontmatter(yaml));
        assert_eq!(resolved.preferences.budget.ceiling, Some(Usd::from_dollars(5.0)), "{yaml}");
        assert!(resolved.warnings[0].contains("taken to mean `budget_ceiling`"), "{:?}", resolved.warnings);
    }
    assert_eq!(ceiling(&frontmatter("budget: {ceiling: 5}")), Some(5.0));
}

#[test]
fn a_limit_that_is_not_applied_gets_a_warning() {
    for text in [
        frontmatter("budget: {maxCostPerTask: 0.50, currency: USD}"),
        frontmatter("budget: 5"),
        frontmatter("max_spend: $5"),
        frontmatter("parallel: {budget_ceiling: 5}"),
        frontmatter("notes: |\n  budget_ceiling: 5"),
        frontmatter("version: 1") + "## Examples\n```yaml\nbudget_ceiling: 5\n```\n",
        "## Parallel\n- budget_ceiling: 5".to_owned(),
        "The budget ceiling is $5.".to_owned(),
        "## Budget ceiling\n\n$5\n".to_owned(),
        "## Budget ceiling: 5\n".to_owned(),
        "> budget_ceiling: 5".to_owned(),
        "```toml\nbudget_ceiling = 5\n```".to_owned(),
    ] {
        let resolved = alone(&text);
        assert_eq!(resolved.preferences.budget.ceiling, None, "{text}");
        assert_eq!(resolved.warnings.len(), 1, "{text}: {:?}", resolved.warnings);
        assert!(
            resolved.warnings[0].contains("not applied") && resolved.warnings[0].contains("budget_ceiling"),
            "{text}"
        );
    }
}

#[test]
fn a_ceiling_that_is_commented_out_is_off_quietly() {
    for text in [
        frontmatter("# budget_ceiling: 5"),
        frontmatter("budget_ceiling: # such as 5"),
        "<!-- budget_ceiling: 5 -->".to_owned(),
    ] {
        assert_eq!((ceiling(&text), alone(&text).warnings), (None, vec![]), "{text}");
    }
}

#[test]
fn a_key_set_twice_is_never_settled_in_silence() {
    assert!(
        error(&frontmatter("budget_ceiling: 5\nbudget_ceiling: 50"))
            .contains("line 3: `budget_ceiling` was already set to another value on line 2")
    );
    assert_eq!(ceiling(&frontmatter("budget_ceiling: 5\nbudget_ceiling: $5")), Some(5.0));
    let both = frontmatter("budget_ceiling: 5") + "- budget_ceiling: 50\n";
    assert_eq!((ceiling(&both), alone(&both).warnings.len()), (Some(5.0), 1));
}

#[test]
fn a_near_miss_or_a_misplaced_key_is_named() {
    for (yaml, written, meant) in [
        ("token_profil: budget", "`token_profil`", "`token_profile`"),
        ("dynamic_routng: {enabled: true}", "`dynamic_routng`", "`dynamic_routing`"),
        ("dynamic_routing: {enable: true}", "`dynamic_routing.enable`", "`enabled`"),
        ("models: {planing: big-1}", "`models.planing`", "`planning`"),
        ("budget_enforcment: warn", "`budget_enforcment`", "`budget_enforcement`"),
        ("dynamic_routing: {tier_models: {medium: big-1}}", "`dynamic_routing.tier_models.medium`", "`light`"),
        ("models: big-1", "`models`", "`research`"),
        ("planning: big-1", "`planning`", "`models.planning`"),
        ("git: {skip_research: true}", "`git.skip_research`", "`phases.skip_research`"),
        ("model_overrides: {m: {price: {inpt: 1}}}", "inpt`", "`input`"),
    ] {
        let resolved = alone(&frontmatter(yaml));
        assert_eq!(resolved.preferences, Preferences::default(), "{yaml}");
        assert!(
            matches!(&resolved.warnings[..], [text] if text.contains(written) && text.contains(meant)),
            "{yaml}: {:?}",
            resolved.warnings
        );
    }
}

#[test]
fn a_remark_about_a_key_is_not_an_error() {
    let resolved = alone(
        "# Notes\n- token_profile: picks the defaults for everything\n- **Flow:** push, then open a PR\n```sh\nmake: [\n```\n",
    );
    assert_eq!(resolved.preferences.profile, Profile::Balanced);
    assert!(matches!(&resolved.warnings[..], [text] if text.contains("line 2") && text.contains("not applied")));
}

#[test]
fn a_value_out_of_range_is_an_error_that_says_what_to_write() {
    for (yaml, expected) in [
        ("token_profile: cheap", "one of budget, balanced, quality"),
        ("context_management: {observation_mask_turns: 0}", "from 1 to 50"),
        ("context_management: {observation_mask_turns: 51}", "from 1 to 50"),
        ("context_management: {observation_mask_turns: 2.5}", "whole number"),
        ("context_management: {compaction_threshold_percent: 170}", "100%"),
        ("dynamic_routing: {enabled: maybe}", "true or false"),
        ("models: {planning: --dangerous-flag}", "a model id"),
        ("models: {planning: big-1@hihg}", "claude-opus-5-6@high"),
        ("tier_models: {light: {model: big-1, effort: lots}}", "claude-opus-5-6@low"),
        ("gateway: {openai_url: 'https://me:hunter2@127.0.0.1'}", "no user name"),
    ] {
        let error = error(&frontmatter(yaml));
        assert!(error.contains("line 2") && error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_share_is_a_fraction_or_a_percentage() {
    for share in ["55", "0.55", "55%", "'55 %'"] {
        let resolved = alone(&frontmatter(&format!("context_management: {{compaction_threshold_percent: {share}}}")));
        assert_eq!(resolved.preferences.context.compaction_threshold, 0.55);
    }
}

#[test]
fn models_take_providers_lists_and_aliases() {
    let yaml = "base: &b {model: x, provider: acme}\nmodels: {planning: *b, research: {<<: *b}}\n\
        capability_routing: false\ndynamic_routing: {tier_models: {light: [a, b], heavy: c}}";
    let preferences = alone(&frontmatter(yaml)).preferences;
    assert_eq!(preferences.models.values().flat_map(|phase| &phase.model).collect::<Vec<_>>(), ["acme/x", "acme/x"]);
    assert_eq!(preferences.routing.tier_models[&Tier::Light], ["a", "b"]);
    assert!(!preferences.routing.capability_routing);
}

#[test]
fn a_file_that_does_not_parse_shows_its_line_and_still_yields_its_ceiling() {
    for (text, line) in [
        ("---\nbudget_ceiling: 5\nmodels: [oops\n---\n", 3),
        ("---\nbudget_ceiling: 5\nmodels:\n\tplanning: x\n---\n", 4),
        ("---\nbudget_ceiling: 5\n", 1),
        ("---\nbudget_ceiling:5\n---\n", 2),
        ("# Title\n```yaml\nbudget_ceiling: 5\n  models: x\n```\n", 4),
        ("---\nbudget_ceiling: 5\ntoken_profile: cheap\n---\n", 3),
    ] {
        let error = Layer::parse("P.md", text).expect_err(text);
        assert!(error.to_string().starts_with(&format!("P.md, line {line}: ")), "{error}");
        assert_eq!(
            resolve(&Layer::default(), &error.readable()).preferences.budget.ceiling,
            Some(Usd::from_dollars(5.0)),
            "{text}"
        );
    }
}

#[test]
fn the_sound_lines_of_broken_yaml_can_still_be_read() {
    let broken = CLEAN.replace("models:", "notes: \"Ready\" log: [\nmodels:");
    let readable = Layer::parse("P.md", &broken).unwrap_err().readable();
    assert_eq!(resolve(&Layer::default(), &readable).preferences, alone(CLEAN).preferences);
}

#[test]
fn deep_nesting_and_alias_bombs_are_refused() {
    assert!(error(&frontmatter(&format!("a: {}{}", "[".repeat(100), "]".repeat(100)))).contains("64 levels"));
    assert!(error(&frontmatter(&format!("a: {}", "[".repeat(500_000)))).contains("line 2"));
    let levels: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{m}, *a{m}, *a{m}]\n", m = n - 1)).collect();
    assert!(error(&frontmatter(&format!("a0: &a0 x\n{levels}"))).contains("aliases"));
}

#[test]
fn messages_carry_no_control_characters() {
    let warning = alone(&frontmatter("\"token_profil\\e\": x")).warnings.remove(0);
    assert!(!(warning + &error(&frontmatter("token_profile: \"\\e[2J\""))).contains(char::is_control));
}
