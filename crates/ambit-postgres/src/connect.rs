//! Opens connections to a server, and cancels their statements.

use std::{env, future::poll_fn, ops::Deref, path::Path, time::Duration};

use tokio::{task::AbortHandle, time::timeout};
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres::{Statement, types::Type};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{address::Address, causes::with_causes, prepared::PreparedStatements};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Connector {
    config: Config,
    tls: MakeRustlsConnect,
    /// Whether the URL did not ask for TLS, and it is verified anyway because the server is on another machine.
    is_verified_by_default: bool,
}

pub struct Connection {
    client: Client,
    task: AbortHandle,
    prepared: PreparedStatements,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("it did not answer in time")]
    TimedOut,
    #[error(
        "{}; a server on another machine must prove its name over TLS, so name its authority's certificate with \
         `sslrootcert`, or choose `sslmode=require` or `sslmode=disable` for a network that you trust",
        with_causes(.0)
    )]
    Unverified(tokio_postgres::Error),
    #[error("{}", with_causes(.0))]
    Failed(tokio_postgres::Error),
}

impl Connector {
    /// The paths of certificates start from `folder`.
    pub fn new(address: &Address, folder: &Path) -> Result<Self, String> {
        let (mode, tls) = address.tls.connector(folder, address.is_local()).map_err(|why| why.to_string())?;
        let mut config = address.config.clone();
        config.ssl_mode(mode);
        if let (None, Ok(password)) = (config.get_password(), env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("ambit");
        }
        Ok(Self { config, tls, is_verified_by_default: address.tls.mode.is_none() && !address.is_local() })
    }

    /// The same server and role, with another database.
    pub fn for_database(&self, name: &str) -> Self {
        let mut other = self.clone();
        other.config.dbname(name);
        other
    }

    pub async fn connect(&self) -> Result<Connection, ConnectError> {
        self.connect_with_notifications(|_| ()).await
    }

    /// Connects, and calls `on_notification` with the payload of each `NOTIFY`.
    pub async fn connect_with_notifications(
        &self,
        on_notification: impl Fn(&str) + Send + 'static,
    ) -> Result<Connection, ConnectError> {
        let per_host = self.config.get_connect_timeout().map_or(CONNECT_TIMEOUT, |time| *time);
        // With several hosts, the driver gives each of them the whole timeout.
        let connecting = timeout(
            per_host * self.config.get_hosts().len().max(1) as u32,
            Box::pin(async { self.config.clone().connect_timeout(per_host).connect(self.tls.clone()).await }),
        );
        let (client, mut socket) =
            connecting.await.map_err(|_| ConnectError::TimedOut)?.map_err(|error| self.failure(error))?;
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    on_notification(notification.payload());
                }
            }
        });
        Ok(Connection { client, task: task.abort_handle(), prepared: PreparedStatements::default() })
    }

    fn failure(&self, error: tokio_postgres::Error) -> ConnectError {
        // The driver shows the kind of an error only in its message.
        if self.is_verified_by_default && error.to_string().contains("TLS") {
            ConnectError::Unverified(error)
        } else {
            ConnectError::Failed(error)
        }
    }

    /// Asks the server to stop what this connection is doing.
    pub async fn cancel(&self, connection: &Connection) -> Result<(), tokio_postgres::Error> {
        Box::pin(connection.cancel_token().cancel_query(self.tls.clone())).await
    }
}

impl Connection {
    /// Whether no pooler stands between. Only then may a statement or a setting outlive its transaction.
    pub async fn is_direct(&self) -> Result<bool, tokio_postgres::Error> {
        self.prepared.is_direct(&self.client).await
    }

    /// The statement, prepared the first time. It is kept only if `is_usable`, which is asked right after that.
    ///
    /// `None` if it is not usable, or the connection is not direct.
    pub async fn prepared(
        &self,
        sql: &str,
        types: impl Iterator<Item = Type>,
        is_usable: impl Future<Output = Result<bool, tokio_postgres::Error>>,
    ) -> Result<Option<Statement>, tokio_postgres::Error> {
        self.prepared.get(&self.client, sql, types, is_usable).await
    }

    pub fn forget_prepared(&self, sql: &str) {
        self.prepared.remove(sql);
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// Without this, the socket would stay open for as long as the server owes a reply.
impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}
