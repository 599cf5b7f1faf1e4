use std::fs;
use std::os::unix::fs::symlink;

use forge_config::Preferences;
use forge_config::{Layer, resolve};
use forge_models::Usd;
use forge_sf::SfDir;
use tempfile::TempDir;

fn project() -> (TempDir, SfDir) {
    let top = tempfile::tempdir().unwrap();
    fs::create_dir_all(top.path().join("project/.sf")).unwrap();
    let sf = SfDir::new(top.path().join("project"));
    (top, sf)
}

fn in_force(sf: &SfDir) -> forge_config::Resolved {
    resolve(&Layer::default(), &forge_config::read_project(sf).unwrap().unwrap())
}

#[test]
fn a_missing_file_is_no_error_and_an_oversized_one_is_refused_with_its_limit() {
    let (_top, sf) = project();
    assert!(forge_config::read_project(&sf).unwrap().is_none());
    sf.write("PREFERENCES.md", &" ".repeat((1 << 20) + 1)).unwrap();
    assert!(forge_config::read_project(&sf).unwrap_err().to_string().contains("1 MiB"));
}

#[test]
fn init_turns_routing_on_changes_nothing_else_and_never_overwrites() {
    let top = tempfile::tempdir().unwrap();
    let sf = SfDir::new(top.path());
    assert!(forge_config::init(&sf).unwrap().1);
    let mut expected = Preferences::default();
    (expected.routing.enabled, expected.routing.strategy) = (true, forge_config::Strategy::Measured);
    assert_eq!(in_force(&sf).preferences, expected);
    assert_eq!(in_force(&sf).warnings, [""; 0]);

    fs::remove_file(sf.path().join("PREFERENCES.md")).unwrap();
    sf.write("preferences.md", "mine").unwrap();
    assert_eq!(forge_config::init(&sf).unwrap(), (sf.path().join("preferences.md"), false));
    assert_eq!(sf.read("preferences.md").unwrap().as_deref(), Some("mine"));
}

#[test]
fn every_setting_in_the_template_works_when_uncommented() {
    let setting = regex::Regex::new(r"(?m)^( *)# ( *[a-z_]+:)").unwrap();
    let resolved = crate::alone(&setting.replace_all(forge_config::TEMPLATE, "$1$2"));
    assert_eq!(resolved.warnings, [""; 0]);
    assert_eq!(resolved.preferences.budget.ceiling, Some(Usd::from_dollars(25.0)));
    assert_eq!(resolved.preferences.routing.tier_models.len(), 2);
}

#[test]
fn the_upper_case_file_wins_with_a_warning() {
    let (_top, sf) = project();
    fs::write(sf.path().join("preferences.md"), "budget_ceiling: 9").unwrap();
    assert_eq!(in_force(&sf).preferences.budget.ceiling, Some(Usd::from_dollars(9.0)));
    fs::write(sf.path().join("PREFERENCES.md"), "budget_ceiling: 5").unwrap();
    let resolved = in_force(&sf);
    assert_eq!(resolved.preferences.budget.ceiling, Some(Usd::from_dollars(5.0)));
    // A file system that ignores case holds only one of them.
    assert_eq!(
        resolved.warnings.iter().filter(|text| text.contains("preferences.md")).count(),
        sf.list("").unwrap().len() - 1
    );
}

#[test]
fn a_broken_link_does_not_pass_for_empty_preferences() {
    let (top, sf) = project();
    symlink(top.path().join("gone"), sf.path().join("PREFERENCES.md")).unwrap();
    assert!(forge_config::read_project(&sf).unwrap_err().to_string().contains("link"));
}
