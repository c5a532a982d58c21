//! Transactions. Every setting is local to one, so none outlives it on a pooled connection.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ambit_core::Caller;
use ambit_engine::ShareOwner;
use futures_util::future::{OptionFuture, join4, try_join};
use tokio::time::sleep;
use tokio_postgres::Client;

use super::{Server, dialect::zone_name, wire};
use crate::{
    DatabaseError,
    sql::{Sql, list},
    transport::{Rows, Until},
    value::Cell,
    write::{Fault, Result},
};

/// A transaction that its client has abandoned ends after this long, and so does the doubt about it.
const IDLE_MS: u32 = 10_000;

/// A call waits this long for a lock, and then gives its connection to others until it tries again.
const LOCK_MS: u32 = 100;
pub(super) const FIRST_LOCK_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_LOCK_PAUSE: Duration = Duration::from_millis(500);

/// Sleeps, and lengthens the next pause. It fails if the time runs out.
pub(super) async fn wait_for_lock(pause: &mut Duration, until: &Until) -> Result<()> {
    until.guard(sleep(*pause)).await.ok_or(DatabaseError::Interrupted)?;
    *pause = LONGEST_LOCK_PAUSE.min(*pause * 2);
    Ok(())
}

pub(super) const READ: &str = "BEGIN READ ONLY";
/// All of a write's checks see one state, and the write fails if it would touch a row that has changed since.
pub(super) const PREVIEW: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY";
pub(super) const WRITE: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ";

/// A count against a limit must see the rows of the write that held the lock before.
pub(super) const COUNTED_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

/// The server, as one caller reaches it, or else as the host does.
#[derive(Clone)]
pub(super) struct Session {
    pub(super) server: Arc<Server>,
    pub(super) caller: Option<Caller>,
}

impl Session {
    pub(super) fn lane(&self) -> ShareOwner {
        self.caller.as_ref().and_then(Caller::tenant).cloned().map_or(ShareOwner::Host, ShareOwner::Tenant)
    }

    /// Nothing is sent before this is first polled, and then all of it is.
    pub(super) fn begin(
        &self,
        client: &Client,
        begin: &str,
        until: &Until,
    ) -> Result<impl Future<Output = Result<()>>> {
        let settings = self.settings(until)?;
        Ok(async move {
            try_join(
                async { Ok(client.batch_execute(begin).await?) },
                wire::query(client, &settings.text, &settings.parameters),
            )
            .await
            .map(drop)
        })
    }

    fn settings(&self, until: &Until) -> Result<Sql> {
        let time_left =
            until.deadline.saturating_duration_since(Instant::now()).as_millis().clamp(1, i32::MAX as u128);
        let fixed = [
            ("statement_timeout", time_left.to_string()),
            ("idle_in_transaction_session_timeout", IDLE_MS.to_string()),
            ("DateStyle", "ISO".into()),
            ("IntervalStyle", "postgres".into()),
            ("extra_float_digits", "1".into()),
        ];
        let mut settings = Vec::from(fixed.map(|(name, value)| (name, Cell::Text(value))));
        settings.push(("TimeZone", zone_name(&self.server.dialect.zone)));
        settings.extend(self.caller.as_ref().map(|_| ("lock_timeout", Cell::Text(LOCK_MS.to_string()))));
        if let (Some(security), Some(caller)) = (&self.server.row_security, &self.caller) {
            settings.extend(
                security
                    .settings
                    .iter()
                    .map(|(name, value)| (name.0.as_str(), Cell::Text(value.fill(caller.identity())))),
            );
            match security.role.as_ref().map(|role| role.fill(caller.identity())) {
                // To the server, the first means no role at all, and it would cut the second to another's name.
                Some(role) if role == "none" || role.len() > 63 => {
                    return Err(DatabaseError::Privilege("this caller has no role".into()).into());
                }
                role => settings.extend(role.map(|role| ("role", Cell::Text(role)))),
            }
        }
        let mut sql = Sql::new(&self.server.dialect);
        let calls = list(settings.into_iter().map(|(name, value)| {
            format!("set_config({}, {}, true)", sql.bind(Cell::Text(name.into())), sql.bind(value))
        }));
        Ok(sql.with(format!("SELECT {}", calls.unwrap_or_default())))
    }

    /// Runs several statements in one read-only transaction.
    pub(super) async fn read_with<T>(
        &self,
        until: &Until,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        let lease = self.open(READ, until).await?;
        let seen = lease.run(until, Box::pin(work(lease.client()))).await?;
        lease.run(until, async { Ok(lease.client().batch_execute("COMMIT").await?) }).await?;
        lease.give_back();
        Ok(seen)
    }

    /// One statement in a read-only transaction, and all of it in one round trip.
    pub(super) async fn read(&self, until: &Until, sql: &Sql, limit: usize) -> Result<Rows> {
        Ok(self.read_then(until, sql, limit, None).await?.0)
    }

    /// As [`Self::read`], with the cells that a second statement gives.
    pub(super) async fn read_then(
        &self,
        until: &Until,
        sql: &Sql,
        limit: usize,
        second: Option<&Sql>,
    ) -> Result<(Rows, Vec<Cell>)> {
        let mut pause = FIRST_LOCK_PAUSE;
        loop {
            let lease = self.server.pool.lease(self.lane(), until).await?;
            let client = lease.client();
            let read = lease.run(
                until,
                Box::pin(async {
                    let (begun, rows, cells, ended) = join4(
                        self.begin(client, READ, until)?,
                        wire::fetch(client, sql, limit),
                        OptionFuture::from(second.map(|sql| wire::query(client, &sql.text, &sql.parameters))),
                        client.batch_execute("COMMIT"),
                    )
                    .await;
                    let with_cells = |rows| Ok((rows, cells.transpose()?.unwrap_or_default().concat()));
                    Ok((begun.and(rows).and_then(with_cells), ended.is_ok()))
                }),
            );
            match read.await? {
                (Err(Fault::Database(DatabaseError::Unreachable(_))), _) if lease.is_reused => {
                    self.server.pool.forget_idle()
                }
                (Err(Fault::Database(DatabaseError::Locked)), true) => {
                    lease.give_back();
                    wait_for_lock(&mut pause, until).await?;
                }
                (rows, true) => {
                    lease.give_back();
                    return rows;
                }
                (rows, false) => return rows,
            }
        }
    }
}
