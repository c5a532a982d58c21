//! A value in the style of its parameter. Every character of the value's own is escaped, so it cannot pose as a delimiter.

use ambit_core::percent_encoded;
use serde_json::Value;

use super::operation::Style;
use crate::source::text_of;

fn escaped(value: &Value) -> String {
    if value.is_null() { String::new() } else { percent_encoded(&text_of(value)) }
}

/// A list's items, or an object's members, each joined to its name by `equals`.
fn parts(value: &Value, equals: &str) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().map(escaped).collect(),
        Value::Object(members) => members
            .iter()
            .map(|(name, member)| [percent_encoded(name), escaped(member)].join(equals))
            .collect(),
        single => vec![escaped(single)],
    }
}

/// Between the items of a list that is not exploded.
pub(super) fn delimiter(style: Style) -> &'static str {
    match style {
        Style::SpaceDelimited => " ",
        Style::PipeDelimited => "|",
        Style::TabDelimited => "\t",
        _ => ",",
    }
}

fn delimiter_in_url(style: Style) -> String {
    percent_encoded(delimiter(style)).replace("%2C", ",")
}

pub(super) fn in_path(name: &str, value: &Value, style: Style, explode: bool) -> String {
    let parts = parts(value, if explode { "=" } else { "," });
    match style {
        Style::Json => percent_encoded(&value.to_string()),
        Style::Label => format!(".{}", parts.join(if explode { "." } else { "," })),
        Style::Matrix => {
            let pairs = in_query(name, value, Style::Form, explode);
            pairs.iter().map(|pair| format!(";{}", pair.strip_suffix('=').unwrap_or(pair))).collect()
        }
        _ => parts.join(&delimiter_in_url(style)),
    }
}

/// JSON has a null of its own.
pub(super) fn blank_for_null(value: &Value, style: Style) -> Value {
    match value {
        Value::Null if style != Style::Json => "".into(),
        Value::Object(members) => {
            members.iter().map(|(name, member)| (name, blank_for_null(member, style))).collect()
        }
        other => other.clone(),
    }
}

/// Each as `name=value`. The specification leaves nested lists and objects open. Where they are exploded they take
/// brackets, as Rails, PHP, `qs` and Stripe read them, and otherwise they are JSON.
pub(super) fn in_query(name: &str, value: &Value, style: Style, explode: bool) -> Vec<String> {
    let pair = |text: String| format!("{}={text}", percent_encoded(name));
    let delimiter = &delimiter_in_url(style);
    // A list may be declared as `expand[]`.
    let stem = name.strip_suffix("[]").unwrap_or(name);
    let deeper =
        |key: &str, inner: &Value| in_query(&format!("{stem}[{key}]"), inner, Style::DeepObject, true);
    let is_nested = |item: &Value| item.is_object() || item.is_array();
    match (style, value) {
        (_, Value::Null) => Vec::new(),
        (Style::Json, _) => vec![pair(percent_encoded(&value.to_string()))],
        (_, Value::Array(items))
            if (explode || style == Style::DeepObject) && items.iter().any(is_nested) =>
        {
            items.iter().enumerate().flat_map(|(index, item)| deeper(&index.to_string(), item)).collect()
        }
        (Style::DeepObject, Value::Array(items)) => items.iter().flat_map(|item| deeper("", item)).collect(),
        (Style::DeepObject, Value::Object(members)) => {
            members.iter().flat_map(|(key, member)| deeper(key, member)).collect()
        }
        (_, Value::Object(members)) if explode => {
            let style_of = |member: &Value| if member.is_object() { Style::DeepObject } else { style };
            members.iter().flat_map(|(key, member)| in_query(key, member, style_of(member), true)).collect()
        }
        _ if explode => parts(value, "=").into_iter().map(pair).collect(),
        _ => Vec::from_iter(
            Some(parts(value, delimiter))
                .filter(|parts| !parts.is_empty())
                .map(|parts| pair(parts.join(delimiter))),
        ),
    }
}
