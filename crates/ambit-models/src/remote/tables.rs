//! Shortens a tool's result for the model. In a list of rows, the names of the fields can take most of the tokens.

use ambit_engine::Message;
use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};

/// A shorter result would gain little, and objects are easier to read.
const MIN_BYTES: usize = 2048;
const MIN_ROWS: usize = 3;

/// Values are kept as their text, so that no number loses a digit.
type Object<'a> = IndexMap<String, &'a RawValue>;

pub(super) fn shorten_results(messages: &mut [Message]) {
    let results = messages
        .iter_mut()
        .flat_map(|message| if let Message::Results(results) = message { &mut results[..] } else { &mut [] });
    for result in results.filter(|result| result.content.len() >= MIN_BYTES) {
        if let Some(table) = as_table(&result.content) {
            result.content = table;
        }
    }
}

/// Turns `{"rows": [{"id": 1}, …]}` into `{"columns": ["id"], "rows": [[1], …]}`, if all rows have the same fields.
fn as_table(content: &str) -> Option<String> {
    let mut result: Object<'_> = serde_json::from_str(content).ok()?;
    let (position, _, rows) = result.get_full("rows")?;
    let rows: Vec<Object<'_>> = serde_json::from_str(rows.get()).ok()?;
    let names = Vec::from_iter(rows.first()?.keys());
    let is_a_table = rows.len() >= MIN_ROWS && rows.iter().all(|row| row.keys().eq(names.iter().copied()));
    if !is_a_table || result.contains_key("columns") {
        return None;
    }
    let columns = to_raw_value(&names).ok()?;
    let lists = to_raw_value(&Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.values())))).ok()?;
    result.insert("rows".into(), &lists);
    result.shift_insert(position, "columns".into(), &columns);
    serde_json::to_string(&result).ok()
}
