//! A section on its way into a prompt.

use std::sync::Arc;

use forge_models::Tokens;

use crate::Query;
use crate::cache::{Cache, Text};
use crate::read::register::Register;
use crate::reduce::abridge::abridge;
use crate::{Layer, LeftOut, Omission, Step};

/// What a tag's `form` attribute can add, and a token or two where texts meet.
const FORM_TOKENS: Tokens = Tokens(12);

/// What may be done to a part when there is too little room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Never changed.
    Fixed,
    /// The unit's own plan, or a template: never compressed, and cut last.
    Plan,
    /// What the unit is chiefly about: cut last.
    Lead,
    Document,
    /// Research, which smart selection narrows.
    Background,
    /// A file about the whole project, which smart selection narrows further.
    Reference,
    Register(Register),
    Summary,
}

impl Role {
    /// Whether smart selection keeps only what bears on the unit.
    pub fn is_narrowed(self) -> bool {
        matches!(self, Self::Reference | Self::Background | Self::Register(_))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub name: String,
    /// From the project's root.
    pub path: Option<String>,
    /// The element that holds it. Instructions have none.
    pub tag: Option<&'static str>,
    pub layer: Layer,
    pub role: Role,
    /// As it was read, abridged if it is huge.
    pub source: Arc<Text>,
    /// The file's size over that of `source`.
    pub scale: f64,
    pub text: Arc<Text>,
    pub steps: Vec<Step>,
}

/// The form in which every text but a task's own plan is counted and joined.
pub(crate) fn trimmed(text: &str) -> String {
    format!("{}\n", text.trim_start_matches('\n').trim_end())
}

impl Part {
    pub fn new(name: &str, layer: Layer, role: Role, text: Arc<Text>) -> Self {
        Self {
            name: name.to_owned(),
            path: None,
            tag: None,
            layer,
            role,
            source: Arc::clone(&text),
            scale: 1.0,
            text,
            steps: Vec::new(),
        }
    }

    /// A file's text, abridged around `query` if it has over `bytes`.
    #[must_use]
    pub fn holding(self, text: String, query: &Query, bytes: usize, cache: &Cache) -> Self {
        let whole = text.len();
        let text = cache.text(trimmed(&abridge(text, query, bytes)));
        if whole <= bytes {
            return Self { source: Arc::clone(&text), text, ..self };
        }
        let scale = whole as f64 / text.body.len() as f64;
        Self { source: Arc::clone(&text), text, scale, steps: vec![Step::Truncated], ..self }
    }

    #[must_use]
    pub fn at(self, path: String) -> Self {
        Self { path: Some(path), tag: self.tag.or(Some("file")), ..self }
    }

    #[must_use]
    pub fn tagged(self, tag: &'static str) -> Self {
        Self { tag: Some(tag), ..self }
    }

    pub fn is_blank(&self) -> bool {
        self.text.body.trim().is_empty()
    }

    /// Takes `text` as the result of `step`, if it is any different.
    pub fn apply(&mut self, step: Step, text: Arc<Text>) {
        if text.hash != self.text.hash {
            self.text = text;
            self.steps.extend(Some(step).filter(|step| !self.steps.contains(step)));
        }
    }

    /// What goes before and after the text. The tag is one that the text does not hold, so nothing in it can close it.
    pub fn frame(&self, steps: &[Step]) -> (String, String) {
        let Some(tag) = self.tag else { return (String::new(), "\n".to_owned()) };
        let tag = if self.text.body.contains(&format!("</{tag}")) {
            format!("{tag}-{}", &self.text.hash.to_hex()[..8])
        } else {
            tag.to_owned()
        };
        let label = match &self.path {
            Some(path) => format!("path={path:?}"),
            None => format!("name={:?}", self.name),
        };
        let form = steps.last().map(|step| format!(" form=\"{}\"", step.as_str())).unwrap_or_default();
        (format!("<{tag} {label}{form}>\n"), format!("</{tag}>\n\n"))
    }

    /// The most that its frame can cost.
    pub fn overhead(&self, cache: &Cache) -> Tokens {
        let (open, close) = self.frame(&[]);
        cache.text(open + &close).tokens() + FORM_TOKENS
    }

    pub fn cost(&self, cache: &Cache) -> Tokens {
        self.text.tokens() + self.overhead(cache)
    }

    pub fn left_out(&self, reason: Omission) -> Option<LeftOut> {
        Some(LeftOut { name: self.name.clone(), path: self.path.clone()?, reason })
    }
}
