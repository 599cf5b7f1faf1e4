//! Who serves Claude Code its models. Each [`Host`] speaks Messages, and has its own variable for the base URL.

use super::Invocation;
use super::claude_settings::Settings;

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
    pub fn of(line: &Invocation, settings: &Settings) -> Self {
        let switches = [
            ("CLAUDE_CODE_USE_FOUNDRY", Self::Foundry),
            ("CLAUDE_CODE_USE_MANTLE", Self::Mantle),
            ("CLAUDE_CODE_USE_VERTEX", Self::Vertex),
        ];
        switches.into_iter().find(|(name, _)| settings.is_on(line, name)).map_or(Self::Anthropic, |(_, host)| host)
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

    /// `None` is the gateway's default. The error says why the calls cannot go through the gateway.
    pub fn upstream(
        self,
        line: &Invocation,
        settings: &Settings,
        chosen: Option<String>,
    ) -> Result<Option<String>, String> {
        let var = |name| settings.var(line, name);
        let label = |name| var(name).filter(|label| label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
        if self == Self::Mantle && var(MANTLE_KEY).is_none() && !settings.is_on(line, "CLAUDE_CODE_SKIP_MANTLE_AUTH") {
            return Err(format!("without {MANTLE_KEY}, Claude Code signs each request for Amazon Bedrock's own host"));
        }
        let named = chosen.or_else(|| var(self.variables()[0]));
        let (usual, needed) = match self {
            _ if named.is_some() => return Ok(named),
            Self::Anthropic => return Ok(None),
            Self::Vertex => return Ok(Some(VERTEX.into())),
            Self::Foundry => (
                label(FOUNDRY_RESOURCE).map(|name| format!("https://{name}.services.ai.azure.com/anthropic")),
                FOUNDRY_RESOURCE,
            ),
            Self::Mantle => {
                let region = label("AWS_REGION").or_else(|| label("AWS_DEFAULT_REGION"));
                (region.map(|region| format!("https://bedrock-mantle.{region}.api.aws/anthropic")), "AWS_REGION")
            }
        };
        usual.map(Some).ok_or_else(|| format!("{needed} does not say where Claude Code's models are"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upstream(vars: &[(&str, &str)]) -> Result<Option<String>, String> {
        let env = vars.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let line = Invocation { program: "claude".into(), args: Vec::new(), env, dir: "/".into() };
        let settings = Settings { layers: Vec::new() };
        Host::of(&line, &settings).upstream(&line, &settings, None)
    }

    #[test]
    fn a_clouds_host_follows_from_its_resource_or_region() {
        let foundry = |name| upstream(&[("CLAUDE_CODE_USE_FOUNDRY", "1"), (FOUNDRY_RESOURCE, name)]);
        assert_eq!(foundry("ours").unwrap().unwrap(), "https://ours.services.ai.azure.com/anthropic");
        assert!(foundry("example.com/x").is_err());
        let mantle = upstream(&[("CLAUDE_CODE_USE_MANTLE", "1"), (MANTLE_KEY, "k"), ("AWS_REGION", "eu-west-1")]);
        assert_eq!(mantle.unwrap().unwrap(), "https://bedrock-mantle.eu-west-1.api.aws/anthropic");
        assert_eq!(upstream(&[("CLAUDE_CODE_USE_VERTEX", "true")]).unwrap().unwrap(), VERTEX);
        assert_eq!(upstream(&[("CLAUDE_CODE_USE_VERTEX", "0")]), Ok(None));
    }
}
