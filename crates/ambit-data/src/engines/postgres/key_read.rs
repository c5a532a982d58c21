//! Reads a row by its key with one prepared statement, in place of a transaction of five.
//!
//! The connection keeps the settings that the transaction would make, so this is never done through a pooler.
//! Whatever is unusual, an error included, is left to the transaction.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::try_join;
use tokio_postgres::{Error, types::Type};

use super::{
    introspect::signatures_of,
    session::Session,
    wire::{self, Client},
};
use crate::{
    catalog::DeclaredTable,
    execute::{Deadline, Result, Rows},
    plan::Select,
    sql::{Fragment, identifier, join, list, parameter, sql},
    value::Cell,
};

impl Session {
    /// `None` if a transaction must make the read.
    pub(super) async fn read_by_key(
        &self,
        select: &Select,
        statement: &Fragment,
        tables: &[&DeclaredTable],
        deadline: &Deadline,
    ) -> Result<Option<Rows>> {
        // The first two need settings that differ from caller to caller.
        if self.server.row_security.is_some() || self.server.separation.is_some() || !select.is_by_key() {
            return Ok(None);
        }
        // The deadline cancels the read, and this ends it if that is lost. In whole seconds, it rarely changes.
        let timeout = deadline.remaining().as_secs() + 1;
        let connection = self.acquire(deadline).await?;
        let client = connection.client();
        let read = async {
            if !client.connection.is_direct().await? {
                return Ok(None);
            }
            let pipeline =
                try_join(self.keep_settings(client, timeout), read(client, select, statement, tables));
            pipeline.await.map(|((), rows)| rows)
        };
        let outcome = connection.run(deadline, async { Ok(read.await) }).await?;
        // After a failure, its settings are not known.
        Ok(outcome.ok().inspect(|_| connection.release()).flatten())
    }

    async fn keep_settings(&self, client: &Client, timeout: u64) -> Result<(), Error> {
        if client.session_timeout.swap(timeout, Relaxed) == timeout {
            return Ok(());
        }
        let settings = self
            .common_settings(u128::from(timeout) * 1000)
            .into_iter()
            .chain([("default_transaction_read_only", "on".into())]);
        let calls = settings.map(|(name, value)| {
            sql!("set_config({name}, {value}, false)", name = parameter(name), value = parameter(&*value))
        });
        let statement = client.render(&sql!("SELECT {calls}", calls = list(calls)));
        Box::pin(wire::fetch_rendered(client, &statement, 0)).await.map(drop)
    }
}

async fn read(
    client: &Client,
    select: &Select,
    statement: &Fragment,
    tables: &[&DeclaredTable],
) -> Result<Option<Rows>, Error> {
    let statement = client.render(&with_column_types(statement, tables));
    let has_known_types = Box::pin(async {
        let found =
            wire::fetch_rendered(client, &client.render(&signatures_of(tables)), 1).await?.rows.concat();
        Ok(found.into_iter().map(Some).eq(tables.iter().map(|table| table.signature.map(Cell::Integer))))
    });
    let types = statement.parameters().map(|_| Type::UNKNOWN);
    let Some(prepared) = client.connection.prepared(statement.text(), types, has_known_types).await? else {
        return Ok(None);
    };
    match wire::fetch_prepared(client, &prepared, &statement, select).await {
        Err(error) if error.as_db_error().is_some() => {
            client.connection.forget_prepared(statement.text());
            Ok(None)
        }
        rows => rows.map(Some),
    }
}

/// Adds a null for each column that the catalog uses. The server refuses to run a prepared statement whose result has
/// changed its types, so after a migration the read fails, and no value is cast to an old type.
fn with_column_types(statement: &Fragment, tables: &[&DeclaredTable]) -> Fragment {
    let nulls = tables.iter().zip(1_usize..).map(|(table, number)| {
        sql!(
            " LEFT JOIN (SELECT {columns} FROM {table} WHERE false) AS types{number} /* {signature} */ ON false",
            columns = list(table.columns().iter().map(|column| identifier(&column.name))),
            signature = table.signature,
            table = table.sql_name,
            number,
        )
    });
    sql!("SELECT * FROM ({statement}) AS found{nulls}", statement, nulls = join(nulls, ""))
}
