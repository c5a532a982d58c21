//! A bounded number of connections. None keeps any state between transactions, so a pooler may stand between.

use std::{path::Path, sync::Arc, time::Duration};

use ambit_engine::{FairSemaphore, Permit, ShareOwner};
use ambit_postgres::{Address, Connection, Connector};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_postgres::Client;

use crate::{DatabaseError, transport::Until, write::Result};

const CANCEL_TIME: Duration = Duration::from_secs(1);

pub(super) struct Pool {
    connector: Connector,
    idle: Mutex<Vec<Connection>>,
    slots: FairSemaphore,
}

/// Unless it is given back, its connection is closed, which rolls back whatever is open.
pub(super) struct Lease {
    pool: Arc<Pool>,
    connection: Connection,
    /// It has been idle, and may have been cut meanwhile.
    pub(super) is_reused: bool,
    _slot: Permit,
}

impl Pool {
    pub(super) fn new(address: &Address, size: usize, folder: &Path) -> Result<Self, DatabaseError> {
        let connector = Connector::new(address, folder).map_err(DatabaseError::Other)?;
        // The engine has bounded the calls that can wait here.
        Ok(Self { connector, idle: Mutex::default(), slots: FairSemaphore::new(size, usize::MAX) })
    }

    pub(super) async fn lease(
        self: &Arc<Self>,
        lane: ShareOwner,
        until: &Until,
    ) -> Result<Lease, DatabaseError> {
        let slot = until.guard(self.slots.acquire(lane)).await.flatten().ok_or(DatabaseError::Interrupted)?;
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(|connection| !connection.is_closed());
        let (is_reused, connection) = match idle {
            Some(connection) => (true, connection),
            None => (false, until.guard(self.connector.connect()).await.ok_or(DatabaseError::Interrupted)??),
        };
        Ok(Lease { pool: self.clone(), connection, is_reused, _slot: slot })
    }

    /// When one connection is found cut, the others are too.
    pub(super) fn forget_idle(&self) {
        self.idle.lock().clear();
    }
}

impl Lease {
    pub(super) fn client(&self) -> &Client {
        &self.connection
    }

    /// If the time is over first, the server is told to stop, and the lease must not be given back.
    pub(super) async fn run<T>(&self, until: &Until, work: impl Future<Output = Result<T>>) -> Result<T> {
        if let Some(done) = until.guard(work).await {
            return done;
        }
        // The statement's own timeout ends it otherwise. A pooler passes a request on only while its client stays.
        let _ = timeout(
            CANCEL_TIME,
            Box::pin(async {
                self.pool.connector.cancel(&self.connection).await?;
                self.client().batch_execute("").await
            }),
        )
        .await;
        Err(DatabaseError::Interrupted.into())
    }

    /// No transaction may be open.
    pub(super) fn give_back(self) {
        self.pool.idle.lock().push(self.connection);
    }
}
