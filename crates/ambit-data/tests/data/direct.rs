//! A test's own connection, for asking the database what Ambit should have said or done.

use ambit_test_support::mysql;
use rusqlite::types::ValueRef;
use tokio::sync::Mutex;
use tokio_postgres::SimpleQueryMessage;

use crate::{
    engines::{DatabaseKind, Db},
    mysql::from_portable,
    postgres,
};

pub(crate) enum Direct {
    Sqlite(Mutex<rusqlite::Connection>),
    Postgres(tokio_postgres::Client),
    MySql(Mutex<mysql_async::Conn>),
}

impl Direct {
    /// It can only read.
    pub(crate) async fn to(db: &Db) -> Self {
        match db.kind {
            DatabaseKind::Sqlite => Self::Sqlite(db.connect().into()),
            DatabaseKind::Postgres => {
                let client = postgres::connect(&db.url).await;
                let settings = "SET jit = off; SET DateStyle = ISO; SET TimeZone = 'UTC'; SET statement_timeout = '10s'; \
                    SET default_transaction_read_only = on";
                client.batch_execute(settings).await.unwrap();
                Self::Postgres(client)
            }
            DatabaseKind::MySql(_) => {
                let mut connection = mysql::connect(&db.url).await.unwrap();
                // With this optimization, MySQL 8.4 gives wrong rows for some subqueries in an outer join.
                mysql::rows(&mut connection, "SET optimizer_switch = 'semijoin=off'").await.unwrap();
                Self::MySql(connection.into())
            }
        }
    }

    /// Each value as text. `Err` has the reason why the query failed.
    pub(crate) async fn rows(&self, sql: &str) -> Result<Vec<Vec<Option<String>>>, String> {
        match self {
            Self::Sqlite(connection) => {
                let connection = connection.lock().await;
                let rows = connection.prepare(sql).and_then(|mut statement| {
                    let width = statement.column_count();
                    let cells = |row: &rusqlite::Row<'_>| {
                        (0..width).map(|at| row.get_ref(at).map(sqlite_text)).collect()
                    };
                    statement.query_map([], cells)?.collect()
                });
                rows.map_err(|error| error.to_string())
            }
            Self::Postgres(client) => {
                let cells = |message: &SimpleQueryMessage| match message {
                    SimpleQueryMessage::Row(row) => {
                        Some((0..row.len()).map(|at| row.get(at).map(Into::into)).collect())
                    }
                    _ => None,
                };
                let messages = client.simple_query(sql).await.map_err(|error| format!("{error:?}"))?;
                Ok(messages.iter().filter_map(cells).collect())
            }
            Self::MySql(connection) => {
                let sql = from_portable::quote_reserved_words(sql);
                mysql::rows(&mut *connection.lock().await, &sql).await.map_err(|error| error.to_string())
            }
        }
    }
}

fn sqlite_text(value: ValueRef<'_>) -> Option<String> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(integer) => Some(integer.to_string()),
        ValueRef::Real(real) => Some(real.to_string()),
        ValueRef::Text(text) | ValueRef::Blob(text) => Some(String::from_utf8_lossy(text).into()),
    }
}
