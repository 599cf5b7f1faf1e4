//! What several commands read: amounts, and model requests.

use std::fs::File;
use std::io::{self, IsTerminal, Read};

use forge_api::MAX_REQUEST_BYTES;

use crate::prelude::*;

/// Reads `5` or `$5`. The daemon checks the range.
pub fn dollars(text: &str) -> Result<f64, String> {
    text.trim().trim_start_matches('$').parse().map_err(|_| "write an amount of dollars, such as 0.25".to_owned())
}

#[derive(clap::Args)]
pub struct Source {
    /// The request [default: standard input]
    pub file: Option<PathBuf>,
    /// anthropic, chat, responses or sf [default: detected]
    #[arg(long)]
    pub format: Option<String>,
    /// The model, for a request that names none
    #[arg(long)]
    pub model: Option<String>,
}

/// `-` stands for standard input or output, as no name does.
pub fn named(file: Option<&Path>) -> Option<&Path> {
    file.filter(|file| *file != Path::new("-"))
}

/// A file, or standard input. One byte past the limit is enough for the daemon to refuse it.
pub fn request(file: Option<&Path>) -> Result<Vec<u8>> {
    let (limit, mut request) = (MAX_REQUEST_BYTES as u64 + 1, Vec::new());
    if let Some(path) = named(file) {
        let read = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut request));
        read.with_context(|| format!("cannot read {}", path.display()))?;
    } else {
        ensure!(!io::stdin().is_terminal(), "name the request's file, or give it on standard input");
        io::stdin().take(limit).read_to_end(&mut request)?;
    }
    Ok(request)
}
