//! TOML text → a tree of values, and the line of each.

use std::collections::BTreeMap;

use ambit_core::{Key, KeyPath};
use serde_json::{Number, Value};
use toml::de::{DeTable, DeValue};

const MAX_SYNTAX_ERRORS: usize = 50;
/// Recovering keeps every error, so a longer text is read only up to its first.
const MAX_RECOVERED_BYTES: usize = 256 * 1024;

pub(super) struct Document {
    pub(super) tree: Value,
    lines: BTreeMap<KeyPath, usize>,
    /// The offset at which each line starts.
    starts: Vec<usize>,
}

impl Document {
    /// The error holds the first mistake of each line that has any.
    pub(super) fn parse(text: &str) -> Result<Self, Vec<(usize, String)>> {
        let text = &text.replace("\r\n", "\n");
        let starts = [0].into_iter().chain(text.match_indices('\n').map(|(end, _)| end + 1)).collect();
        let mut document = Self { tree: Value::Null, lines: BTreeMap::new(), starts };
        let errors = match DeTable::parse(text) {
            Ok(table) => {
                document.tree = document.convert(&DeValue::Table(table.into_inner()), &KeyPath::default());
                return Ok(document);
            }
            Err(first) if text.len() > MAX_RECOVERED_BYTES => vec![first],
            Err(_) => DeTable::parse_recoverable(text).1,
        };
        let mut by_line = BTreeMap::new();
        for error in errors {
            let line = document.line_at(error.span().map_or(0, |span| span.start));
            by_line.entry(line).or_insert_with(|| error.message().to_owned());
        }
        Err(by_line.into_iter().take(MAX_SYNTAX_ERRORS).collect())
    }

    fn convert(&mut self, value: &DeValue<'_>, at: &KeyPath) -> Value {
        let mut child = |key: Key, offset: usize, value: &DeValue<'_>| {
            let at = at.join(key);
            self.lines.insert(at.clone(), self.line_at(offset));
            self.convert(value, &at)
        };
        let or_text = |number: Option<Number>, text: &dyn ToString| {
            number.map_or_else(|| text.to_string().into(), Value::Number)
        };
        match value {
            DeValue::String(text) => text.as_ref().into(),
            DeValue::Boolean(flag) => (*flag).into(),
            DeValue::Datetime(moment) => moment.to_string().into(),
            DeValue::Integer(digits) => {
                or_text(i64::from_str_radix(digits.as_str(), digits.radix()).ok().map(Into::into), digits)
            }
            DeValue::Float(digits) => {
                or_text(digits.as_str().parse().ok().and_then(Number::from_f64), digits)
            }
            DeValue::Array(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| child(index.into(), item.span().start, item.get_ref()))
                .collect(),
            DeValue::Table(members) => members
                .iter()
                .map(|(name, member)| {
                    (name.to_string(), child((&**name.get_ref()).into(), name.span().start, member.get_ref()))
                })
                .collect(),
        }
    }

    fn line_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset)
    }

    pub(super) fn get(&self, key: &KeyPath) -> Option<&Value> {
        self.tree.pointer(&pointer(key))
    }

    /// Gives a key the value that it has in `other`, or removes it if it has none there.
    pub(super) fn copy_from(&mut self, other: &Self, key: &KeyPath) {
        let (Some(parent), Some(Key::Name(name))) = (key.parent(), key.keys().last()) else { return };
        let Some(table) = self.tree.pointer_mut(&pointer(&parent)).and_then(Value::as_object_mut) else {
            return;
        };
        match other.get(key) {
            Some(value) => table.insert(name.clone(), value.clone()),
            None => table.shift_remove(name),
        };
    }

    pub(super) fn has(&self, key: &KeyPath) -> bool {
        self.get(key).is_some()
    }

    /// For a key that is missing, the line of the table that should hold it.
    pub(super) fn line_of(&self, key: &KeyPath) -> usize {
        std::iter::successors(Some(key.clone()), KeyPath::parent)
            .find_map(|key| self.lines.get(&key).copied())
            .unwrap_or(1)
    }
}

/// As a JSON Pointer (RFC 6901).
fn pointer(key: &KeyPath) -> String {
    let segment = |key: &Key| match key {
        Key::Name(name) => format!("/{}", name.replace('~', "~0").replace('/', "~1")),
        Key::Index(index) => format!("/{index}"),
    };
    key.keys().iter().map(segment).collect()
}
