//! Which files a tool call changed or read.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::pattern;

/// Words in the name of a tool that changes the file it is given.
const WRITING_TOOLS: [&str; 10] =
    ["edit", "write", "patch", "replace", "create", "insert", "delete", "move", "rename", "save"];
/// Programs that change the files they are given.
const WRITING_PROGRAMS: [&str; 10] = ["tee", "mv", "cp", "rm", "touch", "patch", "truncate", "ln", "rustfmt", "black"];

static PATCH_HEADER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?m)\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\n"]+?)(?:\\n|"|\r?$)|^\+\+\+ b/(\S+)"#)
});
/// A command inside the JavaScript that Codex writes to call its tools.
static EMBEDDED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\bcmd"?: ?("(?:[^"\\]|\\.)*")"#));
static REDIRECT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:^|[^-=<>])>>?\s*(?:"([^"\n]+)"|'([^'\n]+)'|([\w~./$@+-]+))"#));
static HEREDOC: LazyLock<Regex> = LazyLock::new(|| pattern(r#"<<-?\s*['"]?(\w+)"#));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"'([^']*)'|"((?:[^"\\]|\\.)*)"|([;|&\n]+)|([^\s;|&'"]+)"#));
static IN_PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:-\w?\w?i(?:\.\w+)?|-w|--in-place|--write|--fix)$"));
static PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:[\w~.$@+ -]*/[\w.$@+/ -]*[\w]|[\w@+.-]*\.[A-Za-z]\w*|[A-Z]\w*file)$"));
static SCRIPT_WRITES: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"write_text\(|writeFile(?:Sync)?\(|open\([^)\n]*,\s*['"][wa]"#));
static QUOTED_FILE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"['"]([\w~./@+-]*\w\.[A-Za-z]\w{0,5})['"]"#));

#[derive(Debug, Default, PartialEq)]
pub struct Touched {
    pub edited: Vec<String>,
    pub read: Vec<String>,
}

/// Whether a tool changes the file that it is given.
pub fn writes(tool: &str) -> bool {
    let tool = tool.to_lowercase();
    WRITING_TOOLS.iter().any(|word| tool.contains(word))
}

/// Errs towards "edited": a path too many costs a few tokens, and one too few hides a change.
pub fn touched(tool: &str, input: &Value) -> Touched {
    let writes = writes(tool) && input["command"] != "view";
    let mut found = Touched::default();
    visit("", input, &mut |key, text| {
        let key = key.to_lowercase();
        if key.contains("path") || ["file", "files", "filename", "target_file", "destination"].contains(&&*key) {
            if writes { &mut found.edited } else { &mut found.read }.push(text.to_owned());
        } else if ["", "input", "patch", "patchtext", "diff", "command", "cmd", "script", "code"].contains(&&*key) {
            found.edited.extend(groups(&PATCH_HEADER, text));
            if !writes {
                let embedded = groups(&EMBEDDED, text).filter_map(|json| serde_json::from_str::<String>(&json).ok());
                found.edited.extend(embedded.chain([text.to_owned()]).flat_map(|script| written_by_shell(&script)));
            }
        }
    });
    found.edited.retain(|path| !path.is_empty() && !path.starts_with("/dev/"));
    found
}

fn visit(key: &str, value: &Value, each: &mut impl FnMut(&str, &str)) {
    match value {
        Value::String(text) => each(key, text),
        Value::Array(items) => items.iter().for_each(|item| visit(key, item, each)),
        Value::Object(fields) => fields.iter().for_each(|(key, field)| visit(key, field, each)),
        _ => {}
    }
}

/// The first group that took part in each match.
fn groups<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = String> + 'a {
    pattern.captures_iter(text).filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str().trim().into()))
}

fn written_by_shell(script: &str) -> Vec<String> {
    let commands = without_heredocs(script);
    let mut paths: Vec<String> = groups(&REDIRECT, &commands).filter(|path| PATH.is_match(path)).collect();
    let words: Vec<_> = WORD.captures_iter(&commands).collect();
    for command in words.split(|word| word.get(3).is_some()) {
        let words: Vec<&str> =
            command.iter().filter_map(|word| Some(word.iter().skip(1).flatten().next()?.as_str())).collect();
        if changes_its_arguments(&words) {
            let is_file = |word: &&&str| PATH.is_match(word) && !word.starts_with("s/");
            paths.extend(words[1..].iter().filter(is_file).map(|word| (*word).to_owned()));
        }
    }
    if SCRIPT_WRITES.is_match(script) {
        paths.extend(groups(&QUOTED_FILE, script));
    }
    paths
}

fn changes_its_arguments(words: &[&str]) -> bool {
    // The program may follow `git`, `sudo` or `xargs`.
    let named = words.iter().take(2).any(|word| WRITING_PROGRAMS.contains(word));
    let searches = words.iter().take(2).any(|word| ["grep", "rg", "find", "wc", "curl", "diff", "ls"].contains(word));
    named || (!searches && words.iter().skip(1).any(|word| IN_PLACE.is_match(word)))
}

/// The text of a here-document is a file's content, where `>` and `rm` mean nothing.
pub fn without_heredocs(script: &str) -> String {
    let mut end: Option<&str> = None;
    let mut commands = String::new();
    for line in script.lines() {
        match end {
            Some(word) if line.trim() == word => end = None,
            Some(_) => {}
            None => {
                end = HEREDOC.captures(line).and_then(|found| found.get(1)).map(|word| word.as_str());
                commands.extend([line, "\n"]);
            }
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn by_shell(command: &str) -> Vec<String> {
        touched("Bash", &json!({"command": command})).edited
    }

    #[test]
    fn a_path_is_edited_or_read_according_to_the_tool() {
        assert_eq!(touched("MultiEdit", &json!({"file_path": "my notes.md"})).edited, ["my notes.md"]);
        assert_eq!(touched("read", &json!({"path": "a.rs"})), Touched { edited: vec![], read: vec!["a.rs".into()] });
        assert_eq!(touched("str_replace_editor", &json!({"command": "view", "path": "a.rs"})).read, ["a.rs"]);
    }

    #[test]
    fn a_patch_names_each_of_its_files() {
        let patch = "*** Begin Patch\n*** Update File: a.go\n*** Move to: b/c d.go\n+x > y.z\n*** Add File: e\n";
        assert_eq!(touched("apply_patch", &json!({"input": patch})).edited, ["a.go", "b/c d.go", "e"]);
        assert_eq!(touched("apply_patch", &json!(patch)).edited, ["a.go", "b/c d.go", "e"]);
    }

    #[test]
    fn shell_edits_are_found() {
        assert_eq!(by_shell("sed -i 's/a; b/c/' src/a.py && cat src/b.py"), ["src/a.py"]);
        assert_eq!(
            by_shell("cat <<'EOF' > out.py\nif a > b.c: rm x.y\nEOF\ngit mv a.md b.md"),
            ["out.py", "a.md", "b.md"]
        );
        assert_eq!(by_shell("python - <<EOF\np = 'lib/x.py'\nopen(p, 'w').write(s)\nEOF"), ["lib/x.py"]);
    }

    #[test]
    fn edits_inside_a_script_of_tool_calls_are_found() {
        let script = r#"await tools.exec_command({cmd:"echo x > a.txt"}); tools.apply_patch("*** Add File: b.rs\n+x")"#;
        let edited = touched("exec", &json!(script)).edited;
        assert!(edited.contains(&"a.txt".into()) && edited.contains(&"b.rs".into()), "{edited:?}");
    }

    #[test]
    fn commands_that_only_look_edit_nothing() {
        assert!(by_shell("grep -i todo src/a.rs 2>/dev/null | head; go test ./... 2>&1").is_empty());
    }
}
