//! Handles JSON numbers that a double would round. They are found in the JSON text, because parsing would lose their
//! digits.

use std::{borrow::Cow, collections::HashSet, sync::LazyLock};

use regex::bytes::{Captures, Regex};
use serde_json::Value;

use crate::{error::Error, text::abridged};

/// The only key of the object that replaces a long number in a call's arguments.
const MARK: &str = "$ambit.number";
/// A program that prints a double writes at most this many digits.
const DOUBLE_DIGITS: usize = 17;

/// Matches a number or a whole string, so that digits inside strings are skipped.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?s-u)"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?"#));

#[expect(clippy::expect_used, reason = "the pattern is a constant")]
fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// Parses the arguments of a call. See [`mark`].
pub fn parse_arguments(json: &str) -> serde_json::Result<Value> {
    serde_json::from_slice(&mark(json.as_bytes()))
}

/// Turns each long number into a string of its digits. This is for results.
pub fn quote(json: &[u8]) -> Cow<'_, [u8]> {
    replace(json, |digits| format!("\"{digits}\""))
}

/// Turns each long number into a marker object that keeps its digits. This is for arguments, where a string would
/// mean something else.
pub fn mark(json: &[u8]) -> Cow<'_, [u8]> {
    replace(json, |digits| format!("{{\"{MARK}\":\"{digits}\"}}"))
}

/// The digits, if this is what [`mark`] made of a number.
pub fn marked(value: &Value) -> Option<&str> {
    let digits = value.as_object().filter(|members| members.len() == 1)?.get(MARK)?.as_str()?;
    // A caller can write a marker too, so it must contain only a number.
    let is_number = TOKEN.find(digits.as_bytes()).is_some_and(|found| found.len() == digits.len());
    (is_number && !digits.starts_with('"')).then_some(digits)
}

/// Serializes a value, with each marker written as its original number.
pub fn to_exact_json(value: &Value) -> String {
    let join = |parts: Vec<String>| parts.join(",");
    match value {
        _ if let Some(digits) = marked(value) => digits.into(),
        Value::Array(items) => format!("[{}]", join(items.iter().map(to_exact_json).collect())),
        Value::Object(members) => {
            let member =
                |(name, value): (&String, _)| format!("{}:{}", Value::from(&**name), to_exact_json(value));
            format!("{{{}}}", join(members.iter().map(member).collect()))
        }
        plain => plain.to_string(),
    }
}

/// Removes the markers for a tool that takes doubles. A number that is just a double printed with extra digits is
/// accepted, and any other is refused.
pub fn unmark(value: &mut Value) -> Result<(), Error> {
    if let Some(digits) = marked(value) {
        let places = significant(digits).len().clamp(1, DOUBLE_DIGITS) - 1;
        let is_double = |double: &f64| {
            double.is_normal() && significant(&format!("{double:.places$e}")) == significant(digits)
        };
        let double = digits.parse().ok().filter(is_double).ok_or_else(|| {
            let digits = abridged(digits, 64);
            Error::invalid_arguments(format!(
                "The number {digits} would be rounded. Send it as a string, or shorten it."
            ))
        })?;
        *value = double.into();
    }
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(unmark),
        Value::Object(members) => members.values_mut().try_for_each(unmark),
        _ => Ok(()),
    }
}

/// Reverses [`quote`] in `edited`, a changed copy of `quote(original)`.
pub fn unquote_as_in(edited: &[u8], original: &[u8]) -> Vec<u8> {
    let tokens = HashSet::<_>::from_iter(TOKEN.find_iter(original).map(|token| token.as_bytes()));
    let restore = |found: &Captures<'_>| {
        let is_name = edited[found.get_match().end()..].starts_with(b":");
        match &found[0] {
            string @ [b'"', digits @ .., b'"']
                if !is_name
                    && tokens.contains(digits)
                    && !tokens.contains(string)
                    && as_long_number(digits).is_some() =>
            {
                digits.to_vec()
            }
            other => other.to_vec(),
        }
    };
    TOKEN.replace_all(edited, restore).into_owned()
}

fn replace(json: &[u8], with: impl Fn(&str) -> String) -> Cow<'_, [u8]> {
    if !may_contain_long_number(json) {
        return json.into();
    }
    TOKEN.replace_all(json, |found: &Captures<'_>| {
        as_long_number(&found[0]).map_or_else(|| found[0].to_vec(), |digits| with(digits).into())
    })
}

/// A quick check, because every request passes here and few have 16 digits in a row or a three-digit exponent.
fn may_contain_long_number(json: &[u8]) -> bool {
    let mut numerals = json.split(|byte| !matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'));
    numerals.any(|run| run.len() >= 16 || (run.len() >= 5 && run.iter().any(u8::is_ascii_alphabetic)))
}

/// The token, if it is a number that would not be written back with the same value.
fn as_long_number(token: &[u8]) -> Option<&str> {
    let text = str::from_utf8(token).ok()?;
    let double: f64 = text.parse().ok()?;
    let is_kept = text.parse::<i64>().is_ok()
        || text.parse::<u64>().is_ok()
        || (double.is_finite() && significant(&format!("{double:e}")) == significant(text));
    (!is_kept).then_some(text)
}

fn significant(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').into()
}
