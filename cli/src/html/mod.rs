//! Self-contained pages with charts, for `replay` and `report`. They hold no script and load nothing.

mod charts;
mod markup;
mod plot;
mod replay;
mod report;

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
pub use replay::write_replay;
pub use report::write_report;

use self::markup::Html;
use crate::output;

/// Refuses to replace anything but a page: `--html *.jsonl`, with the page's name forgotten, would destroy a transcript.
pub fn check_target(file: &Path) -> Result<()> {
    let is_page =
        file.extension().is_some_and(|ending| ["html", "htm"].iter().any(|page| ending.eq_ignore_ascii_case(page)));
    let holds_data = file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0);
    ensure!(
        is_page || !holds_data,
        "{} exists and is not a page; give --html a name that ends in .html",
        file.display()
    );
    Ok(())
}

fn write(file: &Path, page: &Html) -> Result<()> {
    check_target(file)?;
    fs::write(file, &page.0).with_context(|| format!("cannot write {}", file.display()))?;
    output::note(format!("Wrote {}", output::plain(file.display())));
    Ok(())
}
