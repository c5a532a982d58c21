//! Compares a result's rows with those that a case expects.

use serde_json::{Map, Value};

const MAX_SHOWN_ROWS: usize = 20;

/// The error is the difference. The order counts only if the call asks for one.
pub(super) fn compare(
    expected: &[Value],
    result: &Value,
    arguments: &Map<String, Value>,
) -> Result<(), String> {
    let rows = result["rows"].as_array().ok_or_else(|| format!("the result has no `rows`: {result}"))?;
    let wants_lists = expected.first().is_some_and(Value::is_array);
    let found =
        Vec::from_iter(rows.iter().map(|row| if wants_lists { row.clone() } else { named(row, result) }));

    let mut unexpected = Vec::from_iter(&found);
    let mut missing = Vec::new();
    for row in expected {
        match unexpected.iter().position(|other| is_same(row, other)) {
            Some(position) => _ = unexpected.remove(position),
            None => missing.push(row),
        }
    }
    if !missing.is_empty() || !unexpected.is_empty() {
        return Err(format!(
            "the rows differ (- expected, + found){}{}",
            listed('-', &missing),
            listed('+', &unexpected)
        ));
    }
    let sql = arguments.get("sql").and_then(Value::as_str).unwrap_or_default().to_lowercase();
    let is_ordered = arguments.contains_key("orderBy")
        || Vec::from_iter(sql.split_whitespace()).join(" ").contains("order by");
    if is_ordered && !expected.iter().zip(&found).all(|(row, other)| is_same(row, other)) {
        return Err(format!("the rows come in another order{}", listed('+', &Vec::from_iter(&found))));
    }
    let is_cut = result["truncated"] == true || result["nextCursor"].is_string();
    match is_cut && !arguments.contains_key("limit") {
        true => Err("these rows match, but there are more; give the call a `limit`, or ask for fewer".into()),
        false => Ok(()),
    }
}

/// A row of `data_sql` is a list, whose names are in the result's `columns`.
fn named(row: &Value, result: &Value) -> Value {
    let (Some(cells), Some(columns)) = (row.as_array(), result["columns"].as_array()) else {
        return row.clone();
    };
    let names = columns.iter().map(|column| column["name"].as_str().unwrap_or_default().to_owned());
    Value::Object(names.zip(cells.iter().cloned()).collect())
}

/// TOML has no null, so a field that is null is left out. A decimal, which a result gives as a string, may be a number.
fn is_same(expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        (Value::Object(expected), Value::Object(found)) => {
            found.iter().all(|(name, value)| value.is_null() || expected.contains_key(name))
                && expected
                    .iter()
                    .all(|(name, value)| found.get(name).is_some_and(|other| is_same(value, other)))
        }
        (Value::Array(expected), Value::Array(found)) => {
            expected.len() == found.len()
                && expected.iter().zip(found).all(|(value, other)| is_same(value, other))
        }
        (Value::Number(number), Value::String(text)) => {
            text.parse().is_ok_and(|it| is_same(expected, &Value::Number(it))) || number.to_string() == *text
        }
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
            one.as_f64() == other.as_f64()
        }
        _ => expected == found,
    }
}

fn listed(sign: char, rows: &[&Value]) -> String {
    let shown = rows.iter().take(MAX_SHOWN_ROWS).map(|row| format!("\n{sign} {row}"));
    let more =
        rows.len().checked_sub(MAX_SHOWN_ROWS + 1).map(|more| format!("\n{sign} and {} more", more + 1));
    shown.chain(more).collect()
}
