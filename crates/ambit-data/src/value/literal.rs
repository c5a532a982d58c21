//! A value that a caller or the operator compares a field with.

use super::labels::Code;
use ambit_core::{MAX_SAFE_INTEGER, long_numbers};
use base64::{Engine, prelude::BASE64_STANDARD};
use bigdecimal::{BigDecimal, ToPrimitive};
use jiff::{civil::Date, tz::TimeZone};
use serde_json::{Value, json};

use super::{
    cell::{Cell, integer_json},
    decimal,
    kind::Kind,
    time::{Instant, ParsedTime},
};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Literal {
    Integer(i64),
    Float(f64),
    Decimal(BigDecimal),
    Text(String),
    Boolean(bool),
    Date(Date),
    Instant(Instant),
    Bytes(Vec<u8>),
}

impl Literal {
    /// Reads a JSON value as the given kind. The error says what is expected.
    ///
    /// For a timestamp, a bare date stays a date, and a time without an offset is in `zone`.
    pub(crate) fn parse(value: &Value, kind: Kind, zone: &TimeZone) -> Result<Self, &'static str> {
        let written = || ParsedTime::parse(value.as_str()?.trim());
        match kind {
            Kind::Integer => integer(value)
                .or(value.as_bool().map(Into::into))
                .map(Self::Integer)
                .ok_or("a whole number; quote one above 2^53"),
            Kind::Float => float(value).map(Self::Float).ok_or("a number"),
            Kind::Decimal => number(value).map(Self::Decimal).ok_or("a number, such as \"19.90\""),
            Kind::Boolean => boolean(value).map(Self::Boolean).ok_or("true or false"),
            Kind::Text | Kind::Json => text(value).map(Self::Text).ok_or("a string"),
            Kind::Bytes => bytes(value).map(Self::Bytes).ok_or("{\"base64\": \"…\"}"),
            Kind::Date => {
                written().map(|written| Self::Date(written.date)).ok_or("a real date, as YYYY-MM-DD")
            }
            Kind::Timestamp => written()
                .map(|at| at.time.map_or(Self::Date(at.date), |_| Self::Instant(at.instant(zone))))
                .ok_or("a real date as YYYY-MM-DD, or a time such as 2026-01-31T09:30:00Z"),
            Kind::Any => untyped(value).ok_or("a string, number or boolean"),
        }
    }

    /// The value as a read would return it once it is written.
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

    /// The canonical JSON form, which rules are tested against.
    pub(crate) fn canonical(&self) -> Value {
        match self {
            Self::Integer(integer) => integer_json(*integer),
            Self::Float(float) => json!(float),
            Self::Decimal(decimal) => json!(decimal.to_plain_string()),
            Self::Text(text) => json!(text),
            Self::Boolean(flag) => json!(flag),
            Self::Date(date) => json!(date),
            Self::Instant(instant) => json!(instant.to_string()),
            Self::Bytes(bytes) => json!({ "base64": BASE64_STANDARD.encode(bytes) }),
        }
    }

    /// The integer that this text could stand for. Results show large integers as strings, so in an untyped field the
    /// text may mean either.
    pub(crate) fn as_quoted_integer(&self) -> Option<Self> {
        let Self::Text(text) = self else { return None };
        text.parse().ok().filter(|integer| integer_json(*integer) == *text).map(Self::Integer)
    }
}

impl Code {
    pub(crate) fn to_literal(&self) -> Literal {
        match self {
            Self::Integer(integer) => Literal::Integer(*integer),
            Self::Text(text) => Literal::Text(text.clone()),
        }
    }
}

pub(crate) fn canonical_uuid(text: &str) -> Option<String> {
    uuid::Uuid::try_parse(text).ok().map(|uuid| uuid.to_string())
}

fn number(value: &Value) -> Option<BigDecimal> {
    decimal::parse(&text(value)?).map(|decimal| decimal.normalized())
}

fn integer(value: &Value) -> Option<i64> {
    if let Some(integer) = value.as_i64() {
        return Some(integer);
    }
    // A float this large has lost its last digits, and could match a neighbouring id.
    let is_rounded = value.is_f64() && value.as_f64()?.abs() > MAX_SAFE_INTEGER as f64;
    number(value).filter(|number| number.is_integer() && !is_rounded)?.to_i64()
}

fn float(value: &Value) -> Option<f64> {
    number(value).map(|number| decimal::to_double(&number)).filter(|float| float.is_finite())
}

fn boolean(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| match text(value)?.trim().to_ascii_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    })
}

/// A string, or the digits of a number.
pub(crate) fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        other => long_numbers::marked(other).map(Into::into),
    }
}

fn bytes(value: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(value.get("base64").unwrap_or(value).as_str()?).ok()
}

fn untyped(value: &Value) -> Option<Literal> {
    match value {
        Value::Bool(flag) => Some(Literal::Integer((*flag).into())),
        Value::Number(_) => integer(value).map(Literal::Integer).or_else(|| float(value).map(Literal::Float)),
        Value::String(text) => Some(Literal::Text(text.clone())),
        _ => bytes(value).map(Literal::Bytes),
    }
}
