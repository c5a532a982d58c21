//! The unit of a field that holds money.

use std::fmt;

use bigdecimal::BigDecimal;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Money {
    /// The stored number counts units of 10 to the minus this. For cents it is 2.
    pub(crate) scale: u8,
    pub(crate) currency: Currency,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Currency {
    Fixed(String),
    /// The name of the field that holds each row's currency.
    InField(String),
    Unnamed,
}

impl Money {
    /// The amount in whole units, such as `12.50` for 1250 cents.
    pub(crate) fn in_units(&self, stored: &BigDecimal) -> String {
        let (digits, places) = stored.as_bigint_and_exponent();
        BigDecimal::new(digits, places + i64::from(self.scale)).to_plain_string()
    }
}

/// The unit as a model is told it, such as `1/100 USD`.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.scale > 0 {
            write!(f, "1/1{} ", "0".repeat(self.scale.into()))?;
        }
        match &self.currency {
            Currency::Fixed(currency) => f.write_str(currency),
            Currency::Unnamed => {
                f.write_str(if self.scale > 0 { "of a currency unit" } else { "currency units" })
            }
            Currency::InField(field) => {
                write!(f, "{}the row's {field}", if self.scale > 0 { "of " } else { "" })
            }
        }
    }
}
