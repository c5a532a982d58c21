//! Takes connections from the pool, and gives each the settings that its next statements need.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use ambit_core::{Caller, Digest, Error, text::quoted};
use ambit_engine::Permit;
use jiff::{Timestamp, tz::Offset};
use mysql_async::{Conn, prelude::Queryable};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{
    connect::{Connector, ServerThread},
    dialect::MySqlDialect,
    errors::NO_SUCH_DATABASE,
    flavor::Flavor,
    time_zones::offset_text,
    wire::{self, Completion, SYNTAX},
};
use crate::{
    error::DatabaseError,
    execute::{Connections, Deadline, Failure, RawRows, Result, SchemaCache, SqlError, retry_while_locked},
    schema::Schema,
    sql::{Fragment, SqlContext, identifier, parameter, sql},
};

/// Bad values are errors, and a zero stays a zero. Zero dates are left alone, because an undo may have to put one back.
const SQL_MODE: &str =
    "STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION";
const MAX_RECURSION: usize = 100_000;
/// The server ends a transaction that its client has abandoned after this long. Then its outcome is known.
const IDLE_SECONDS_IN_A_WRITE: usize = 10;

/// What all sessions on one database share.
pub(super) struct Server {
    pub(super) database: String,
    pub(super) connector: Connector,
    pub(super) connections: Connections<Connection>,
    pub(super) dialect: MySqlDialect,
    /// Whether the names of its databases do. It is set by the first connection.
    pub(super) names_ignore_case: OnceLock<bool>,
    pub(super) schema: SchemaCache,
    /// For a digest of how the server has described a table's columns, a schema that was read while it did so.
    pub(super) checked_tables: Mutex<HashMap<Digest, Arc<Schema>>>,
}

/// The server as one caller uses it. Without a caller, it is for Ambit's own queries.
#[derive(Clone)]
pub(super) struct Session {
    pub(super) server: Arc<Server>,
    pub(super) caller: Option<Caller>,
    /// The tenant's own, if it has one.
    pub(super) database: Option<Arc<str>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Settings {
    /// A zone's offset at this moment. Its name would need tables that many servers have not loaded.
    pub(super) offset: Offset,
    /// For a statement without a `LIMIT` of its own.
    pub(super) row_limit: Option<usize>,
    /// Set for a caller's SQL, which also keeps the server's own choice of `ONLY_FULL_GROUP_BY`.
    pub(super) memory_bytes: Option<usize>,
    pub(super) is_for_a_write: bool,
}

impl Settings {
    pub(super) fn is_for_callers_sql(self) -> bool {
        self.memory_bytes.is_some()
    }
}

pub(super) struct Connection {
    driver: Conn,
    thread: ServerThread,
    /// The one in use. `None` for that of the URL.
    database: Option<Arc<str>>,
    /// Those in force, with the seconds that a statement may take.
    settings: Option<(Settings, usize)>,
}

/// Dropping it without [`Self::release`] has the server end its statement and roll its transaction back.
pub(super) struct PooledConnection {
    pub(super) server: Arc<Server>,
    held: Option<(Connection, Permit)>,
    deadline: Deadline,
}

impl Session {
    pub(super) fn sql_context(&self) -> Result<SqlContext<'_>, Error> {
        let caller =
            self.caller.as_ref().ok_or_else(|| Error::internal("a plan was run without a caller"))?;
        Ok(SqlContext { dialect: &self.server.dialect, caller })
    }

    /// In the zone of stored times, `NOW()` in a default or a trigger gives what the app would store.
    pub(super) fn settings(&self) -> Settings {
        let offset = self.server.dialect.zone.to_offset(Timestamp::now());
        Settings { offset, row_limit: None, memory_bytes: None, is_for_a_write: false }
    }

    pub(super) async fn acquire(&self, settings: Settings, deadline: &Deadline) -> Result<PooledConnection> {
        let Server { connections, connector, dialect, .. } = &*self.server;
        let (slot, idle) = connections.reserve(self.caller.as_ref(), deadline, |_| true).await?;
        let connection = match idle {
            Some(idle) => idle,
            None => {
                let (driver, facts, thread) =
                    deadline.run(connector.connect()).await.ok_or(DatabaseError::Interrupted)??;
                dialect.flavor.get_or_init(|| facts.flavor);
                self.server.names_ignore_case.get_or_init(|| facts.names_ignore_case);
                Connection { driver, thread, database: None, settings: None }
            }
        };
        let mut connection = PooledConnection {
            server: self.server.clone(),
            held: Some((connection, slot)),
            deadline: deadline.clone(),
        };
        connection.use_database(self.database.as_ref()).await?;
        connection.apply(settings).await?;
        Ok(connection)
    }

    /// Runs `work` outside any transaction. It is repeated while it meets a lock, and once after a lost connection,
    /// which the server may have closed while it was idle.
    pub(super) async fn with_connection<T, F: Future<Output = (PooledConnection, Result<T>)>>(
        &self,
        settings: Settings,
        deadline: &Deadline,
        work: impl Fn(PooledConnection) -> F,
    ) -> Result<T> {
        let once = || async {
            let (connection, done) = Box::pin(work(self.acquire(settings, deadline).await?)).await;
            if is_usable_after(&done) {
                connection.release();
            }
            done
        };
        let attempt = || async {
            match once().await {
                Err(Failure::Database(DatabaseError::Unreachable(_))) => {
                    self.server.connections.forget_idle();
                    once().await
                }
                done => done,
            }
        };
        Box::pin(retry_while_locked(deadline, attempt)).await
    }
}

/// Whether the server has answered, so that nothing is still under way on the connection.
pub(super) fn is_usable_after<T>(done: &Result<T>) -> bool {
    use DatabaseError::{Interrupted, Other, Refused, Unreachable};
    let is_broken = |failure: &Failure| {
        matches!(failure, Failure::Database(Interrupted | Unreachable(_) | Refused(_) | Other(_)))
            || matches!(failure, Failure::InQuery(SqlError::TooLarge))
    };
    !done.as_ref().is_err_and(is_broken)
}

impl PooledConnection {
    fn connection(&mut self) -> Result<&mut Connection> {
        Ok(&mut self
            .held
            .as_mut()
            .ok_or_else(|| Error::internal("a connection was used after its release"))?
            .0)
    }

    /// Runs a call of the driver until the deadline. The inner error is the server's.
    pub(super) async fn try_run<'c, T, F: Future<Output = mysql_async::Result<T>>>(
        &'c mut self,
        call: impl FnOnce(&'c mut Conn) -> F,
    ) -> Result<mysql_async::Result<T>> {
        let deadline = self.deadline.clone();
        let done = deadline.run(Box::pin(call(&mut self.connection()?.driver))).await;
        Ok(done.ok_or(DatabaseError::Interrupted)?)
    }

    pub(super) async fn control(&mut self, statement: &'static str) -> Result<()> {
        Ok(self.try_run(|driver| driver.query_drop(statement)).await??)
    }

    /// No deadline interrupts it, because that would only leave its outcome unknown.
    pub(super) async fn commit(&mut self) -> Result<()> {
        Ok(self.connection()?.driver.query_drop("COMMIT").await?)
    }

    pub(super) async fn query(&mut self, statement: &Fragment) -> Result<(RawRows, Completion)> {
        let mut rows = Vec::new();
        let completion =
            self.try_run(|driver| wire::execute(driver, statement, |row| rows.push(row))).await??;
        Ok((rows, completion))
    }

    async fn use_database(&mut self, own: Option<&Arc<str>>) -> Result<()> {
        if self.connection()?.database.as_ref() == own {
            return Ok(());
        }
        let name = own.map_or(self.server.database.clone(), ToString::to_string);
        let statement = SYNTAX.render(&sql!("USE {name}", name = identifier(&name)));
        self.try_run(|driver| driver.query_drop(statement.text())).await?.map_err(|error| match error {
            mysql_async::Error::Server(error) if error.code == NO_SUCH_DATABASE => {
                DatabaseError::TenantMissing(format!("the database {}", quoted(&name)))
            }
            other => other.into(),
        })?;
        self.connection()?.database = own.cloned();
        Ok(())
    }

    /// The server's own time limit comes just after the deadline, for when this process has died.
    pub(super) async fn apply(&mut self, settings: Settings) -> Result<()> {
        let seconds = self.deadline.remaining().as_secs() as usize + 2;
        let flavor = self.server.dialect.flavor();
        if self.connection()?.settings.replace((settings, seconds)) == Some((settings, seconds)) {
            return Ok(());
        }
        let Settings { offset, row_limit, memory_bytes, is_for_a_write } = settings;
        let or_default = |value: Option<Fragment>| value.unwrap_or_else(|| sql!("DEFAULT"));
        let number = |number: usize| sql!("{number}", number);
        let limits = match flavor {
            Flavor::MySql => sql!(
                "max_execution_time = {milliseconds}, cte_max_recursion_depth = {MAX_RECURSION}",
                milliseconds = 1000 * seconds,
                MAX_RECURSION
            ),
            Flavor::MariaDb => sql!(
                "max_statement_time = {seconds}, max_recursive_iterations = {MAX_RECURSION}, \
                 max_session_mem_used = {memory}, tmp_disk_table_size = {disk}, max_error_count = 1024",
                seconds,
                MAX_RECURSION,
                memory = or_default(memory_bytes.map(number)),
                disk = or_default(memory_bytes.map(|bytes| number(8 * bytes))),
            ),
        };
        let statement = sql!(
            "SET time_zone = {zone}, sql_select_limit = {rows}, wait_timeout = {idle}, {limits}, \
             sql_mode = CONCAT('{SQL_MODE}'{grouping})",
            zone = parameter(&*offset_text(offset)),
            rows = row_limit.map_or(sql!("18446744073709551615"), number),
            idle = or_default(is_for_a_write.then(|| number(IDLE_SECONDS_IN_A_WRITE))),
            limits,
            SQL_MODE,
            grouping = memory_bytes.map(
                |_| ", IF(FIND_IN_SET('ONLY_FULL_GROUP_BY', @@global.sql_mode), ',ONLY_FULL_GROUP_BY', '')"
            ),
        );
        self.query(&statement).await.map(drop)
    }

    /// Returns the connection to the pool. No transaction may be open on it.
    pub(super) fn release(mut self) {
        if let Some((connection, _slot)) = self.held.take() {
            self.server.connections.put_back(connection);
        }
    }
}

/// Its place in the pool stays taken until the server has been told, so that abandoned statements cannot pile up.
impl Drop for PooledConnection {
    fn drop(&mut self) {
        let (Some((connection, slot)), Ok(runtime)) = (self.held.take(), Handle::try_current()) else {
            return;
        };
        let server = self.server.clone();
        runtime.spawn(async move {
            // If this fails, the statement's own time limit ends it.
            _ = server.connector.kill(&connection.thread).await;
            drop((connection, slot));
        });
    }
}
