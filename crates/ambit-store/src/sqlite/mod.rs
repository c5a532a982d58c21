//! The journal in one SQLite file, which several processes may use at once.

mod conversations;
mod drivers;
mod file;
mod format;
mod kv;
mod queue;
mod usage;
mod writer;

use std::{path::Path, sync::Arc, time::Duration};

use ambit_core::{Digest, RunId, TenantId};
use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Row, params_from_iter, types::Value};
use tokio::time::sleep;

use self::{drivers::Drivers, file::FileIdentity, writer::Writer};
use crate::{
    conversations::ConversationStore,
    error::{Damage, StoreError},
    journal::{
        Append, DriverId, Journal, Notice, RunFilter, RunHeader, Segment, StoredRun, Subset, like_pattern,
    },
    keys::{KeyId, Tag},
    kv::KvStore,
    queue::QueueStore,
    tenant_filter::TenantFilter,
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
        self.with_connection(move |connection| list(connection, &filter)).await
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
    let header = snapshot
        .prepare_cached(
            "SELECT tenant, owner, status, length, chain, driver, due_ms, key, tag FROM runs WHERE id = ?",
        )?
        .query_row([run.as_str()], |row| Ok(read_header(run, row)))
        .optional()?;
    let Some(header) = header else { return Ok(None) };
    let header =
        header.ok_or_else(|| StoreError::Damaged { run: run.clone(), damage: Damage::ForgedHeader })?;
    let segments = snapshot
        .prepare_cached(
            "SELECT first, CAST(lines AS BLOB), sealed FROM events LEFT JOIN payloads USING (run, first)
             WHERE run = ? AND first >= ? ORDER BY first",
        )?
        .query_map((run.as_str(), from.try_into().unwrap_or(i64::MAX)), |row| {
            // Invalid UTF-8 is passed on, so that the chain check reports which run is damaged.
            let events = String::from_utf8_lossy(&row.get::<_, Vec<u8>>(1)?).into_owned();
            Ok(Segment { first: row.get::<_, i64>(0)?.cast_unsigned(), events, payloads: row.get(2)? })
        })?
        .collect::<Result<_, _>>()?;
    Ok(Some(StoredRun { header, segments }))
}

fn read_header(run: &RunId, row: &Row<'_>) -> Option<RunHeader> {
    let (tenant, owner, status, length, chain, driver, due_ms, key, tag): (
        Option<String>,
        _,
        String,
        i64,
        _,
        Option<_>,
        _,
        _,
        _,
    ) = row.try_into().ok()?;
    Some(RunHeader {
        run: run.clone(),
        tenant: tenant.map(TenantId::try_from).transpose().ok()?,
        owner,
        status: status.parse().ok()?,
        length: length.cast_unsigned(),
        chain: Digest::from_bytes(chain),
        driver: driver.map(DriverId),
        due_ms,
        key: KeyId(key),
        tag,
    })
}

fn list(connection: &Connection, filter: &RunFilter) -> Result<Vec<RunId>, StoreError> {
    let is_everyones = filter.owners.is_empty() && filter.tenant == TenantFilter::Any;
    let (source, mut values) = match filter.subset {
        Subset::All => ("runs WHERE true", Vec::new()),
        Subset::DueBy(now) => ("runs INDEXED BY runs_by_due WHERE due_ms <= ?", vec![Value::Integer(now)]),
        Subset::WaitingForApproval => {
            ("runs INDEXED BY runs_to_approve WHERE status = 'waiting_for_approval'", Vec::new())
        }
        // Most old runs are erased and have no row in `payloads`, so scanning that table is faster.
        Subset::Unerased if is_everyones => {
            ("(SELECT run AS id FROM payloads WHERE first = 0) WHERE true", Vec::new())
        }
        Subset::Unerased => ("runs WHERE EXISTS (SELECT 1 FROM payloads WHERE run = id)", Vec::new()),
        Subset::NewestOfEachOwner => (
            "(SELECT max(id) AS id, tenant, owner, status FROM runs GROUP BY tenant, owner) WHERE true",
            Vec::new(),
        ),
    };
    let mut sql = format!("SELECT id FROM {source}");
    if !filter.owners.is_empty() {
        sql += &format!(" AND owner IN ({})", vec!["?"; filter.owners.len()].join(", "));
        values.extend(filter.owners.iter().map(|owner| Value::Blob(owner.to_vec())));
    }
    if filter.tenant == TenantFilter::None {
        sql += " AND tenant IS NULL";
    }
    if let TenantFilter::Is(tenant) = &filter.tenant {
        // The unary plus makes SQLite use the owner's index, which is more selective than the tenant's.
        sql += if filter.owners.is_empty() { " AND tenant = ?" } else { " AND +tenant = ?" };
        values.push(Value::Text(tenant.to_string()));
    }
    let bounds = [(" AND id < ?", &filter.before), (" AND id >= ?", &filter.since)];
    let bounds = bounds.into_iter().filter_map(|(test, id)| Some((test, id.as_ref()?.to_string())));
    for (test, value) in bounds.chain(filter.status.map(|status| (" AND status = ?", status.to_string()))) {
        sql += test;
        values.push(Value::Text(value));
    }
    for texts in filter.texts_in_events() {
        let tests = vec![r"lines LIKE ? ESCAPE '\'"; texts.len()].join(" OR ");
        sql += &format!(" AND EXISTS (SELECT 1 FROM events WHERE run = id AND ({tests}))");
        values.extend(texts.iter().map(|text| Value::Text(like_pattern(text))));
    }
    sql += " ORDER BY id DESC LIMIT ?";
    values.push(Value::Integer(filter.limit.try_into().unwrap_or(i64::MAX)));
    let mut statement = connection.prepare_cached(&sql)?;
    let ids = statement.query_map(params_from_iter(values), |row| row.get::<_, String>(0))?;
    ids.map(|id| id?.parse().map_err(StoreError::unavailable)).collect()
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::unavailable(error)
    }
}
