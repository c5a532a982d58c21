//! `Cluster` on PostgreSQL.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ambit_core::{RunId, TenantId};
use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::{broadcast, mpsc};
use tokio_util::sync::CancellationToken;

use super::{PostgresJournal, count, listener::Listener, signed, worker};
use crate::{
    cluster::{Backlog, Cluster, Job},
    error::StoreError,
};

/// A slower reading of the server's clock is too imprecise to replace the previous one.
const MAX_CLOCK_ROUND_TRIP: Duration = Duration::from_millis(250);

impl PostgresJournal {
    /// The local estimate runs slightly ahead of the server, so a job that is due there is also due here.
    pub(super) async fn read_clock(&self) -> Result<(), StoreError> {
        let sent_at = Instant::now();
        let server_time =
            self.lease_client.row("SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::int8", &[]).await?;
        let server_time =
            Timestamp::from_microsecond(server_time.try_get(0)?).map_err(StoreError::unavailable)?;
        let reading = &mut self.clock.lock().reading;
        if reading.is_none() || sent_at.elapsed() <= MAX_CLOCK_ROUND_TRIP {
            *reading = Some((server_time, sent_at));
        }
        Ok(())
    }

    fn listener(&self) -> &Listener {
        self.listener.get_or_init(|| Listener::start(self.lease_client.server.clone()))
    }
}

#[async_trait]
impl Cluster for PostgresJournal {
    async fn renew(&self, runs: Vec<RunId>) -> Result<(), StoreError> {
        if !runs.is_empty() {
            let runs = Vec::from_iter(runs.iter().map(RunId::as_str));
            self.lease_client.query("SELECT @journal.renew($1, $2)", &[&runs, &&self.own.0[..]]).await?;
        }
        self.read_clock().await
    }

    async fn work(&self, jobs: mpsc::Sender<Job>, stop: &CancellationToken) {
        worker::work(&self.lease_client.server, self.listener(), jobs, stop).await;
    }

    async fn postpone(&self, run: &RunId, pause: Duration) -> Result<(), StoreError> {
        let postpone = "SELECT @journal.postpone($1, $2 * interval '1 millisecond')";
        Ok(self.client().query(postpone, &[&run.as_str(), &signed(pause.as_millis())]).await.map(drop)?)
    }

    async fn backlog(&self) -> Result<Backlog, StoreError> {
        let sql = "SELECT count(*), greatest(0, extract(epoch FROM now() - min(touched_at)) * 1000)::int8,
                          EXISTS (SELECT FROM @jobs._private_workers WHERE last_heartbeat_at + @journal.lease() > now())
                   FROM @journal.runs WHERE status = 'running' AND driver IS NULL";
        let row = self.client().row(sql, &[]).await?;
        Ok(Backlog {
            runs: count(&row, 0)?,
            longest_wait: Duration::from_millis(count(&row, 1)?),
            has_worker: row.try_get(2)?,
        })
    }

    async fn queued(&self, tenant: Option<&TenantId>) -> Result<u64, StoreError> {
        let sql = "SELECT count(*) FROM @journal.runs WHERE status = 'running' AND driver IS NULL AND coalesce(tenant, '') = $1";
        count(&self.client().row(sql, &[&tenant.map_or("", TenantId::as_str)]).await?, 0)
    }

    async fn broadcast(&self, texts: Vec<String>) -> Result<(), StoreError> {
        Ok(self
            .client()
            .query_once("SELECT pg_notify('@channel', text) FROM unnest($1) AS text", &[&texts])
            .await
            .map(drop)?)
    }

    fn listen(&self) -> broadcast::Receiver<Arc<str>> {
        self.listener().signals.subscribe()
    }
}
