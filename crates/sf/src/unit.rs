//! Units of work, the phases they belong to, and where their artifacts live.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_NAME_CHARS: usize = 200;
const MAX_TAG_CHARS: usize = 40;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum UnitError {
    #[error("{0:?} is not a unit type. Use letters, digits and dashes, as in execute-task or hook/lint")]
    Type(String),
    #[error("{0:?} is not a unit id. Name a milestone, slice or task, as in M001, M001/S01 or M001/S01/T01")]
    Id(String),
    #[error("{0:?} is not a tag. Use one word of up to {MAX_TAG_CHARS} letters, digits and dashes, as in docs")]
    Tag(String),
}

/// Gives a validated string its conversions.
macro_rules! validated_name {
    ($name:ident) => {
        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
        impl TryFrom<String> for $name {
            type Error = UnitError;
            fn try_from(text: String) -> Result<Self, UnitError> {
                text.parse()
            }
        }
    };
}

/// A kind of work, such as `execute-task`, in lower case. Unknown types are valid.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct UnitType(String);
validated_name!(UnitType);

impl FromStr for UnitType {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let name = text.trim().to_lowercase();
        let valid = is_path_of_names(&name, "-_. ") && !name.split('/').next().unwrap_or_default().contains(' ');
        if valid { Ok(Self(name)) } else { Err(UnitError::Type(shortened(text))) }
    }
}

impl UnitType {
    pub fn is_task(&self) -> bool {
        self.0 == "execute-task"
    }

    /// The phase whose model the type uses. An unknown type has none.
    pub fn phase(&self) -> Option<Phase> {
        let name = self.as_str();
        let starts = |prefix| name.starts_with(prefix);
        Some(match name {
            "execute-task" => Phase::Execution,
            "replan-slice" => Phase::Planning,
            "run-uat" => Phase::Completion,
            "reassess-roadmap" => Phase::Validation,
            _ if starts("research-") => Phase::Research,
            _ if starts("plan-") => Phase::Planning,
            _ if starts("complete-") || starts("hook/") => Phase::Completion,
            _ if starts("validate-") => Phase::Validation,
            _ if starts("discuss-") => Phase::Discuss,
            _ if starts("subagent") => Phase::Subagent,
            _ => return None,
        })
    }
}

/// A milestone, slice or task, such as `M001/S01/T01`. Safe to use in a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct UnitId(String);
validated_name!(UnitId);

impl FromStr for UnitId {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let id = text.trim().trim_end_matches('/');
        if !is_path_of_names(id, "-_.+,") {
            return Err(UnitError::Id(shortened(text)));
        }
        // `m001/s01` and `M001/S01` are one unit.
        let capitalised = |part: &str| match part.as_bytes() {
            [letter @ (b'm' | b's' | b't'), b'0'..=b'9', ..] => {
                format!("{}{}", letter.to_ascii_uppercase() as char, &part[1..])
            }
            _ => part.to_owned(),
        };
        Ok(Self(id.split('/').map(capitalised).collect::<Vec<_>>().join("/")))
    }
}

impl UnitId {
    pub fn milestone(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    pub fn slice(&self) -> Option<&str> {
        self.0.split('/').nth(1)
    }

    pub fn task(&self) -> Option<&str> {
        self.0.split('/').nth(2)
    }

    /// The milestone that this id is, or is part of.
    pub fn milestone_id(&self) -> Self {
        Self(self.milestone().to_owned())
    }

    /// The slice that this id is, or is part of.
    pub fn slice_id(&self) -> Option<Self> {
        Some(Self(format!("{}/{}", self.milestone(), self.slice()?)))
    }

    /// A slice of this milestone, or a task of this slice.
    pub fn child(&self, name: &str) -> Result<Self, UnitError> {
        format!("{self}/{name}").parse()
    }

    /// The folder of this unit's own artifacts in the `milestones/` layout. A slice's tasks share one.
    pub fn folder(&self) -> String {
        let milestone = self.milestone();
        match (self.slice(), self.task()) {
            (None, _) => format!("milestones/{milestone}"),
            (Some(slice), None) => format!("milestones/{milestone}/slices/{slice}"),
            (Some(slice), Some(_)) => format!("milestones/{milestone}/slices/{slice}/tasks"),
        }
    }

    /// One of this unit's artifacts in that layout. [`Milestone::artifact`](crate::Milestone::artifact) knows both.
    pub fn artifact(&self, kind: &str) -> String {
        let name = self.task().or(self.slice()).unwrap_or(self.milestone());
        format!("{}/{name}-{kind}.md", self.folder())
    }
}

/// What a unit is about, such as `docs` or `frontend`, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Tag(pub(crate) String);
validated_name!(Tag);

impl FromStr for Tag {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let tag = text.trim().to_lowercase();
        let valid = tag.chars().count() <= MAX_TAG_CHARS && is_path_of_names(&tag, "-_.+#");
        if valid { Ok(Self(tag)) } else { Err(UnitError::Tag(shortened(text))) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Unit {
    #[serde(rename = "type")]
    pub kind: UnitType,
    #[serde(default)]
    pub id: Option<UnitId>,
}

impl Unit {
    /// An empty id is no id.
    pub fn parse(kind: &str, id: Option<&str>) -> Result<Self, UnitError> {
        Ok(Self { kind: kind.parse()?, id: id.filter(|id| !id.is_empty()).map(str::parse).transpose()? })
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.id {
            Some(id) => write!(f, "{} {id}", self.kind),
            None => self.kind.fmt(f),
        }
    }
}

forge_models::choice! {
    /// A group of unit types that share a model: a key under `models` in the preferences.
    Phase {
        Research = "research", Planning = "planning", Execution = "execution",
        /// Light tasks. No unit type belongs to it.
        ExecutionSimple = "execution_simple",
        Completion = "completion", Subagent = "subagent", Discuss = "discuss", Validation = "validation",
    }
}

impl Phase {
    /// The phase whose model applies when this one has none.
    pub fn fallback(self) -> Option<Self> {
        matches!(self, Self::Research | Self::Validation | Self::Discuss).then_some(Self::Planning)
    }
}

/// Whether `text` is names joined by `/`, each starting with a letter or digit.
fn is_path_of_names(text: &str, punctuation: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || punctuation.contains(c))
    };
    text.len() <= MAX_NAME_CHARS && !text.contains("..") && text.split('/').all(is_name)
}

/// As much of a refused value as a message needs.
pub fn shortened(text: &str) -> String {
    const SHOWN_CHARS: usize = 60;
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
