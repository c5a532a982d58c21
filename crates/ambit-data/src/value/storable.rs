//! A value that is to be written. Unlike one to compare with, it is refused wherever something would be lost.

use ambit_core::long_numbers;
use jiff::{civil::Time, tz::TimeZone};
use serde_json::Value;

use super::{
    Cell, Kind, Literal,
    time::{Instant, Written},
};
use crate::schema::{Column, Native, Source};

impl Literal {
    /// The error says what is wanted. A bare date, for a timestamp, is the start of that day in `zone`.
    pub(crate) fn to_store(value: &Value, column: &Column, zone: &TimeZone) -> Result<Self, String> {
        let has_time = || {
            value
                .as_str()
                .and_then(Written::parse)
                .and_then(|written| written.time)
                .is_some_and(|time| time != Time::midnight())
        };
        let literal = match column.kind {
            Kind::Json if matches!(column.native, Some(Native::Array(_))) && !value.is_array() => {
                return Err("a list".into());
            }
            Kind::Json => Self::Text(long_numbers::to_exact_json(value)),
            Kind::Float if long_numbers::unmark(&mut value.clone()).is_err() => {
                return Err("a number with at most 17 digits".into());
            }
            Kind::Text if !value.is_string() => return Err("a string".into()),
            Kind::Bytes if !value.is_object() => return Err("{\"base64\": \"…\"}".into()),
            Kind::Date if has_time() => return Err("a date without a time, as YYYY-MM-DD".into()),
            _ => Self::for_column(value, column, zone)?,
        };
        match (&literal, &column.native) {
            (Self::Text(text), Some(Native::Text { max_chars: Some(most) }))
                if text.chars().count() > *most =>
            {
                return Err(format!("at most {most} characters long"));
            }
            (Self::Instant(instant), Some(Native::Timestamp { places, .. }))
                if !instant.fits_places(*places) =>
            {
                return Err(format!("a time with at most {places} digits after its seconds"));
            }
            (Self::Float(float), Some(Native::SingleFloat))
                if (*float as f32).to_string().parse() != Ok(*float) =>
            {
                return Err("a number with at most 7 digits".into());
            }
            _ => {}
        }
        match (literal, column.scale) {
            (Self::Decimal(decimal), Some(scale)) if decimal.fractional_digit_count() > scale.into() => {
                Err(format!("a number with at most {scale} digits after its point"))
            }
            (Self::Date(date), _) if column.kind == Kind::Timestamp => {
                Ok(Self::Instant(Instant::day(date, zone).0))
            }
            (Self::Instant(instant), _) if matches!(column.source, Source::UnixTime(unit) if instant.count_in(unit).is_none()) => {
                Err("a time in whole units of its column, which are seconds or milliseconds".into())
            }
            (literal, _) => {
                Ok(literal.as_quoted_integer().filter(|_| column.kind == Kind::Any).unwrap_or(literal))
            }
        }
    }

    /// As a read would return it, once it is written.
    pub(crate) fn to_cell(&self) -> Cell {
        match self {
            Self::Integer(integer) => Cell::Integer(*integer),
            Self::Float(float) => Cell::Real(*float),
            Self::Decimal(decimal) => Cell::Text(decimal.to_plain_string()),
            Self::Text(text) => Cell::Text(text.clone()),
            Self::Boolean(flag) => Cell::Integer((*flag).into()),
            Self::Date(date) => Cell::Text(date.to_string()),
            Self::Instant(instant) => Cell::Text(instant.sortable()),
            Self::Bytes(bytes) => Cell::Bytes(bytes.clone()),
        }
    }
}
