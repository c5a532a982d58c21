//! Reads a row by its key with one prepared statement, in place of a transaction of five.
//!
//! The connection keeps the settings that the transaction would make, so this is never done through a pooler.
//! Whatever is unusual, an error included, is left to the transaction.

use tokio_postgres::{Error, types::Type};

use super::{
    introspect::signatures_of,
    pool::Purpose,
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

/// The call's deadline cancels a read. This ends it if the cancellation is lost.
const STATEMENT_MS: u128 = 5000;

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
        let mut connection = self.acquire(Purpose::KeyRead, deadline).await?;
        let mut has_settings = connection.client().has_session_settings;
        let client = connection.client();
        let read = async {
            if !has_settings && client.connection.is_direct().await? {
                has_settings = true;
                Box::pin(self.make_session_settings(client)).await?;
            }
            read(client, select, statement, tables).await
        };
        let outcome = connection.run(deadline, async { Ok(read.await) }).await?;
        connection.set_has_session_settings(has_settings);
        // After a failure, its settings are not known.
        Ok(outcome.ok().inspect(|_| connection.release()).flatten())
    }

    async fn make_session_settings(&self, client: &Client) -> Result<(), Error> {
        let settings = self
            .common_settings(STATEMENT_MS)
            .into_iter()
            .chain([("default_transaction_read_only", "on".into())]);
        let calls = settings.map(|(name, value)| {
            sql!("set_config({name}, {value}, false)", name = parameter(name), value = parameter(&*value))
        });
        wire::fetch_rendered(client, &client.render(&sql!("SELECT {calls}", calls = list(calls))), 0)
            .await
            .map(drop)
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
