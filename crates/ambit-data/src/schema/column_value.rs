//! Converts values to and from the type of a particular column.

use ambit_core::{long_numbers, text::quoted_list};
use jiff::{Timestamp, civil::Time, tz::TimeZone};
use serde_json::Value;

use super::column::{Column, ColumnSource, NativeType};
use crate::value::{
    Cell, Format, Instant, Kind, Literal, ParsedTime, RawValue, Rounding, canonical_uuid, json_text,
};

impl Column {
    pub(crate) fn rounding(&self) -> Rounding {
        match (self.kind, self.scale) {
            (Kind::Decimal, Some(scale)) => Rounding::Scale(scale),
            (Kind::Decimal, None) if self.is_computed() => Rounding::SignificantDigits,
            _ => Rounding::Shortest,
        }
    }

    pub(crate) fn format(&self, stored_in: &TimeZone, shown_in: &TimeZone) -> Format {
        match self.kind {
            _ if let Some(labels) = &self.labels => Format::Labelled(labels.clone()),
            Kind::Boolean => Format::Boolean,
            Kind::Decimal => Format::Decimal(self.rounding()),
            Kind::Date => Format::Date,
            Kind::Timestamp => Format::Timestamp { stored_in: stored_in.clone(), shown_in: shown_in.clone() },
            Kind::Json => Format::Json,
            Kind::Integer | Kind::Float | Kind::Text | Kind::Bytes | Kind::Any => Format::AsStored,
        }
    }

    /// The form of a value that rules are tested against. A code becomes its label, however it was given.
    pub(crate) fn canonical(&self, literal: &Literal) -> Value {
        let label = self.labels.as_ref().and_then(|labels| literal.to_cell().label_in(labels));
        label.map_or_else(|| literal.canonical(), Value::from)
    }
}

impl Literal {
    /// Like [`Self::parse`], and it also refuses a value that the column's own type cannot hold.
    pub(crate) fn for_column(value: &Value, column: &Column, zone: &TimeZone) -> Result<Self, String> {
        let literal = match &column.labels {
            Some(labels) => labels.code(&json_text(value).unwrap_or_else(|| value.to_string()))?.to_literal(),
            None => Self::parse(value, column.kind, zone)?,
        };
        match (literal, &column.native) {
            (Self::Text(text), Some(NativeType::Uuid)) => {
                canonical_uuid(text.trim()).map(Self::Text).ok_or("a UUID".into())
            }
            (Self::Text(text), Some(NativeType::Enum { labels, .. })) if !labels.contains(&text) => {
                Err(format!("one of {}", quoted_list(labels.iter())))
            }
            (Self::Text(text), Some(_)) if text.contains('\0') => Err("text without a NUL character".into()),
            (literal, _) => Ok(literal),
        }
    }

    /// Another form in which the column may store this value, such as a UUID without dashes.
    pub(crate) fn other_spelling(&self, column: &Column) -> Option<Self> {
        match self {
            _ if column.kind == Kind::Any => self.as_quoted_integer(),
            Self::Text(text) => column.undashed(text).map(Self::Text),
            _ => None,
        }
    }

    /// Reads a value that is to be written. Unlike a value to compare with, it is refused if storing it would lose
    /// anything. The error says what is expected. For a timestamp, a bare date is the start of that day in `zone`.
    pub(crate) fn to_store(value: &Value, column: &Column, zone: &TimeZone) -> Result<Self, String> {
        let has_time = || {
            value
                .as_str()
                .and_then(ParsedTime::parse)
                .and_then(|written| written.time)
                .is_some_and(|time| time != Time::midnight())
        };
        let literal = match column.kind {
            _ if let Some(labels) = &column.labels => {
                labels.labelled_code(&json_text(value).unwrap_or_default())?.to_literal()
            }
            Kind::Json if matches!(column.native, Some(NativeType::Array(_))) && !value.is_array() => {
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
            (Self::Text(text), Some(NativeType::Text { max_chars: Some(most), .. }))
                if text.chars().count() > *most =>
            {
                return Err(format!("at most {most} characters long"));
            }
            (Self::Instant(instant), Some(NativeType::Timestamp { places, .. }))
                if !instant.fits_places(*places) =>
            {
                return Err(format!("a time with at most {places} digits after its seconds"));
            }
            (Self::Float(float), Some(NativeType::SingleFloat))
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
            (Self::Instant(instant), _)
                if let ColumnSource::UnixTime(unit) = column.source
                    && instant.count_in(unit).is_none() =>
            {
                Err("a time in whole units of its column, which are seconds or milliseconds".into())
            }
            (literal, _) => {
                Ok(literal.as_quoted_integer().filter(|_| column.kind == Kind::Any).unwrap_or(literal))
            }
        }
    }
}

impl RawValue {
    /// The value as a read of this column would return it.
    pub(crate) fn read_as(&self, column: &Column) -> Cell {
        let (ColumnSource::UnixTime(unit), Self::Integer(count)) = (&column.source, self) else {
            return self.to_cell();
        };
        let at = Timestamp::from_millisecond(count.saturating_mul(unit.milliseconds()));
        at.map_or_else(|_| self.to_cell(), |at| Cell::Text(at.to_string()))
    }
}
