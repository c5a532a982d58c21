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

pub(super) fn in_path(name: &str, value: &Value, style: Style, explode: bool) -> String {
    let parts = parts(value, if explode { "=" } else { "," });
    match style {
        Style::Json => percent_encoded(&value.to_string()),
        Style::Label => format!(".{}", parts.join(if explode { "." } else { "," })),
        Style::Matrix => {
            in_query(name, value, Style::Form, explode).iter().map(|pair| format!(";{pair}")).collect()
        }
        _ => parts.join(","),
    }
}

/// Each as `name=value`.
pub(super) fn in_query(name: &str, value: &Value, style: Style, explode: bool) -> Vec<String> {
    let pair = |text: String| format!("{}={text}", percent_encoded(name));
    let delimiter = match style {
        Style::SpaceDelimited => "%20",
        Style::PipeDelimited => "%7C",
        _ => ",",
    };
    let deeper = |key: &str, inner: &Value| in_query(&format!("{name}[{key}]"), inner, style, explode);
    match (style, value) {
        (_, Value::Null) => Vec::new(),
        (Style::Json, _) => vec![pair(percent_encoded(&value.to_string()))],
        (Style::DeepObject, Value::Object(members)) => {
            members.iter().flat_map(|(key, member)| deeper(key, member)).collect()
        }
        (Style::DeepObject, Value::Array(items)) if items.iter().any(Value::is_object) => {
            items.iter().enumerate().flat_map(|(index, item)| deeper(&index.to_string(), item)).collect()
        }
        (_, Value::Object(_)) if explode => parts(value, "="),
        _ if explode || style == Style::DeepObject => parts(value, "=").into_iter().map(pair).collect(),
        _ => Vec::from_iter(
            Some(parts(value, delimiter))
                .filter(|parts| !parts.is_empty())
                .map(|parts| pair(parts.join(delimiter))),
        ),
    }
}
