//! Who serves Claude Code its models. Each [`Host`] speaks Messages, and has its own variable for the base URL.

use anyhow::{Context, Result, ensure};

use super::settings::Settings;
use crate::agents::known::Direct;

const FOUNDRY_RESOURCE: &str = "ANTHROPIC_FOUNDRY_RESOURCE";
/// The gateway sends each call on to the host of the location that its path names.
const VERTEX: &str = "https://aiplatform.googleapis.com/v1";
const MANTLE_KEY: &str = "AWS_BEARER_TOKEN_BEDROCK";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    Anthropic,
    Foundry,
    Mantle,
    Vertex,
}

impl Host {
    pub fn of(settings: &Settings) -> Self {
        let switches = [
            ("CLAUDE_CODE_USE_FOUNDRY", Self::Foundry),
            ("CLAUDE_CODE_USE_MANTLE", Self::Mantle),
            ("CLAUDE_CODE_USE_VERTEX", Self::Vertex),
        ];
        switches.into_iter().find(|(name, _)| settings.is_on(name)).map_or(Self::Anthropic, |(_, host)| host)
    }

    /// The variable of its base URL, then any that also names an upstream and must be empty beside it.
    pub fn variables(self) -> &'static [&'static str] {
        match self {
            Self::Anthropic => &["ANTHROPIC_BASE_URL"],
            Self::Foundry => &["ANTHROPIC_FOUNDRY_BASE_URL", FOUNDRY_RESOURCE],
            Self::Mantle => &["ANTHROPIC_BEDROCK_MANTLE_BASE_URL"],
            Self::Vertex => &["ANTHROPIC_VERTEX_BASE_URL"],
        }
    }

    /// `None` is the gateway's default.
    pub fn upstream(self, settings: &Settings, chosen: Option<String>) -> Result<Option<String>> {
        let signs = settings.var(MANTLE_KEY).is_none() && !settings.is_on("CLAUDE_CODE_SKIP_MANTLE_AUTH");
        let why = format!("without {MANTLE_KEY}, Claude Code signs each request for Amazon Bedrock's own host");
        ensure!(self != Self::Mantle || !signs, Direct(why));
        let is_label = |text: &String| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let label = |name| {
            let why = Direct(format!("{name} does not say where Claude Code's models are"));
            settings.var(name).filter(is_label).context(why)
        };
        let named = chosen.or_else(|| settings.var(self.variables()[0]));
        Ok(Some(match self {
            _ if named.is_some() => return Ok(named),
            Self::Anthropic => return Ok(None),
            Self::Vertex => VERTEX.into(),
            Self::Foundry => format!("https://{}.services.ai.azure.com/anthropic", label(FOUNDRY_RESOURCE)?),
            Self::Mantle => {
                let region = label("AWS_REGION").or_else(|unset| label("AWS_DEFAULT_REGION").or(Err(unset)))?;
                format!("https://bedrock-mantle.{region}.api.aws/anthropic")
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::Invocation;

    fn upstream(vars: &[(&str, &str)]) -> Option<Option<String>> {
        let env = vars.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let settings = Settings { line: Invocation { env, ..Invocation::default() }, layers: Vec::new() };
        Host::of(&settings).upstream(&settings, None).ok()
    }

    #[test]
    fn a_clouds_host_follows_from_its_resource_or_region() {
        let foundry = |name| upstream(&[("CLAUDE_CODE_USE_FOUNDRY", "1"), (FOUNDRY_RESOURCE, name)]);
        assert_eq!(foundry("ours").unwrap().unwrap(), "https://ours.services.ai.azure.com/anthropic");
        assert!(foundry("example.com/x").is_none());
        let mantle = upstream(&[("CLAUDE_CODE_USE_MANTLE", "1"), (MANTLE_KEY, "k"), ("AWS_REGION", "eu-west-1")]);
        assert_eq!(mantle.unwrap().unwrap(), "https://bedrock-mantle.eu-west-1.api.aws/anthropic");
        assert_eq!(upstream(&[("CLAUDE_CODE_USE_VERTEX", "true")]).unwrap().unwrap(), VERTEX);
        assert_eq!(upstream(&[("CLAUDE_CODE_USE_VERTEX", "0")]), Some(None));
    }
}
