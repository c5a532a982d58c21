//! A number as SQL text spells it.

/// It holds only what a number can be written with, so it is safe to print. A parameter would not do, because the
/// spelling decides the number's type, and in `ORDER BY 1` its meaning.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Numeral(String);

impl Numeral {
    /// Accepts digits with a decimal point and an exponent, and no sign.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.replace('_', "");
        let is_decimal = text.starts_with(|first: char| first.is_ascii_digit() || first == '.');
        (is_decimal && text.parse::<f64>().is_ok()).then_some(Self(text))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<u64> for Numeral {
    fn from(number: u64) -> Self {
        Self(number.to_string())
    }
}
