//! The unit of a field that holds money.

use std::fmt;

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
