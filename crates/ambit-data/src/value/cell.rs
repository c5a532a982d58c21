//! A value as the database returned it, and as JSON.

use super::labels::Code;
use std::sync::Arc;

use ambit_core::{MAX_SAFE_INTEGER, check_argument_size, long_numbers, text::prefix};
use base64::{Engine, prelude::BASE64_STANDARD};
use bigdecimal::{BigDecimal, ToPrimitive};
use jiff::{civil::Time, tz::TimeZone};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{boolean, decimal, decimal::Rounding, labels::Labels, time::ParsedTime};

pub(crate) const MAX_CELL_BYTES: usize = 8 * 1024;
/// How much of a cell is fetched: enough to show that it is too long, even if the cut falls inside a character.
pub(crate) const FETCHED_CELL_BYTES: usize = MAX_CELL_BYTES + 4;

/// A value of a result. Text and bytes may have been cut, but never to [`MAX_CELL_BYTES`] or less.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Cell {
    Null,
    #[serde(rename = "i")]
    Integer(i64),
    #[serde(rename = "r")]
    Real(f64),
    #[serde(rename = "t")]
    Text(String),
    #[serde(rename = "b")]
    Bytes(Vec<u8>),
}

/// How the cells of one result column become JSON. A cell that does not fit is shown as it is stored.
#[derive(Debug, Clone)]
pub(crate) enum Format {
    AsStored,
    Boolean,
    Decimal(Rounding),
    Date,
    Timestamp {
        stored_in: TimeZone,
        shown_in: TimeZone,
    },
    Json,
    /// Sixteen bytes, as the UUID that they hold.
    Uuid,
    Labelled(Arc<Labels>),
    /// An exact total of decimals, with at least this many places.
    DecimalTotal(u8),
    /// A total of integers or floats. One that was computed as a float loses its rounding noise.
    NumberTotal,
}

impl Cell {
    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The bytes of text or binary data that it holds.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Null | Self::Integer(_) | Self::Real(_) => 0,
        }
    }

    /// A cell above `max_bytes` is cut to that size.
    pub(crate) fn to_json(&self, format: &Format, max_bytes: usize) -> Value {
        let typed = (self.size() <= max_bytes).then(|| self.typed(format)).flatten();
        typed.unwrap_or_else(|| match self {
            Self::Null => Value::Null,
            Self::Integer(integer) => integer_json(*integer),
            Self::Real(real) if real.is_finite() => json!(real),
            Self::Real(real) => json!(decimal::non_finite(*real)),
            Self::Text(text) => json!(prefix(text, max_bytes)),
            Self::Bytes(bytes) => {
                json!({ "base64": BASE64_STANDARD.encode(&bytes[..bytes.len().min(max_bytes)]) })
            }
        })
    }

    /// The value with all its digits, as an item of a list that is bound as one parameter. No list holds bytes.
    pub(crate) fn into_list_item(self) -> Value {
        match self {
            Self::Integer(integer) => integer.into(),
            Self::Real(real) => real.into(),
            Self::Text(text) => text.into(),
            Self::Null | Self::Bytes(_) => Value::Null,
        }
    }

    pub(crate) fn as_boolean(&self) -> Option<bool> {
        match self {
            Self::Integer(flag @ (0 | 1)) => Some(*flag == 1),
            Self::Text(text) => boolean::parse(text),
            _ => None,
        }
    }

    pub(crate) fn label_in<'l>(&self, labels: &'l Labels) -> Option<&'l str> {
        let is_stored = |code: &Code| match (code, self) {
            (Code::Integer(code), Self::Integer(stored)) => code == stored,
            (Code::Integer(code), Self::Text(stored)) => code.to_string() == *stored,
            (Code::Text(code), Self::Text(stored)) => code == stored,
            _ => false,
        };
        labels.iter().find(|(code, _)| is_stored(code)).map(|(_, label)| label)
    }

    fn typed(&self, format: &Format) -> Option<Value> {
        let plain = |decimal: BigDecimal| json!(decimal.to_plain_string());
        match (format, self) {
            (Format::Boolean, _) => self.as_boolean().map(Value::Bool),
            (Format::Uuid, Self::Bytes(bytes)) => {
                uuid::Uuid::from_slice(bytes).ok().map(|uuid| json!(uuid.to_string()))
            }
            (Format::Labelled(labels), _) => self.label_in(labels).map(Value::from),
            (Format::Decimal(rounding), Self::Integer(integer)) => {
                Some(plain(rounding.apply(integer.into())))
            }
            (Format::Decimal(rounding), Self::Real(real)) => rounding.of_double(*real).map(plain),
            (Format::Decimal(rounding), Self::Text(text)) => rounding.of_text(text).map(plain),
            (Format::Date, Self::Text(text)) => ParsedTime::parse(text)
                .filter(|written| written.time.unwrap_or_default() == Time::midnight())
                .map(|written| json!(written.date)),
            (Format::Timestamp { stored_in, shown_in }, Self::Text(text)) => {
                ParsedTime::parse(text).map(|written| json!(written.instant(stored_in).shown_in(shown_in)))
            }
            // A deeply nested document stays text, because many JSON readers would refuse the whole result.
            (Format::Json, Self::Text(text)) => serde_json::from_slice(&long_numbers::quote(text.as_bytes()))
                .ok()
                .filter(|document| check_argument_size(document).is_ok()),
            (Format::DecimalTotal(places), Self::Text(text)) => decimal::parse(text)
                .map(|total| plain(total.with_scale(total.fractional_digit_count().max((*places).into())))),
            (Format::NumberTotal, Self::Real(real)) => {
                Self::Text(Rounding::SignificantDigits.of_double(*real)?.to_plain_string()).typed(format)
            }
            (Format::NumberTotal, Self::Text(text)) => match decimal::parse(text)? {
                whole if whole.is_integer() => whole.to_i64().map(integer_json),
                fraction => Some(json!(decimal::to_double(&fraction))),
            },
            _ => None,
        }
    }
}

/// A number, or a string where a JSON reader would round it.
pub(super) fn integer_json(integer: i64) -> Value {
    if integer.unsigned_abs() <= MAX_SAFE_INTEGER { json!(integer) } else { json!(integer.to_string()) }
}
