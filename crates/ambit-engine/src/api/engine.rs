//! The entry point to calls, runs, approvals and conversations.

use std::sync::Arc;

use ambit_core::Digest;
use ambit_store::{Cluster, Ledger};
use futures_util::future::OptionFuture;
use serde_json::Value;
use tokio::sync::watch;

use super::{calls::Calls, conversations::messages::Conversations};
use crate::{
    api::{approvals::list::Approvals, runs::read::Runs},
    definitions::snapshot::Snapshot,
    limits::{
        admission::{Limits, Phase},
        memory::ByteBudget,
    },
    runtime::Runtime,
    telemetry::metrics::Metrics,
};

#[derive(Clone)]
pub struct Engine(pub(super) Arc<Runtime>);

impl Engine {
    /// An engine that takes calls at once. [`Service`](super::service::Service) adds a startup and a shutdown.
    pub fn new(snapshot: Snapshot, ledger: Ledger) -> Self {
        let runtime = Runtime::new(snapshot, ledger, Limits::default());
        runtime.admission.advance(Phase::Ready);
        Self(runtime.into())
    }

    pub fn calls(&self) -> Calls<'_> {
        Calls(&self.0)
    }

    pub fn runs(&self) -> Runs<'_> {
        Runs(&self.0)
    }

    pub fn approvals(&self) -> Approvals<'_> {
        Approvals(&self.0)
    }

    pub fn conversations(&self) -> Conversations<'_> {
        Conversations(&self.0)
    }

    /// The configuration in force. Do not hold it for long: a reload cannot stop the tools that it replaced until then.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.0.snapshot()
    }

    /// Reports each reload.
    pub fn watch_snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.0.snapshots.subscribe()
    }

    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    pub fn memory(&self) -> &ByteBudget {
        &self.0.memory
    }

    pub fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    /// In the OpenMetrics text format.
    pub async fn render_metrics(&self) -> String {
        let Runtime { ledger, admission, metrics, .. } = &*self.0;
        let backlog = OptionFuture::from(ledger.cluster().map(Cluster::backlog)).await;
        metrics.render(admission.calls.load(), admission.runs.load(), backlog.and_then(Result::ok))
    }

    /// A MAC under the host key, for state that a client carries and sends back, such as a CSRF token.
    pub fn sign_state(&self, state: Value) -> Digest {
        Digest::of(&[&self.0.ledger.authenticate(Digest::of_json(state))])
    }

    /// It compares hashes of the signatures, so that its timing tells nothing about the right one.
    pub fn verify_state(&self, state: Value, signature: &str) -> bool {
        Digest::of(&[self.sign_state(state).to_string().as_bytes()]) == Digest::of(&[signature.as_bytes()])
    }
}
