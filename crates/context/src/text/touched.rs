//! Which files a tool call changed or read.

use regex::{Regex, regex};
use serde_json::Value;

/// Words in the name of a tool that changes the file it is given.
const WRITING_TOOLS: [&str; 10] =
    ["edit", "write", "patch", "replace", "create", "insert", "delete", "move", "rename", "save"];
/// Programs that change the files they are given.
const WRITING_PROGRAMS: [&str; 10] = ["tee", "mv", "cp", "rm", "touch", "patch", "truncate", "ln", "rustfmt", "black"];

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
    let patch_header =
        regex!(r#"(?m)\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\n"]+?)(?:\\n|"|\r?$)|^\+\+\+ b/(\S+)"#);
    // A command inside the JavaScript that Codex writes to call its tools.
    let embedded_command = regex!(r#"\bcmd"?: ?("(?:[^"\\]|\\.)*")"#);
    let writes = writes(tool) && input["command"] != "view";
    let mut found = Touched::default();
    visit("", input, &mut |key, text| {
        let key = key.to_lowercase();
        if key.contains("path") || ["file", "files", "filename", "target_file", "destination"].contains(&&*key) {
            if writes { &mut found.edited } else { &mut found.read }.push(text.to_owned());
        } else if ["", "input", "patch", "patchtext", "diff", "command", "cmd", "script", "code"].contains(&&*key) {
            found.edited.extend(groups(patch_header, text));
            if !writes {
                let embedded =
                    groups(embedded_command, text).filter_map(|json| serde_json::from_str::<String>(&json).ok());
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
    let redirect = regex!(r#"(?:^|[^-=<>])>>?\s*(?:"([^"\n]+)"|'([^'\n]+)'|([\w~./$@+-]+))"#);
    let word_or_end = regex!(r#"'([^']*)'|"((?:[^"\\]|\\.)*)"|([;|&\n]+)|([^\s;|&'"]+)"#);
    let path_like = regex!(r"^(?:[\w~.$@+ -]*/[\w.$@+/ -]*[\w]|[\w@+.-]*\.[A-Za-z]\w*|[A-Z]\w*file)$");
    let script_writes = regex!(r#"write_text\(|writeFile(?:Sync)?\(|open\([^)\n]*,\s*['"][wa]"#);
    let commands = without_heredocs(script);
    let mut paths: Vec<String> = groups(redirect, &commands).filter(|path| path_like.is_match(path)).collect();
    let words: Vec<_> = word_or_end.captures_iter(&commands).collect();
    for command in words.split(|word| word.get(3).is_some()) {
        let words: Vec<&str> =
            command.iter().filter_map(|word| Some(word.iter().skip(1).flatten().next()?.as_str())).collect();
        if changes_its_arguments(&words) {
            let is_file = |word: &&&str| path_like.is_match(word) && !word.starts_with("s/");
            paths.extend(words[1..].iter().filter(is_file).map(|word| (*word).to_owned()));
        }
    }
    if script_writes.is_match(script) {
        let quoted_file = regex!(r#"['"]([\w~./@+-]*\w\.[A-Za-z]\w{0,5})['"]"#);
        paths.extend(groups(quoted_file, script));
    }
    paths
}

fn changes_its_arguments(words: &[&str]) -> bool {
    let in_place = regex!(r"^(?:-\w?\w?i(?:\.\w+)?|-w|--in-place|--write|--fix)$");
    // The program may follow `git`, `sudo` or `xargs`.
    let named = words.iter().take(2).any(|word| WRITING_PROGRAMS.contains(word));
    let searches = words.iter().take(2).any(|word| ["grep", "rg", "find", "wc", "curl", "diff", "ls"].contains(word));
    named || (!searches && words.iter().skip(1).any(|word| in_place.is_match(word)))
}

/// The text of a here-document is a file's content, where `>` and `rm` mean nothing.
pub fn without_heredocs(script: &str) -> String {
    let (opening, mut end, mut commands) = (regex!(r#"<<-?\s*['"]?(\w+)"#), None, String::new());
    for line in script.lines() {
        match end {
            Some(word) if line.trim() == word => end = None,
            Some(_) => {}
            None => {
                end = opening.captures(line).and_then(|found| found.get(1)).map(|word| word.as_str());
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
