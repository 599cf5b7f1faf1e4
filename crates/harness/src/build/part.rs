//! A section on its way into a prompt.

use std::borrow::Borrow;
use std::sync::Arc;

use forge_models::Tokens;

use crate::cache::{Cache, Text};
use crate::reduce::abridge::abridge;
use crate::{Layer, LeftOut, Omission, Query, Register, Section, Step};

/// What a tag's `form` attribute can add, and a token or two where texts meet.
const FORM_TOKENS: Tokens = Tokens(12);

/// What may be done to a part when there is too little room.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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

#[derive(Clone)]
pub(crate) struct Part<'a> {
    pub cache: &'a Cache,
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

impl Part<'_> {
    /// As the file at this path.
    #[must_use]
    pub fn at(self, path: String) -> Self {
        Self { path: Some(path), tag: Some("file"), ..self }
    }

    /// Abridges a file of over `bytes` around `query`.
    pub fn abridge(&mut self, query: &Query, bytes: usize) {
        if let Some(text) = abridge(&self.source.body, query, bytes) {
            self.scale = self.source.body.len() as f64 / text.len() as f64;
            self.source = self.cache.text(trimmed(&text));
            self.apply(Step::Truncated, Arc::clone(&self.source));
        }
    }

    /// What `make` gives for the source. `recipe` names everything else that this depends on.
    pub fn rewritten(&self, recipe: &str, make: impl FnOnce(&str) -> Option<String>) -> Option<Arc<Text>> {
        let make = || Text::new(make(&self.source.body).map(|text| trimmed(&text)).unwrap_or_default());
        Some(self.cache.derive(&self.source, recipe, make)).filter(|text| !text.body.is_empty())
    }

    /// Takes `text` as the result of `step`, if it is any different.
    pub fn apply(&mut self, step: Step, text: impl Into<Option<Arc<Text>>>) {
        if let Some(text) = text.into().filter(|text| text.hash != self.text.hash) {
            self.text = text;
            self.steps.extend(Some(step).filter(|step| !self.steps.contains(step)));
        }
    }

    /// What goes before and after the text. The tag is one that the text does not hold, so nothing in it can close it.
    fn frame(&self, step: Option<&Step>) -> (String, String) {
        let Some(mut tag) = self.tag.map(str::to_owned) else { return (String::new(), "\n".to_owned()) };
        if self.text.body.contains(&format!("</{tag}")) {
            tag = format!("{tag}-{}", &self.text.hash.to_hex()[..8]);
        }
        let (key, value) = self.path.as_ref().map_or(("name", &self.name), |path| ("path", path));
        let form = step.map(|step| format!(" form=\"{step}\"")).unwrap_or_default();
        (format!("<{tag} {key}={value:?}{form}>\n"), format!("</{tag}>\n\n"))
    }

    /// The most that its frame can cost.
    pub fn overhead(&self) -> Tokens {
        let (open, close) = self.frame(None);
        self.cache.text(open + &close).tokens() + FORM_TOKENS
    }

    pub fn cost(&self) -> Tokens {
        self.text.tokens() + self.overhead()
    }

    pub fn left_out(&self, reason: Omission) -> Option<LeftOut> {
        Some(LeftOut { name: self.name.clone(), path: self.path.clone()?, reason })
    }

    /// Each piece ends a line and is counted apart, as the tokenizer would split them anyway.
    pub fn append_to(self, text: &mut String) -> Section {
        let (start, (open, close)) = (text.len(), self.frame(self.steps.last()));
        text.extend([open.as_str(), &self.text.body, &close]);
        let frame = if open.is_empty() { Tokens::ZERO } else { self.cache.text(open + &close).tokens() };
        let (tokens, source_tokens) = (self.text.tokens() + frame, self.source.tokens().times(self.scale) + frame);
        let (dropped, Self { name, path, layer, steps, .. }) = (self.text.dropped.clone(), self);
        Section { name, path, layer, range: start..text.len(), tokens, source_tokens, steps, dropped }
    }
}

pub(crate) fn cost<'a>(parts: &[impl Borrow<Part<'a>>]) -> Tokens {
    parts.iter().map(|part| part.borrow().cost()).sum()
}
