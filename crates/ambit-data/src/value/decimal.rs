//! Exact decimals, recovered from the doubles and text that SQLite keeps them in.

use bigdecimal::{BigDecimal, RoundingMode};

/// Bounds on what is read as a number, so that `1e999999999` is never expanded.
const MAX_DIGITS: usize = 400;
const MAX_EXPONENT: u64 = 400;
/// A double keeps this many decimal digits. Any further ones are rounding noise.
const DOUBLE_DIGITS: usize = 15;
pub(crate) const AVERAGE_PLACES: i64 = 12;

/// Which decimal a stored number stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    /// The nearest decimal with this many places.
    Scale(u8),
    /// The nearest decimal with as many significant digits as a double keeps.
    SignificantDigits,
    /// The shortest decimal that gives the same double.
    Shortest,
}

impl Rounding {
    pub(crate) fn of_double(self, double: f64) -> Option<BigDecimal> {
        match self {
            Self::SignificantDigits => {
                self.of_text(&format!("{double:.*e}", DOUBLE_DIGITS - 1)).map(|d| d.normalized())
            }
            Self::Scale(_) | Self::Shortest => self.of_text(&format!("{double:e}")),
        }
    }

    pub(crate) fn of_text(self, text: &str) -> Option<BigDecimal> {
        parse(text).map(|decimal| self.apply(decimal))
    }

    pub(crate) fn apply(self, decimal: BigDecimal) -> BigDecimal {
        match self {
            Self::Scale(scale) => decimal.with_scale_round(scale.into(), RoundingMode::HalfUp),
            Self::SignificantDigits | Self::Shortest => decimal,
        }
    }

    /// The number of decimal places in a unit. Most values are a whole number of units, and can be added as integers.
    fn unit_places(self) -> u8 {
        match self {
            Self::Scale(scale) => scale.min(6),
            Self::SignificantDigits | Self::Shortest => 4,
        }
    }

    /// The double as a count of units, if it is exactly the double of such a count.
    pub(crate) fn units(self, double: f64) -> Option<i64> {
        let per_one = f64::from(10_i32.pow(self.unit_places().into()));
        let units = (double * per_one).round();
        (units.abs() < 1e15 && units / per_one == double).then_some(units as i64)
    }
}

pub(crate) fn parse(text: &str) -> Option<BigDecimal> {
    let text = text.trim();
    let is_plain = text.len() <= MAX_DIGITS && !text.contains('_');
    let decimal: BigDecimal = is_plain.then(|| text.parse().ok())??;
    (decimal.fractional_digit_count().unsigned_abs() <= MAX_EXPONENT).then_some(decimal)
}

pub(crate) fn to_double(decimal: &BigDecimal) -> f64 {
    // Parsing rounds correctly, so the result is the very double that the database stored.
    decimal.to_scientific_notation().parse().unwrap_or(f64::NAN)
}

/// A running total that loses no digit.
#[derive(Debug)]
pub(crate) struct Total {
    rounding: Rounding,
    count: u64,
    units: i128,
    rest: BigDecimal,
    /// The sum of the infinities, which is zero while there are none.
    infinite: f64,
}

impl Total {
    pub(crate) fn new(rounding: Rounding) -> Self {
        Self { rounding, count: 0, units: 0, rest: BigDecimal::default(), infinite: 0.0 }
    }

    pub(crate) fn add_integer(&mut self, integer: i64) {
        self.count += 1;
        self.units += i128::from(integer) * 10_i128.pow(self.rounding.unit_places().into());
    }

    pub(crate) fn add_double(&mut self, double: f64) {
        self.count += 1;
        if let Some(units) = self.rounding.units(double) {
            self.units += i128::from(units);
        } else if let Some(decimal) = self.rounding.of_double(double) {
            self.rest += decimal;
        } else {
            self.infinite += double;
        }
    }

    /// Text that is not a number is skipped, as a null is.
    pub(crate) fn add_text(&mut self, text: &str) {
        if let Some(decimal) = self.rounding.of_text(text) {
            self.count += 1;
            self.rest += decimal;
        }
    }

    pub(crate) fn sum(&self) -> Option<String> {
        self.finish(|sum| sum)
    }

    pub(crate) fn average(&self) -> Option<String> {
        self.finish(|sum| {
            let places = AVERAGE_PLACES + sum.fractional_digit_count().max(0);
            (sum / BigDecimal::from(self.count)).with_scale_round(places, RoundingMode::HalfUp)
        })
    }

    fn finish(&self, result: impl FnOnce(BigDecimal) -> BigDecimal) -> Option<String> {
        if self.infinite != 0.0 {
            return Some(non_finite(self.infinite).to_owned());
        }
        let sum = BigDecimal::new(self.units.into(), self.rounding.unit_places().into()) + &self.rest;
        (self.count > 0).then(|| result(sum.normalized()).normalized().to_plain_string())
    }
}

/// JSON has no infinity or NaN, so they become strings, spelled as PostgreSQL spells them.
pub(crate) fn non_finite(double: f64) -> &'static str {
    match double {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}
