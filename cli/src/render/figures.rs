//! Bars, and the times that replies give in RFC 3339.

use forge_api::view::figures::{ALARM_AT, CAUTION_AT, date_and_time, duration};
use jiff::Timestamp;

use super::{BAD, CAUTION, GOOD, paint, plain};

const GAUGE_WIDTH: usize = 24;

pub fn local_time(time: &str) -> String {
    time.parse().map_or_else(|_| plain(time), date_and_time)
}

pub fn time_until(time: &str) -> String {
    duration(time.parse().map(|at| Timestamp::now().duration_until(at)).unwrap_or_default())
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
    fn a_bar_keeps_its_width_past_the_whole() {
        assert_eq!([bar(0.5, 0.25, 4), bar(7.0, 1.0, 4), bar(f64::NAN, 0.0, 4)], ["██▒░", "████", "░░░░"]);
    }
}
