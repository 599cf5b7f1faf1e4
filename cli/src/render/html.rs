//! Saving the page that `--html` asks for. The daemon renders it.

use crate::prelude::*;

/// Refuses to replace anything but a page: `--html *.jsonl`, with the page's name forgotten, would destroy a transcript.
pub fn check_target(file: &Path) -> Result<()> {
    let is_page =
        file.extension().is_some_and(|ending| ["html", "htm"].iter().any(|page| ending.eq_ignore_ascii_case(page)));
    let holds_data = file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0);
    let name = file.display();
    ensure!(is_page || !holds_data, "{name} exists and is not a page; give --html a name that ends in .html");
    Ok(())
}

pub fn write(file: &Path, page: &str) -> Result<()> {
    check_target(file)?;
    std::fs::write(file, page).with_context(|| format!("cannot write {}", file.display()))?;
    render::note(format!("Wrote {}", plain(file.display())));
    Ok(())
}
