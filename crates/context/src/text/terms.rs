//! The terms by which texts are compared.

/// Longer runs are hashes or encoded data.
const MAX_TERM_BYTES: usize = 200;

/// Words and their camel-case parts; whole paths, file names and ids; and pairs of Chinese, Japanese or Korean characters.
pub fn each_term(text: &str, each: &mut impl FnMut(&str)) {
    let mut lower = String::new();
    let mut add = |term: &str| {
        if term.is_ascii() {
            term.clone_into(&mut lower);
            lower.make_ascii_lowercase();
        } else {
            lower = term.to_lowercase();
        }
        if lower.len() > 1 && !is_stop_word(&lower) {
            each(&lower);
        }
    };
    let is_name = |c: char| c.is_alphanumeric() && !is_ideograph(c) || matches!(c, '_' | '-' | '.' | '/' | '@');
    for name in text.split(|c| !is_name(c)).map(|name| name.trim_matches(|c: char| !c.is_alphanumeric())) {
        if name.is_empty() || name.len() > MAX_TERM_BYTES {
            continue;
        }
        if name.contains(|c: char| !c.is_alphanumeric()) {
            add(name);
            name.rsplit_once('/').into_iter().filter(|(_, file)| file.contains('.')).for_each(|(_, file)| add(file));
        }
        for word in name.split(|c: char| !c.is_alphanumeric()) {
            add(singular(word));
            humps(word, |hump| add(singular(hump)));
        }
    }
    if text.is_ascii() {
        return;
    }
    for run in text.split(|c| !is_ideograph(c)).filter(|run| !run.is_empty()) {
        let bounds: Vec<_> = run.char_indices().map(|(at, _)| at).chain([run.len()]).collect();
        bounds.windows(bounds.len().min(3)).for_each(|pair| add(&run[pair[0]..pair[pair.len() - 1]]));
    }
}

#[rustfmt::skip]
fn is_stop_word(word: &str) -> bool {
    matches!(
        word,
        "all" | "an" | "and" | "are" | "as" | "at" | "be" | "by" | "for" | "from" | "has" | "if" | "in" | "into" | "is"
            | "it" | "its" | "no" | "not" | "of" | "on" | "or" | "that" | "the" | "this" | "to" | "via" | "when" | "with"
    )
}

/// Whether a term is a path, a file name or an id such as `d012`, which names one thing exactly.
pub fn is_exact(term: &str) -> bool {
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

/// The parts of a word in camel case. Any other word has none.
fn humps(word: &str, mut each: impl FnMut(&str)) {
    let (mut start, mut after_lower) = (0, false);
    for (at, c) in word.char_indices() {
        if after_lower && c.is_uppercase() {
            each(&word[start..at]);
            start = at;
        }
        after_lower = c.is_lowercase();
    }
    if start > 0 {
        each(&word[start..]);
    }
}
