//! Matching the names in a file to keys, and saying which settings were not applied.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::budget::{CEILING, PROJECT_CEILING};
use crate::declare::Key;
use crate::keys::{KEYS, OVERRIDES, Table, is_known, is_ours_alone, is_slip_for, section_of, split, squash};
use crate::settings::PROVIDER_SUFFIX;
use crate::value::{Kind, MAX_NAME_BYTES, dollars, is_model_id};
use crate::yaml::{Content, Node};
use crate::{Layer, PreferencesError, Problem};
use forge_sf::shortened;

const MAX_WARNINGS: usize = 50;
/// No key is deeper, even when misplaced.
const MAX_PATH_NAMES: usize = 6;
/// Far more than every key, with the overrides of a hundred models.
const MAX_SETTINGS: usize = 2000;
/// SF's section for parallel workers has a `budget_ceiling` of its own.
const SF_PARALLEL: &str = "parallel";
/// A figure under a name with one of these is a limit on money, unless the name shows that it counts tokens.
const MONEY_WORDS: [&str; 5] = ["budget", "ceiling", "cost", "spend", "usd"];
const TOKEN_WORDS: [&str; 3] = ["token", "context", "prompt"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Frontmatter,
    Body,
    /// Under a heading that says so, in a file that has frontmatter.
    Example,
}

/// One name and its value.
#[derive(Clone, Copy)]
struct Written<'a> {
    place: Place,
    /// Headings and parents that are not part of the key.
    labels: &'a [&'a str],
    path: &'a [&'a str],
    line: usize,
    node: &'a Node,
}

impl Written<'_> {
    fn name(&self) -> String {
        format!("`{}`", shortened(&self.path.join(".")).escape_debug())
    }

    /// Several words, outside the frontmatter, may be a remark about the key.
    fn is_prose(&self) -> bool {
        self.place != Place::Frontmatter && self.node.text().is_some_and(|text| text.contains(' '))
    }

    fn is_for_parallel_workers(&self) -> bool {
        self.labels.last().into_iter().chain(self.path).any(|name| squash(name).starts_with(SF_PARALLEL))
    }
}

#[derive(Default)]
pub struct Collector {
    file: String,
    settings: BTreeMap<String, (usize, Value)>,
    warnings: Vec<Problem>,
    error: Option<Problem>,
    /// The ceiling has a figure that is no amount, such as `5,00`.
    bad_ceiling: bool,
    /// A misspelt or misplaced ceiling, which applies unless the file has a proper one.
    stray_ceiling: Option<(usize, String, Value)>,
    /// Limits on money that are not ours. They matter when the file sets no ceiling.
    foreign_limits: Vec<Problem>,
}

impl Collector {
    pub fn new(file: &str) -> Self {
        Self { file: file.to_owned(), ..Self::default() }
    }

    pub fn warn(&mut self, line: usize, message: String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(Problem::new(line, message));
        }
    }

    /// Only the first error is reported.
    pub fn fail(&mut self, problem: Problem) {
        self.error.get_or_insert(problem);
    }

    fn has_ceiling(&self) -> bool {
        [CEILING, PROJECT_CEILING].iter().any(|key| self.settings.contains_key(*key))
    }

    pub fn has_spoken_of_the_ceiling(&self) -> bool {
        self.has_ceiling()
            || self.stray_ceiling.is_some()
            || !self.foreign_limits.is_empty()
            || self.warnings.iter().any(|warning| warning.message.contains(CEILING))
    }

    pub fn add_all(&mut self, place: Place, labels: &[&str], map: &Node) {
        for (name, value) in map.entries() {
            self.add(place, labels, name.text().unwrap_or_default(), name.line, value);
        }
    }

    /// Adds a name that stands below `labels`. As many of them as make it a key of ours are part of it.
    pub fn add(&mut self, place: Place, labels: &[&str], name: &str, line: usize, node: &Node) {
        if node.is_unset() || name.len() > MAX_NAME_BYTES {
            return;
        }
        let path: Vec<&str> = labels.iter().map(|label| section_of(label)).chain([name]).collect();
        let starts = || labels.len().saturating_sub(MAX_PATH_NAMES)..=labels.len();
        let start = starts()
            .find(|start| is_known(&path[*start..]))
            .or_else(|| starts().find(|start| is_known(&path[*start..labels.len()])))
            .unwrap_or(labels.len());
        self.visit(Written { place, labels: &labels[..start], path: &path[start..], line, node });
    }

    fn visit(&mut self, written: Written<'_>) {
        let (table, prefix, rest) = split(written.path);
        let squashed = squash(&rest.concat());
        let entries = written.node.entries();
        let is_section = table.first_below(&squashed).is_some();
        match table.key(&squashed) {
            Some(key) if key.path == CEILING && written.is_for_parallel_workers() => self.note_foreign_limit(written),
            Some(key) if entries.is_empty() || !is_section => self.set(written, &prefix, key),
            _ if entries.is_empty() => self.leave_out(written, table, rest),
            _ => {
                if !is_known(written.path) {
                    self.warn_of_near_miss(written, table, rest);
                }
                for (name, node) in entries {
                    let (line, name) = (name.line, name.text().unwrap_or_default());
                    if !node.is_unset() && name.len() <= MAX_NAME_BYTES && written.path.len() < MAX_PATH_NAMES {
                        // YAML's merge key adds no level.
                        let path: Vec<_> = written.path.iter().copied().chain((name != "<<").then_some(name)).collect();
                        self.visit(Written { path: &path, line, node, ..written });
                    }
                }
            }
        }
    }

    fn set(&mut self, written: Written<'_>, prefix: &str, key: &Key) {
        let Written { place, line, node, .. } = written;
        let path = format!("{prefix}{}", key.path);
        if place == Place::Example {
            return self.warn(line, format!("`{path}` stands in an example, so it was not applied"));
        }
        // `planning: [a, b]` is a model and its fallbacks.
        if let (Some(_), Content::List(_), Some(Value::Array(mut models))) =
            (KEYS.key(&squash(&format!("{path}.fallbacks"))), &node.content, Kind::Models.read(node))
            && !models.is_empty()
        {
            self.store(written, path.clone(), models.remove(0));
            return self.store(written, format!("{path}.fallbacks"), models.into());
        }
        if let Some(value) = key.kind.read(node) {
            return self.store(written, path, value);
        }
        // An address may hold a password.
        let shown = node.text().filter(|_| key.kind != Kind::Url).map(|text| format!(", not {:?}", shortened(text)));
        let message = format!("`{path}` must be {}{}", key.kind.expected(), shown.unwrap_or_default());
        let is_a_figure = [CEILING, PROJECT_CEILING].contains(&key.path.as_str())
            && node.text().is_some_and(|text| text.contains(char::is_numeric));
        if written.is_prose() && !is_a_figure {
            self.warn(line, format!("{message}, so this line was not applied"));
        } else {
            self.bad_ceiling |= is_a_figure;
            self.fail(Problem::new(line, message));
        }
    }

    fn store(&mut self, written: Written<'_>, path: String, value: Value) {
        if self.settings.len() >= MAX_SETTINGS && path.starts_with(OVERRIDES) {
            let message = format!("the file is over the limit of {MAX_SETTINGS} settings. Remove some overrides");
            return self.fail(Problem::new(written.line, message));
        }
        let (first_line, first) = self.settings.entry(path.clone()).or_insert((written.line, value.clone()));
        if *first == value {
            return;
        }
        let message = format!("`{path}` was already set to another value on line {first_line}");
        if written.place == Place::Frontmatter {
            self.fail(Problem::new(written.line, format!("{message}. Keep one of them")));
        } else {
            self.warn(written.line, format!("{message}, so this one was not applied"));
        }
    }

    /// Deals with a value whose name is not ours. Most are SF's, and pass quietly.
    fn leave_out(&mut self, written: Written<'_>, table: &Table, rest: &[&str]) {
        let name = squash(written.path.last().unwrap_or(&""));
        let whole = squash(&written.path.concat());
        let amount = written.node.text().filter(|text| text.contains(char::is_numeric)).and_then(dollars);
        let means_ceiling = |name: &str| is_slip_for(&squash(CEILING), name);
        let is_ceiling =
            amount.is_some() && written.place != Place::Example && (means_ceiling(&name) || means_ceiling(&whole));
        let mentions = |words: &[&str]| words.iter().any(|word| whole.contains(word));
        let is_limit = is_ceiling || (mentions(&MONEY_WORDS) && !mentions(&TOKEN_WORDS));

        match amount {
            Some(amount) if is_ceiling && !written.is_for_parallel_workers() => {
                self.stray_ceiling.get_or_insert((written.line, written.name(), amount.dollars().into()));
            }
            Some(_) if is_limit => self.note_foreign_limit(written),
            _ if written.is_prose() || written.is_for_parallel_workers() => {}
            _ => {
                let misplaced = KEYS.key(&name).or_else(|| {
                    let is_id = |text: &str| is_model_id(text) && text.contains(char::is_numeric) && text.contains('-');
                    KEYS.key(&format!("models{whole}")).filter(|_| written.node.text().is_some_and(is_id))
                });
                let hint = match (misplaced, table.first_below(&squash(&rest.concat()))) {
                    (Some(key), _) => format!("Write it as `{}`", key.path),
                    (None, Some(below)) => format!("It takes keys below it, such as `{below}`"),
                    (None, None) => return self.warn_of_near_miss(written, table, rest),
                };
                self.warn(written.line, format!("{} was not applied. {hint}", written.name()));
            }
        }
    }

    fn warn_of_near_miss(&mut self, written: Written<'_>, table: &Table, rest: &[&str]) {
        let Some((name, section)) = rest.split_last().filter(|_| self.warnings.len() < MAX_WARNINGS) else { return };
        let section = squash(&section.concat());
        let hint = match (table.near_miss(&section, &squash(name)), table.first_below(&section)) {
            (Some(known), _) => format!("Did you mean `{known}`?"),
            (None, Some(known)) if written.place == Place::Frontmatter && is_ours_alone(&section) => {
                format!("This section takes keys such as `{known}`")
            }
            _ => return,
        };
        self.warn(written.line, format!("{} is not a setting, so it was not applied. {hint}", written.name()));
    }

    fn note_foreign_limit(&mut self, written: Written<'_>) {
        let message = format!(
            "{} was not applied, so this file sets no ceiling. To limit spend, set `{CEILING}` at the top level",
            written.name()
        );
        if self.foreign_limits.len() < MAX_WARNINGS {
            self.foreign_limits.push(Problem::new(written.line, message));
        }
    }

    pub fn finish(mut self) -> Result<Layer, PreferencesError> {
        if let Some((line, name, amount)) = self.stray_ceiling.take() {
            let (first_line, _) = *self.settings.entry(CEILING.to_owned()).or_insert((line, amount));
            let fate =
                if first_line == line { "was taken to mean" } else { "was not applied, since the file also has" };
            self.warnings
                .push(Problem::new(line, format!("{name} {fate} `{CEILING}`. Write that once, at the top level")));
        }
        let has_ceiling = self.bad_ceiling || self.has_ceiling();
        if !has_ceiling {
            self.warnings.append(&mut self.foreign_limits);
        }
        self.warnings.sort_by_key(|warning| warning.line);

        let mut settings: BTreeMap<_, _> = self.settings.into_iter().map(|(path, (_, value))| (path, value)).collect();
        prefix_providers(&mut settings);
        let warnings = self.warnings.iter().map(|warning| format!("{}, {warning}", self.file)).collect();
        let layer = Layer { file: self.file, settings, warnings };
        match self.error {
            Some(problem) => Err(PreferencesError::Invalid { problem, readable: Box::new(layer), has_ceiling }),
            None => Ok(layer),
        }
    }
}

/// Turns `{model: b, provider: a}` into `a/b`.
fn prefix_providers(settings: &mut BTreeMap<String, Value>) {
    let providers: Vec<_> = settings.extract_if(.., |path, _| path.ends_with(PROVIDER_SUFFIX)).collect();
    for (path, provider) in providers {
        if let (Some(Value::String(model)), Some(provider)) =
            (settings.get_mut(path.trim_end_matches(PROVIDER_SUFFIX)), provider.as_str())
            && !model.starts_with(&format!("{provider}/"))
        {
            *model = format!("{provider}/{model}");
        }
    }
}
