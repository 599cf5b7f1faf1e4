//! The crate through its public interface.

mod files;
mod layers;
mod properties;
mod spellings;

use forge_config::{Layer, Resolved, resolve};

fn frontmatter(yaml: &str) -> String {
    format!("---\n{yaml}\n---\n")
}

fn layer(text: &str) -> Layer {
    Layer::parse("PREFERENCES.md", text).unwrap_or_else(|error| panic!("{text:?}: {error}"))
}

/// The settings that a project's file gives on its own.
fn alone(text: &str) -> Resolved {
    resolve(&Layer::default(), &layer(text))
}
