//! The journal in one SQLite file, which several processes may use at once.

mod append;
mod calls;
mod conversations;
mod drivers;
mod file;
mod format;
mod kv;
mod list;
mod queue;
mod runs;
mod template;
mod usage;
mod writer;

use std::{path::Path, sync::Arc, time::Duration};

use ambit_core::RunId;
use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};
use tokio::time::sleep;

use self::{drivers::Drivers, file::FileIdentity, writer::Writer};
use crate::{
    conversations::ConversationStore,
    error::StoreError,
    journal::{Append, DriverId, Journal, Notice, RunFilter, StoredRun},
    keys::{KeyId, Tag},
    kv::KvStore,
    queue::QueueStore,
    usage::UsageStore,
};

/// How soon another process's append is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct SqliteJournal {
    /// Serves everything but appends, so that reading never holds up a commit.
    connection: Arc<Mutex<Connection>>,
    identity: Arc<FileIdentity>,
    writer: Writer,
    drivers: Drivers,
}

impl SqliteJournal {
    /// Opens the journal, and creates it if the file is missing or empty. This blocks.
    pub fn open(file: &Path) -> Result<Self, StoreError> {
        let mut connection = format::connect(file)?;
        format::migrate(&mut connection)?;
        let identity = Arc::new(FileIdentity::of(file, &connection)?);
        Ok(Self {
            connection: Arc::new(Mutex::new(connection)),
            writer: Writer::start(format::connect(file)?, identity.clone())?,
            identity,
            drivers: Drivers::beside(file).map_err(StoreError::unavailable)?,
        })
    }

    pub(crate) async fn with_connection<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let connection = self.connection.clone();
        tokio::task::spawn_blocking(move || work(&mut connection.lock()))
            .await
            .map_err(StoreError::unavailable)?
    }
}

#[async_trait]
impl Journal for SqliteJournal {
    async fn append(&self, append: Append) -> Result<(), StoreError> {
        if append.header.driver == Some(self.drivers.own) {
            self.drivers.register().map_err(StoreError::unavailable)?;
        }
        self.writer.append(append).await
    }

    async fn load(&self, run: &RunId, from: u64) -> Result<Option<StoredRun>, StoreError> {
        let run = run.clone();
        self.with_connection(move |connection| load(&*connection.transaction()?, &run, from)).await
    }

    async fn list(&self, filter: RunFilter) -> Result<Vec<RunId>, StoreError> {
        self.with_connection(move |connection| list::list(&*connection.transaction()?, &filter)).await
    }

    async fn find_request(&self, key: Tag) -> Result<Option<(RunId, Tag)>, StoreError> {
        self.with_connection(move |connection| {
            let mut find =
                connection.prepare_cached("SELECT run, fingerprint FROM requests WHERE key = ?")?;
            let found: Option<(String, Tag)> = find.query_row([key], |row| row.try_into()).optional()?;
            found
                .map(|(run, fingerprint)| Ok((run.parse().map_err(StoreError::unavailable)?, fingerprint)))
                .transpose()
        })
        .await
    }

    fn conversations(&self) -> &dyn ConversationStore {
        self
    }

    fn usage(&self) -> &dyn UsageStore {
        self
    }

    fn kv(&self) -> &dyn KvStore {
        self
    }

    fn queue(&self) -> &dyn QueueStore {
        self
    }

    async fn lease_notices(
        &self,
        now_ms: i64,
        until_ms: i64,
        limit: usize,
    ) -> Result<Vec<(Notice, u32)>, StoreError> {
        self.with_connection(move |connection| {
            // Read first, so that an idle server does not take the write lock.
            if !connection.prepare_cached("SELECT 1 FROM notices WHERE due_ms <= ?")?.exists([now_ms])? {
                return Ok(Vec::new());
            }
            let mut lease = connection.prepare_cached(
                "UPDATE notices SET due_ms = ?2, attempts = attempts + 1
                 WHERE rowid IN (SELECT rowid FROM notices WHERE due_ms <= ?1 ORDER BY due_ms, rowid LIMIT ?3)
                 RETURNING approval, has_closed, attempts - 1",
            )?;
            let leased = lease.query_map((now_ms, until_ms, limit as i64), |row| row.try_into())?;
            let leased: Vec<(String, bool, u32)> = leased.collect::<Result<_, _>>()?;
            let notice = |(approval, has_closed, attempts): (String, _, _)| {
                Some((Notice::from_stored(&approval, has_closed)?, attempts))
            };
            Ok(leased.into_iter().filter_map(notice).collect())
        })
        .await
    }

    async fn reschedule_notice(&self, notice: Notice, next_ms: Option<i64>) -> Result<(), StoreError> {
        self.with_connection(move |connection| {
            let (approval, has_closed) = notice.to_stored();
            match next_ms {
                Some(due) => connection.execute(
                    "UPDATE notices SET due_ms = ? WHERE approval = ? AND has_closed = ?",
                    (due, approval, has_closed),
                ),
                None => connection.execute(
                    "DELETE FROM notices WHERE approval = ? AND has_closed = ?",
                    (approval, has_closed),
                ),
            }?;
            Ok(())
        })
        .await
    }

    async fn keys(&self) -> Result<Vec<KeyId>, StoreError> {
        self.with_connection(|connection| {
            let mut keys = connection.prepare("SELECT id FROM host_keys ORDER BY rowid")?;
            Ok(keys.query_map([], |row| row.get(0).map(KeyId))?.collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn enroll(&self, key: KeyId, known: usize) -> Result<(), StoreError> {
        let identity = self.identity.clone();
        self.with_connection(move |connection| {
            identity.check(connection)?;
            let enroll = "INSERT INTO host_keys SELECT ? WHERE (SELECT count(*) FROM host_keys) = ? ON CONFLICT DO NOTHING";
            connection.execute(enroll, (key.0, known as i64))?;
            Ok(())
        })
        .await
    }

    fn driver(&self) -> DriverId {
        self.drivers.own
    }

    async fn is_alive(&self, driver: DriverId, _: &RunId) -> Result<bool, StoreError> {
        self.drivers.is_alive(driver).map_err(StoreError::unavailable)
    }

    async fn wait_for_append(&self, run: &RunId, length: u64) -> Result<(), StoreError> {
        loop {
            let version = self.writer.external_data_version().await?;
            if self.load(run, u64::MAX).await?.is_some_and(|run| run.header.length > length) {
                return Ok(());
            }
            while self.writer.external_data_version().await? == version {
                sleep(POLL_INTERVAL).await;
            }
        }
    }
}

fn load(snapshot: &Connection, run: &RunId, from: u64) -> Result<Option<StoredRun>, StoreError> {
    if let Some(stored) = runs::load(snapshot, run, from)? {
        return Ok(Some(stored));
    }
    let mut call = calls::load(snapshot, run)?;
    call.iter_mut().for_each(|call| call.segments.retain(|segment| segment.first >= from));
    Ok(call)
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::unavailable(error)
    }
}
