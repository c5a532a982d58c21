//! Word between the replicas. It is sealed, never stored, and may be lost.

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::broadcast::error::RecvError;

use super::{Ledger, layout};
use crate::{Cluster, DriverId};

const MAX_SIGNAL_BYTES: usize = 7999;

impl Ledger {
    /// One of more than about 5 KB is dropped.
    pub async fn signal(&self, topic: &str, signals: &[impl Serialize + Sync]) {
        let Some(cluster) = self.cluster().filter(|_| !signals.is_empty()) else { return };
        let seal = |signal| {
            let json = serde_json::to_vec(&(self.journal.driver().0, signal)).ok()?;
            Some(BASE64_STANDARD.encode(self.keys.seal(&layout::shelved("signal", topic), &json).ok()?))
        };
        let texts = signals.iter().filter_map(seal).filter(|text| text.len() <= MAX_SIGNAL_BYTES).collect();
        // Readiness reports a journal that is down.
        let _ = cluster.broadcast(texts).await;
    }

    /// Those of other processes. Without a cluster, it ends at once.
    pub fn signals<T: DeserializeOwned + Send + 'static>(&self, topic: &str) -> BoxStream<'_, T> {
        let place = layout::shelved("signal", topic);
        let texts = stream::unfold(self.cluster().map(Cluster::listen), async |mut heard| {
            match heard.as_mut()?.recv().await {
                Err(RecvError::Closed) => None,
                text => Some((text.unwrap_or_default(), heard)),
            }
        });
        let open = move |text: &str| {
            let json = self.keys.open(&place, &BASE64_STANDARD.decode(text).ok()?).ok()?;
            let (sender, signal) = serde_json::from_slice(&json).ok()?;
            (DriverId(sender) != self.journal.driver()).then_some(signal)
        };
        texts.flat_map(move |text| stream::iter(open(&text))).boxed()
    }
}
