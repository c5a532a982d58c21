//! SQLite as a source of data. Only `write` changes the file, and nothing creates it.

mod dialect;
mod fetch;
mod functions;
mod introspect;
mod pool;
mod routine;
mod types;
mod write;

use std::{path::Path, sync::Arc};

use ambit_core::{Caller, Error};
use ambit_engine::{Lane, Output, Proof};
use async_trait::async_trait;
use jiff::tz::TimeZone;

use self::{
    dialect::SqliteDialect,
    fetch::Fetch,
    pool::{Mode, Pool},
};
use crate::{
    Database, DatabaseError, Schema,
    operation::{Invocation, MAX_ROWS, Template},
    plan::{Change, Select},
    schema::{Column, TableInfo},
    sql::{Lookup, Sql, identifier},
    transport::{Attempt, Foreseen, Reader, Rows, Statement, Transport, Until},
    write::{LiveSchema, Writing},
};

const SAMPLED_ROWS: usize = 50;

pub(crate) struct Sqlite(Arc<File>);

struct File {
    readers: Arc<Pool>,
    writer: Arc<Pool>,
    schema: LiveSchema,
}

impl Sqlite {
    /// `zone` is that of timestamps which are stored without one. The file is opened on first use.
    pub(crate) fn new(file: &Path, zone: TimeZone) -> Self {
        let [readers, writer] =
            [Mode::Read, Mode::Write].map(|mode| Pool::new(file, zone.clone(), mode).into());
        Self(File { readers, writer, schema: LiveSchema::default() }.into())
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn schema(&self) -> Result<Schema, DatabaseError> {
        self.0
            .readers
            .run(Lane::Host, Until::for_the_host(), |connection| {
                introspect::schema(&*connection.transaction()?)
            })
            .await
    }

    async fn columns_read(&self, table: &TableInfo, expression: &str) -> Result<Vec<String>, String> {
        let (table, expression) = (table.to_owned(), expression.to_owned());
        let examine = move |connection: &mut _| introspect::columns_read(connection, &table, &expression);
        self.0
            .readers
            .run(Lane::Host, Until::for_the_host(), examine)
            .await
            .map_err(|error| error.to_string())?
    }

    async fn sample(&self, table: &str, column: &str) -> Result<Rows, DatabaseError> {
        let (table, column) = (identifier(table), identifier(column));
        let sql = Sql::new(&SqliteDialect).with(format!("SELECT {table}.{column} FROM {table}"));
        self.0
            .readers
            .run(Lane::Host, Until::for_the_host(), move |connection| {
                fetch::rows(connection, &sql, SAMPLED_ROWS)
            })
            .await
    }

    async fn describe(&self, statement: &Template, writes: bool) -> Result<Vec<Column>, String> {
        let statement = statement.clone();
        let describe = move |connection: &mut rusqlite::Connection| {
            Ok::<_, DatabaseError>(routine::describe(connection, &statement, writes))
        };
        self.0
            .readers
            .run(Lane::Host, Until::for_the_host(), describe)
            .await
            .map_err(|error| error.to_string())?
    }

    fn has_functions(&self) -> bool {
        false
    }

    async fn ping(&self) -> Result<(), DatabaseError> {
        let read = |connection: &mut rusqlite::Connection| {
            connection.query_row("PRAGMA schema_version", [], |_| Ok(()))
        };
        self.0.readers.run(Lane::Host, Until::for_the_host(), read).await
    }

    fn bind(&self, caller: &Caller) -> Arc<dyn Transport> {
        Arc::new(Bound { file: self.0.clone(), caller: caller.clone() })
    }
}

#[derive(Clone)]
struct Bound {
    file: Arc<File>,
    caller: Caller,
}

impl Bound {
    fn lane(&self) -> Lane {
        self.caller.tenant().cloned().map_or(Lane::Host, Lane::Tenant)
    }
}

#[async_trait]
impl Reader for Bound {
    async fn fetch(&self, select: &Select, until: &Until) -> Result<Rows, Error> {
        let fetch = Fetch::new(select, self.caller.tenant(), until)?;
        if select.is_lookup()
            && let Some(rows) = self.file.readers.at_once(|connection| fetch.run_from_owners(connection))
        {
            return Ok(rows);
        }
        Ok(self.file.readers.run(self.lane(), until.clone(), move |connection| fetch.run(connection)).await?)
    }
}

#[async_trait]
impl Transport for Bound {
    fn statement(&self, select: &Select) -> Result<Statement, Error> {
        Ok(Sql::of(select, &SqliteDialect, self.caller.tenant(), Lookup::Join)?.into_statement())
    }

    fn invocation(&self, invocation: &Invocation) -> Statement {
        self.sql_of(invocation).into_statement()
    }

    async fn invoke(&self, invocation: Arc<Invocation>, until: Until) -> Result<Rows, Error> {
        let sql = self.sql_of(&invocation);
        Ok(self
            .file
            .readers
            .run(self.lane(), until, move |connection| fetch::rows(connection, &sql, MAX_ROWS))
            .await?)
    }

    async fn foresee(&self, change: Arc<Change>, until: Until) -> Result<Foreseen, Error> {
        let bound = self.clone();
        self.file
            .readers
            .run(self.lane(), until, move |connection| write::foresee(connection, &bound, &change))
            .await?
    }

    async fn apply(&self, writing: Writing, attempt: Attempt, until: Until) -> Result<Output, Error> {
        let (bound, lane) = (self.clone(), self.lane());
        self.file
            .writer
            .run(lane, until.clone(), move |connection| {
                write::apply(connection, &bound, &writing, &attempt, &until)
            })
            .await?
    }

    async fn prove(
        &self,
        Attempt { effect, leaves_receipt, .. }: Attempt,
        until: Until,
    ) -> Result<Proof, Error> {
        if !leaves_receipt {
            return Ok(Proof::None);
        }
        Ok(self
            .file
            .writer
            .run(self.lane(), until, move |connection| write::prove(connection, &effect))
            .await?)
    }
}
