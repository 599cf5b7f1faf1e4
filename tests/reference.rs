//! The manual's reference pages, whose lower part is generated from the code.

use std::path::Path;
use std::{env, fs};

const MARK: &str = "<!-- Generated from the code by `UPDATE_DOCS=1 cargo test --test reference`. -->\n";

fn assert_current(page: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference").join(page);
    let text = fs::read_to_string(&path).unwrap();
    let (written, found) = text.split_once(MARK).expect("the mark");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, [written, MARK, generated].concat()).unwrap();
    } else {
        assert!(found == generated, "{page} is stale; run `UPDATE_DOCS=1 cargo test --test reference`");
    }
}

#[test]
fn the_page_of_commands_is_current() {
    assert_current("commands.md", &forge_cli::reference());
}

#[test]
fn the_page_of_preferences_is_current() {
    assert_current("preferences.md", &forge_config::reference());
}
