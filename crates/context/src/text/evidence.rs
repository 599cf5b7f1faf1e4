//! What a model could only have copied: long lines and compound names.

use xxhash_rust::xxh3::xxh3_64;

const MIN_LINE_BYTES: usize = 30;
const MIN_NAME_BYTES: usize = 8;

/// The hash of one long line or compound name.
pub type Term = u32;

/// The terms of a text, sorted and distinct. A reply that shares one with a result has drawn on that result.
pub fn evidence(text: &str) -> Vec<Term> {
    let lines = text.lines().map(bare_line).filter(|line| line.len() >= MIN_LINE_BYTES);
    let mut terms: Vec<_> = lines.chain(compound_names(text)).map(term).collect();
    terms.sort_unstable();
    terms.dedup();
    terms
}

pub(super) fn term(item: &str) -> Term {
    xxh3_64(item.as_bytes()) as Term
}

/// Names such as `parse_header` and `parseHeader`, in order and with repeats.
pub(super) fn compound_names(text: &str) -> impl Iterator<Item = &str> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        while at < bytes.len() {
            let (start, mut compound, mut after_lower) = (at, false, false);
            while let Some(&byte @ (b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_')) = bytes.get(at) {
                compound |= byte == b'_' || after_lower && byte.is_ascii_uppercase();
                after_lower = byte.is_ascii_lowercase();
                at += 1;
            }
            let end = at;
            at += 1;
            if compound && end - start >= MIN_NAME_BYTES && !bytes[start].is_ascii_digit() {
                return Some(&text[start..end]);
            }
        }
        None
    })
}

/// A line without what a viewer, a search or a diff put before it: `12→`, `src/a.rs:12:`, `+`.
pub(super) fn bare_line(line: &str) -> &str {
    let line = line.trim_ascii();
    let after_path = || line.split_once(':').filter(|(path, _)| !path.contains(' ')).map(|(_, rest)| rest);
    let rest = after_number(line).or_else(|| after_number(after_path()?)).unwrap_or(line);
    rest.trim_ascii_start().trim_start_matches(['+', '-']).trim_ascii_start()
}

fn after_number(line: &str) -> Option<&str> {
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.strip_prefix(['→', '\t', ':', '|', '-']).filter(|_| rest.len() < line.len())
}
