//! What a gateway URL stands for.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::upstream::{Provider, Upstream};

/// A project, its upstreams and a mode.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Binding {
    pub root: PathBuf,
    pub anthropic: Option<Upstream>,
    pub openai: Option<Upstream>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gemini: Option<Upstream>,
    pub observe: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub authorities: Vec<PathBuf>,
}

impl Binding {
    pub fn upstream(&self, provider: Provider) -> Upstream {
        let named = match provider {
            Provider::Anthropic => &self.anthropic,
            Provider::OpenAi => &self.openai,
            // One proxy may serve every API, and its key is not for Google.
            Provider::Gemini => match (&self.gemini, &self.anthropic, &self.openai) {
                (None, only, None) | (None, None, only) => only,
                (None, one, other) if one == other => one,
                (own, ..) => own,
            },
        };
        named.clone().unwrap_or_else(|| provider.usual_upstream())
    }
}
