//! Turns rows into a result of bounded size, which says so when it was cut.

use ambit_core::json_size;
use serde_json::{Value, json};

use super::rows::{MAX_ROWS_BYTES, Rows};
use crate::{
    plan::{Invocation, ResultColumn},
    value::{Cell, MAX_CELL_BYTES},
};

const MIN_CELL_BYTES: usize = 16;

pub(crate) struct Page {
    pub(crate) rows: Vec<Value>,
    /// Whether a cell was cut, or a row was left out for its size.
    pub(crate) truncated: bool,
}

impl Page {
    /// Takes rows while they fit in `room`. The first is always taken, so that paging advances.
    pub(crate) fn fill(rows: &[Vec<Cell>], outputs: &[ResultColumn], room: usize) -> Self {
        Self::fill_with(object, rows, outputs, room)
    }

    /// Like [`Self::fill`], with each row as a list of values.
    pub(crate) fn fill_lists(rows: &[Vec<Cell>], outputs: &[ResultColumn], room: usize) -> Self {
        let list = |cells: &[Cell], outputs: &[ResultColumn], max_cell| {
            outputs.iter().zip(cells).map(|(output, cell)| cell.to_json(&output.format, max_cell)).collect()
        };
        Self::fill_with(list, rows, outputs, room)
    }

    fn fill_with(
        to_json: fn(&[Cell], &[ResultColumn], usize) -> Value,
        rows: &[Vec<Cell>],
        outputs: &[ResultColumn],
        mut room: usize,
    ) -> Self {
        let mut page = Self { rows: Vec::with_capacity(rows.len()), truncated: false };
        for cells in rows {
            let mut max_cell = MAX_CELL_BYTES;
            let mut row = to_json(cells, outputs, max_cell);
            let mut size = json_size(&row);
            while size >= room && page.rows.is_empty() && max_cell > MIN_CELL_BYTES {
                max_cell /= 2;
                row = to_json(cells, outputs, max_cell);
                size = json_size(&row);
            }
            if size >= room && !page.rows.is_empty() {
                page.truncated = true;
                break;
            }
            room = room.saturating_sub(size + ",".len());
            page.truncated |= cells.iter().take(outputs.len()).any(|cell| cell.size() > max_cell);
            page.rows.push(row);
        }
        page
    }
}

/// The result of a write.
pub(crate) fn single_row_result(cells: Vec<Cell>, outputs: &[ResultColumn]) -> Value {
    let Page { mut rows, truncated } = Page::fill(&[cells], outputs, MAX_ROWS_BYTES);
    let mut result = json!({ "row": rows.pop() });
    if truncated {
        result["truncated"] = true.into();
    }
    result
}

fn object(cells: &[Cell], outputs: &[ResultColumn], max_cell: usize) -> Value {
    let member = |(output, cell): (&ResultColumn, &Cell)| {
        (output.name.clone(), cell.to_json(&output.format, max_cell))
    };
    Value::Object(outputs.iter().zip(cells).map(member).collect())
}

impl Invocation {
    pub(crate) fn result(&self, found: &Rows) -> Value {
        let page = Page::fill(&found.rows, &self.outputs, MAX_ROWS_BYTES);
        json!({ "rows": page.rows, "truncated": page.truncated || found.more })
    }
}
