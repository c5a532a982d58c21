//! The rows that a select returns, within a bound on their size.

use crate::value::Cell;

const MAX_RESULT_BYTES: usize = 256 * 1024;

/// The bytes that a result's rows may take. The rest is for the cursor and the other members.
pub(crate) const MAX_ROWS_BYTES: usize = MAX_RESULT_BYTES - 2048;

/// A select of more rows than any page has, such as of a change set's keys, has this much room for each.
const KEY_BYTES: usize = 1024;

#[derive(Debug, Default)]
pub struct Rows {
    pub(crate) rows: Vec<Vec<Cell>>,
    /// Whether further rows match, beyond the limit or beyond what one result can hold.
    pub(crate) more: bool,
    bytes: usize,
}

impl Rows {
    /// Call this for each row that arrives. If there is no room for it, `more` is set.
    pub(crate) fn has_room(&mut self, limit: usize) -> bool {
        self.more =
            self.rows.len() == limit || self.bytes > MAX_ROWS_BYTES.max(limit.saturating_mul(KEY_BYTES));
        !self.more
    }

    /// The result of a `SELECT count(*)`.
    pub(crate) fn count(&self) -> Option<u64> {
        if let Cell::Integer(count) = self.rows.first()?.first()? { u64::try_from(*count).ok() } else { None }
    }

    pub(crate) fn push(&mut self, cells: Vec<Cell>) {
        self.bytes += cells.iter().map(Cell::size).sum::<usize>();
        self.rows.push(cells);
    }
}
