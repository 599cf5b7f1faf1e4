//! Numbers and times for people.

pub use forge_api::view::figures::{duration, moment, or_dash, percent, plural};
use forge_models::Tokens;
use jiff::{Timestamp, ZonedDateTime};

/// Shorter than in a terminal: `950`, `12k`, `4.5M`.
pub fn tokens(Tokens(count): Tokens) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..10_000 => format!("{}k", (count as f64 / 100.0).round() / 10.0),
        10_000..999_500 => format!("{:.0}k", count as f64 / 1e3),
        _ => format!("{}M", (count as f64 / 1e5).round() / 10.0),
    }
}

/// The time of day, with the date unless it is today.
pub fn time(at: Timestamp, now: &ZonedDateTime) -> String {
    let at = now.time_zone().to_datetime(at);
    at.strftime(if at.date() == now.date() { "%H:%M" } else { "%b %-d, %H:%M" }).to_string()
}

/// The shortest end of a path that tells it from the others, and that starts with a folder's name.
pub fn short_name<'a>(path: &'a str, others: &[String]) -> &'a str {
    let is_shared = |end: &str| others.iter().any(|other| other != path && other.ends_with(end));
    let end = path.rmatch_indices('/').map(|(at, _)| &path[at..]).find(|end| end.len() > 1 && !is_shared(end));
    end.map_or(path, |end| &end[1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_of_one_name_are_told_apart() {
        let paths = ["/a/shop/api", "/a/blog/api", "/a/web-api", "/api"].map(String::from);
        assert_eq!(paths.each_ref().map(|path| short_name(path, &paths)), ["shop/api", "blog/api", "web-api", "/api"]);
    }

    #[test]
    fn figures_are_short_at_every_size() {
        assert_eq!([950, 1500, 9990, 123_456, 999_999].map(Tokens).map(tokens), ["950", "1.5k", "10k", "123k", "1M"]);
    }
}
