//! Converts values to and from the type of a particular column.

use ambit_core::{
    Error, long_numbers,
    text::{quoted, quoted_list},
};
use jiff::{Timestamp, civil::Time, tz::TimeZone};
use serde_json::Value;

use super::column::{Column, ColumnSource, NativeType, Storage};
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
            Kind::Timestamp => {
                let stored_in = if self.is_read_in_utc() { TimeZone::UTC } else { stored_in.clone() };
                Format::Timestamp { stored_in, shown_in: shown_in.clone() }
            }
            Kind::Text if self.storage == Storage::Bytes => Format::Uuid,
            Kind::Json => Format::Json,
            Kind::Integer | Kind::Float | Kind::Text | Kind::Bytes | Kind::Any => Format::AsStored,
        }
    }

    /// Whether a timestamp that is read without an offset is in UTC, whatever the zone of stored times is.
    pub(crate) fn is_read_in_utc(&self) -> bool {
        matches!(self.native, Some(NativeType::Timestamp { has_zone: true, .. }))
            || (self.native.is_some() && matches!(self.source, ColumnSource::UnixTime(_)))
    }

    /// The value of digits that only an unsigned column can hold.
    pub(crate) fn large_integer(&self, digits: &str) -> Option<Literal> {
        let is_large = |number: &u64| i64::try_from(*number).is_err() && number.to_string() == digits;
        let number =
            digits.parse().ok().filter(|_| self.native == Some(NativeType::Unsigned)).filter(is_large)?;
        Some(Literal::Decimal(number.into()))
    }

    /// Where types are strict: the count to store if this is a Unix time. It fails for a time that would not read back.
    pub(crate) fn encoded(&self, literal: &Literal, stored_in: &TimeZone) -> Result<Option<Cell>, Error> {
        let Literal::Instant(instant) = literal else { return Ok(None) };
        match (&self.source, &self.native) {
            (ColumnSource::UnixTime(unit), _) => {
                Ok(Some(instant.count_in(*unit).map_or(Cell::Null, Cell::Integer)))
            }
            (_, Some(NativeType::Timestamp { has_zone: false, .. }))
                if instant.as_read_back_in(stored_in) != *instant =>
            {
                let field = quoted(self.field_name());
                Err(Error::invalid_arguments(format!(
                    "{field} has no time zone, and this time would read back as the first pass through a repeated hour."
                )))
            }
            _ => Ok(None),
        }
    }

    /// The form of a value that rules are tested against. A code becomes its label, however it was given.
    pub(crate) fn canonical(&self, literal: &Literal) -> Value {
        let label = self.labels.as_ref().and_then(|labels| literal.to_cell().label_in(labels));
        label.map_or_else(|| literal.canonical(), Value::from)
    }

    /// Like [`Self::canonical`], and the same for both spellings that name one row.
    pub(crate) fn canonical_key(&self, literal: &Literal) -> Value {
        self.canonical(literal.other_spelling(self).as_ref().unwrap_or(literal))
    }
}

impl Literal {
    /// Like [`Self::parse`], and it also refuses a value that the column's own type cannot hold.
    pub(crate) fn for_column(value: &Value, column: &Column, zone: &TimeZone) -> Result<Self, String> {
        let literal = match &column.labels {
            Some(labels) => labels.code(&json_text(value).unwrap_or_else(|| value.to_string()))?.to_literal(),
            None if let Some(large) = json_text(value).and_then(|digits| column.large_integer(&digits)) => {
                large
            }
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
            // MySQL would store 26 as 2026.
            (Self::Integer(year), Some(NativeType::Year)) if !(1901..=2155).contains(year) => {
                return Err("a year from 1901 to 2155".into());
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
