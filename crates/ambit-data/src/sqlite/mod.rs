//! SQLite as a source of data. Only `write` changes the file, and nothing creates it.

mod check;
mod dialect;
mod fetch;
mod functions;
mod introspect;
mod misfits;
mod pending_writer;
mod pool;
mod routine;
mod types;
mod write;

use std::{path::Path, sync::Arc};

use ambit_core::{Caller, Error};
use ambit_engine::{Output, Proof, ShareOwner};
use async_trait::async_trait;
use jiff::tz::TimeZone;

use self::{
    dialect::SqliteDialect,
    fetch::Fetch,
    pool::{Mode, Pool},
};
use crate::{
    Database, DatabaseError, Schema,
    error::CheckError,
    operation::{Invocation, MAX_ROWS, Template},
    plan::{Change, Select},
    schema::{Column, TableInfo},
    sql::{Lookup, Sql},
    transport::{Attempt, Foreseen, Reader, Rows, Statement, Transport, Until},
    value::Kind,
    write::{LiveSchema, Writing},
};

/// As the pool takes it: a fault of the file's outside, and a refusal inside.
type Outcome<T> = Result<Result<T, Error>, DatabaseError>;

pub(crate) struct Sqlite(Arc<File>);

struct File {
    /// Its path from the configuration's folder, if it is inside that.
    name: String,
    readers: Arc<Pool>,
    writer: Arc<Pool>,
    schema: LiveSchema,
}

impl File {
    fn schema(&self, snapshot: &rusqlite::Connection) -> Result<Arc<Schema>, DatabaseError> {
        let version: i64 =
            snapshot.prepare_cached("PRAGMA schema_version")?.query_row([], |row| row.get(0))?;
        let version = format!("{:?} {version}", self.readers.identify()?);
        self.schema.get(&version, || Ok(introspect::schema(snapshot)?))
    }
}

impl Sqlite {
    /// `zone` is that of timestamps which are stored without one. The file is opened on first use.
    pub(crate) fn new(folder: &Path, file: &Path, zone: TimeZone) -> Self {
        let file = folder.join(file);
        let [real_folder, real_file] =
            [&folder.join("."), &file].map(|path| path.canonicalize().unwrap_or_else(|_| path.clone()));
        let name = real_file.strip_prefix(real_folder).unwrap_or(&real_file).display().to_string();
        let [readers, writer] =
            [Mode::Read, Mode::Write].map(|mode| Pool::new(&file, zone.clone(), mode).into());
        Self(File { name, readers, writer, schema: LiveSchema::default() }.into())
    }

    async fn check<T: Send + 'static>(
        &self,
        check: impl Fn(&mut rusqlite::Connection) -> Result<T, CheckError> + Send + 'static,
    ) -> Result<T, CheckError> {
        let work = move |connection: &mut rusqlite::Connection| match check(connection) {
            Err(CheckError::Database(error)) => Err(error),
            checked => Ok(checked),
        };
        self.0.readers.run(ShareOwner::Host, Until::for_the_host(), work).await?
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn schema(&self) -> Result<Arc<Schema>, DatabaseError> {
        let file = self.0.clone();
        let read = move |connection: &mut rusqlite::Connection| file.schema(&*connection.transaction()?);
        self.0.readers.run(ShareOwner::Host, Until::for_the_host(), read).await
    }

    async fn columns_read(
        &self,
        table: &TableInfo,
        expression: &str,
        _: Kind,
    ) -> Result<Vec<String>, CheckError> {
        let table = table.to_owned();
        let expression = expression.to_owned();
        self.check(move |connection| check::columns_read(connection, &table, &expression)).await
    }

    async fn sample(&self, statement: String, limit: usize) -> Result<Rows, DatabaseError> {
        let sql = Sql::new(&SqliteDialect).with(statement);
        self.0
            .readers
            .run(ShareOwner::Host, Until::for_the_host(), move |connection| {
                fetch::rows(connection, &sql, limit)
            })
            .await
    }

    async fn describe(&self, statement: &Template, writes: bool) -> Result<Vec<Column>, CheckError> {
        let statement = statement.clone();
        self.check(move |connection| routine::describe(connection, &statement, writes)).await
    }

    async fn prepare_template(&self, statement: &mut Template) -> Result<(), CheckError> {
        let sql = routine::text(statement);
        self.check(move |connection| check::check_quoted_names(connection, &sql)).await
    }

    fn name(&self) -> &str {
        &self.0.name
    }

    fn has_functions(&self) -> bool {
        false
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
    fn lane(&self) -> ShareOwner {
        self.caller.tenant().cloned().map_or(ShareOwner::Host, ShareOwner::Tenant)
    }
}

#[async_trait]
impl Reader for Bound {
    async fn fetch(&self, select: &Select, until: &Until) -> Result<Rows, Error> {
        let fetch = Fetch::new(&self.file, select, self.caller.tenant(), until)?;
        if select.is_lookup()
            && let Some(rows) = self.file.readers.at_once(|connection| fetch.run_briefly(connection))
        {
            return rows;
        }
        self.file.readers.run(self.lane(), until.clone(), move |connection| fetch.run(connection)).await?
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

    async fn rehearse(&self, changes: Vec<Arc<Change>>, until: Until) -> Result<(), Error> {
        let bound = self.clone();
        self.file
            .writer
            .run(self.lane(), until, move |connection| write::rehearse(connection, &bound, &changes))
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
