//! The terms by which texts are compared.

use std::collections::BTreeMap;

/// Longer runs are hashes or encoded data.
const MAX_TERM_BYTES: usize = 200;
const STOP_WORDS: [&str; 30] = [
    "a", "all", "an", "and", "are", "as", "at", "be", "by", "for", "from", "has", "if", "in", "into", "is", "it",
    "its", "no", "not", "of", "on", "or", "that", "the", "this", "to", "via", "when", "with",
];

/// How often each term occurs. The order is fixed, so sums over it are too.
pub(crate) type Terms = BTreeMap<String, f64>;

/// Words and their camel-case parts; whole paths, file names and ids; and pairs of Chinese, Japanese or Korean characters.
pub(crate) fn terms(text: &str) -> Terms {
    let mut terms = Terms::new();
    let mut add = |term: &str| {
        let term = term.to_lowercase();
        if term.len() > 1 && !STOP_WORDS.contains(&term.as_str()) {
            *terms.entry(term).or_default() += 1.0;
        }
    };
    let is_name = |c: char| c.is_alphanumeric() && !is_ideograph(c) || "_-./@".contains(c);
    for name in text.split(|c| !is_name(c)).map(|name| name.trim_matches(|c: char| !c.is_alphanumeric())) {
        if name.len() > MAX_TERM_BYTES {
            continue;
        }
        if name.contains(|c: char| !c.is_alphanumeric()) {
            add(name);
            name.rsplit_once('/').into_iter().filter(|(_, file)| file.contains('.')).for_each(|(_, file)| add(file));
        }
        for word in name.split(|c: char| !c.is_alphanumeric()) {
            add(singular(word));
            let humps = humps(word);
            humps.iter().filter(|_| humps.len() > 1).for_each(|hump| add(singular(hump)));
        }
    }
    for run in text.split(|c| !is_ideograph(c)).filter(|run| !run.is_empty()) {
        let bounds: Vec<_> = run.char_indices().map(|(at, _)| at).chain([run.len()]).collect();
        bounds.windows(bounds.len().min(3)).for_each(|pair| add(&run[pair[0]..pair[pair.len() - 1]]));
    }
    terms
}

/// Whether a term is a path, a file name or an id such as `d012`, which names one thing exactly.
pub(crate) fn is_exact(term: &str) -> bool {
    let is_id = term.starts_with(|c: char| c.is_ascii_alphabetic())
        && term.bytes().rev().take_while(u8::is_ascii_digit).count() >= 2;
    let is_unit = term.starts_with(['m', 's', 't']) && term[1..].bytes().all(|byte| byte.is_ascii_digit());
    let is_file =
        term.rsplit_once('.').is_some_and(|(stem, kind)| stem.len() > 1 && kind.starts_with(char::is_alphabetic));
    is_id && !is_unit || is_file
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}')
}

fn singular(word: &str) -> &str {
    word.strip_suffix('s').filter(|stem| stem.len() > 2 && !stem.ends_with('s')).unwrap_or(word)
}

fn humps(word: &str) -> Vec<&str> {
    let (mut humps, mut start, mut after_lower) = (Vec::new(), 0, false);
    for (at, c) in word.char_indices() {
        if after_lower && c.is_uppercase() {
            humps.push(&word[start..at]);
            start = at;
        }
        after_lower = c.is_lowercase();
    }
    humps.push(&word[start..]);
    humps
}
