//! Copies a SQLite journal to PostgreSQL. Whatever is already there is skipped, so a copy can be resumed.

use std::sync::Arc;

use ambit_core::{RunId, run::Status};
use futures_util::future::join_all;
use rusqlite::types::{Value as Cell, ValueRef};
use serde_json::Value;

use super::PostgresJournal;
use crate::{
    error::{Damage, StoreError},
    journal::{Append, Journal, RunFilter, RunHeader, StoredRun},
    keys::Keyring,
    ledger::Ledger,
    sqlite::SqliteJournal,
};

const PAGE: usize = 256;

/// A table that is copied row by row.
struct Table {
    name: &'static str,
    columns: &'static str,
    /// The columns by which it is paged.
    key: &'static str,
    on_conflict: &'static str,
}

const TABLES: [Table; 7] = [
    Table { name: "requests", key: "key", columns: "key, fingerprint, run", on_conflict: "DO NOTHING" },
    Table {
        name: "messages",
        key: "conversation, position",
        columns: "conversation, position, run",
        on_conflict: "DO NOTHING",
    },
    Table {
        name: "conversations",
        key: "id",
        columns: "id, owner, last_run, title",
        on_conflict: "(id) DO UPDATE SET title = excluded.title",
    },
    Table {
        name: "usage",
        key: "tenant, owner, day, agent",
        columns: "tenant, owner, day, agent, turns, input_tokens, output_tokens, cost",
        on_conflict: "(tenant, owner, day, agent) DO UPDATE SET turns = excluded.turns, input_tokens = excluded.input_tokens,
            output_tokens = excluded.output_tokens, cost = excluded.cost WHERE excluded.turns > usage.turns",
    },
    Table {
        name: "notices",
        key: "approval, has_closed",
        columns: "approval, has_closed, due_ms, attempts",
        on_conflict: "DO NOTHING",
    },
    Table { name: "slips", key: "id", columns: "id, sealed, expires_ms", on_conflict: "DO NOTHING" },
    Table {
        name: "letters",
        key: "seq",
        columns: "id, lane, sealed, due_ms, attempts, expires_ms",
        on_conflict: "(id) DO UPDATE SET sealed = NULL, due_ms = NULL WHERE excluded.due_ms IS NULL",
    },
];

#[derive(Debug, Default)]
pub struct CopyReport {
    pub total: u64,
    /// The runs that have been verified or found damaged so far.
    pub runs: u64,
    /// The runs that were already in the target.
    pub present: u64,
    pub damaged: Vec<(RunId, Damage)>,
    /// Whether the source was appended to during the copy.
    pub is_stale: bool,
}

pub async fn copy(
    source: &SqliteJournal,
    target: Arc<PostgresJournal>,
    keys: Keyring,
    progress: impl Fn(&CopyReport),
) -> Result<CopyReport, StoreError> {
    let ledger = Ledger::open(target.clone(), keys).await?;
    let before = size(source).await?;
    for key in source.keys().await? {
        target.enroll(key, target.keys().await?.len()).await?;
    }
    let mut copied = CopyReport { total: before.0.cast_unsigned(), ..CopyReport::default() };
    let mut older_than = None;
    while let page @ [.., last] =
        &source.list(RunFilter { before: older_than, limit: PAGE, ..RunFilter::default() }).await?[..]
    {
        for outcome in join_all(page.iter().map(|run| copy_run(source, &ledger, run))).await {
            match outcome {
                Ok(was_present) => copied.present += u64::from(was_present),
                Err(StoreError::Damaged { run, damage }) => copied.damaged.push((run, damage)),
                Err(error) => return Err(error),
            }
            copied.runs += 1;
        }
        progress(&copied);
        older_than = Some(last.clone());
    }
    for table in &TABLES {
        table.copy(source, &target).await?;
    }
    Ok(CopyReport { is_stale: size(source).await? != before, ..copied })
}

/// The numbers of runs and of appends.
async fn size(source: &SqliteJournal) -> Result<(i64, i64), StoreError> {
    let sql = "SELECT (SELECT count(*) FROM runs) + count(*),
        (SELECT coalesce(max(rowid), 0) FROM events) + count(*) + count(nullif(is_erased, 0)) FROM calls";
    source.with_connection(move |connection| Ok(connection.query_row(sql, [], |row| row.try_into())?)).await
}

/// Returns whether it was there already.
async fn copy_run(source: &SqliteJournal, ledger: &Ledger, run: &RunId) -> Result<bool, StoreError> {
    let target = ledger.journal();
    let damaged = |damage| StoreError::Damaged { run: run.clone(), damage };
    let StoredRun { header, segments } =
        source.load(run, 0).await?.ok_or_else(|| damaged(Damage::BrokenChain))?;
    let present = target.load(run, 0).await?.map(|stored| stored.segments).unwrap_or_default();
    if segments.iter().zip(&present).any(|(ours, theirs)| ours.events != theirs.events) {
        return Err(damaged(Damage::Diverged));
    }
    let was_present = segments.len() <= present.len();
    let erases = segments.iter().all(|segment| segment.payloads.is_none());
    let mut missing = segments.into_iter().skip(present.len()).peekable();
    while let Some(segment) = missing.next() {
        // A partly copied run is stored as not due, so that no worker picks it up.
        let partial = |length| RunHeader {
            length,
            status: Status::Failed,
            driver: None,
            due_ms: None,
            ..header.clone()
        };
        let header = missing.peek().map_or_else(|| header.clone(), |next| partial(next.first));
        match target
            .append(Append {
                header,
                segment,
                erases,
                requests: Vec::new(),
                conversation_position: None,
                notices: Vec::new(),
                usage: None,
            })
            .await
        {
            Err(StoreError::Conflict) => return Err(damaged(Damage::BrokenChain)),
            appended => appended?,
        }
    }
    ledger.load(run).await?.map(|_| was_present).ok_or_else(|| damaged(Damage::BrokenChain))
}

impl Table {
    async fn copy(&'static self, source: &SqliteJournal, target: &PostgresJournal) -> Result<(), StoreError> {
        let Self { name, columns, on_conflict, .. } = self;
        let insert = format!(
            "INSERT INTO @journal.{name} ({columns}) SELECT {columns} FROM jsonb_populate_recordset(NULL::@journal.{name}, $1) ON CONFLICT {on_conflict}"
        );
        let mut after = Vec::new();
        loop {
            let (rows, last) =
                source.with_connection(move |connection| Ok(self.page(connection, after)?)).await?;
            if rows.is_empty() {
                return Ok(());
            }
            target.client().query(&insert, &[&Value::from(rows)]).await?;
            after = last;
        }
    }

    /// The page of rows after a key, as JSON for PostgreSQL, and the key of its last row.
    fn page(
        &self,
        connection: &rusqlite::Connection,
        after: Vec<Cell>,
    ) -> rusqlite::Result<(Vec<Value>, Vec<Cell>)> {
        let Self { name, columns, key, .. } = self;
        let later = if after.is_empty() {
            "true".into()
        } else {
            format!("({key}) > ({})", vec!["?"; after.len()].join(", "))
        };
        let mut select = connection.prepare(&format!(
            "SELECT {key}, {columns} FROM {name} WHERE {later} ORDER BY {key} LIMIT {PAGE}"
        ))?;
        let mut rows = select.query(rusqlite::params_from_iter(after))?;
        let mut page = Vec::new();
        let mut last = Vec::new();
        while let Some(row) = rows.next()? {
            let cell = |column| {
                let value = match row.get_ref(column)? {
                    ValueRef::Blob(bytes) => format!("\\x{}", hex::encode(bytes)).into(),
                    ValueRef::Integer(number) => number.to_string().into(),
                    other => Value::from(other.as_str().ok()),
                };
                Ok((column, value))
            };
            page.push(columns.split(", ").map(cell).collect::<rusqlite::Result<_>>()?);
            last = key.split(", ").map(|column| row.get(column)).collect::<Result<_, _>>()?;
        }
        Ok((page, last))
    }
}
