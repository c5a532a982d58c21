//! Best-effort broadcasts between replicas. They are encrypted, never stored, and may be lost.

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::broadcast::error::RecvError;

use super::{Ledger, layout};
use crate::{cluster::Cluster, journal::DriverId};

const MAX_SIGNAL_BYTES: usize = 7999;

impl Ledger {
    /// Broadcasts to the other replicas. A signal of more than about 5 KB is dropped.
    pub async fn signal(&self, topic: &str, signals: &[impl Serialize + Sync]) {
        let Some(cluster) = self.cluster().filter(|_| !signals.is_empty()) else { return };
        let seal = |signal| {
            let json = serde_json::to_vec(&(self.journal.driver().0, signal)).ok()?;
            Some(BASE64_STANDARD.encode(self.keys.seal(&layout::kv_key("signal", topic), &json).ok()?))
        };
        let texts = signals.iter().filter_map(seal).filter(|text| text.len() <= MAX_SIGNAL_BYTES).collect();
        // A failure is ignored here, because the readiness check reports a journal that is down.
        let _ = cluster.broadcast(texts).await;
    }

    /// The signals of other processes. Without a cluster, the stream ends at once.
    pub fn signals<T: DeserializeOwned + Send + 'static>(&self, topic: &str) -> BoxStream<'_, T> {
        let associated_data = layout::kv_key("signal", topic);
        let texts = stream::unfold(self.cluster().map(Cluster::listen), async |mut heard| {
            match heard.as_mut()?.recv().await {
                Err(RecvError::Closed) => None,
                text => Some((text.unwrap_or_default(), heard)),
            }
        });
        let open = move |text: &str| {
            let json = self.keys.open(&associated_data, &BASE64_STANDARD.decode(text).ok()?).ok()?;
            let (sender, signal) = serde_json::from_slice(&json).ok()?;
            (DriverId(sender) != self.journal.driver()).then_some(signal)
        };
        texts.flat_map(move |text| stream::iter(open(&text))).boxed()
    }
}
