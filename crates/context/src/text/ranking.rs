//! Comparing texts with a query, by TF-IDF. A [`Ranking`] keeps each text's terms and not the text.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;

use super::terms::{each_term, is_exact};

/// How much more a path or id counts than a word.
const EXACT_WEIGHT: f64 = 3.0;

/// A number for each term. The order is fixed, so sums over it are too.
type Terms = BTreeMap<String, f64>;

/// What is looked for: texts, each with a weight.
#[derive(Debug, Default)]
pub struct Query {
    texts: Vec<(String, f64)>,
    terms: OnceLock<Terms>,
}

impl Query {
    #[must_use]
    pub fn with(mut self, text: impl Into<String>, weight: f64) -> Self {
        self.texts.push((text.into(), weight));
        Self { texts: self.texts, terms: OnceLock::new() }
    }

    pub fn hash(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for (text, weight) in &self.texts {
            hasher.update(&text.len().to_le_bytes()).update(text.as_bytes()).update(&weight.to_le_bytes());
        }
        hasher.finalize()
    }

    pub fn terms(&self) -> &Terms {
        self.terms.get_or_init(|| {
            let mut weights = Terms::new();
            for (text, weight) in &self.texts {
                let mut counts = Terms::new();
                each_term(text, &mut |term| *counts.entry(term.to_owned()).or_default() += 1.0);
                for (term, count) in counts {
                    let boost = if is_exact(&term) { EXACT_WEIGHT } else { 1.0 };
                    *weights.entry(term).or_default() += weight * boost * (1.0 + count.ln());
                }
            }
            weights
        })
    }
}

#[derive(Default)]
pub struct Ranking {
    /// Each term's number, by its hash.
    numbers: HashMap<u64, u32>,
    hasher: RandomState,
    /// For each term: how many texts have it, and its last place in `terms`.
    spread: Vec<(u32, u32)>,
    /// Of all texts, one after another: each of its terms once, and how often it occurs there.
    terms: Vec<u32>,
    counts: Vec<u8>,
    /// Where each text's terms end.
    ends: Vec<u32>,
}

/// A text's TF-IDF vector, as far as its similarity to the query needs it. Those of two texts add up.
#[derive(Clone, Copy, Default, derive_more::Add)]
pub struct Match {
    pub product: f64,
    pub length_squared: f64,
}

impl Match {
    pub fn cosine(self) -> f64 {
        if self.length_squared > 0.0 { self.product / self.length_squared.sqrt() } else { 0.0 }
    }
}

impl Ranking {
    /// Adds one text, made of these parts.
    pub fn add<'a>(&mut self, parts: impl IntoIterator<Item = &'a str>) {
        let start = self.terms.len() as u32;
        let mut add = |term: &str| {
            let number = *self.numbers.entry(self.hasher.hash_one(term)).or_insert_with(|| {
                self.spread.push((0, 0));
                self.spread.len() as u32 - 1
            });
            let (texts, last) = &mut self.spread[number as usize];
            if *texts > 0 && *last >= start {
                self.counts[*last as usize] = self.counts[*last as usize].saturating_add(1);
            } else {
                (*texts, *last) = (*texts + 1, self.terms.len() as u32);
                self.terms.push(number);
                self.counts.push(1);
            }
        };
        parts.into_iter().for_each(|part| each_term(part, &mut add));
        self.ends.push(self.terms.len() as u32);
    }

    /// One for each text, in the order in which they were added.
    pub fn matches(&self, query: &Query) -> Vec<Match> {
        let total = self.ends.len() as f32 + 1.0;
        // For each term: its rarity, and its weight in the query.
        let mut weights: Vec<_> = self.spread.iter().map(|(texts, _)| ((total / *texts as f32).ln(), 0.0)).collect();
        for (term, weight) in query.terms() {
            if let Some(number) = self.numbers.get(&self.hasher.hash_one(term.as_str())) {
                weights[*number as usize].1 = *weight as f32;
            }
        }
        let damped: [f32; 256] = std::array::from_fn(|count| 1.0 + (count as f32).ln());
        let mut start = 0;
        let measure = |end: &u32| {
            let own = std::mem::replace(&mut start, *end as usize)..*end as usize;
            self.terms[own.clone()].iter().zip(&self.counts[own]).fold(Match::default(), |sum, (term, count)| {
                let (rarity, asked) = weights[*term as usize];
                let weight = rarity * damped[usize::from(*count)];
                sum + Match { product: (weight * rarity * asked).into(), length_squared: (weight * weight).into() }
            })
        };
        self.ends.iter().map(measure).collect()
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.terms.len() * 5 + self.spread.len() * 40
    }
}

/// The indices of the scores that are above `floor`, from the highest. Of equal ones the earlier comes first.
pub fn best_first(scores: &[f64], floor: f64) -> Vec<usize> {
    let mut ranked: Vec<_> = (0..scores.len()).filter(|index| scores[*index] > floor).collect();
    ranked.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
    ranked
}
