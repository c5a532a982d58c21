//! A field's value as an approval shows it, and one that stands for its values in many rows.

use std::fmt;

use ambit_core::text::{counted, visible};
use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use serde_json::Value;

/// How many rows, or values of a field, a summary names.
pub(super) const MAX_NAMED: usize = 3;

#[derive(Clone, PartialEq)]
pub enum FieldValue {
    Exact(Value),
    /// Such as an amount with its currency. It is escaped.
    Worded(String),
}

/// Text is quoted and escaped, so that no value can pose as another or hide.
impl fmt::Display for FieldValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(Value::Null) => f.write_str("(none)"),
            Self::Exact(value) => f.write_str(&visible(value)),
            Self::Worded(text) => f.write_str(text),
        }
    }
}

impl Serialize for FieldValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

pub(super) struct SummarizedValue {
    shown: FieldValue,
    number: Option<f64>,
}

impl SummarizedValue {
    pub(super) fn new(shown: FieldValue, exact: &Value) -> Self {
        // A decimal or a long integer is a string in JSON.
        let number = exact.as_f64().or_else(|| exact.as_str()?.parse().ok());
        Self { shown, number: number.filter(|number| number.is_finite()) }
    }

    /// Money reads `12.00 EUR`. Other worded numbers end with their stored value in parentheses.
    fn currency(&self) -> Option<&str> {
        let FieldValue::Worded(text) = &self.shown else { return None };
        text.split_once(' ').map(|(_, currency)| currency).filter(|currency| !currency.ends_with(')'))
    }
}

/// The one value that all the rows have, or else how many have which. Of many numbers it names the extremes, so that
/// no amount can hide among the others.
pub(super) fn summary_of(mut values: Vec<SummarizedValue>, rows: usize) -> Option<FieldValue> {
    let mut counts = IndexMap::<_, usize>::new();
    for value in &values {
        *counts.entry(value.shown.to_string()).or_default() += 1;
    }
    let in_rows = |count| format!("in {}", counted(count, "row", "rows"));
    Some(match counts.len() {
        0 | 1 if values.is_empty() || values.len() == rows => return values.pop().map(|value| value.shown),
        ..=MAX_NAMED => {
            let parts = counts.into_iter().map(|(value, count)| format!("{value} {}", in_rows(count)));
            FieldValue::Worded(Vec::from_iter(parts).join(", "))
        }
        different => FieldValue::Worded(format!(
            "{different} different values {}{}",
            in_rows(values.len()),
            ranges(&values)
        )),
    })
}

/// One for each currency, because their amounts cannot be compared.
fn ranges(values: &[SummarizedValue]) -> String {
    let mut numbers =
        Vec::from_iter(values.iter().filter_map(|it| Some((it.currency(), it.number?, &it.shown))));
    numbers.sort_by(|one, other| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1)));
    let range = |alike: &[(_, _, &FieldValue)]| match alike {
        [(.., least), .., (.., most)] if least != most => format!(", from {least} to {most}"),
        _ => alike.first().map(|(.., only)| format!(", {only}")).unwrap_or_default(),
    };
    numbers.chunk_by(|one, other| one.0 == other.0).map(range).collect()
}
