//! Choosing the lines and sentences of a text that are worth its room.

use std::collections::{HashMap, HashSet};

use forge_context::text::{best, clip};

/// A document's sentence is cut here.
const SENTENCE_BYTES: usize = 600;

/// The sentences of a document that bear most on `task`, within `room` bytes.
pub(super) fn relevant(document: &str, task: &HashSet<String>, room: usize) -> String {
    let sentences: Vec<&str> = sentences(document).collect();
    let shared: Vec<HashSet<String>> =
        sentences.iter().map(|sentence| terms(sentence).filter(|term| task.contains(term)).collect()).collect();
    let mut spread: HashMap<&str, f64> = HashMap::new();
    shared.iter().flatten().for_each(|term| *spread.entry(term).or_default() += 1.0);
    let count = sentences.len() as f64;
    let scored = sentences.iter().zip(&shared).map(|(sentence, terms)| {
        // The rarest shared terms decide. They are summed in order, so that the same input gives the same bytes.
        let mut weights: Vec<f64> = terms.iter().map(|term| (count / spread[term.as_str()]).ln().powi(2)).collect();
        weights.sort_by(f64::total_cmp);
        let states_a_figure = sentence.bytes().any(|byte| byte.is_ascii_digit());
        (clip(sentence, SENTENCE_BYTES), Some(weights.iter().sum::<f64>() + f64::from(states_a_figure)))
    });
    best(scored.collect(), room)
}

/// Lines, divided again after a full stop.
pub(super) fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let in_line = |line| str::split_inclusive(line, ". ").flat_map(|part| part.split_inclusive(['。', '！', '？']));
    text.lines().flat_map(in_line).map(str::trim).filter(|sentence| !sentence.is_empty())
}

/// Lower-case words without a plural ending, and pairs of characters for scripts written without spaces.
pub(super) fn terms(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).flat_map(|word| {
        if word.chars().any(|c| c >= '\u{2E80}') {
            let characters: Vec<char> = word.chars().collect();
            return characters.windows(2).map(String::from_iter).collect();
        }
        Vec::from_iter((word.len() > 2).then(|| word.to_lowercase().trim_end_matches('s').to_owned()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_keeps_what_the_task_asks_about_in_any_script() {
        let filler: String = (0..99).map(|n| format!("The office in town {n} opens early. 办公室很早开门。")).collect();
        let document = format!("{filler}Refunds take 14 days. 退款需要十四天。{filler}");
        assert!(relevant(&document, &terms("How long does a refund take?").collect(), 40).contains("14 days"));
        assert!(relevant(&document, &terms("退款要多久").collect(), 40).contains("十四天"));
    }
}
