//! Where a page ended. A cursor is a position, never a permission: a forged one reaches nothing new.

use ambit_core::{Digest, Error, json_size};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use super::{Comparison, Direction, Predicate, Sort};
use crate::value::Cell;

const MAX_POSITION_BYTES: usize = 1024;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// Tells one query's cursors from another's.
    #[serde(rename = "q")]
    query: String,
    /// The sort values of a row that has been returned. Empty at the start.
    #[serde(rename = "a")]
    pub(super) after: Vec<Cell>,
    /// The rows that have been returned after that one, whose values could not serve as a position.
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

    /// The rows after this position, as consecutive stretches of the order. An index can seek to the
    /// start of each, which it could not if they were joined by `OR`.
    pub(super) fn stretches(&self, order: &[Sort]) -> Vec<Predicate> {
        if self.after.is_empty() {
            return vec![Predicate::All(Vec::new())];
        }
        let (mut ties, mut stretches) = (Vec::new(), Vec::new());
        for (Sort { by, direction, .. }, value) in order.iter().zip(&self.after) {
            let position = |comparison| Predicate::Position(by.clone(), comparison, value.clone());
            let mut add = |last| stretches.push(Predicate::All(ties.iter().cloned().chain([last]).collect()));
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
        stretches.reverse();
        // An offset counts across all of them.
        if self.skip > 0 { vec![Predicate::Any(stretches)] } else { stretches }
    }
}
