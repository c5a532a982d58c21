//! Noticing other processes' appends. One query covers every run that anything here waits on, so no word can be lost.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ambit_core::RunId;
use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};

use super::link::Link;
use crate::StoreError;

const LOOK_EVERY: Duration = Duration::from_millis(50);

pub(super) struct Growth {
    link: Link,
    lengths: Mutex<HashMap<String, watch::Sender<u64>>>,
}

impl Growth {
    pub(super) fn start(link: Link) -> Arc<Self> {
        let growth = Arc::new(Self { link, lengths: Mutex::default() });
        let weak = Arc::downgrade(&growth);
        tokio::spawn(async move {
            while let Some(growth) = weak.upgrade() {
                // Whoever waits goes on waiting through an outage.
                let _ = growth.look().await;
                sleep(LOOK_EVERY).await;
            }
        });
        growth
    }

    pub(super) async fn past(&self, run: &RunId, length: u64) -> Result<(), StoreError> {
        let mut watched = self.lengths.lock().entry(run.to_string()).or_default().subscribe();
        watched.wait_for(|known| *known > length).await.map(drop).map_err(StoreError::unavailable)
    }

    async fn look(&self) -> Result<(), StoreError> {
        self.lengths.lock().retain(|_, length| !length.is_closed());
        let runs = Vec::from_iter(self.lengths.lock().keys().cloned());
        if runs.is_empty() {
            return Ok(());
        }
        for row in
            self.link.once("SELECT id, length FROM @journal.runs WHERE id = ANY ($1)", &[&runs]).await?
        {
            let (run, length): (&str, i64) = (row.try_get(0)?, row.try_get(1)?);
            if let Some(watched) = self.lengths.lock().get(run) {
                watched.send_replace(length.cast_unsigned());
            }
        }
        Ok(())
    }
}
