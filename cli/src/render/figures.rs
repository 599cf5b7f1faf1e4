//! Numbers and times for people.

use forge_api::v1::SavedBy;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{BAD, CAUTION, GOOD, paint};

/// What a subscription's dollars are called.
pub const LIST_PRICES: &str = "list-price equivalent";

const GAUGE_WIDTH: usize = 24;
/// A gauge turns yellow and then red at these shares.
const CAUTION_AT: f64 = 0.75;
const ALARM_AT: f64 = 0.9;

/// Cents, or four places for an amount that would otherwise look like nothing. A loss keeps its sign.
pub fn usd(dollars: f64) -> String {
    let (sign, size) = (if dollars < 0.0 { "-" } else { "" }, dollars.abs());
    if size > 0.0 && size < 0.01 { format!("{sign}${size:.4}") } else { format!("{sign}${size:.2}") }
}

/// `$1.20 compaction, -$0.10 keep-alives`: the parts of a saving that are not zero.
pub fn levers(by: &SavedBy) -> String {
    let parts = [
        (by.compaction_usd, "compaction"),
        (by.cache_usd, "cache lifetime"),
        (by.keep_alive_usd, "keep-alives"),
        (by.masking_usd, "masking"),
    ];
    let earned = parts.into_iter().filter(|(dollars, _)| *dollars != 0.0);
    earned.map(|(dollars, lever)| format!("{} {lever}", usd(dollars))).collect::<Vec<_>>().join(", ")
}

/// From a share between 0 and 1.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// `950`, `12.3k`, `4.5M`.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        1000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

/// An RFC 3339 time in the local zone, to the second.
pub fn local_time(time: &str) -> String {
    let local = |at: Timestamp| TimeZone::system().to_datetime(at).strftime("%F %T").to_string();
    time.parse().map_or_else(|_| super::plain(time), local)
}

/// How far an RFC 3339 time is from now, either way: `45m`, `2h 10m`, `3d 4h`.
pub fn time_until(time: &str) -> String {
    let seconds = time.parse().map_or(0, |at| Timestamp::now().duration_until(at).as_secs().abs());
    match (seconds + 30) / 60 {
        minutes @ ..60 => format!("{minutes}m"),
        minutes @ ..1440 => format!("{}h {}m", minutes / 60, minutes % 60),
        minutes => format!("{}d {}h", minutes / 1440, minutes / 60 % 24),
    }
}

/// `in 2h 10m`, `5m ago`, or for a time more than a week off `on 2027-03-09`.
pub fn moment(time: &str) -> String {
    let Ok(at) = time.parse::<Timestamp>() else { return super::line(time) };
    match Timestamp::now().duration_until(at).as_secs() {
        -30..30 => "just now".to_owned(),
        -604_800..-30 => format!("{} ago", time_until(time)),
        30..=604_800 => format!("in {}", time_until(time)),
        _ => format!("on {}", TimeZone::system().to_datetime(at).date()),
    }
}

/// How much of a limit is used and how much more is reserved, in the colour of the danger.
pub fn gauge(used: f64, reserved: f64) -> String {
    let style = match used {
        ALARM_AT.. => BAD,
        CAUTION_AT.. => CAUTION,
        _ => GOOD,
    };
    paint(style, bar(used, reserved, GAUGE_WIDTH))
}

/// Two shares of a whole, side by side: one solid, one shaded.
pub fn bar(solid: f64, shaded: f64, width: usize) -> String {
    let cells = |share: f64| (share.clamp(0.0, 1.0) * width as f64).round() as usize;
    let (first, both) = (cells(solid), cells(solid + shaded.max(0.0)));
    ["█".repeat(first), "▒".repeat(both.saturating_sub(first)), "░".repeat(width - both.max(first))].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losses_and_small_amounts_stay_visible() {
        assert_eq!([-1.5, 0.0012, -0.0].map(usd), ["-$1.50", "$0.0012", "$0.00"]);
    }

    #[test]
    fn a_bar_keeps_its_width_past_the_whole() {
        assert_eq!([bar(0.5, 0.25, 4), bar(7.0, 1.0, 4), bar(f64::NAN, 0.0, 4)], ["██▒░", "████", "░░░░"]);
    }
}
