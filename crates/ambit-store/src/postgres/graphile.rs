//! A database driver for Graphile Worker. Its own driver lacks the URL's TLS modes and any timeout, and uses named
//! prepared statements, which a connection pooler loses.

use std::{any::Any, fmt, sync::Arc, time::Duration};

use ambit_postgres::Connection;
use futures_util::{FutureExt, stream};
use graphile_worker::{
    BoxFuture, Database, DatabaseDriver, DbCell, DbError, DbExecutor, DbParams, DbRow, DbTransaction,
    DbValue, Notification, NotificationStream, TransactionDriver,
};
use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};
use tokio_postgres::{
    Row,
    types::{ToSql, Type},
};
use tokio_util::sync::CancellationToken;

use super::client::{Client, QueryError, Server};

/// The timeout stops a worker that is paused inside a transaction from blocking the others' recovery sweeps.
const BEGIN: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '3s'";
/// Graphile's local queue retries at once after an error, and would never yield its thread without this delay.
const ERROR_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Driver {
    client: Arc<Client>,
    /// An idle connection for the next transaction.
    spare: Arc<Mutex<Option<Client>>>,
    /// Signals that a job is due. `None` for migrations.
    pub(super) due: Option<watch::Receiver<()>>,
    /// Cancelled when a response is lost, after which nothing more is sent. That response may have held jobs that
    /// are now locked to this worker, and they are released only when its heartbeat stops.
    pub(super) broken: CancellationToken,
}

struct Transaction {
    driver: Driver,
    client: Client,
    connection: Arc<Connection>,
}

impl Driver {
    pub(super) fn new(server: &Arc<Server>) -> Self {
        Self {
            client: Client::new(server).into(),
            spare: Arc::default(),
            due: None,
            broken: CancellationToken::new(),
        }
    }

    async fn guard<T>(&self, work: impl Future<Output = Result<T, QueryError>>) -> Result<T, DbError> {
        let error = match self.broken.run_until_cancelled(work).await {
            Some(Ok(response)) => return Ok(response),
            // A migration expects some SQL errors. A worker must restart instead, because its local queue may stop
            // fetching.
            Some(Err(QueryError::Refused { code, message })) if self.due.is_none() => {
                DbError::with_code(message, code.code())
            }
            Some(Err(failure)) => {
                self.broken.cancel();
                DbError::new(failure.to_string())
            }
            None => DbError::new("the worker has stopped"),
        };
        sleep(ERROR_DELAY).await;
        Err(error)
    }
}

impl From<Driver> for Database {
    fn from(driver: Driver) -> Self {
        Self::new(driver)
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").finish_non_exhaustive()
    }
}

impl DbExecutor for Driver {
    fn execute<'a>(&'a self, sql: &'a str, values: DbParams) -> BoxFuture<'a, Result<u64, DbError>> {
        self.guard(async move { execute(&self.client, &self.client.connection().await?, sql, &values).await })
            .boxed()
    }

    fn fetch_all<'a>(&'a self, sql: &'a str, values: DbParams) -> BoxFuture<'a, Result<Vec<DbRow>, DbError>> {
        self.guard(async move { fetch(&self.client, &self.client.connection().await?, sql, &values).await })
            .boxed()
    }
}

impl DatabaseDriver for Driver {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn begin(&self) -> BoxFuture<'_, Result<DbTransaction, DbError>> {
        let client = self.spare.lock().take().unwrap_or_else(|| Client::new(&self.client.server));
        let begin = async move {
            let connection = client.connection().await?;
            client.await_response(&connection, connection.batch_execute(BEGIN)).await?;
            Ok(DbTransaction::new(Box::new(Transaction { driver: self.clone(), client, connection })))
        };
        self.guard(begin).boxed()
    }

    fn listen<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<Option<NotificationStream>, DbError>> {
        let next = async |mut due: watch::Receiver<()>| {
            due.changed().await.ok()?;
            Some((Ok(Notification { channel: String::new(), payload: String::new() }), due))
        };
        let notifications =
            self.due.clone().map(|due| Box::pin(stream::unfold(due, next)) as NotificationStream);
        std::future::ready(Ok(notifications)).boxed()
    }
}

impl DbExecutor for Transaction {
    fn execute<'a>(&'a self, sql: &'a str, values: DbParams) -> BoxFuture<'a, Result<u64, DbError>> {
        self.driver.guard(async move { execute(&self.client, &self.connection, sql, &values).await }).boxed()
    }

    fn fetch_all<'a>(&'a self, sql: &'a str, values: DbParams) -> BoxFuture<'a, Result<Vec<DbRow>, DbError>> {
        self.driver.guard(async move { fetch(&self.client, &self.connection, sql, &values).await }).boxed()
    }
}

/// Dropping a transaction closes its connection, which rolls it back.
impl TransactionDriver for Transaction {
    fn commit(self: Box<Self>) -> BoxFuture<'static, Result<(), DbError>> {
        let Self { driver, client, connection } = *self;
        Box::pin(async move {
            driver.guard(client.await_response(&connection, connection.batch_execute("COMMIT"))).await?;
            *driver.spare.lock() = Some(client);
            Ok(())
        })
    }
}

async fn execute(
    client: &Client,
    connection: &Arc<Connection>,
    sql: &str,
    values: &DbParams,
) -> Result<u64, QueryError> {
    client.await_response(connection, connection.execute_typed(sql, &typed(values))).await
}

async fn fetch(
    client: &Client,
    connection: &Arc<Connection>,
    sql: &str,
    values: &DbParams,
) -> Result<Vec<DbRow>, QueryError> {
    let rows = client.await_response(connection, connection.query_typed(sql, &typed(values))).await?;
    Ok(rows.iter().map(cells).collect::<Result<_, _>>()?)
}

fn typed(values: &DbParams) -> Vec<(&(dyn ToSql + Sync), Type)> {
    fn one(value: &DbValue) -> (&(dyn ToSql + Sync), Type) {
        match value {
            DbValue::Bool(value) => (value, Type::BOOL),
            DbValue::BoolOpt(value) => (value, Type::BOOL),
            DbValue::I16(value) => (value, Type::INT2),
            DbValue::I16Opt(value) => (value, Type::INT2),
            DbValue::I32(value) => (value, Type::INT4),
            DbValue::I32Opt(value) => (value, Type::INT4),
            DbValue::I32Array(value) => (value, Type::INT4_ARRAY),
            DbValue::I64(value) => (value, Type::INT8),
            DbValue::I64Opt(value) => (value, Type::INT8),
            DbValue::I64Array(value) => (value, Type::INT8_ARRAY),
            DbValue::Json(value) => (value, Type::JSON),
            DbValue::JsonOpt(value) => (value, Type::JSON),
            DbValue::Text(value) => (value, Type::TEXT),
            DbValue::TextOpt(value) => (value, Type::TEXT),
            DbValue::TextArray(value) => (value, Type::TEXT_ARRAY),
            DbValue::TextArrayOpt(value) => (value, Type::TEXT_ARRAY),
            DbValue::TimestampTz(value) => (value, Type::TIMESTAMPTZ),
            DbValue::TimestampTzOpt(value) => (value, Type::TIMESTAMPTZ),
        }
    }
    values.values().iter().map(one).collect()
}

fn cells(row: &Row) -> Result<DbRow, tokio_postgres::Error> {
    let cell = |(index, column): (usize, &tokio_postgres::Column)| {
        let cell = match *column.type_() {
            Type::BOOL => row.try_get::<_, Option<_>>(index)?.map(DbCell::Bool),
            Type::INT2 => row.try_get::<_, Option<_>>(index)?.map(DbCell::I16),
            Type::INT4 => row.try_get::<_, Option<_>>(index)?.map(DbCell::I32),
            Type::INT8 => row.try_get::<_, Option<_>>(index)?.map(DbCell::I64),
            Type::JSON | Type::JSONB => row.try_get::<_, Option<_>>(index)?.map(DbCell::Json),
            Type::TIMESTAMPTZ => row.try_get::<_, Option<_>>(index)?.map(DbCell::TimestampTz),
            _ => row.try_get::<_, Option<_>>(index)?.map(DbCell::Text),
        };
        Ok((column.name().to_owned(), cell.unwrap_or(DbCell::Null)))
    };
    row.columns().iter().enumerate().map(cell).collect::<Result<_, _>>().map(DbRow::new)
}
