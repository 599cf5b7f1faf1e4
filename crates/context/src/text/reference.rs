//! The name under which a result is stored.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

const DIGITS: usize = 16;

/// The start of a text's BLAKE3 hash, written as 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Reference(u64);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a reference is {DIGITS} hexadecimal digits, as a masked result shows it")]
pub struct BadReference;

impl Reference {
    pub fn of(text: &str) -> Self {
        let mut start = [0; 8];
        start.copy_from_slice(&blake3::hash(text.as_bytes()).as_bytes()[..8]);
        Self(u64::from_be_bytes(start))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:0DIGITS$x}", self.0)
    }
}

impl FromStr for Reference {
    type Err = BadReference;

    fn from_str(text: &str) -> Result<Self, BadReference> {
        let text = text.trim();
        let whole = text.len() == DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        u64::from_str_radix(text, 16).ok().filter(|_| whole).map(Self).ok_or(BadReference)
    }
}

impl From<Reference> for String {
    fn from(reference: Reference) -> Self {
        reference.to_string()
    }
}

impl TryFrom<String> for Reference {
    type Error = BadReference;

    fn try_from(text: String) -> Result<Self, BadReference> {
        text.parse()
    }
}
