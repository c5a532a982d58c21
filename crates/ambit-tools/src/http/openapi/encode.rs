//! Serializes a value in one of OpenAPI's parameter styles. The value's own characters are percent-encoded, so they
//! cannot be mistaken for delimiters.

use ambit_core::percent_encoded;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::source::text_of;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    /// Swagger 2's `tsv`.
    TabDelimited,
    DeepObject,
    /// For a parameter that has JSON `content` in place of a schema.
    Json,
}

impl Style {
    /// What separates the items of a list that is not exploded.
    fn delimiter(self) -> &'static str {
        match self {
            Self::SpaceDelimited => " ",
            Self::PipeDelimited => "|",
            Self::TabDelimited => "\t",
            _ => ",",
        }
    }

    fn delimiter_in_url(self) -> String {
        percent_encoded(self.delimiter()).replace("%2C", ",")
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Encoder<'a> {
    pub(crate) style: Style,
    pub(crate) explode: bool,
    /// The styles of lists within the list, outermost first. Only Swagger 2 declares them.
    pub(crate) item_styles: &'a [Style],
    /// Sends a null or an empty list as `name=`, which is how a form clears a field. A query omits both.
    pub(crate) sends_empty: bool,
}

impl Encoder<'_> {
    pub(crate) const QUERY: Self =
        Self { style: Style::Form, explode: true, item_styles: &[], sends_empty: false };

    pub(crate) fn path_segment(self, name: &str, value: &Value) -> String {
        let parts = self.parts(value, if self.explode { "=" } else { "," });
        match self.style {
            Style::Json => percent_encoded(&value.to_string()),
            Style::Label => format!(".{}", parts.join(if self.explode { "." } else { "," })),
            Style::Matrix => {
                let pairs = Self { style: Style::Form, ..self }.pairs(name, value);
                pairs.iter().map(|pair| format!(";{}", pair.strip_suffix('=').unwrap_or(pair))).collect()
            }
            style => parts.join(&style.delimiter_in_url()),
        }
    }

    /// The `name=value` pairs of a query or a form.
    ///
    /// OpenAPI does not define nested lists and objects. Exploded ones get brackets, as Rails, PHP, `qs` and Stripe
    /// read them. Others are sent as JSON.
    pub(crate) fn pairs(self, name: &str, value: &Value) -> Vec<String> {
        let Self { style, explode, .. } = self;
        let pair = |text: String| format!("{}={text}", percent_encoded(name));
        // A list may be declared as `expand[]`.
        let stem = name.strip_suffix("[]").unwrap_or(name);
        let deep = Self { style: Style::DeepObject, explode: true, ..self };
        let bracketed = |key: &str, inner: &Value| deep.pairs(&format!("{stem}[{key}]"), inner);
        let is_empty = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        let needs_brackets =
            |item: &Value| item.is_object() || (item.is_array() && self.item_styles.is_empty());
        match (style, value) {
            (_, Value::Null) if !self.sends_empty => Vec::new(),
            (Style::Json, _) => vec![pair(percent_encoded(&value.to_string()))],
            _ if is_empty && self.sends_empty => vec![format!("{}=", percent_encoded(stem))],
            (_, Value::Array(items))
                if (explode || style == Style::DeepObject) && items.iter().any(needs_brackets) =>
            {
                items
                    .iter()
                    .enumerate()
                    .flat_map(|(index, item)| bracketed(&index.to_string(), item))
                    .collect()
            }
            (Style::DeepObject, Value::Array(items)) => {
                items.iter().filter(|item| !item.is_null()).flat_map(|item| bracketed("", item)).collect()
            }
            (Style::DeepObject, Value::Object(members)) => {
                members.iter().flat_map(|(key, member)| bracketed(key, member)).collect()
            }
            (_, Value::Object(members)) if explode => {
                let encoder_for = |member: &Value| if member.is_object() { deep } else { self };
                members.iter().flat_map(|(key, member)| encoder_for(member).pairs(key, member)).collect()
            }
            _ if explode => self.parts(value, "=").into_iter().map(pair).collect(),
            _ => {
                let delimiter = style.delimiter_in_url();
                let parts = self.parts(value, &delimiter);
                Vec::from_iter((!parts.is_empty()).then(|| pair(parts.join(&delimiter))))
            }
        }
    }

    /// The values of a multipart field, one for each part.
    pub(crate) fn multipart_values(self, value: &Value) -> Vec<Value> {
        let items = match value {
            Value::Array(items) if self.style != Style::Json => items,
            single => return vec![single.clone()],
        };
        let text = |item| joined(item, self.item_styles, &text_of, &|style| style.delimiter().into());
        if !self.explode || items.is_empty() {
            vec![Vec::from_iter(items.iter().map(text)).join(self.style.delimiter()).into()]
        } else if self.item_styles.is_empty() {
            items.clone()
        } else {
            items.iter().map(|item| text(item).into()).collect()
        }
    }

    /// A list's items, or an object's members, each joined to its name by `equals`.
    fn parts(self, value: &Value, equals: &str) -> Vec<String> {
        match value {
            Value::Array(items) => items
                .iter()
                .map(|item| joined(item, self.item_styles, &escaped, &Style::delimiter_in_url))
                .collect(),
            Value::Object(members) => members
                .iter()
                .map(|(name, member)| [percent_encoded(name), escaped(member)].join(equals))
                .collect(),
            single => vec![escaped(single)],
        }
    }
}

fn escaped(value: &Value) -> String {
    if value.is_null() { String::new() } else { percent_encoded(&text_of(value)) }
}

/// Joins each level of a nested list with the delimiter of that level's style.
fn joined(
    value: &Value,
    styles: &[Style],
    text: &impl Fn(&Value) -> String,
    delimiter: &impl Fn(Style) -> String,
) -> String {
    match (value, styles) {
        (Value::Array(items), [style, inner @ ..]) => {
            Vec::from_iter(items.iter().map(|item| joined(item, inner, text, delimiter)))
                .join(&delimiter(*style))
        }
        _ => text(value),
    }
}
