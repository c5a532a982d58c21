//! PostgreSQL's text form of an array, in which a list is bound as one parameter.

use serde_json::Value;

use crate::{
    sql::{Fragment, parameter},
    value::Kind,
};

/// In an array of JSON, an inner list is one element. In any other array, it is a further dimension.
pub(super) fn array_text(items: &[Value], of: Kind) -> String {
    let element = |item: &Value| {
        let text = match item {
            Value::Null => return "NULL".into(),
            Value::Array(inner) if of != Kind::Json => return array_text(inner, of),
            Value::String(text) if of != Kind::Json => text.clone(),
            other => other.to_string(),
        };
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
    };
    format!("{{{}}}", Vec::from_iter(items.iter().map(element)).join(","))
}

pub(super) fn array_parameter<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Fragment {
    parameter(&*array_text(&Vec::from_iter(items.into_iter().map(Into::into)), Kind::Text))
}
