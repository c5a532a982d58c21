//! Arranges a preview for display. The terminal, chat channels and the console all render this one layout.

use ambit_core::text::visible;
use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::preview::Preview;

#[derive(Default)]
pub struct PreviewLayout {
    /// Such as the entity or the path. A preview that is not an object is one fact without a name.
    pub facts: Vec<(Option<String>, Value)>,
    pub fields: Vec<FieldChange>,
    /// The lines of a unified diff.
    pub diff: Vec<String>,
}

pub struct FieldChange {
    pub name: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// It goes by the members `before`, `after` and `diff`, so that a custom preview can use them too.
impl From<&Preview> for PreviewLayout {
    fn from(preview: &Preview) -> Self {
        let members = match json!(preview) {
            Value::Object(members) => members,
            other => return Self { facts: vec![(None, other)], ..Self::default() },
        };
        let mut layout = Self::default();
        let mut before = Map::new();
        let mut after = Map::new();
        for (name, value) in members {
            match (name.as_str(), value) {
                ("before", Value::Object(fields)) => before = fields,
                ("after", Value::Object(fields)) => after = fields,
                ("before" | "after", Value::Null) => {}
                ("diff", Value::String(diff)) => {
                    layout.diff = diff.split_terminator('\n').map(Into::into).collect()
                }
                (_, value) => layout.facts.push((Some(name), value)),
            }
        }
        let names: IndexSet<_> = before.keys().chain(after.keys()).cloned().collect();
        let change =
            |name: String| FieldChange { before: before.remove(&name), after: after.remove(&name), name };
        layout.fields = names.into_iter().map(change).collect();
        layout
    }
}

/// The preview as lines of text. They are escaped, so that no value can pose as another line or hide.
pub fn describe(preview: &Preview) -> Vec<String> {
    let PreviewLayout { facts, fields, diff } = preview.into();
    let facts = facts.iter().map(|(name, value)| match name {
        Some(name) => format!("{}: {}", escaped(name), visible(value)),
        None => visible(value),
    });
    let fields =
        fields.iter().map(|FieldChange { name, before, after }| match (escaped(name), before, after) {
            (name, Some(old), Some(new)) if old == new => format!("  {name}: {}", visible(old)),
            (name, Some(old), Some(new)) => format!("* {name}: {} → {}", visible(old), visible(new)),
            (name, Some(old), None) => format!("- {name}: {}", visible(old)),
            (name, None, new) => format!("+ {name}: {}", new.as_ref().map(visible).unwrap_or_default()),
        });
    facts.chain(diff.iter().map(|line| format!("| {}", escaped(line)))).chain(fields).collect()
}

/// The text with an escape for each character that would be invisible, and without quotes.
pub fn escaped(text: &str) -> String {
    let quoted = visible(&text.into());
    quoted[1..quoted.len() - 1].replace("\\\"", "\"")
}
