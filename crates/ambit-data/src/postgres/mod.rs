//! PostgreSQL as a source of data.

mod dialect;
mod doubts;
mod drift;
mod errors;
mod introspect;
mod obstacles;
mod open;
mod pool;
mod proof;
mod routine;
mod sequences;
mod session;
mod types;
mod wire;
mod write;

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use ambit_core::{Caller, Error, KeyPath, Problem, TenantId};
use ambit_engine::{Output, Proof};
use ambit_postgres::Address;
use async_trait::async_trait;

use self::{
    dialect::PostgresDialect,
    errors::{of_a_check, of_a_read, of_the_host},
    introspect::Survey,
    pool::Pool,
    session::Session,
};
use crate::{
    Database, DatabaseError, DatabaseSpec, Schema,
    error::CheckError,
    operation::{Invocation, MAX_ROWS, Routine, Template},
    plan::{Change, Select},
    schema::{Column, TableInfo},
    spec::RowSecurity,
    sql::{Lookup, Sql, identifier},
    transport::{Attempt, Foreseen, ONE_ROW, Reader, Rows, Statement, Transport, Until, WritableTable},
    value::{Cell, Kind},
    write::{LiveSchema, Result, Writing},
};

const DEFAULT_CONNECTIONS: usize = 10;

pub(crate) struct Postgres(Session);

struct Server {
    database: String,
    pool: Arc<Pool>,
    dialect: PostgresDialect,
    row_security: Option<RowSecurity>,
    /// As the role of the last write saw it.
    schema: LiveSchema,
    /// As the connecting role sees it.
    hosts_schema: LiveSchema,
}

impl Postgres {
    pub(crate) fn new(
        address: &Address,
        settings: &DatabaseSpec,
        folder: &Path,
    ) -> Result<Self, DatabaseError> {
        let size = settings.max_connections.map_or(DEFAULT_CONNECTIONS, |size| size.get() as usize);
        let server = Server {
            database: address.database().into(),
            pool: Pool::new(address, size, folder)?.into(),
            dialect: PostgresDialect { zone: settings.time_zone.clone(), unicode: OnceLock::new() },
            row_security: settings.row_security.clone(),
            schema: LiveSchema::default(),
            hosts_schema: LiveSchema::default(),
        };
        Ok(Self(Session { server: server.into(), caller: None }))
    }

    /// Within a read-only transaction of the host's.
    async fn look<T>(
        &self,
        work: impl AsyncFnOnce(&tokio_postgres::Client) -> Result<T>,
    ) -> Result<T, DatabaseError> {
        self.0.read_with(&Until::for_the_host(), work).await.map_err(of_the_host)
    }
}

#[async_trait]
impl Database for Postgres {
    async fn schema(&self) -> Result<Arc<Schema>, DatabaseError> {
        let server = &self.0.server;
        let version = match self.sample(introspect::VERSION.into(), 1).await?.rows.concat().pop() {
            Some(Cell::Text(version)) => version,
            _ => return Err(DatabaseError::Other("the schema has no version".into())),
        };
        if let Some(schema) = server.hosts_schema.known_as(&version) {
            return Ok(schema);
        }
        let survey = self.look(async |client| Survey::take(client).await).await?;
        server.dialect.unicode.get_or_init(|| survey.unicode.as_deref().map(identifier));
        Ok(server.hosts_schema.keep(&version, survey.into_schema()))
    }

    async fn sample(&self, statement: String, limit: usize) -> Result<Rows, DatabaseError> {
        let sql = Sql::new(&self.0.server.dialect).with(statement);
        self.0.read(&Until::for_the_host(), &sql, limit).await.map_err(of_the_host)
    }

    /// The server does not say, so every column that the text could mean counts.
    async fn columns_read(
        &self,
        table: &TableInfo,
        expression: &str,
        kind: Kind,
    ) -> Result<Vec<String>, CheckError> {
        let text = expression.to_lowercase();
        let words: Vec<_> =
            text.split(|character: char| !character.is_alphanumeric() && character != '_').collect();
        if words.iter().any(|word| ["select", "table"].contains(word)) {
            return Err(CheckError::mistake(ONE_ROW));
        }
        // In `WHERE`, an aggregate is an error.
        let trial = format!(
            "SELECT FROM {} WHERE ({expression}\n)::{} IS NULL LIMIT 0",
            table.quoted,
            dialect::type_of(kind)
        );
        let rejected = |error| of_a_check(error).prefixed(&format!("{ONE_ROW}; PostgreSQL says: "));
        let prepare = async |client: &tokio_postgres::Client| {
            Ok(client.prepare(&trial).await.map_err(DatabaseError::from)?.params().len())
        };
        if self.look(prepare).await.map_err(rejected)? > 0 {
            return Err(CheckError::mistake(ONE_ROW));
        }
        self.sample(trial, 0).await.map_err(rejected)?;
        let own = table.name.rsplit('.').next().unwrap_or_default().to_lowercase();
        let is_whole_row = words.contains(&own.as_str());
        let read = table
            .column_names()
            .filter(|name| is_whole_row || text.contains(&name.to_lowercase().replace('"', "\"\"")));
        Ok(read.map(Into::into).collect())
    }

    async fn describe(&self, statement: &Template, _: bool) -> Result<Vec<Column>, CheckError> {
        let columns = self.look(async |client| routine::describe(client, statement).await).await;
        columns.map_err(of_a_check)?.ok_or_else(|| CheckError::mistake("write each parameter as `{name}`"))
    }

    /// Takes the cast off each text parameter that meets a `citext` value, which the cast would compare with case.
    async fn prepare_template(&self, statement: &mut Template) -> Result<(), CheckError> {
        let has_citext = "SELECT '' FROM pg_type WHERE typname = 'citext'";
        if self.sample(has_citext.into(), 1).await?.rows.is_empty() {
            return Ok(());
        }
        for position in statement.text_parameters() {
            let untyped = statement.without_type(position);
            let inferred =
                self.look(async |client| routine::takes_citext(client, &untyped, position).await).await;
            match inferred.map_err(of_a_check) {
                Ok(true) => *statement = untyped,
                Ok(false) | Err(CheckError::Rejected(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn operation_warnings(&self, routine: &Routine) -> Vec<String> {
        let warnings = self.0.operation_warnings(routine).await;
        warnings.unwrap_or_else(|fault| vec![format!("its grants cannot be checked: {}", of_the_host(fault))])
    }

    async fn warn_of_obstacles(&self, tables: &[WritableTable<'_>]) -> Vec<Problem> {
        self.0.warn_of_obstacles(tables).await.unwrap_or_else(|fault| {
            vec![
                KeyPath::of("database")
                    .warning(format!("its grants cannot be checked: {}", of_the_host(fault))),
            ]
        })
    }

    async fn doubts(&self, tables: &[String]) -> Vec<Problem> {
        doubts::about(&self.0, tables).await.unwrap_or_else(|fault| {
            vec![
                KeyPath::of("database")
                    .warning(format!("its roles cannot be checked: {}", of_the_host(fault))),
            ]
        })
    }

    fn name(&self) -> &str {
        &self.0.server.database
    }

    fn has_functions(&self) -> bool {
        true
    }

    fn bind(&self, caller: &Caller) -> Arc<dyn Transport> {
        Arc::new(Session { server: self.0.server.clone(), caller: Some(caller.clone()) })
    }
}

impl Session {
    fn tenant(&self) -> Option<&TenantId> {
        self.caller.as_ref()?.tenant()
    }

    fn sql(&self, select: &Select) -> Result<Sql, Error> {
        Sql::of(select, &self.server.dialect, self.tenant(), Lookup::Join)
    }
}

#[async_trait]
impl Reader for Session {
    async fn fetch(&self, select: &Select, until: &Until) -> Result<Rows, Error> {
        self.read_checking_types(select, until).await.map_err(of_a_read)
    }
}

#[async_trait]
impl Transport for Session {
    fn statement(&self, select: &Select) -> Result<Statement, Error> {
        Ok(self.sql(select)?.into_statement())
    }

    fn invocation(&self, invocation: &Invocation) -> Statement {
        self.sql_of(invocation).into_statement()
    }

    async fn invoke(&self, invocation: Arc<Invocation>, until: Until) -> Result<Rows, Error> {
        let read = self.read(&until, &self.sql_of(&invocation), MAX_ROWS).await;
        read.map_err(|fault| fault.explain(&Writing::Routine(invocation)))
    }

    async fn check_permitted(&self, routine: &Routine, until: &Until) -> Result<(), Error> {
        let obstacles = self.persisting(until, || self.operation_obstacles(routine, until)).await;
        obstacles.and_then(obstacles::refuse_if_certain).map_err(of_a_read)
    }

    async fn foresee(&self, change: Arc<Change>, until: Until) -> Result<Foreseen, Error> {
        self.persisting(&until, || self.preview(&change, &until))
            .await
            .map_err(|fault| fault.explain(&Writing::Row(change.clone())))
    }

    async fn rehearse(&self, changes: Vec<Arc<Change>>, until: Until) -> Result<(), Error> {
        self.persisting(&until, || self.write_and_roll_back(&changes, &until)).await.map_err(of_a_read)
    }

    async fn apply(&self, writing: Writing, attempt: Attempt, until: Until) -> Result<Output, Error> {
        // An operator may have had it sent again while the server could not be asked.
        if attempt.effect.prepared.is_some()
            && let Proof::Happened(output) =
                self.proof(&attempt, attempt.effect.prepared.as_ref(), &until).await.map_err(of_a_read)?
        {
            return Ok(output);
        }
        self.persisting(&until, || self.write(&writing, &attempt, &until))
            .await
            .map_err(|fault| fault.explain(&writing))
    }

    async fn prove(&self, attempt: Attempt, until: Until) -> Result<Proof, Error> {
        self.proof(&attempt, attempt.effect.prepared.as_ref(), &until).await.map_err(of_a_read)
    }
}
