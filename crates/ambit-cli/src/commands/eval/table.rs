//! Compares the rows that an agent found with the right ones.

use serde_json::Value;

/// Fewer places would let 2.4 pass for 2, which is a different answer.
const MIN_ROUNDED_PLACES: usize = 2;
/// Bounds the search for matching columns, where many hold the same values.
const MAX_ASSIGNMENTS: usize = 10_000;

pub(super) struct Table {
    pub(super) rows: Vec<Vec<Value>>,
}

impl Table {
    /// The rows of a tool's result, which are objects or lists. `None` if it has none.
    pub(super) fn of_result(result: &Value) -> Option<Self> {
        let row = |row: &Value| match row {
            Value::Array(cells) => Some(cells.clone()),
            Value::Object(fields) => Some(fields.values().cloned().collect()),
            _ => None,
        };
        Some(Self { rows: result["rows"].as_array()?.iter().map(row).collect::<Option<_>>()? })
    }

    /// One value, a list of values, or a list of rows.
    pub(super) fn of_answer(answer: &Value) -> Self {
        let row = |row: &Value| match row {
            Value::Array(cells) => cells.clone(),
            Value::Object(fields) => fields.values().cloned().collect(),
            single => vec![single.clone()],
        };
        Self {
            rows: answer.as_array().map_or_else(|| vec![row(answer)], |rows| rows.iter().map(row).collect()),
        }
    }

    pub(super) fn width(&self) -> usize {
        self.rows.iter().map(Vec::len).min().unwrap_or_default()
    }

    /// Whether some choice of its columns gives exactly the expected rows. Names and further columns do not count.
    pub(super) fn holds(&self, expected: &Self, is_ordered: bool) -> bool {
        let mut tries_left = MAX_ASSIGNMENTS;
        self.rows.len() == expected.rows.len()
            && self.extends(&mut Vec::new(), expected, is_ordered, &mut tries_left)
    }

    /// `chosen` has the columns that match the first of the expected ones.
    fn extends(
        &self,
        chosen: &mut Vec<usize>,
        expected: &Self,
        is_ordered: bool,
        tries_left: &mut usize,
    ) -> bool {
        chosen.len() == expected.width()
            || (0..self.width()).any(|column| {
                if chosen.contains(&column) || *tries_left == 0 {
                    return false;
                }
                *tries_left -= 1;
                chosen.push(column);
                let is_match = self.has_rows_of(expected, chosen, is_ordered)
                    && self.extends(chosen, expected, is_ordered, tries_left);
                chosen.pop();
                is_match
            })
    }

    fn has_rows_of(&self, expected: &Self, columns: &[usize], is_ordered: bool) -> bool {
        let is_same_row = |own: &[Value], other: &[Value]| {
            columns.iter().zip(other).all(|(column, cell)| is_same(&own[*column], cell))
        };
        let mut unmatched = Vec::from_iter(&self.rows);
        expected.rows.iter().all(|row| {
            let candidates = if is_ordered { 1 } else { unmatched.len() };
            let position = unmatched.iter().take(candidates).position(|own| is_same_row(own, row));
            position.map(|position| unmatched.remove(position)).is_some()
        })
    }
}

/// A number may be a string, or rounded. A date equals its midnight, and a boolean equals 1 or 0.
pub(super) fn is_same(one: &Value, other: &Value) -> bool {
    let [one, other] = [one, other].map(text);
    let day = |text: &str| text.split_once("T00:00:00").map_or(text, |(day, _)| day).to_owned();
    match (one.parse::<f64>(), other.parse::<f64>()) {
        _ if day(&one) == day(&other) => true,
        // As floats, two long ids could be the same.
        _ if one.parse::<i128>().is_ok() && other.parse::<i128>().is_ok() => false,
        (Ok(first), Ok(second)) => {
            let places =
                [&one, &other].map(|number| number.split_once('.').map_or(0, |(_, digits)| digits.len()));
            let half_a_step =
                0.5 / 10_f64.powi(places[0].min(places[1]).clamp(MIN_ROUNDED_PLACES, 300) as i32);
            (first - second).abs() <= half_a_step + first.abs() * 1e-12
        }
        _ => false,
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(flag) => u8::from(*flag).to_string(),
        other => other.to_string(),
    }
}
