//! Graphile Worker's way to the server. Its own driver lacks the URL's TLS modes and any time limit, and prepares
//! statements by name, which a pooler loses.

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

use super::link::{Fault, Link, Server};

/// A worker that is paused within one must not keep the others from sweeping.
const BEGIN: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '3s'";
/// A local queue asks again as soon as it has had an error, and would never let go of its thread.
const PAUSE_BEFORE_ERROR: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Driver {
    link: Arc<Link>,
    /// For the next transaction.
    spare: Arc<Mutex<Option<Link>>>,
    /// A worker's alone.
    pub(super) due: Option<watch::Receiver<()>>,
    /// Fires when an answer is lost, and then nothing more is sent. That answer may have held jobs, which are now
    /// locked in this worker's name, and are freed only if it falls silent.
    pub(super) broken: CancellationToken,
}

struct Transaction {
    driver: Driver,
    link: Link,
    connection: Arc<Connection>,
}

impl Driver {
    pub(super) fn new(server: &Arc<Server>) -> Self {
        Self {
            link: Link::new(server).into(),
            spare: Arc::default(),
            due: None,
            broken: CancellationToken::new(),
        }
    }

    async fn guard<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, DbError> {
        let error = match self.broken.run_until_cancelled(work).await {
            Some(Ok(answer)) => return Ok(answer),
            // A migration expects some refusals. A worker's local queue may never fetch again after one.
            Some(Err(Fault::Refused { code, message })) if self.due.is_none() => {
                DbError::with_code(message, code.code())
            }
            Some(Err(fault)) => {
                self.broken.cancel();
                DbError::new(fault.to_string())
            }
            None => DbError::new("the worker has stopped"),
        };
        sleep(PAUSE_BEFORE_ERROR).await;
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
        self.guard(async move { execute(&self.link, &self.link.connection().await?, sql, &values).await })
            .boxed()
    }

    fn fetch_all<'a>(&'a self, sql: &'a str, values: DbParams) -> BoxFuture<'a, Result<Vec<DbRow>, DbError>> {
        self.guard(async move { fetch(&self.link, &self.link.connection().await?, sql, &values).await })
            .boxed()
    }
}

impl DatabaseDriver for Driver {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn begin(&self) -> BoxFuture<'_, Result<DbTransaction, DbError>> {
        let link = self.spare.lock().take().unwrap_or_else(|| Link::new(&self.link.server));
        let begin = async move {
            let connection = link.connection().await?;
            link.answer(&connection, connection.batch_execute(BEGIN)).await?;
            Ok(DbTransaction::new(Box::new(Transaction { driver: self.clone(), link, connection })))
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
        self.driver.guard(async move { execute(&self.link, &self.connection, sql, &values).await }).boxed()
    }

    fn fetch_all<'a>(&'a self, sql: &'a str, values: DbParams) -> BoxFuture<'a, Result<Vec<DbRow>, DbError>> {
        self.driver.guard(async move { fetch(&self.link, &self.connection, sql, &values).await }).boxed()
    }
}

/// One that is dropped closes its connection, and so is rolled back.
impl TransactionDriver for Transaction {
    fn commit(self: Box<Self>) -> BoxFuture<'static, Result<(), DbError>> {
        let Self { driver, link, connection } = *self;
        Box::pin(async move {
            driver.guard(link.answer(&connection, connection.batch_execute("COMMIT"))).await?;
            *driver.spare.lock() = Some(link);
            Ok(())
        })
    }
}

async fn execute(
    link: &Link,
    connection: &Arc<Connection>,
    sql: &str,
    values: &DbParams,
) -> Result<u64, Fault> {
    link.answer(connection, connection.execute_typed(sql, &typed(values))).await
}

async fn fetch(
    link: &Link,
    connection: &Arc<Connection>,
    sql: &str,
    values: &DbParams,
) -> Result<Vec<DbRow>, Fault> {
    let rows = link.answer(connection, connection.query_typed(sql, &typed(values))).await?;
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
