//! The files, commands and names in use. A summary paraphrases, and these are of use only letter for letter.
//!
//! Each mention counts by who made it, how long ago, and how many others stood beside it. The room goes to the best
//! for their length.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use forge_context::compact::{quoted, touched, without_heredocs};
use forge_context::text::{head, pattern, scripted_command};
use regex::Regex;
use serde_json::Value;

use crate::Reader;
use crate::history::Kind;

/// How much of the latest text is read, and of one text.
const WINDOW_BYTES: usize = 800_000;
const TEXT_CHARS: usize = 60_000;
/// A mention this far back counts half.
const HALF_BYTES: f64 = 100_000.0;
/// A mention is divided by the number of names in its text, and a name's score by its length, to these powers.
const CROWDING: f64 = 0.3;
const LENGTH: f64 = 0.7;
/// What the user or the model wrote counts for more than what a tool gave, and a file for more than a name.
const SPOKEN_WEIGHT: f64 = 3.5;
const FILE_WEIGHT: f64 = 2.0;
const ROOTS: [&str; 2] = ["{A}", "{B}"];
const NAME_BYTES: std::ops::RangeInclusive<usize> = 8..=70;
const COMMAND_BYTES: std::ops::RangeInclusive<usize> = 8..=140;
const LONGEST_BYTES: usize = 200;
/// Of the heading and the labels.
const FRAME_BYTES: usize = 170;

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
enum Sort {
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
fn scan<'a>(text: &'a str, mut each: impl FnMut(Sort, &'a str)) {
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

/// A file's name and that of its folder, which are the same however the path was written.
fn ending(path: &str) -> String {
    let path = path.replace('\\', "/");
    path.rmatch_indices('/').nth(1).map_or(&*path, |(slash, _)| &path[slash + 1..]).to_owned()
}

#[derive(Default)]
struct Mentions {
    score: f64,
    /// As the model last wrote it, or else as it last read it.
    form: String,
    by_model: bool,
    edited: bool,
}

impl Reader<'_> {
    /// The section, in at most `room` bytes and without what the `notes` have.
    pub(super) fn names(&self, notes: &str, room: usize) -> String {
        let mentions = self.mentions();
        let files = || mentions.iter().filter(|((sort, _), _)| *sort == Sort::File).map(|(_, its)| its);
        let mut roots = Vec::new();
        for name in ROOTS {
            let rest = files().filter(|its| its.by_model && shortened(&its.form, &roots) == its.form);
            roots.extend(root(rest.map(|its| &*its.form)).map(|folder| (name, folder)));
        }
        let legend: String =
            roots.iter().map(|(name, folder)| format!("{name} stands for {}\n", quoted(folder))).collect();
        let mut ranked: Vec<_> = (mentions.iter())
            .map(|((sort, _), its)| {
                let (form, worth) = if *sort == Sort::File {
                    (shortened(&its.form, &roots), FILE_WEIGHT)
                } else {
                    (its.form.clone(), 1.0)
                };
                (
                    its.score * worth / (form.len() as f64).powf(LENGTH),
                    if its.edited { Sort::Edited } else { *sort },
                    form,
                )
            })
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.2.cmp(&b.2)));

        let (mut left, mut chosen) = (room.saturating_sub(FRAME_BYTES + legend.len()), BTreeMap::<_, Vec<_>>::new());
        let mut shown = notes.to_owned();
        for (_, sort, form) in ranked {
            let is_spaced = sort == Sort::Command || form.contains(' ');
            if form.len() >= left || (sort != Sort::Edited && shown.contains(&form)) {
                continue;
            }
            let form = quoted(&if is_spaced { format!("`{form}`") } else { form });
            if let Some(rest) = left.checked_sub(form.len() + 1) {
                shown.extend([" ", &form]);
                chosen.entry(sort).or_default().push(form);
                left = rest;
            }
        }
        let mut section = format!("\n## In use lately, the most used first\n{legend}");
        for (sort, forms) in &chosen {
            let label = ["Files edited", "Other files", "Commands run", "Links", "Names"][*sort as usize];
            section += &format!("{label}: {}\n", forms.join(" "));
        }
        if chosen.is_empty() { String::new() } else { section }
    }

    fn mentions(&self) -> HashMap<(Sort, String), Mentions> {
        let (mut all, mut back) = (HashMap::<_, Mentions>::new(), 0);
        let (mut failed, withheld) = (HashSet::new(), self.withheld(true));
        for (number, entry) in self.history.standing().rev().filter(|(_, entry)| !withheld(entry)) {
            if back > WINDOW_BYTES {
                break;
            }
            let (text, call) = (self.text(entry).unwrap_or_default(), entry.call.as_deref());
            failed.extend(
                call.filter(|_| matches!(entry.kind, Kind::Failure | Kind::Refusal)).and_then(|call| call.entry),
            );
            let input = call.filter(|_| entry.kind == Kind::Call).map(|call| (call, self.input(call)));
            let (files, run) = match &input {
                Some((call, input)) if !failed.contains(&number) => {
                    (touched(&call.tool, input), script(input).map(|script| commands(&script)).unwrap_or_default())
                }
                _ => Default::default(),
            };
            // A shell's edits are guesses, so only a tool's own path counts as edited.
            let is_edit = script(input.as_ref().map_or(&Value::Null, |(_, input)| input)).is_none();
            let edited = files.edited.iter().filter(|_| is_edit);
            let own_paths =
                edited.clone().chain(call.filter(|call| call.names_path && input.is_some()).map(|call| &call.subject));
            let mut found: Vec<_> = own_paths
                .filter(|path| path.len() <= LONGEST_BYTES && !path.contains('\n'))
                .map(|path| (Sort::File, &**path))
                .collect();
            found.extend(
                run.iter()
                    .filter(|command| COMMAND_BYTES.contains(&command.len()))
                    .map(|command| (Sort::Command, &**command)),
            );
            scan(head(&text, TEXT_CHARS), |sort, form| found.push((sort, form)));

            let mut here = HashMap::new();
            for (sort, form) in found {
                here.entry((sort, if sort == Sort::File { ending(form) } else { form.to_owned() })).or_insert(form);
            }
            let weight = match entry.kind {
                Kind::Prompt | Kind::Brief | Kind::Call | Kind::Reply => SPOKEN_WEIGHT,
                _ => 1.0,
            } / (1.0 + back as f64 / HALF_BYTES)
                / (here.len() as f64).powf(CROWDING);
            for (key, form) in here {
                let its = all.entry(key).or_default();
                its.score += weight;
                if its.form.is_empty() || (input.is_some() && !its.by_model) {
                    (its.form, its.by_model) = (form.to_owned(), input.is_some());
                }
            }
            for path in edited {
                all.entry((Sort::File, ending(path))).and_modify(|its| (its.edited, its.form) = (true, path.clone()));
            }
            back += entry.bytes.min(TEXT_CHARS);
        }
        all
    }
}

/// The folder that saves the most by being named once.
fn root<'a>(paths: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut below = HashMap::<&str, usize>::new();
    for path in paths.filter(|path| path.starts_with(['/', '~']) || path.get(1..2) == Some(":")) {
        // A file keeps its own folder's name.
        for (slash, _) in path.rmatch_indices(['/', '\\']).skip(1) {
            *below.entry(&path[..slash]).or_default() += 1;
        }
    }
    let saved =
        below.into_iter().map(|(folder, count)| (folder.len().saturating_sub(ROOTS[0].len()) * (count - 1), folder));
    saved.max().filter(|(saved, _)| *saved > FRAME_BYTES / 2).map(|(_, folder)| folder)
}

fn shortened(path: &str, roots: &[(&str, &str)]) -> String {
    let below = |(name, folder): &(&str, &str)| {
        Some(format!(
            "{name}{}",
            path.strip_prefix(folder).filter(|rest| rest.starts_with(['/', '\\']) && rest[1..].contains(['/', '\\']))?
        ))
    };
    roots.iter().find_map(below).unwrap_or_else(|| path.to_owned())
}
