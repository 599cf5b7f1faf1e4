//! What a task's plan says about its size and subject.

pub mod entries;
mod paths;
mod scan;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use self::scan::Scan;
use crate::markdown::{opens_frontmatter, split_frontmatter};
use crate::{FileError, Milestone, SfDir, Tag, Unit};

/// Parsing dense Markdown takes up to 60 times its size in memory, and a real plan shows its tier long before this.
const MEASURED_BYTES: usize = 1 << 20;
/// Words that mark work as more than routine, matched at the start of a word.
const SIGNAL_WORDS: &str = "research|investigate|refactor|migrate|migration|integrate|complex|architecture|architect|\
    redesign|security|performance|concurrency|concurrent|parallel|distributed|backwards?[\\s-]+compat|compatibility";
/// Chinese has no spaces, so these match anywhere.
const CHINESE_SIGNAL_WORDS: &str = "研究|调研|调查|重构|迁移|集成|复杂|架构|重新设计|安全|性能|并发|并行|分布式|兼容";

/// The measures of one plan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskPlan {
    /// Why the text is no plan at all. The measures are then zero.
    pub defect: Option<Defect>,
    pub steps: usize,
    pub files: BTreeSet<String>,
    pub description_chars: usize,
    pub code_blocks: usize,
    /// In lower case.
    pub signal_words: BTreeSet<String>,
    pub tags: BTreeSet<Tag>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Defect {
    #[error("is empty")]
    Empty,
    #[error("is not text")]
    NotText,
    #[error("has frontmatter that is never closed")]
    OpenFrontmatter,
    #[error("has no title or sections")]
    NoStructure,
}

impl TaskPlan {
    /// The plan of an `execute-task` unit: its file, else its entry in a `<tasks>` block. `None` for other units, and
    /// when there is neither.
    pub fn load(sf: &SfDir, unit: &Unit) -> Result<Option<Self>, FileError> {
        let id = unit.id.as_ref().filter(|_| unit.kind.is_task());
        let Some((id, slice, task)) = id.and_then(|id| Some((id, id.slice_id()?, id.task()?))) else { return Ok(None) };
        let milestone = Milestone::of(sf, id)?;
        if let Some(text) = milestone.read(id, "PLAN")? {
            return Ok(Some(Self::parse(&text)));
        }
        let plan = milestone.read(&slice, "PLAN")?.unwrap_or_default();
        let entry = entries::entries(&plan).find(|entry| entry.id.eq_ignore_ascii_case(task));
        Ok(entry.map(|entry| Self::parse(&entry.as_plan())))
    }

    /// Measures `text`, which has LF line ends.
    pub fn parse(text: &str) -> Self {
        let text = text.replace('\u{a0}', " ");
        let (frontmatter, body) = split_frontmatter(&text);
        let defective = |defect| Self { defect: Some(defect), ..Self::default() };
        if body.contains('\0') {
            return defective(Defect::NotText);
        }
        if frontmatter.is_none() && opens_frontmatter(body) {
            return defective(Defect::OpenFrontmatter);
        }
        let scan = Scan::of(&body[..body.floor_char_boundary(MEASURED_BYTES)]);
        if !scan.has_content {
            return defective(Defect::Empty);
        }
        if scan.outline.sections.is_empty() {
            return defective(Defect::NoStructure);
        }
        let files = scan.files();
        let description = scan.description().lines().map(|line| line.trim_end().chars().count() + 1);
        Self {
            defect: None,
            steps: scan.steps(),
            description_chars: description.sum::<usize>().saturating_sub(1),
            code_blocks: scan.code_blocks,
            signal_words: signal_words(body),
            tags: files.iter().filter_map(|path| paths::tag(path)).collect(),
            files,
        }
    }
}

fn signal_words(body: &str) -> BTreeSet<String> {
    static SIGNALS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?i-u:{SIGNAL_WORDS})|{CHINESE_SIGNAL_WORDS}")).unwrap());
    let starts_a_word = |found: &regex::Match<'_>| {
        !found.as_str().is_ascii() || !body[..found.start()].ends_with(|before: char| before.is_ascii_alphanumeric())
    };
    let plain =
        |found: regex::Match<'_>| found.as_str().to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    SIGNALS.find_iter(body).filter(starts_a_word).map(plain).collect()
}
