//! Types that are one of a few words.

/// Text that is none of a [`choice!`](crate::choice)'s words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {noun}; use {} or {}", words[..words.len() - 1].join(", "), words[words.len() - 1])]
pub struct UnknownWord {
    pub text: String,
    pub noun: &'static str,
    pub words: &'static [&'static str],
}

/// Declares an enum that is shown, stored and read as its words, and ordered as they are listed. With a noun for the
/// error, such as `Tier "a tier"`, it also implements `FromStr`.
#[macro_export]
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident $($noun:literal)? { $($(#[$own:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$own])* #[serde(rename = $word)] $variant),+ }

        // A private type need not use all of these.
        #[allow(dead_code)]
        impl $name {
            pub const WORDS: &[&str] = &[$($word),+];
            pub const ALL: [Self; Self::WORDS.len()] = [$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                Self::WORDS[self as usize]
            }

            /// Reads the word in any case.
            pub fn parse(word: &str) -> Option<Self> {
                Self::ALL.into_iter().find(|choice| choice.as_str().eq_ignore_ascii_case(word.trim()))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        $(impl std::str::FromStr for $name {
            type Err = $crate::UnknownWord;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                Self::parse(text).ok_or_else(|| $crate::UnknownWord { text: text.into(), noun: $noun, words: Self::WORDS })
            }
        })?
    };
}
