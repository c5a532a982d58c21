//! A bounded pool of connections. One that goes through a pooler, such as PgBouncer, keeps no state between transactions.

use std::{
    path::Path,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use ambit_core::{Caller, text::quoted};
use ambit_engine::Permit;
use ambit_postgres::{Address, ConnectError, Connection, Connector};
use tokio::time::timeout;
use tokio_postgres::error::SqlState;

use super::wire::{Client, Location};
use crate::{
    error::DatabaseError,
    execute::{Connections, Deadline, Result},
};

const CANCEL_TIME: Duration = Duration::from_secs(1);

/// After this long, a connection that has not answered is more likely lost than busy.
const STOP_TIME: Duration = Duration::from_secs(60);

pub(super) struct Pool {
    connector: Connector,
    pub(super) connections: Connections<Client>,
}

/// Dropping it without [`Self::release`] closes the connection, which rolls back any open transaction.
pub(super) struct PooledConnection {
    pool: Arc<Pool>,
    client: Client,
    /// Whether it has been idle in the pool, where the server may have closed it.
    pub(super) is_reused: bool,
    _slot: Permit,
}

impl Pool {
    pub(super) fn new(address: &Address, size: usize, folder: &Path) -> Result<Self, DatabaseError> {
        let connector = Connector::new(address, folder).map_err(DatabaseError::Other)?;
        Ok(Self { connector, connections: Connections::new(size) })
    }

    pub(super) async fn acquire(
        self: &Arc<Self>,
        caller: Option<&Caller>,
        location: &Location,
        deadline: &Deadline,
    ) -> Result<PooledConnection, DatabaseError> {
        let fits = |idle: &Client| !idle.is_closed() && idle.location.database == location.database;
        let (slot, idle) = self.connections.reserve(caller, deadline, fits).await?;
        let is_reused = idle.is_some();
        let location = location.clone();
        let client = match idle {
            Some(idle) => Client { location, ..idle },
            None => {
                let connecting = deadline.run(Box::pin(self.connect(location.database.as_deref())));
                let connection = connecting.await.ok_or(DatabaseError::Interrupted)??;
                Client { connection, location, session_timeout: AtomicU64::new(0) }
            }
        };
        Ok(PooledConnection { pool: self.clone(), client, is_reused, _slot: slot })
    }

    async fn connect(&self, database: Option<&str>) -> Result<Connection, DatabaseError> {
        let Some(name) = database else { return Ok(self.connector.connect().await?) };
        self.connector.for_database(name).connect().await.map_err(|error| match error {
            ConnectError::Failed(error) if error.code() == Some(&SqlState::INVALID_CATALOG_NAME) => {
                DatabaseError::TenantMissing(format!("the database {}", quoted(name)))
            }
            other => other.into(),
        })
    }
}

impl PooledConnection {
    pub(super) fn client(&self) -> &Client {
        &self.client
    }

    /// If the deadline passes first, the server is told to cancel. The connection must then not be released.
    pub(super) async fn run<T>(
        &self,
        deadline: &Deadline,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if let Some(done) = deadline.run(work).await {
            return done;
        }
        // If this fails, `statement_timeout` ends the statement. The empty query keeps the connection open until the
        // server answers, because a pooler forwards a cancellation only while its client is connected.
        let _ = timeout(
            CANCEL_TIME,
            Box::pin(async {
                self.pool.connector.cancel(&self.client.connection).await?;
                self.client().batch_execute("").await
            }),
        )
        .await;
        Err(DatabaseError::Interrupted.into())
    }

    /// Closes a connection whose statement was interrupted. Its place in the pool stays taken until the server has
    /// stopped, so that statements which ignore a cancellation cannot pile up there.
    pub(super) fn close_when_idle(self) {
        tokio::spawn(async move { timeout(STOP_TIME, self.client().batch_execute("")).await });
    }

    /// Ends the transaction with `COMMIT` or `ROLLBACK`, and returns the connection to the pool.
    pub(super) async fn finish(self, end: &'static str, deadline: &Deadline) -> Result<()> {
        self.run(deadline, async { Ok(self.client().batch_execute(end).await?) }).await?;
        self.release();
        Ok(())
    }

    /// Returns the connection to the pool. No transaction may be open on it.
    pub(super) fn release(self) {
        self.pool.connections.put_back(self.client);
    }
}
