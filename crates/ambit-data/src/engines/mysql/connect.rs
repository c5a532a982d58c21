//! Opens connections, each with the same settings whatever the server's defaults are.

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use mysql_async::{ClientIdentity, Conn, DriverError, Opts, OptsBuilder, SslOpts, prelude::Queryable};
use tokio::time::timeout;

use super::flavor::Flavor;
use crate::{
    config::{MySqlUrl, SslMode},
    error::DatabaseError,
};

const CONNECT_TIME: Duration = Duration::from_secs(10);
const MAX_PACKET_BYTES: usize = 64 * 1024 * 1024;

/// A statement waits a second for a lock, and is then retried. The limits on sorting and on `group_concat` would
/// otherwise cut values without a word.
const SETTINGS: &str = "SET NAMES utf8mb4, autocommit = 1, completion_type = 0, foreign_key_checks = 1, unique_checks = 1, \
    sql_auto_is_null = 0, sql_safe_updates = 0, sql_big_selects = 1, lc_messages = 'en_US', \
    innodb_lock_wait_timeout = 1, lock_wait_timeout = 1, \
    max_sort_length = 4100, sort_buffer_size = 2097152, group_concat_max_len = 16777216";

/// Between writes, a connection can change nothing.
pub(super) const READING: &str = "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY";
const IDENTIFY: &str = "SELECT VERSION(), @@lower_case_table_names, CONNECTION_ID(), CONCAT_WS(' ', @@hostname, @@port, @@server_id)";

pub(super) struct Connector {
    options: Opts,
    /// For a server without TLS, if the URL accepts one.
    unencrypted: Option<Opts>,
}

pub(super) struct ServerFacts {
    pub(super) flavor: Flavor,
    pub(super) names_ignore_case: bool,
}

/// A connection's thread on its server.
#[derive(Clone)]
pub(super) struct ServerThread {
    id: u64,
    /// Behind a load balancer, another connection may reach another server, where the same id is someone else's.
    server: String,
}

impl Connector {
    /// No handler for `LOCAL INFILE` is set, so the driver refuses a server's request for a file.
    pub(super) fn new(url: &MySqlUrl, folder: &Path) -> Result<Self, DatabaseError> {
        let read = |file: &PathBuf| {
            let pem = fs::read(folder.join(file));
            pem.map_err(|why| DatabaseError::Other(format!("cannot read {}: {why}", file.display())))
        };
        let authority = url.ssl_ca.as_ref().map(read).transpose()?;
        let identity = match &url.ssl_identity {
            Some((certificate, key)) => {
                Some(ClientIdentity::new(read(certificate)?.into(), read(key)?.into()))
            }
            None => None,
        };
        let plain = OptsBuilder::default()
            .ip_or_hostname(&url.host)
            .tcp_port(url.port)
            .socket(url.socket.as_ref().map(|socket| socket.display().to_string()))
            .prefer_socket(false)
            .user(Some(&url.user))
            .pass(url.password.clone().or_else(|| env::var("MYSQL_PWD").ok()))
            .db_name(Some(&url.database))
            .client_found_rows(true)
            .stmt_cache_size(0)
            .max_allowed_packet(Some(MAX_PACKET_BYTES));
        let tls = SslOpts::default()
            .with_root_certs(Vec::from_iter(authority.map(Into::into)))
            .with_disable_built_in_roots(url.ssl_ca.is_some())
            .with_danger_accept_invalid_certs(matches!(url.ssl_mode, SslMode::Preferred | SslMode::Required))
            .with_danger_tls_hostname_override(url.ssl_server_name.clone())
            .with_client_identity(identity);
        Ok(Self {
            unencrypted: (url.ssl_mode == SslMode::Preferred).then(|| plain.clone().into()),
            options: plain.ssl_opts((url.ssl_mode != SslMode::Disabled).then_some(tls)).into(),
        })
    }

    pub(super) async fn connect(&self) -> Result<(Conn, ServerFacts, ServerThread), DatabaseError> {
        let opening = async {
            let mut connection = match (Conn::new(self.options.clone()).await, &self.unencrypted) {
                (
                    Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)),
                    Some(unencrypted),
                ) => Conn::new(unencrypted.clone()).await?,
                (connection, _) => connection?,
            };
            let (version, lower_case, id, server): (String, u8, _, _) =
                connection.query_first(IDENTIFY).await?.unwrap_or_default();
            let facts = ServerFacts { flavor: Flavor::of(&version)?, names_ignore_case: lower_case != 0 };
            for statement in [SETTINGS, READING] {
                connection.query_drop(statement).await?;
            }
            Ok((connection, facts, ServerThread { id, server }))
        };
        let timed_out = |_| DatabaseError::Unreachable(format!("it did not answer in {CONNECT_TIME:?}"));
        timeout(CONNECT_TIME, Box::pin(opening)).await.map_err(timed_out)?
    }

    /// Ends another connection's statement and transaction. The protocol has no way to cancel but this.
    pub(super) async fn kill(&self, thread: &ServerThread) -> Result<(), DatabaseError> {
        let (mut connection, _, own) = self.connect().await?;
        if own.server == thread.server && own.id > thread.id {
            connection.query_drop(format!("KILL CONNECTION {}", thread.id)).await?;
        }
        Ok(connection.disconnect().await?)
    }
}
