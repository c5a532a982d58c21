//! Lets the shared [`Writer`], which blocks, work in a MySQL transaction.

use std::{cell::RefCell, sync::Arc};

use ambit_core::Error;
use ambit_engine::RowOperation;
use indexmap::IndexSet;
use tokio::runtime::Handle;

use super::{
    obstacles,
    session::{PooledConnection, Session},
    values::{cell, id_cell},
    wire,
};
use crate::{
    execute::{CONSTRAINT_FAILED, RawRows, Result, Transaction, Writer, WrittenColumn},
    plan::ChangeSet,
    schema::{NativeType, Schema, TableName},
    sql::{Dialect, Fragment, sql},
    value::{Cell, Literal, RawValue},
};

struct MySqlTransaction<'a> {
    session: &'a Session,
    connection: RefCell<&'a mut PooledConnection>,
    last_counter: std::cell::Cell<Option<u64>>,
}

impl Session {
    /// Runs `act` on a blocking thread, in the connection's open transaction.
    pub(super) async fn with_writer<T: Send + 'static>(
        &self,
        mut connection: PooledConnection,
        set: &Arc<ChangeSet>,
        act: impl FnOnce(&Writer<'_>) -> Result<T> + Send + 'static,
    ) -> Result<(PooledConnection, Result<T>)> {
        let session = self.clone();
        let set = set.clone();
        let work = move || {
            let done =
                Handle::current().block_on(session.locked_schema(&mut connection, &set)).and_then(|schema| {
                    let transaction = MySqlTransaction {
                        session: &session,
                        connection: RefCell::new(&mut connection),
                        last_counter: None.into(),
                    };
                    act(&Writer::new(&transaction, session.sql_context()?.caller, &schema, &set)?)
                });
            (connection, done)
        };
        Ok(tokio::task::spawn_blocking(work).await.map_err(Error::internal)?)
    }

    /// The schema, once no migration can change the written tables before the transaction ends.
    async fn locked_schema(&self, connection: &mut PooledConnection, set: &ChangeSet) -> Result<Arc<Schema>> {
        let tables = IndexSet::<_>::from_iter(set.changes.iter().map(|change| &change.row.root.sql_name));
        for table in &tables {
            connection.query(&sql!("SELECT 1 FROM {table} LIMIT 0", table)).await?;
        }
        let schema = self.schema_on(connection).await?;
        let mut written = schema.tables.iter().filter(|table| tables.contains(&table.sql_name));
        obstacles::refuse(written.find_map(|table| obstacles::of_table(table, &schema)))?;
        Ok(schema)
    }
}

impl Transaction for MySqlTransaction<'_> {
    fn dialect(&self) -> &dyn Dialect {
        &self.session.server.dialect
    }

    fn query(&self, statement: &Fragment) -> Result<RawRows> {
        let (rows, completion) = Handle::current().block_on(self.connection.borrow_mut().query(statement))?;
        self.last_counter.set(completion.last_counter);
        Ok(rows)
    }

    fn control(&self, statement: &'static str) -> Result<()> {
        Handle::current().block_on(self.connection.borrow_mut().control(statement))
    }

    fn last_counter(&self) -> Option<RawValue> {
        self.last_counter.get().map(wire::unsigned)
    }

    fn encode(&self, literal: &Literal, WrittenColumn { column, .. }: WrittenColumn<'_>) -> Result<Cell> {
        let zone = &self.session.server.dialect.zone;
        Ok(column.encoded(literal, zone)?.unwrap_or_else(|| cell(literal, column, zone)))
    }

    fn encode_id(&self, id: &str, WrittenColumn { column, .. }: WrittenColumn<'_>) -> Result<Cell> {
        let message = "The database could not store this caller's id, so nothing was changed.";
        Ok(id_cell(id, column).ok_or_else(|| Error::new(CONSTRAINT_FAILED, message))?)
    }

    fn time_places(&self, WrittenColumn { column, .. }: WrittenColumn<'_>) -> Result<u8> {
        Ok(if let Some(NativeType::Timestamp { places, .. }) = column.native { places } else { 0 })
    }

    fn check_permitted(&self, table: &TableName, operation: RowOperation, columns: &[&String]) -> Result<()> {
        let trial = obstacles::trial(table, operation, columns);
        let mut connection = self.connection.borrow_mut();
        Handle::current().block_on(connection.try_run(|driver| wire::describe(driver, &trial)))??;
        Ok(())
    }
}
