//! Lets the shared [`Writer`], which blocks, work in a PostgreSQL transaction.

use std::{collections::HashSet, sync::Arc};

use ambit_core::Error;
use ambit_engine::RowOperation;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;

use super::{
    dialect::id_cell,
    introspect::Introspection,
    obstacles::{RowWrite, refuse_if_certain},
    pool::PooledConnection,
    session::{CHECK_DEFERRED, Session},
    wire,
};
use crate::{
    error::DatabaseError,
    execute::{Deadline, Failure, RawRows, Result, Transaction, Writer, WrittenColumn},
    plan::ChangeSet,
    schema::{NativeType, TableName},
    sql::{Dialect, Fragment, sql},
    value::{Cell, Literal, RawValue},
};

/// How many statements are sent ahead of their answers.
const PIPELINE_DEPTH: usize = 256;

struct PostgresTransaction<'a> {
    session: &'a Session,
    connection: &'a PooledConnection,
    deadline: &'a Deadline,
}

impl Session {
    /// Runs `act` on a blocking thread, in the connection's open transaction. After a failure, that is rolled back.
    pub(super) async fn with_writer<T: Send + 'static>(
        &self,
        connection: PooledConnection,
        set: &Arc<ChangeSet>,
        deadline: &Deadline,
        act: impl FnOnce(&Writer<'_>) -> Result<T> + Send + 'static,
    ) -> Result<(PooledConnection, T)> {
        let work = {
            let session = self.clone();
            let set = set.clone();
            let deadline = deadline.clone();
            move || {
                let transaction =
                    PostgresTransaction { session: &session, connection: &connection, deadline: &deadline };
                let done = transaction.with_writer(&set, act);
                (connection, done)
            }
        };
        let (connection, done) = tokio::task::spawn_blocking(work).await.map_err(Error::internal)?;
        match done {
            Ok(done) => Ok((connection, done)),
            Err(
                mut failure @ (Failure::Refused(_)
                | Failure::Violated(_)
                | Failure::Database(DatabaseError::Locked)),
            ) => {
                // If this fails, the connection is closed, which rolls back too.
                _ = connection.finish("ROLLBACK", deadline).await;
                let writes = set.changes.iter().map(|change| (&change.row.root.sql_name, change.operation));
                for (table, operation) in HashSet::<_>::from_iter(writes) {
                    let write = RowWrite { table, operation, columns: &[] };
                    failure = Box::pin(self.name_instead_rule(failure, write, deadline)).await;
                }
                Err(failure)
            }
            Err(failure) => Err(failure),
        }
    }
}

impl PostgresTransaction<'_> {
    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        Handle::current().block_on(self.connection.run(self.deadline, work))
    }

    fn with_writer<T>(&self, set: &ChangeSet, act: impl FnOnce(&Writer<'_>) -> Result<T>) -> Result<T> {
        let client = self.connection.client();
        let version =
            self.wait(wire::query_text(client, &self.session.schema_version()))?.unwrap_or_default();
        let read_schema =
            || self.wait(Introspection::read(self.session, client)).map(Introspection::into_schema);
        let schema = self.session.server.writers_schema.get_or_read(&version, read_schema)?;
        act(&Writer::new(self, self.session.sql_context()?.caller, &schema, set)?)
    }
}

impl Transaction for PostgresTransaction<'_> {
    fn dialect(&self) -> &dyn Dialect {
        &self.session.server.dialect
    }

    fn query(&self, statement: &Fragment) -> Result<RawRows> {
        self.wait(wire::query(self.connection.client(), statement)).map(raw_rows)
    }

    fn query_each(&self, statements: &[Fragment], results: &mut Vec<RawRows>) -> Result<()> {
        let sent = stream::iter(statements).map(|statement| wire::query(self.connection.client(), statement));
        self.wait(sent.buffered(PIPELINE_DEPTH).try_for_each(|rows| {
            results.push(raw_rows(rows));
            std::future::ready(Ok(()))
        }))
    }

    fn encode(&self, literal: &Literal, WrittenColumn { column, .. }: WrittenColumn<'_>) -> Result<Cell> {
        let dialect = &self.session.server.dialect;
        Ok(column.encoded(literal, &dialect.zone)?.unwrap_or_else(|| dialect.cell(literal, column)))
    }

    fn encode_id(&self, id: &str, WrittenColumn { column, .. }: WrittenColumn<'_>) -> Result<Cell> {
        Ok(id_cell(id, column))
    }

    fn time_places(&self, WrittenColumn { column, .. }: WrittenColumn<'_>) -> Result<u8> {
        Ok(if let Some(NativeType::Timestamp { places, .. }) = column.native { places } else { 0 })
    }

    fn check_permitted(&self, table: &TableName, operation: RowOperation, columns: &[&String]) -> Result<()> {
        let write = RowWrite { table, operation, columns };
        refuse_if_certain(self.wait(self.session.row_obstacles(self.connection.client(), write))?)
    }

    fn run_deferred(&self) -> Result<()> {
        self.query(&sql!("{CHECK_DEFERRED}", CHECK_DEFERRED)).map(drop)
    }
}

fn raw_rows(rows: Vec<Vec<Cell>>) -> RawRows {
    rows.into_iter().map(|cells| cells.into_iter().map(RawValue::from).collect()).collect()
}
