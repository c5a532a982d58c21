//! JSON numbers that a double would round. They are found in the text, because parsing loses their digits.

use std::{borrow::Cow, collections::HashSet, sync::LazyLock};

use regex::bytes::{Captures, Regex};
use serde_json::Value;

use crate::{Error, text::abridged};

/// The one member of the object that stands for a long number in a call's arguments.
const MARK: &str = "$ambit.number";
/// A program that prints a double writes at most this many digits.
const DOUBLE_DIGITS: usize = 17;

/// A string, so that its content is passed over, or a number.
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

/// JSON for a reader, in which each long number has become a string of its digits.
pub fn quote(json: &[u8]) -> Cow<'_, [u8]> {
    replace(json, |digits| format!("\"{digits}\""))
}

/// JSON that holds a call's arguments, in which each long number has become an object that keeps its digits.
pub fn mark(json: &[u8]) -> Cow<'_, [u8]> {
    replace(json, |digits| format!("{{\"{MARK}\":\"{digits}\"}}"))
}

/// The digits, if this is what [`mark`] made of a number.
pub fn marked(value: &Value) -> Option<&str> {
    let digits = value.as_object().filter(|members| members.len() == 1)?.get(MARK)?.as_str()?;
    // A caller can write the mark too, and must not get other JSON through it.
    let is_number = TOKEN.find(digits.as_bytes()).is_some_and(|found| found.len() == digits.len());
    (is_number && !digits.starts_with('"')).then_some(digits)
}

/// The JSON that was marked, with every digit.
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

/// For a tool that takes doubles: a mark becomes the double that it was printed from, and any other is refused.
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

/// `edited` is `original` as [`quote`] showed it, with changes. Its long numbers become numbers again.
pub fn unquote_as_in(edited: &[u8], original: &[u8]) -> Vec<u8> {
    let tokens = HashSet::<_>::from_iter(TOKEN.find_iter(original).map(|token| token.as_bytes()));
    let restore = |found: &Captures<'_>| {
        let is_name = edited[found.get_match().end()..].starts_with(b":");
        match &found[0] {
            string @ [b'"', digits @ .., b'"']
                if !is_name
                    && tokens.contains(digits)
                    && !tokens.contains(string)
                    && long(digits).is_some() =>
            {
                digits.to_vec()
            }
            other => other.to_vec(),
        }
    };
    TOKEN.replace_all(edited, restore).into_owned()
}

fn replace(json: &[u8], with: impl Fn(&str) -> String) -> Cow<'_, [u8]> {
    if !may_hold_one(json) {
        return json.into();
    }
    TOKEN.replace_all(json, |found: &Captures<'_>| {
        long(&found[0]).map_or_else(|| found[0].to_vec(), |digits| with(digits).into())
    })
}

/// Every request passes here, and few have 16 digits in a row or an exponent of three.
fn may_hold_one(json: &[u8]) -> bool {
    let mut numerals = json.split(|byte| !matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'));
    numerals.any(|run| run.len() >= 16 || (run.len() >= 5 && run.iter().any(u8::is_ascii_alphabetic)))
}

/// The token, if it is a number that would not be written back with the same value.
fn long(token: &[u8]) -> Option<&str> {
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
