//! The journal in PostgreSQL, which any number of machines share.

mod append_poller;
mod client;
mod cluster;
mod conversations;
mod copy;
mod format;
mod graphile;
mod kv;
mod listener;
mod queue;
mod schema_name;
mod usage;
mod worker;
mod writer;

use std::{
    path::Path,
    str::FromStr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use ambit_core::{Digest, RunId};
pub use ambit_postgres::Address;
use ambit_postgres::Connector;
use async_trait::async_trait;
pub use copy::{CopyReport, copy};
use parking_lot::Mutex;
pub use schema_name::SchemaName;
use tokio_postgres::Row;

use self::{
    append_poller::AppendPoller,
    client::{Client, Parameter, Server},
    listener::Listener,
    writer::Writer,
};
use crate::{
    clock::Clock,
    cluster::Cluster,
    conversations::ConversationStore,
    error::{Damage, StoreError},
    journal::{Append, DriverId, Journal, Notice, RunFilter, RunHeader, Segment, StoredRun, Subset},
    keys::{KeyId, Tag},
    kv::KvStore,
    queue::QueueStore,
    tenant_filter::TenantFilter,
    usage::UsageStore,
};

const READERS: usize = 2;
/// After an outage every lease has lapsed, and healthy drivers get this long to renew theirs.
const OUTAGE_GRACE: Duration = Duration::from_secs(3);

pub struct PostgresJournal {
    own: DriverId,
    writer: Writer,
    /// For every query other than appends and lease renewals.
    readers: [Client; READERS],
    /// A connection of its own, so that no other query delays lease renewals.
    lease_client: Client,
    clock: Mutex<Clock>,
    poller: Arc<AppendPoller>,
    listener: OnceLock<Listener>,
}

#[derive(Clone, Copy)]
pub struct JournalLocation<'a> {
    pub address: &'a Address,
    pub schema: &'a SchemaName,
    /// The folder that relative certificate paths start from.
    pub folder: &'a Path,
}

impl JournalLocation<'_> {
    fn server(self) -> Result<Arc<Server>, StoreError> {
        let connector = Connector::new(self.address, self.folder).map_err(StoreError::Unavailable)?;
        Ok(Arc::new(Server { connector, schema: self.schema.clone(), last_outage: Mutex::default() }))
    }

    pub async fn has_journal(self) -> Result<bool, StoreError> {
        Ok(format::format_of(&Client::new(&self.server()?)).await? > 0)
    }

    /// Checks that this role could create the journal, without creating anything.
    pub async fn check_may_create(self) -> Result<(), StoreError> {
        let sql = "SELECT has_database_privilege(current_database(), 'CREATE')";
        let may: bool = Client::new(&self.server()?).row(sql, &[]).await?.try_get(0)?;
        may.then_some(())
            .ok_or_else(|| StoreError::unavailable("to make it, the role needs CREATE on the database"))
    }
}

impl PostgresJournal {
    /// Opens the journal, and creates it if its schema is missing or empty.
    pub async fn open(location: JournalLocation<'_>) -> Result<Self, StoreError> {
        let server = location.server()?;
        let own = DriverId(rand::random());
        let lease_client = Client::new(&server);
        Box::pin(format::migrate(&server, format::format_of(&lease_client).await?)).await?;
        let journal = Self {
            own,
            writer: Writer::start(Client::new(&server), own),
            readers: std::array::from_fn(|_| Client::new(&server)),
            lease_client,
            clock: Mutex::default(),
            poller: AppendPoller::start(Client::new(&server)),
            listener: OnceLock::new(),
        };
        journal.read_clock().await.map(|()| journal)
    }

    fn client(&self) -> &Client {
        &self.readers[rand::random_range(..READERS)]
    }
}

#[async_trait]
impl Journal for PostgresJournal {
    async fn append(&self, append: Append) -> Result<(), StoreError> {
        self.writer.append(append).await
    }

    async fn load(&self, run: &RunId, from: u64) -> Result<Option<StoredRun>, StoreError> {
        // With a subquery for the payloads, PostgreSQL would compile this statement each time until it has statistics.
        let load = "SELECT tenant, owner, status, length, chain, driver, due_ms, key, tag, events.first, lines, sealed
                    FROM @journal.runs LEFT JOIN @journal.events ON events.run = id AND events.first >= $2
                    LEFT JOIN @journal.payloads ON payloads.run = $1 AND payloads.first = events.first AND payloads.first >= $2
                    WHERE id = $1 ORDER BY events.first";
        let rows = self.client().query(load, &[&run.as_str(), &signed(from)]).await?;
        let Some(header) = rows.first().map(|row| read_header(run, row)) else { return Ok(None) };
        let header =
            header.ok_or_else(|| StoreError::Damaged { run: run.clone(), damage: Damage::ForgedHeader })?;
        let segment = |row: &Row| {
            let first = row.try_get::<_, i64>(9).ok()?.cast_unsigned();
            Some(Segment { first, events: row.try_get(10).ok()?, payloads: row.try_get(11).ok()? })
        };
        Ok(Some(StoredRun { header, segments: rows.iter().filter_map(segment).collect() }))
    }

    async fn list(&self, filter: RunFilter) -> Result<Vec<RunId>, StoreError> {
        let patterns = Vec::from_iter(filter.event_searches().map(|search| search.like_patterns()));
        let in_events = filter.event_searches().zip(8..).map(|(search, number)| {
            let not = if search.is_negated { "NOT " } else { "" };
            format!(
                " AND {not}EXISTS (SELECT FROM @journal.events WHERE run = id AND lines LIKE ANY (${number}))"
            )
        });
        let in_events = String::from_iter(in_events);
        let RunFilter { tenant, owners, subset, status, before, since, limit, .. } = filter;
        let (source, due) = match subset {
            Subset::All => ("@journal.runs WHERE true", None),
            Subset::DueBy(now) => ("@journal.runs WHERE due_ms <= $5", Some(now)),
            Subset::WaitingForApproval => ("@journal.runs WHERE status = 'waiting_for_approval'", None),
            Subset::Unerased => (
                "@journal.runs JOIN @journal.payloads ON run = id WHERE first = 0 AND ($3 IS NULL OR run < $3)",
                None,
            ),
            Subset::NewestOfEachOwner => (
                "(SELECT max(id) AS id, tenant, owner, NULL AS status FROM @journal.runs GROUP BY tenant, owner) AS newest WHERE true",
                None,
            ),
        };
        let (tenant, tenantless) = match &tenant {
            TenantFilter::Any => (None, ""),
            TenantFilter::Is(tenant) => (Some(tenant.as_str()), ""),
            TenantFilter::None => (None, " AND tenant IS NULL"),
        };
        // PostgreSQL plans the statement with its values, so a condition on a null parameter costs nothing.
        let newest = |whose: &str| {
            format!(
                "SELECT id FROM {source}{tenantless} AND {whose} AND ($2 IS NULL OR tenant = $2) AND ($3 IS NULL OR id < $3) \
                 AND ($6 IS NULL OR id >= $6) AND ($7 IS NULL OR status = $7){in_events} ORDER BY id DESC LIMIT $4"
            )
        };
        let sql = match owners.len() {
            0 => newest("true"),
            _ => format!(
                "SELECT id FROM unnest($1) AS wanted, LATERAL ({}) AS own ORDER BY id DESC LIMIT $4",
                newest("owner = wanted")
            ),
        };
        let before = before.as_ref().map(RunId::as_str);
        let since = since.as_ref().map(RunId::as_str);
        let status = status.map(|status| status.to_string());
        let fixed: [&dyn Parameter; 7] =
            [&slices(&owners), &tenant, &before, &signed(limit), &due, &since, &status.as_deref()];
        let parameters =
            Vec::from_iter(fixed.into_iter().chain(patterns.iter().map(|it| it as &dyn Parameter)));
        let rows = self.client().query(&sql, &parameters).await?;
        rows.iter().map(|row| parsed(row, 0)).collect()
    }

    async fn find_request(&self, key: Tag) -> Result<Option<(RunId, Tag)>, StoreError> {
        let found = self
            .client()
            .query("SELECT run, fingerprint FROM @journal.requests WHERE key = $1", &[&&key[..]])
            .await?;
        found.first().map(|row| Ok((parsed(row, 0)?, bytes(row, 1)?))).transpose()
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
        let lease = "WITH due AS MATERIALIZED (
                         SELECT approval, has_closed FROM @journal.notices WHERE due_ms <= $1 ORDER BY due_ms LIMIT $3 FOR UPDATE SKIP LOCKED
                     )
                     UPDATE @journal.notices SET due_ms = $2, attempts = attempts + 1 WHERE (approval, has_closed) IN (TABLE due)
                     RETURNING approval, has_closed, attempts - 1";
        let rows = self.client().query(lease, &[&now_ms, &until_ms, &signed(limit)]).await?;
        rows.iter()
            .map(|row| {
                let notice = Notice::from_stored(row.try_get(0)?, row.try_get(1)?);
                Ok((
                    notice.ok_or_else(|| StoreError::unavailable("a notice names no approval"))?,
                    count(row, 2)?,
                ))
            })
            .collect()
    }

    async fn reschedule_notice(&self, notice: Notice, next_ms: Option<i64>) -> Result<(), StoreError> {
        let (approval, has_closed) = notice.to_stored();
        let settle = match next_ms {
            Some(_) => "UPDATE @journal.notices SET due_ms = $3 WHERE approval = $1 AND has_closed = $2",
            None => "DELETE FROM @journal.notices WHERE approval = $1 AND has_closed = $2",
        };
        Ok(self.client().query(settle, &[&approval, &has_closed, &next_ms]).await.map(drop)?)
    }

    async fn keys(&self) -> Result<Vec<KeyId>, StoreError> {
        let rows = self.client().query("SELECT id FROM @journal.host_keys ORDER BY position", &[]).await?;
        rows.iter().map(|row| bytes(row, 0).map(KeyId)).collect()
    }

    async fn enroll(&self, key: KeyId, known: usize) -> Result<(), StoreError> {
        let enroll = "INSERT INTO @journal.host_keys SELECT $2, $1 WHERE (SELECT count(*) FROM @journal.host_keys) = $2 ON CONFLICT DO NOTHING";
        Ok(self.client().query(enroll, &[&&key.0[..], &signed(known)]).await.map(drop)?)
    }

    fn driver(&self) -> DriverId {
        self.own
    }

    async fn is_alive(&self, _: DriverId, run: &RunId) -> Result<bool, StoreError> {
        let sql = "SELECT FROM @journal.runs WHERE id = $1 AND touched_at + @journal.lease() > now()";
        let is_leased = !self.client().query(sql, &[&run.as_str()]).await?.is_empty();
        Ok(is_leased
            || self.lease_client.server.last_outage.lock().is_some_and(|at| at.elapsed() < OUTAGE_GRACE))
    }

    async fn wait_for_append(&self, run: &RunId, length: u64) -> Result<(), StoreError> {
        let sql = "SELECT FROM @journal.runs WHERE id = $1 AND length > $2";
        match self.client().query(sql, &[&run.as_str(), &signed(length)]).await?.first() {
            Some(_) => Ok(()),
            None => self.poller.wait_past(run, length).await,
        }
    }

    fn clock(&self) -> Clock {
        *self.clock.lock()
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self)
    }
}

fn read_header(run: &RunId, row: &Row) -> Option<RunHeader> {
    Some(RunHeader {
        run: run.clone(),
        tenant: row.try_get::<_, Option<&str>>(0).ok()?.map(str::parse).transpose().ok()?,
        owner: bytes(row, 1).ok()?,
        status: parsed(row, 2).ok()?,
        length: count(row, 3).ok()?,
        chain: Digest::from_bytes(bytes(row, 4).ok()?),
        driver: bytes(row, 5).ok().map(DriverId),
        due_ms: row.try_get(6).ok()?,
        key: KeyId(bytes(row, 7).ok()?),
        tag: bytes(row, 8).ok()?,
    })
}

fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn slices(tags: &[Tag]) -> Vec<&[u8]> {
    tags.iter().map(|tag| &tag[..]).collect()
}

fn parsed<T: FromStr>(row: &Row, column: usize) -> Result<T, StoreError> {
    row.try_get::<_, &str>(column)?.parse().map_err(|_| StoreError::unavailable("a stored name is malformed"))
}

fn count<T: TryFrom<i64, Error: ToString>>(row: &Row, column: usize) -> Result<T, StoreError> {
    row.try_get::<_, i64>(column)?.try_into().map_err(StoreError::unavailable)
}

fn bytes<const LENGTH: usize>(row: &Row, column: usize) -> Result<[u8; LENGTH], StoreError> {
    row.try_get::<_, &[u8]>(column)?.try_into().map_err(StoreError::unavailable)
}
