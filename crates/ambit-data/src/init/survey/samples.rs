//! Asks a sample of rows for what the schema does not say. No value from it reaches the configuration, except the
//! name of a table in a type column.

use std::collections::{BTreeMap, BTreeSet};

use ambit_core::text::quoted_list;
use parking_lot::Mutex;

use crate::{
    error::DatabaseError,
    execute::Database,
    schema::{Column, ForeignKey, TableInfo},
    sql::{CastType, Fragment, all, identifier, list, qualified, sql},
    value::Cell,
};

const SCANNED_ROWS: usize = 100_000;
const SAMPLED_ROWS: usize = 200;
const MAX_TABLES_IN_A_QUERY: usize = 200;
const MIN_RANDOM_ID_CHARS: usize = 16;

/// How many rows were looked at, and how many passed a test. A table that cannot be read counts as empty.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(in crate::init) struct Sample {
    pub(in crate::init) rows: i64,
    pub(in crate::init) passing: i64,
}

impl Sample {
    pub(in crate::init) fn is_empty(self) -> bool {
        self.rows == 0
    }

    /// An empty sample passes.
    pub(in crate::init) fn passes(self, percent: i64) -> bool {
        self.passing * 100 >= self.rows * percent
    }
}

/// A view is never sampled, because its first rows may take any time.
#[derive(Clone, Copy)]
pub(in crate::init) struct Sampler<'a> {
    pub(in crate::init) database: &'a dyn Database,
    pub(in crate::init) failures: &'a SampleFailures,
}

/// The first error of each table that could not be sampled.
#[derive(Default)]
pub(in crate::init) struct SampleFailures(Mutex<BTreeMap<String, DatabaseError>>);

impl SampleFailures {
    pub(in crate::init) fn warning(&self) -> Option<String> {
        let failures = self.0.lock();
        let (tables, cause) = (quoted_list(failures.keys()), failures.values().next()?);
        Some(format!("only names and types decided about {tables}, whose rows could not be read: {cause}"))
    }
}

/// The alias of the sampled row, in the tests that a [`Sampler`] takes.
pub(in crate::init) const ROW: &str = "sampled";

impl Sampler<'_> {
    async fn rows(self, table: &TableInfo, statement: Fragment) -> Vec<Vec<Cell>> {
        // A table that has failed once, as by a timeout, is not worth waiting for again.
        if table.is_view || self.failures.0.lock().contains_key(&table.name) {
            return Vec::new();
        }
        let found = self.database.sample(statement, SAMPLED_ROWS).await;
        let note = |cause| _ = self.failures.0.lock().entry(table.name.clone()).or_insert(cause);
        found.map(|found| found.rows).map_err(note).unwrap_or_default()
    }

    async fn texts(self, table: &TableInfo, statement: Fragment) -> Vec<String> {
        let cells = self.rows(table, statement).await.into_iter().flatten();
        cells.filter_map(|cell| if let Cell::Text(text) = cell { Some(text) } else { None }).collect()
    }

    /// Counts the rows that pass `test`, among some that have a value in these columns.
    pub(in crate::init) async fn among_filled<'c>(
        self,
        table: &TableInfo,
        columns: impl IntoIterator<Item = &'c String>,
        test: Fragment,
    ) -> Sample {
        let columns = BTreeSet::from_iter(columns);
        let rows = sql!(
            "SELECT * FROM ({scanned}) AS {ROW} WHERE {filled} LIMIT {SAMPLED_ROWS}",
            scanned = scanned(table, &columns),
            filled = are_filled(columns.iter().copied()),
            ROW,
            SAMPLED_ROWS,
        );
        self.tally(table, rows, test).await
    }

    /// Counts the rows that pass a cheap test of these columns, among many more.
    pub(in crate::init) async fn scan<'c>(
        self,
        table: &TableInfo,
        columns: impl IntoIterator<Item = &'c String>,
        test: Fragment,
    ) -> Sample {
        self.tally(table, scanned(table, &columns.into_iter().collect()), test).await
    }

    async fn tally(self, table: &TableInfo, rows: Fragment, test: Fragment) -> Sample {
        let counts = sql!(
            "SELECT count(*), count(CASE WHEN {test} THEN 1 END) FROM ({rows}) AS {ROW}",
            test,
            rows,
            ROW
        );
        match self.rows(table, counts).await.concat()[..] {
            [Cell::Integer(rows), Cell::Integer(passing)] => Sample { rows, passing },
            _ => Sample::default(),
        }
    }

    /// Counts the rows that have no null in these columns.
    pub(in crate::init) async fn filled(self, table: &TableInfo, columns: &[String]) -> Sample {
        self.scan(table, columns, are_filled(columns)).await
    }

    /// Counts the values of a column that the other column has too. An empty `target` is no evidence.
    pub(in crate::init) async fn found_in(
        self,
        (table, column): (&TableInfo, &String),
        (target, key): (&TableInfo, &String),
        as_text: bool,
    ) -> Sample {
        if self
            .rows(target, sql!("SELECT '' FROM {target} LIMIT 1", target = target.sql_name))
            .await
            .is_empty()
        {
            return Sample::default();
        }
        let spelled = |value: Fragment| {
            if as_text { sql!("CAST({value} AS {text})", value, text = CastType::Text) } else { value }
        };
        let exists = sql!(
            "EXISTS (SELECT 1 FROM {target} AS target WHERE {key} = {value})",
            target = target.sql_name,
            key = spelled(qualified("target", key)),
            value = spelled(qualified(ROW, column)),
        );
        self.among_filled(table, [column], exists).await
    }

    /// Those of these keys that have one long value of the column.
    pub(super) async fn holders_of_a_value<'k>(
        self,
        (table, column): (&TableInfo, &String),
        keys: &[(&'k TableInfo, &'k Column)],
    ) -> Vec<(&'k TableInfo, &'k Column)> {
        let mut holders = Vec::new();
        for keys in keys.chunks(MAX_TABLES_IN_A_QUERY) {
            let tests = keys.iter().map(|(target, key)| {
                sql!(
                    "(SELECT count(*) FROM {target} AS target WHERE {key} = {value})",
                    target = target.sql_name,
                    key = qualified("target", &key.name),
                    value = qualified(ROW, column),
                )
            });
            let lookup = sql!(
                "SELECT {tests} FROM (SELECT * FROM ({scanned}) AS {ROW} \
                 WHERE length(CAST({value} AS {text})) >= {MIN_RANDOM_ID_CHARS} LIMIT 1) AS {ROW}",
                text = CastType::Text,
                tests = list(tests),
                scanned = scanned(table, &[column].into()),
                value = qualified(ROW, column),
                ROW,
                MIN_RANDOM_ID_CHARS,
            );
            // An error may be another table's, so it is not held against this one.
            let counts = self.database.sample(lookup, 1).await.unwrap_or_default().rows.concat();
            holders.extend(
                keys.iter().zip(counts).filter(|(_, count)| *count == Cell::Integer(1)).map(|(key, _)| *key),
            );
        }
        holders
    }

    /// One of the column's values, unless it has none.
    pub(super) async fn example(self, table: &TableInfo, column: &String) -> Option<Cell> {
        let first = sql!(
            "SELECT * FROM ({scanned}) AS {ROW} WHERE {filled} LIMIT 1",
            scanned = scanned(table, &[column].into()),
            filled = are_filled([column]),
            ROW,
        );
        self.rows(table, first).await.concat().pop()
    }

    /// The first characters of some of a column's values. It skips the empty ones that a new column has in old rows.
    pub(super) async fn starts(self, table: &TableInfo, column: &str) -> Vec<String> {
        self.texts(table, starts("", table, column)).await
    }

    pub(in crate::init) async fn distinct_starts(self, table: &TableInfo, column: &str) -> Vec<String> {
        let mut found = self.texts(table, starts("DISTINCT", table, column)).await;
        found.sort();
        found
    }
}

fn starts(distinct: &'static str, table: &TableInfo, column: &str) -> Fragment {
    sql!(
        "SELECT {distinct} start FROM (SELECT substr(CAST({column} AS {text}), 1, 100) AS start FROM {table} \
         LIMIT {SCANNED_ROWS}) AS first WHERE start <> '' LIMIT {SAMPLED_ROWS}",
        distinct,
        text = CastType::Text,
        column = identifier(column),
        table = table.sql_name,
        SCANNED_ROWS,
        SAMPLED_ROWS,
    )
}

fn scanned(table: &TableInfo, columns: &BTreeSet<&String>) -> Fragment {
    let columns = list(columns.iter().map(|column| identifier(column)));
    sql!("SELECT {columns} FROM {table} LIMIT {SCANNED_ROWS}", columns, table = table.sql_name, SCANNED_ROWS)
}

fn are_filled<'c>(columns: impl IntoIterator<Item = &'c String>) -> Fragment {
    all(columns.into_iter().map(|name| sql!("{column} IS NOT NULL", column = qualified(ROW, name))))
}

/// The test that `target` is the row that `from` refers to.
pub(in crate::init) fn joined(key: &ForeignKey, from: &Fragment, target: &Fragment) -> Fragment {
    all(key.pairs().map(|(here, there)| {
        sql!("{there} = {here}", there = qualified(target, there), here = qualified(from, here))
    }))
}
