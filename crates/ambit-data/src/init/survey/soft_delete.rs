//! Recognizes the column with which an app marks a row as deleted.

use super::samples::Sampler;
use crate::{
    schema::{Column, TableInfo, is_among, words},
    value::Kind,
};

const DELETED_WORDS: &str = "deleted deletion delete destroyed discarded removed trashed";
const BESIDE_WORDS: &str = "at date datetime flag is on soft time timestamp ts utc";

#[derive(Clone, Copy)]
pub(in crate::init) struct SoftDelete<'a> {
    pub(in crate::init) column: &'a Column,
    pub(in crate::init) mark: Mark,
}

/// What a deleted row has in the column.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::init) enum Mark {
    NotNull,
    True,
    One,
    NotZero,
}

impl<'a> SoftDelete<'a> {
    /// Whether Ambit knows what to write. A number or a text could be a time in any form.
    pub(in crate::init) fn can_be_set(self) -> bool {
        let is_a_flag = self.mark != Mark::NotNull && !is_a_time(&words(&self.column.name));
        self.column.kind == Kind::Timestamp || is_a_flag
    }
    /// The error is a column that seems to mark deleted rows, in a way that is not clear.
    pub(super) async fn of(table: &'a TableInfo, sampler: Sampler<'_>) -> Result<Option<Self>, &'a Column> {
        let Some((column, mark)) = Self::candidate(table) else { return Ok(None) };
        let mark = mark.ok_or(column)?;
        if mark != Mark::NotNull || !table.defaulted.contains(&column.name) {
            return Ok(Some(Self { column, mark }));
        }
        // With a default, a live row may have a value such as 0 or `infinity` in place of null.
        let filled = sampler.filled(table, std::slice::from_ref(&column.name)).await;
        match (column.kind, filled.passes(100)) {
            (Kind::Integer, true) => Ok(Some(Self { column, mark: Mark::NotZero })),
            (_, true) if !filled.is_empty() => Err(column),
            _ => Ok(Some(Self { column, mark })),
        }
    }

    fn candidate(table: &'a TableInfo) -> Option<(&'a Column, Option<Mark>)> {
        let candidates = table.columns.iter().filter_map(|column| {
            let words = words(&column.name);
            let mut telling = words.iter().filter(|word| !is_among(word, BESIDE_WORDS));
            let word =
                telling.next().filter(|word| is_among(word, DELETED_WORDS) && telling.next().is_none())?;
            // `delete_at` and `deletion_date` are plans, and a permission table has a boolean `delete`.
            if is_among(word, "delete deletion") && !is_among(words.last()?, "flag time") {
                return None;
            }
            let mark = match column.kind {
                Kind::Boolean => Mark::True,
                Kind::Timestamp | Kind::Date if column.nullable => Mark::NotNull,
                Kind::Integer | Kind::Float | Kind::Text | Kind::Any
                    if is_a_time(&words) && column.nullable =>
                {
                    Mark::NotNull
                }
                Kind::Integer if !column.nullable => Mark::NotZero,
                Kind::Integer => Mark::One,
                _ => return Some((column, None)),
            };
            Some((column, Some(mark)))
        });
        // `removed_at` beside `deleted_at` is about something else. A restored row may keep the time of its deletion,
        // so a flag counts for more.
        candidates.min_by_key(|(column, mark)| {
            (!column.name.to_lowercase().contains("delet"), mark.is_none(), *mark == Some(Mark::NotNull))
        })
    }
}

fn is_a_time(words: &[String]) -> bool {
    words.iter().any(|word| is_among(word, "at date datetime on time timestamp ts"))
}
