//! Finding the commands in a script, and the links, paths, hashes and code names in any text.

use std::sync::LazyLock;

use forge_context::text::without_heredocs;
use forge_context::text::{pattern, scripted_command};
use regex::Regex;
use serde_json::Value;

const NAME_BYTES: std::ops::RangeInclusive<usize> = 8..=70;
pub(super) const LONGEST_BYTES: usize = 200;

/// A model needs no reminder of these.
static EVERYDAY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\A(?:cat|cd|echo|find|for|git|grep|head|ls|rg|sed|tail|wc|done|if|elif|fi|while|until|case|printf|sort|awk|cut|tr",
        r"|sleep|mkdir|rm|cp|mv|which|nl|uniq|xargs|test|tee|set|read|(?:Get|Select|Set|Write|Where|Out|Format)-\w+)(?:\s|\z)",
    ))
});
/// A command up to an operator or a redirection that is not in quotes.
static COMMAND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:'[^']*'|"(?:[^"\\]|\\.)*"|\d?>>?&?\s*[^\s;|&]+|[^;|&\n])+"#));
static RUNS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"\A\s*(?:(?:do|then|else) +)?((?:\w+=[^\s(]* +)*[\w./-]+ [^\n]*?)\s*(?:\s\d?>.*|<<.*)?\z"#)
});

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Sort {
    Edited,
    File,
    Command,
    Link,
    Name,
}

/// The shell script that a call runs.
pub(super) fn script(input: &Value) -> Option<String> {
    let embedded = || {
        serde_json::from_str(&format!("\"{}\"", scripted_command(input["input"].as_str().or(input.as_str())?)?)).ok()
    };
    let given = ["command", "cmd"]
        .iter()
        .find_map(|key| input[key].as_str().or_else(|| input[key].as_array()?.last()?.as_str()));
    given.map(str::to_owned).or_else(embedded)
}

/// Those of a script that are particular to this work.
pub(super) fn commands(script: &str) -> Vec<String> {
    let script = without_heredocs(script).replace("\\\n", " ");
    let run = COMMAND.find_iter(&script).filter_map(|found| Some(RUNS.captures(found.as_str())?.get(1)?.as_str()));
    run.filter(|command| !EVERYDAY.is_match(command) && !command.ends_with(" -")).map(str::to_owned).collect()
}

/// Hands over each link, path, hash and code name in a text.
pub(super) fn scan<'a>(text: &'a str, mut each: impl FnMut(Sort, &'a str)) {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    for token in text.split(|c: char| !in_word(c) && !matches!(c, '.' | '/' | '\\' | ':' | '@' | '~' | '+' | '-' | '$'))
    {
        let token = token.trim_end_matches(|c| !in_word(c));
        if !(7..=LONGEST_BYTES).contains(&token.len()) {
            continue;
        }
        if token.starts_with("https://") || token.starts_with("http://") {
            each(Sort::Link, token);
            continue;
        }
        // A line's number may follow a path, and a drive's letter begin it.
        let path = token[2..].find(':').map_or(token, |colon| &token[..colon + 2]).trim_start_matches(['+', '-', ':']);
        let file = path.rsplit_once(['/', '\\']).and_then(|(_, file)| file.rsplit_once('.'));
        let is_path =
            file.is_some_and(|(_, kind)| kind.len() <= 5 && kind.bytes().all(|byte| byte.is_ascii_lowercase()));
        if is_path && !path.starts_with("$/") {
            each(Sort::File, path.trim_start_matches("./"));
            continue;
        }
        // An escape is no part of the name after it.
        let words = token.split("\\n").flat_map(|part| part.split("\\t")).flat_map(|part| part.split(|c| !in_word(c)));
        for word in words.filter(|word| word.len() >= 7) {
            let (bytes, digits) = (word.as_bytes(), word.bytes().filter(u8::is_ascii_digit).count());
            let is_hash =
                word.len() <= 40 && (1..word.len()).contains(&digits) && bytes.iter().all(u8::is_ascii_hexdigit);
            let joins = |pair: &[u8]| {
                pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()
                    || pair[0].is_ascii_alphabetic() && pair[1] == b'_'
            };
            // Many digits in a name make it a key or an id.
            if is_hash || NAME_BYTES.contains(&word.len()) && digits <= 3 && bytes.windows(2).any(joins) {
                each(Sort::Name, word);
            }
        }
    }
}
