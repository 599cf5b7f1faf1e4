//! The parts of a page. Text enters only through [`Text`], which escapes it.

use std::fmt::{self, Display, Write};

const STYLE: &str = include_str!("style.css");
/// The page needs nothing but its own style sheet, so the browser is told to refuse all else.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// Shows as text, in an element or a quoted attribute.
pub struct Text<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            _ if c.is_control() => f.write_char(' '),
            _ => f.write_char(c),
        })
    }
}

/// Markup, as opposed to text.
#[derive(Default)]
pub struct Html(pub(super) String);

impl Display for Html {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

macro_rules! html {
    ($($format:tt)*) => { $crate::html::markup::Html(format!($($format)*)) };
}
pub(super) use html;

pub fn page(title: &str, subtitle: &str, sections: impl IntoIterator<Item = Html>) -> Html {
    let (title, subtitle, sections) = (Text(title), Text(subtitle), Html::from_iter(sections));
    html!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\
         <title>{title}</title><style>\n{STYLE}</style></head>\n\
         <body><main><header><h1>{title}</h1><p>{subtitle}</p></header>\n{sections}</main></body></html>\n"
    )
}

/// A headline figure.
pub fn tile(label: &str, value: &str, note: &str) -> Html {
    toned_tile("", label, value, note)
}

/// A headline figure in the colour of a gain or a loss.
pub fn saving_tile(saved: f64, value: &str, note: &str) -> Html {
    match saved < 0.0 {
        true => toned_tile("loss", "Estimated saving (a loss)", value, note),
        false => toned_tile("gain", "Estimated saving", value, note),
    }
}

fn toned_tile(tone: &str, label: &str, value: &str, note: &str) -> Html {
    let (label, value, note) = (Text(label), Text(value), Text(note));
    html!("<div class=\"tile {tone}\"><span>{label}</span><strong>{value}</strong><small>{note}</small></div>")
}

pub fn tiles(tiles: impl IntoIterator<Item = Html>) -> Html {
    html!("<div class=\"tiles\">{}</div>\n", Html::from_iter(tiles))
}

pub fn card(title: &str, note: &str, body: Html) -> Html {
    html!("<section><h2>{}</h2><p>{}</p>{body}</section>\n", Text(title), Text(note))
}

/// Side by side where there is room.
pub fn columns(parts: impl IntoIterator<Item = Html>) -> Html {
    html!("<div class=\"columns\">{}</div>\n", Html::from_iter(parts))
}

pub fn empty(message: &str) -> Html {
    html!("<p class=\"empty\">{}</p>", Text(message))
}

/// The first `labels` columns hold words, and the rest figures.
pub fn table(headings: &[&str], labels: usize, rows: impl IntoIterator<Item = Vec<String>>) -> Html {
    let cell = |tag: &str, column: usize, text: &str| {
        let class = if column < labels { "" } else { " class=\"figure\"" };
        html!("<{tag}{class}>{}</{tag}>", Text(text))
    };
    let head: Html = headings.iter().enumerate().map(|(column, text)| cell("th", column, text)).collect();
    let row = |row: Vec<String>| {
        html!("<tr>{}</tr>\n", row.iter().enumerate().map(|(column, text)| cell("td", column, text)).collect::<Html>())
    };
    let body: Html = rows.into_iter().map(row).collect();
    html!("<div class=\"scroll\"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>")
}

pub fn notes(notes: impl IntoIterator<Item = String>) -> Html {
    let items: Html = notes.into_iter().map(|note| html!("<li>{}</li>", Text(&note))).collect();
    html!("<footer><ul>{items}</ul></footer>\n")
}
