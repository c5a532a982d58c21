//! One connection, shared by pipelining and made anew when it is lost.
//!
//! Each statement is a transaction of its own, so a process that is paused holds no lock, and a pooler may stand between.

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

use super::SchemaName;
use crate::StoreError;

pub(super) const ANSWER_TIME: Duration = Duration::from_secs(5);
/// For so long after connecting has failed, nobody waits for another try.
const DOWN_TIME: Duration = Duration::from_millis(200);

pub(super) struct Server {
    pub(super) connector: Connector,
    pub(super) schema: SchemaName,
    /// When it was last out of reach.
    pub(super) last_outage: Mutex<Option<Instant>>,
}

pub(super) struct Link {
    pub(super) server: Arc<Server>,
    state: tokio::sync::Mutex<State>,
}

enum State {
    Closed,
    Open(Arc<Connection>),
    Down(Instant, String),
}

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Fault {
    /// Nothing was sent.
    #[error("{0}")]
    Unreachable(String),
    #[error("{message}")]
    Refused { code: SqlState, message: String },
    /// After these two, the statement may have taken effect.
    #[error("{0}")]
    Cut(String),
    #[error("it did not answer in time")]
    Silent,
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            // Its details repeat values.
            Some(reported)
                if reported.parsed_severity() == Some(Severity::Error)
                    && !reported.code().code().starts_with("08") =>
            {
                Self::Refused { code: reported.code().clone(), message: reported.message().into() }
            }
            _ => Self::Cut(with_causes(&error)),
        }
    }
}

impl From<Fault> for StoreError {
    fn from(fault: Fault) -> Self {
        Self::unavailable(fault)
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        Fault::from(error).into()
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

impl Link {
    pub(super) fn new(server: &Arc<Server>) -> Self {
        Self { server: server.clone(), state: State::Closed.into() }
    }

    /// `@journal` and `@jobs` in the statement stand for the two schemas.
    pub(super) async fn once(&self, sql: &str, parameters: &[&dyn Parameter]) -> Result<Vec<Row>, Fault> {
        let typed =
            Vec::from_iter(parameters.iter().map(|value| (*value as &(dyn ToSql + Sync), value.kind())));
        let (sql, connection) = (self.server.schema.fill(sql), self.connection().await?);
        self.answer(&connection, connection.query_typed(&sql, &typed)).await
    }

    /// For a statement that may be repeated, and so need not fail with one connection.
    pub(super) async fn query(&self, sql: &str, parameters: &[&dyn Parameter]) -> Result<Vec<Row>, Fault> {
        match self.once(sql, parameters).await {
            Err(Fault::Cut(_)) => self.once(sql, parameters).await,
            answer => answer,
        }
    }

    pub(super) async fn row(&self, sql: &str, parameters: &[&dyn Parameter]) -> Result<Row, StoreError> {
        self.query(sql, parameters).await?.pop().ok_or_else(|| StoreError::unavailable("a query gave no row"))
    }

    pub(super) async fn connection(&self) -> Result<Arc<Connection>, Fault> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Open(connection) if !connection.is_closed() => return Ok(connection.clone()),
            State::Down(since, cause) if since.elapsed() < DOWN_TIME => {
                return Err(Fault::Unreachable(cause.clone()));
            }
            _ => {}
        }
        let connected =
            self.server.connector.connect().await.map(Arc::new).map_err(|error| error.to_string());
        *state = connected.clone().map_or_else(|cause| self.down(cause), State::Open);
        connected.map_err(Fault::Unreachable)
    }

    pub(super) async fn answer<T>(
        &self,
        connection: &Arc<Connection>,
        asked: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Fault> {
        let fault = match timeout(ANSWER_TIME, asked).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => error.into(),
            Err(_) => Fault::Silent,
        };
        if !matches!(fault, Fault::Refused { .. }) {
            self.give_up(connection, &fault);
        }
        Err(fault)
    }

    fn give_up(&self, connection: &Arc<Connection>, fault: &Fault) {
        // Whoever holds the lock is about to use this connection and find out too, or is replacing it.
        let Ok(mut state) = self.state.try_lock() else { return };
        if !matches!(&*state, State::Open(current) if Arc::ptr_eq(current, connection)) {
            return;
        }
        *state = State::Closed;
        if matches!(fault, Fault::Silent) {
            *state = self.down(fault.to_string());
            // Otherwise statements that wait for a lock would pile up on the server.
            let (server, connection) = (self.server.clone(), connection.clone());
            tokio::spawn(async move { timeout(ANSWER_TIME, server.connector.cancel(&connection)).await });
        }
    }

    fn down(&self, cause: String) -> State {
        *self.server.last_outage.lock() = Some(Instant::now());
        State::Down(Instant::now(), cause)
    }
}
