//! Telling paths from the other things that plans put in code spans, and what a path is about.

use crate::Tag;

/// `user.name` and `main.rs` look alike, so a name with no folder needs one of these.
const EXTENSIONS: &str = "adoc astro bash bat c cc cfg cjs clj cmake conf cpp cs csproj css csv cts cxx dart dockerfile \
    env erl ex exs fs gif go gql gradle graphql h hcl hpp hs htm html ico ini ipynb java jl jpeg jpg js json jsonc jsonl \
    jsx kt kts less lock lua m md mdx mjs mk ml mod mts nix pdf php pl plist png prisma properties proto ps1 py pyi r rb \
    rs rst sass scala scss sh sln snap sol sql svelte svg swift tex tf toml ts tsv tsx txt vue webp xml yaml yml zig zsh";
const BARE_NAMES: &str = "dockerfile makefile justfile gemfile rakefile caddyfile procfile license readme changelog \
    .env .gitignore .gitattributes .dockerignore .editorconfig .npmrc .nvmrc .prettierrc .eslintrc";

fn among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known.eq_ignore_ascii_case(word))
}

/// The paths in some text. A name with a folder but no known extension counts only when it is all of the text.
pub fn within(text: &str) -> Vec<String> {
    let is_separator = |c: char| c.is_whitespace() || ",;`\"'（），、：；。—".contains(c);
    let words: Vec<_> = text.split(is_separator).filter(|word| !word.is_empty()).collect();
    words.iter().filter_map(|word| path(word, words.len() == 1)).collect()
}

fn path(word: &str, stands_alone: bool) -> Option<String> {
    let word = word.trim_start_matches('(').trim_end_matches([')', '.', ':']).replace('\\', "/");
    // `main.rs:12` is a place in a file; any other colon makes it an address or an expression.
    let (word, place) = word.split_once(':').unwrap_or((&word, ""));
    let word = word.trim_start_matches("./");
    let name = word.rsplit('/').next().unwrap_or_default();
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-@+~*[](){}$".contains(c));
    let is_file = among(BARE_NAMES, name)
        || name.starts_with(".env.")
        || name.rsplit_once('.').is_some_and(|(stem, extension)| !stem.is_empty() && among(EXTENSIONS, extension));
    // `/api/users` is a route and `@scope/name` a package.
    let has_folder = word.contains('/') && !word.starts_with(['/', '@']) && word.contains(char::is_alphabetic);
    let is_place = place.chars().all(|c| c.is_ascii_digit() || matches!(c, ':' | '-'));
    (is_plain && is_place && (is_file || (has_folder && stands_alone))).then(|| word.to_owned())
}

/// What a file is about. Ordinary source code has no tag.
pub fn tag(path: &str) -> Option<Tag> {
    let path = path.to_lowercase();
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let in_folder = |list| folders.split('/').any(|folder| among(list, folder));
    let has_extension = |list| name.rsplit_once('.').is_some_and(|(_, extension)| among(list, extension));
    let has_word = |list| name.split(['.', '_', '-']).any(|word| among(list, word));
    let is_java_test = ["test.java", "tests.java", "test.kt", "tests.cs"].iter().any(|ending| name.ends_with(ending));

    let tag = if has_extension("md mdx rst adoc") || among("readme changelog license", name) {
        "docs"
    } else if in_folder("test tests .tests __tests__ e2e spec") || has_word("test tests spec") || is_java_test {
        "test"
    } else if has_extension("tsx jsx vue svelte astro css scss sass less html htm") {
        "frontend"
    } else if has_extension("sql prisma") || in_folder("migrations") {
        "database"
    } else if has_extension("json jsonc yaml yml toml ini cfg conf env xml properties lock gradle tf")
        || name.starts_with('.')
        || name.contains(".config.")
        || among(BARE_NAMES, name)
    {
        "config"
    } else if in_folder("docs doc") {
        "docs"
    } else {
        return None;
    };
    Some(Tag(tag.to_owned()))
}
