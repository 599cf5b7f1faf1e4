//! The files, commands and names in use. A summary paraphrases, and these are of use only letter for letter.
//!
//! Each mention counts by who made it, how long ago, and how many others stood beside it. The room goes to the best
//! for their length.

use std::collections::{BTreeMap, HashMap, HashSet};

use forge_context::text::head;
use forge_context::text::{quoted, touched};
use serde_json::Value;

use super::scan::{LONGEST_BYTES, Sort, commands, scan, script};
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
const SPOKEN_WEIGHT: f64 = 2.2;
const FILE_WEIGHT: f64 = 2.0;
const ROOTS: [&str; 2] = ["{A}", "{B}"];
const COMMAND_BYTES: std::ops::RangeInclusive<usize> = 8..=140;
const PATH_BYTES: usize = 28;
/// Of the heading and the labels.
const FRAME_BYTES: usize = 170;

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

impl Mentions {
    /// A file that was only looked at is not worth a long path. Its end is enough to recall it or to find it.
    fn path(&self, roots: &[(&str, &str)]) -> String {
        let path = shortened(&self.form, roots);
        if self.edited || path.len() <= PATH_BYTES { path } else { format!(".../{}", ending(&self.form)) }
    }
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
        let mut ranked = Vec::new();
        for ((sort, _), its) in &mentions {
            let (form, worth) =
                if *sort == Sort::File { (its.path(&roots), FILE_WEIGHT) } else { (its.form.clone(), 1.0) };
            let score = its.score * worth / (form.len() as f64).powf(LENGTH);
            ranked.push((score, if its.edited { Sort::Edited } else { *sort }, form));
        }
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
            let has_failed = matches!(entry.kind, Kind::Failure | Kind::Refusal);
            failed.extend(call.filter(|_| has_failed).and_then(|call| call.entry));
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
            let paths = own_paths.filter(|path| path.len() <= LONGEST_BYTES && !path.contains('\n'));
            let run = run.iter().filter(|command| COMMAND_BYTES.contains(&command.len()));
            let mut found = Vec::from_iter(paths.map(|path| (Sort::File, &**path)));
            found.extend(run.map(|command| (Sort::Command, &**command)));
            scan(head(&text, TEXT_CHARS), |sort, form| found.push((sort, form)));

            let mut here = HashMap::new();
            for (sort, form) in found {
                here.entry((sort, if sort == Sort::File { ending(form) } else { form.to_owned() })).or_insert(form);
            }
            let is_spoken = matches!(entry.kind, Kind::Prompt | Kind::Brief | Kind::Call | Kind::Reply);
            let weight = if is_spoken { SPOKEN_WEIGHT } else { 1.0 } / (1.0 + back as f64 / HALF_BYTES);
            let weight = weight / (here.len() as f64).powf(CROWDING);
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
        let (rest, slashes) = (path.strip_prefix(folder)?, ['/', '\\']);
        rest.strip_prefix(slashes)?.contains(slashes).then(|| format!("{name}{rest}"))
    };
    roots.iter().find_map(below).unwrap_or_else(|| path.to_owned())
}
