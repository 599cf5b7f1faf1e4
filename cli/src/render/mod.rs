//! Text for people. Colour appears only on a terminal.

mod document;
mod figures;
pub mod html;
mod table;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
pub use document::document;
pub use figures::{bar, gauge, local_time, time_until};
pub use forge_api::view::figures::{LIST_PRICES, count, percent, usd};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
pub use table::table;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Text from files, requests or other programs, with the characters that a terminal would obey made harmless.
pub fn plain(text: impl Display) -> String {
    text.to_string().replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// As [`plain`], for a name: it stays on its line, and cannot turn the text after it around.
pub fn line(text: impl Display) -> String {
    plain(text).replace(|c| matches!(c, '\n' | '\t' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'), "\u{fffd}")
}

/// As [`plain`], in a style.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", plain(text))
}

/// Writes to standard output, ending the last line. Styles are dropped unless it is a terminal.
pub fn print(text: &str) -> io::Result<()> {
    writeln!(anstream::stdout().lock(), "{}", text.trim_end_matches('\n'))
}

/// Writes bytes to standard output exactly.
pub fn raw(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush())
}

/// A program gets the exact bytes, and a terminal none that it would obey.
pub fn print_text(text: &str) -> io::Result<()> {
    if io::stdout().is_terminal() { print(&plain(text.replace("\r\n", "\n"))) } else { raw(text.as_bytes()) }
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    raw((serde_json::to_string_pretty(value)? + "\n").as_bytes())
}

/// Writes a line that may hold styles to standard error.
pub fn note(text: impl Display) {
    let _ = writeln!(anstream::stderr().lock(), "{text}");
}

pub fn warn(message: impl Display) {
    note(format!("{} {}", paint(CAUTION.bold(), "warning:"), plain(message)));
}

/// Shown on a terminal until it is dropped.
pub fn progress(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("a valid template");
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

pub fn warn_all(messages: &[String]) {
    messages.iter().for_each(warn);
}

pub fn error(message: impl Display) {
    note(format!("{} {}", paint(BAD.bold(), "error:"), plain(message)));
}

/// An error in the daemon's own words, without gRPC's wrapping.
pub fn describe(error: &anyhow::Error) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in error.chain() {
        let status = cause.downcast_ref::<tonic::Status>();
        let part = match status {
            Some(status) if status.code() == tonic::Code::Unimplemented => {
                "the running forged does not know this command; run `forgectl stop` and try again".to_owned()
            }
            Some(status) if forge_api::is_stuck(status) => forge_api::ConnectError::Stuck.to_string(),
            Some(status) if std::error::Error::source(status).is_some() => {
                "the connection to forged was lost; try again, which restarts it".to_owned()
            }
            Some(status) => status.message().to_owned(),
            None => cause.to_string(),
        };
        if !parts.last().is_some_and(|last| last.contains(&part)) {
            parts.push(part);
        }
        if status.is_some() {
            break;
        }
    }
    // The system's number for an error adds nothing to its words.
    let text = parts.join(": ");
    let mut pieces = text.split(" (os error ");
    let first = pieces.next().unwrap_or_default();
    [first].into_iter().chain(pieces.map(|piece| piece.split_once(')').map_or(piece, |(_, rest)| rest))).collect()
}

/// Aligned `label  value` lines. The values may hold styles, so text from outside goes through [`plain`] first.
pub fn fields<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    rows.iter().map(|(label, value)| format!("{}  {value}\n", paint(DIM, format!("{label:width$}")))).collect()
}

/// Those that are not empty, with a blank line between them.
pub fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    let parts = parts.into_iter().filter(|part| !part.is_empty());
    parts.map(|part| part.trim_end().to_owned()).collect::<Vec<_>>().join("\n\n")
}

/// A unit's type and its id, if it has one.
pub fn unit_name(unit_type: &str, unit_id: &str) -> String {
    format!("{unit_type} {unit_id}").trim_end().to_owned()
}

/// A model and an effort, in words.
pub fn choice_name(model: Option<&str>, effort: Option<&str>) -> String {
    let model = model.unwrap_or("the session's model");
    effort.map_or_else(|| model.to_owned(), |effort| format!("{model} at {effort} effort"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_outside_cannot_drive_the_terminal() {
        assert_eq!(plain("a\x1b]0;title\x07\r\nb"), "a\u{fffd}]0;title\u{fffd}\u{fffd}\nb");
    }

    #[test]
    fn an_error_of_the_system_reads_without_its_number() {
        assert_eq!(
            describe(&anyhow::anyhow!("cannot read a: Gone (os error 2); mend it")),
            "cannot read a: Gone; mend it"
        );
    }

    #[test]
    fn a_refusal_reads_as_the_daemon_worded_it() {
        assert_eq!(describe(&tonic::Status::not_found("no such run").into()), "no such run");
    }
}
