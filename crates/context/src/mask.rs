//! What became of each result, and its compact stored form.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

/// How one result is shown to the model. `recall_tool` is whether its note names the tool or the command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mask {
    #[default]
    Whole,
    Stub {
        recall_tool: bool,
    },
    /// An exact repeat of the result numbered `copy`.
    Pointer {
        copy: u32,
        recall_tool: bool,
    },
    /// Without boilerplate, and cut to `chars`.
    Trimmed {
        chars: u32,
        recall_tool: bool,
    },
    /// A "file unchanged" reply that shows the file again.
    Restored,
    /// Sent whole, and cleared by the provider.
    Cleared,
}

impl Mask {
    /// Whether some of the result is out of the model's sight in this place.
    pub fn hides(self) -> bool {
        !matches!(self, Self::Whole | Self::Restored)
    }
}

/// One mask for each result, in order. It is stored as a letter each, with a number where the mask has one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub(crate) struct Masks(pub Vec<Mask>);

impl From<Masks> for String {
    fn from(masks: Masks) -> Self {
        let mut text = String::new();
        for mask in masks.0 {
            let (letter, capital, number) = match mask {
                Mask::Whole => ('w', false, None),
                Mask::Stub { recall_tool } => ('s', recall_tool, None),
                Mask::Pointer { copy, recall_tool } => ('p', recall_tool, Some(copy)),
                Mask::Trimmed { chars, recall_tool } => ('t', recall_tool, Some(chars)),
                Mask::Restored => ('r', false, None),
                Mask::Cleared => ('c', false, None),
            };
            if let Some(number) = number {
                let _ = write!(text, "{number}");
            }
            text.push(if capital { letter.to_ascii_uppercase() } else { letter });
        }
        text
    }
}

impl From<String> for Masks {
    fn from(text: String) -> Self {
        let masks = text.split_inclusive(|c: char| !c.is_ascii_digit()).map(|item| {
            let letter = item.chars().last().unwrap_or_default();
            let (number, recall_tool) = (item.trim_end_matches(letter).parse().ok(), letter.is_ascii_uppercase());
            match (letter.to_ascii_lowercase(), number) {
                ('s', _) => Mask::Stub { recall_tool },
                ('p', Some(copy)) => Mask::Pointer { copy, recall_tool },
                ('t', Some(chars)) => Mask::Trimmed { chars, recall_tool },
                ('r', _) => Mask::Restored,
                ('c', _) => Mask::Cleared,
                _ => Mask::Whole,
            }
        });
        Self(masks.collect())
    }
}
