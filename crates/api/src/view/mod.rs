//! What a reply says to people. The daemon words a [`Document`] once; it is then laid out for a terminal or as a page.
//!
//! All text in it is plain, and may be a user's: each renderer escapes it for its own medium.

pub mod figures;

use serde::{Deserialize, Serialize};

/// In the order in which a terminal shows them.
pub type Document = Vec<Section>;

#[derive(Serialize, Deserialize)]
pub enum Section {
    Text(String),
    /// The headline.
    Figures(Vec<Figure>),
    Table(Table),
    Amounts(Amounts),
    Meter(Meter),
    /// A title, and numbered steps, each with what it is worth.
    Advice(String, Vec<(String, String)>),
    /// Small print.
    Notes(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub struct Figure {
    pub label: String,
    pub value: String,
    pub note: String,
    /// Above zero it is shown as a gain, and below as a loss.
    pub sign: f64,
}

/// One with no rows is not shown.
#[derive(Default, Serialize, Deserialize)]
pub struct Table {
    /// For a page. In a terminal the headings are enough.
    pub title: String,
    /// One that starts with `>` is that of a column of figures.
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// What is left out, and how to see it.
    pub more: Option<String>,
    /// A terminal may cut the names in its first column short.
    pub clips: bool,
}

/// Dollars side by side, each with its share of `whole`.
#[derive(Serialize, Deserialize)]
pub struct Amounts {
    pub title: String,
    pub parts: Vec<(String, f64)>,
    pub whole: f64,
    /// They are gains and losses, and not costs.
    pub are_savings: bool,
}

/// How much of a ceiling or a quota is used.
#[derive(Default, Serialize, Deserialize)]
pub struct Meter {
    pub name: String,
    pub figure: String,
    /// Goes on from the figure, where there is room.
    pub detail: String,
    /// Shares of the limit, if there is one.
    pub used: Option<f64>,
    pub reserved: f64,
    pub facts: Vec<String>,
}

impl Figure {
    pub fn new(label: &str, value: impl ToString, note: impl ToString) -> Self {
        Self { label: label.into(), value: value.to_string(), note: note.to_string(), sign: 0.0 }
    }

    pub fn saving(dollars: f64, note: impl ToString) -> Self {
        let label = if dollars < 0.0 { "Estimated saving (a loss)" } else { "Estimated saving" };
        Self { sign: dollars, ..Self::new(label, figures::usd(dollars), note) }
    }
}

impl Table {
    pub fn new(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let headings = headings.iter().map(ToString::to_string).collect();
        Self { headings, rows: rows.into_iter().collect(), ..Self::default() }
    }
}

/// A table's row, from anything that can be shown.
#[macro_export]
macro_rules! cells {
    ($($cell:expr),* $(,)?) => {
        vec![$($cell.to_string()),*]
    };
}
