//! Money as an integer.

use std::fmt;
use std::ops::Neg;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const NANOS_PER_DOLLAR: f64 = 1e9;
/// The largest amount accepted from outside. It leaves room to add such amounts up.
const MAX_DOLLARS: f64 = 1e9;

/// A signed amount of US dollars, held and serialised as billionths. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Usd(i64);

/// Text or a number that is not an amount which a user can spend.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not an amount of dollars; write a number from 0 to 1000000000, such as 5 or 12.50")]
pub struct BadAmount(String);

impl Usd {
    pub const ZERO: Self = Self(0);

    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    pub const fn nanos(self) -> i64 {
        self.0
    }

    /// Rounds the result of a calculation, which may be negative.
    pub fn from_dollars(dollars: f64) -> Self {
        Self((dollars * NANOS_PER_DOLLAR).round() as i64)
    }

    /// Takes an amount from outside: it must be finite and not negative.
    pub fn checked(dollars: f64) -> Result<Self, BadAmount> {
        if (0.0..=MAX_DOLLARS).contains(&dollars) {
            Ok(Self::from_dollars(dollars))
        } else {
            Err(BadAmount(dollars.to_string()))
        }
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / NANOS_PER_DOLLAR
    }

    #[must_use]
    pub fn times(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).round() as i64)
    }
}

/// Reads `5`, `5.00` and `$5`.
impl FromStr for Usd {
    type Err = BadAmount;

    fn from_str(text: &str) -> Result<Self, BadAmount> {
        let number = text.trim().trim_start_matches('$').trim_start().parse().ok();
        number.and_then(|dollars| Self::checked(dollars).ok()).ok_or_else(|| BadAmount(text.to_owned()))
    }
}

/// Cents, or four places for an amount that would otherwise look like nothing.
impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, size) = (if self.0 < 0 { "-" } else { "" }, self.dollars().abs());
        let places = if size > 0.0 && size < 0.01 { 4 } else { 2 };
        write!(f, "{sign}${size:.places$}")
    }
}

crate::arithmetic::saturating!(Usd);

impl Neg for Usd {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.saturating_neg())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_dimes_make_exactly_a_dollar() {
        assert_eq!([Usd::from_dollars(0.1); 10].into_iter().sum::<Usd>(), Usd::from_dollars(1.0));
    }

    #[test]
    fn amounts_are_read_as_people_type_them() {
        for text in ["5", "5.00", "$5", " $ 5.0 "] {
            assert_eq!(text.parse(), Ok(Usd::from_dollars(5.0)), "{text}");
        }
        for text in ["-1", "nan", "inf", "1e30", "five", "5,00", ""] {
            assert!(text.parse::<Usd>().is_err(), "{text}");
        }
    }

    #[test]
    fn losses_and_small_amounts_stay_visible() {
        let shown = [-1.5, 0.0012, 0.0].map(|dollars| Usd::from_dollars(dollars).to_string());
        assert_eq!(shown, ["-$1.50", "$0.0012", "$0.00"]);
    }
}
