//! Polls for other processes' appends. One query covers every run that this process waits on, and unlike a
//! notification it cannot be lost.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ambit_core::RunId;
use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};

use super::client::Client;
use crate::error::StoreError;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct AppendPoller {
    client: Client,
    lengths: Mutex<HashMap<String, watch::Sender<u64>>>,
}

impl AppendPoller {
    pub(super) fn start(client: Client) -> Arc<Self> {
        let poller = Arc::new(Self { client, lengths: Mutex::default() });
        let weak = Arc::downgrade(&poller);
        tokio::spawn(async move {
            while let Some(poller) = weak.upgrade() {
                // Errors are ignored, so that waiting continues through an outage.
                let _ = poller.poll().await;
                sleep(POLL_INTERVAL).await;
            }
        });
        poller
    }

    pub(super) async fn wait_past(&self, run: &RunId, length: u64) -> Result<(), StoreError> {
        let mut watched = self.lengths.lock().entry(run.to_string()).or_default().subscribe();
        watched.wait_for(|known| *known > length).await.map(drop).map_err(StoreError::unavailable)
    }

    async fn poll(&self) -> Result<(), StoreError> {
        self.lengths.lock().retain(|_, length| !length.is_closed());
        let runs = Vec::from_iter(self.lengths.lock().keys().cloned());
        if runs.is_empty() {
            return Ok(());
        }
        for row in self
            .client
            .query_once("SELECT id, length FROM @journal.runs WHERE id = ANY ($1)", &[&runs])
            .await?
        {
            let (run, length): (&str, i64) = (row.try_get(0)?, row.try_get(1)?);
            if let Some(watched) = self.lengths.lock().get(run) {
                watched.send_replace(length.cast_unsigned());
            }
        }
        Ok(())
    }
}
