//! Recognizes the column with which an app marks a row as deleted.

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
    pub(super) fn of(table: &'a TableInfo) -> Option<Self> {
        let candidates = table.columns.iter().filter_map(|column| {
            let words = words(&column.name);
            let mut telling = words.iter().filter(|word| !is_among(word, BESIDE_WORDS));
            let word =
                telling.next().filter(|word| is_among(word, DELETED_WORDS) && telling.next().is_none())?;
            let is_a_time = words.iter().any(|word| is_among(word, "at date datetime on time timestamp ts"));
            // `delete_at` and `deletion_date` are plans, and a permission table has a boolean `delete`.
            if is_among(word, "delete deletion") && !is_among(words.last()?, "flag time") {
                return None;
            }
            let mark = match column.kind {
                Kind::Boolean => Mark::True,
                Kind::Timestamp | Kind::Date if column.nullable => Mark::NotNull,
                Kind::Integer | Kind::Float | Kind::Text | Kind::Any if is_a_time && column.nullable => {
                    Mark::NotNull
                }
                Kind::Integer if !column.nullable => Mark::NotZero,
                Kind::Integer => Mark::One,
                _ => return None,
            };
            Some(Self { column, mark })
        });
        // `removed_at` beside `deleted_at` is about something else. A restored row may keep the time of its deletion,
        // so a flag counts for more.
        candidates
            .min_by_key(|it| (!it.column.name.to_lowercase().contains("delet"), it.mark == Mark::NotNull))
    }
}
