//! Records where a page ended. A cursor is only a position and grants nothing, so a forged one reaches no new row.

use ambit_core::{Digest, Error, json_size};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use super::{
    request::Direction,
    select::{Comparison, Predicate, Sort},
};
use crate::value::Cell;

const MAX_POSITION_BYTES: usize = 1024;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// A short digest of the query, to refuse a cursor from another one.
    #[serde(rename = "q")]
    query: String,
    /// The sort values of the last returned row that can serve as a position. It is empty on the first page.
    #[serde(rename = "a")]
    pub(super) after: Vec<Cell>,
    /// How many rows have been returned after that one. Their sort values were too long or inexact to be a position.
    #[serde(rename = "s")]
    pub(super) skip: u32,
}

impl Cursor {
    /// `width` is the number of sort values that a position in this query has.
    pub(super) fn read(text: Option<&str>, query: Digest, width: usize) -> Result<Self, Error> {
        let query = hex::encode(&query.as_bytes()[..6]);
        let Some(text) = text else { return Ok(Self { query, after: Vec::new(), skip: 0 }) };
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.trim()).ok();
        let cursor = bytes.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        cursor.filter(|cursor| cursor.query == query && [0, width].contains(&cursor.after.len())).ok_or_else(
            || {
                Error::invalid_arguments(
                    "The `cursor` does not belong to this query. Send `nextCursor` unchanged, with the same \
                 entity, conditions and order, or leave it out to start again.",
                )
            },
        )
    }

    /// The cursor after `count` further rows, the last of which has these sort values.
    pub(super) fn advanced(&self, count: usize, last: Vec<Cell>) -> String {
        let survives = |cell: &Cell| match cell {
            Cell::Real(real) => real.is_finite(),
            Cell::Text(text) => !text.contains(char::REPLACEMENT_CHARACTER),
            Cell::Null | Cell::Integer(_) | Cell::Bytes(_) => true,
        };
        let next = if !last.is_empty() && last.iter().all(survives) && json_size(&last) <= MAX_POSITION_BYTES
        {
            Self { query: self.query.clone(), after: last, skip: 0 }
        } else {
            Self { skip: self.skip.saturating_add(count as u32), ..self.clone() }
        };
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(next).to_string())
    }

    /// The rows after this position, as consecutive ranges of the order. An index can seek to the start of each range,
    /// which it could not if they were joined by `OR`.
    pub(super) fn ranges(&self, order: &[Sort]) -> Vec<Predicate> {
        if self.after.is_empty() {
            return vec![Predicate::All(Vec::new())];
        }
        let mut ties = Vec::new();
        let mut ranges = Vec::new();
        for (Sort { by, direction, .. }, value) in order.iter().zip(&self.after) {
            let position = |comparison| Predicate::Position(by.clone(), comparison, value.clone());
            let mut add = |last| ranges.push(Predicate::All(ties.iter().cloned().chain([last]).collect()));
            if *value == Cell::Null {
                ties.push(Predicate::IsNull(by.clone()));
                continue;
            }
            if by.is_nullable() {
                add(Predicate::IsNull(by.clone()));
            }
            add(position(if *direction == Direction::Asc { Comparison::Greater } else { Comparison::Less }));
            ties.push(position(Comparison::Equal));
        }
        ranges.reverse();
        // An offset must count across all ranges, so then they are joined after all.
        if self.skip > 0 { vec![Predicate::Any(ranges)] } else { ranges }
    }
}
