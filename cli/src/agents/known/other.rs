//! Any other command gets the variables that the providers' SDKs read.

use anyhow::Result;

use super::{Agent, Invocation, Link, Upstreams, gemini};
use crate::agents::link::with_version;

const ANTHROPIC: &str = "ANTHROPIC_BASE_URL";
const OPENAI: &str = "OPENAI_BASE_URL";
/// The older name, which LiteLLM and LangChain read.
const OPENAI_OLD: &str = "OPENAI_API_BASE";

pub struct Other;

impl Agent for Other {
    fn upstreams(&self, line: &Invocation, chosen: &Upstreams) -> Result<Upstreams> {
        let openai = match (&chosen.openai, line.var(OPENAI), line.var(OPENAI_OLD)) {
            (None, Some(new), Some(old)) if new.trim_end_matches('/') != old.trim_end_matches('/') => {
                anyhow::bail!("{OPENAI} and {OPENAI_OLD} differ; unset one, or choose with --openai URL")
            }
            (chosen, new, old) => chosen.as_deref().map(with_version).or(new.or(old).map(Into::into)),
        };
        let anthropic = chosen.anthropic.as_deref().or(line.var(ANTHROPIC));
        let gemini = chosen.gemini.as_deref().or(line.var(gemini::BASE_URL)).map(Into::into);
        Ok(Upstreams { anthropic: anthropic.map(Into::into), openai, gemini })
    }

    fn wire(&self, line: &mut Invocation, link: &Link<'_>) -> Result<()> {
        line.set_var(ANTHROPIC, &link.gateway.url);
        line.set_var(OPENAI, link.openai_base());
        line.set_var(OPENAI_OLD, link.openai_base());
        // Unasked, it would change the login of a Gemini CLI that the command starts.
        if link.asked.gemini.is_some() {
            line.set_var(gemini::BASE_URL, &link.gateway.url);
        }
        Ok(())
    }
}
