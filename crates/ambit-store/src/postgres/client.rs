//! A pipelined PostgreSQL connection that reconnects when it is lost.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ambit_postgres::{Connection, Connector, with_causes};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::timeout;
use tokio_postgres::{
    Row,
    error::{Severity, SqlState},
    types::{ToSql, Type},
};

use super::schema_name::SchemaName;
use crate::error::StoreError;

pub(super) const STATEMENT_TIMEOUT: Duration = Duration::from_secs(5);
/// After a failed connect, requests fail at once for this long instead of each waiting for its own attempt.
const DOWN_TIME: Duration = Duration::from_millis(200);

pub(super) struct Server {
    pub(super) connector: Connector,
    pub(super) schema: SchemaName,
    /// When the server was last unreachable.
    pub(super) last_outage: Mutex<Option<Instant>>,
}

pub(super) struct Client {
    pub(super) server: Arc<Server>,
    state: tokio::sync::Mutex<State>,
}

enum State {
    Closed,
    Open(Arc<Connection>),
    Down(Instant, String),
}

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum QueryError {
    /// Nothing was sent.
    #[error("{0}")]
    Unreachable(String),
    #[error("{message}")]
    Refused { code: SqlState, message: String },
    /// With this error or `TimedOut`, the statement may have taken effect.
    #[error("{0}")]
    Disconnected(String),
    #[error("it did not answer in time")]
    TimedOut,
}

impl From<tokio_postgres::Error> for QueryError {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            // Only the message is kept, because the details can contain stored values.
            Some(reported)
                if reported.parsed_severity() == Some(Severity::Error)
                    && !reported.code().code().starts_with("08") =>
            {
                Self::Refused { code: reported.code().clone(), message: reported.message().into() }
            }
            _ => Self::Disconnected(with_causes(&error)),
        }
    }
}

impl From<QueryError> for StoreError {
    fn from(failure: QueryError) -> Self {
        Self::unavailable(failure)
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        QueryError::from(error).into()
    }
}

/// A parameter that names its type, which saves preparing the statement.
pub(super) trait Parameter: ToSql + Sync {
    fn kind(&self) -> Type;
}

macro_rules! parameters {
    ($($kind:ident: $($rust:ty),+;)+) => {$($(
        impl Parameter for $rust {
            fn kind(&self) -> Type {
                Type::$kind
            }
        }
    )+)+};
}

parameters! {
    BOOL: bool;
    INT8: i64, Option<i64>;
    TEXT: &str, Option<&str>, String;
    BYTEA: &[u8];
    JSONB: Value;
    INT8_ARRAY: Vec<i64>, Vec<Option<i64>>;
    TEXT_ARRAY: Vec<&str>, Vec<Option<&str>>, Vec<String>;
    BYTEA_ARRAY: Vec<&[u8]>, Vec<Option<&[u8]>>;
    JSONB_ARRAY: Vec<Option<Value>>;
}

impl Client {
    pub(super) fn new(server: &Arc<Server>) -> Self {
        Self { server: server.clone(), state: State::Closed.into() }
    }

    /// `@journal` and `@jobs` in the statement stand for the two schemas.
    pub(super) async fn query_once(
        &self,
        sql: &str,
        parameters: &[&dyn Parameter],
    ) -> Result<Vec<Row>, QueryError> {
        let typed =
            Vec::from_iter(parameters.iter().map(|value| (*value as &(dyn ToSql + Sync), value.kind())));
        let sql = self.server.schema.fill(sql);
        let connection = self.connection().await?;
        self.await_response(&connection, connection.query_typed(&sql, &typed)).await
    }

    /// Like [`Self::query_once`], for a frequent statement whose best plan does not depend on its values.
    pub(super) async fn query_prepared(
        &self,
        sql: &str,
        parameters: &[&dyn Parameter],
    ) -> Result<Vec<Row>, QueryError> {
        let connection = self.connection().await?;
        let filled = self.server.schema.fill(sql);
        let types = Vec::from_iter(parameters.iter().map(|value| value.kind()));
        let preparing = connection.prepared(&filled, types.into_iter(), async { Ok(true) });
        let Some(statement) = self.await_response(&connection, preparing).await? else {
            return Box::pin(self.query_once(sql, parameters)).await;
        };
        let values = Vec::from_iter(parameters.iter().map(|value| *value as &(dyn ToSql + Sync)));
        self.await_response(&connection, connection.query(&statement, &values)).await
    }

    /// Retries once if the connection is lost, so the statement must be safe to repeat.
    pub(super) async fn query(
        &self,
        sql: &str,
        parameters: &[&dyn Parameter],
    ) -> Result<Vec<Row>, QueryError> {
        match self.query_once(sql, parameters).await {
            Err(QueryError::Disconnected(_)) => self.query_once(sql, parameters).await,
            response => response,
        }
    }

    pub(super) async fn row(&self, sql: &str, parameters: &[&dyn Parameter]) -> Result<Row, StoreError> {
        self.query(sql, parameters).await?.pop().ok_or_else(|| StoreError::unavailable("a query gave no row"))
    }

    pub(super) async fn connection(&self) -> Result<Arc<Connection>, QueryError> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Open(connection) if !connection.is_closed() => return Ok(connection.clone()),
            State::Down(since, cause) if since.elapsed() < DOWN_TIME => {
                return Err(QueryError::Unreachable(cause.clone()));
            }
            _ => {}
        }
        let connected =
            self.server.connector.connect().await.map(Arc::new).map_err(|error| error.to_string());
        *state = connected.clone().map_or_else(|cause| self.down(cause), State::Open);
        connected.map_err(QueryError::Unreachable)
    }

    pub(super) async fn await_response<T>(
        &self,
        connection: &Arc<Connection>,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, QueryError> {
        let failure = match timeout(STATEMENT_TIMEOUT, request).await {
            Ok(Ok(response)) => return Ok(response),
            Ok(Err(error)) => error.into(),
            Err(_) => QueryError::TimedOut,
        };
        if !matches!(failure, QueryError::Refused { .. }) {
            self.discard(connection, &failure);
        }
        Err(failure)
    }

    fn discard(&self, connection: &Arc<Connection>, failure: &QueryError) {
        // If the lock is held, its holder is either replacing this connection or about to find that it is broken.
        let Ok(mut state) = self.state.try_lock() else { return };
        if !matches!(&*state, State::Open(current) if Arc::ptr_eq(current, connection)) {
            return;
        }
        *state = State::Closed;
        if matches!(failure, QueryError::TimedOut) {
            *state = self.down(failure.to_string());
            // Cancel the statement, or those that wait for a lock would pile up on the server.
            let server = self.server.clone();
            let connection = connection.clone();
            tokio::spawn(
                async move { timeout(STATEMENT_TIMEOUT, server.connector.cancel(&connection)).await },
            );
        }
    }

    fn down(&self, cause: String) -> State {
        *self.server.last_outage.lock() = Some(Instant::now());
        State::Down(Instant::now(), cause)
    }
}
