//! The checks that `/ready` reports: the journal's, the workers', and those that the snapshot brings.

use ambit_store::{Cluster, Ledger};
use futures_util::future::OptionFuture;

use crate::{
    runtime::Runtime,
    telemetry::health::{Health, HealthCheck},
};

pub(super) fn health_checks(runtime: &Runtime) -> Vec<HealthCheck> {
    let ledger = runtime.ledger.clone();
    let mut checks = vec![HealthCheck::new("journal", move || journal_health(ledger.clone()))];
    let ledger = runtime.ledger.clone();
    if ledger.cluster().is_some() {
        checks.push(HealthCheck::new("worker", move || worker_health(ledger.clone())));
    }
    let snapshot = runtime.snapshot();
    checks.extend(snapshot.checks.iter().cloned());
    checks.extend(snapshot.capabilities.iter().flat_map(|capability| &capability.checks).cloned());
    checks
}

async fn journal_health(ledger: Ledger) -> Health {
    let probe = async {
        ledger.probe().await?;
        if ledger.cluster().is_some() { ledger.check_has_newest_key().await } else { Ok(()) }
    };
    match probe.await.inspect_err(|cause| tracing::warn!(%cause, "the journal is unavailable")) {
        Err(_) => Health::NotReady,
        // Only another commit can show that the journal has recovered, so the replica must keep getting traffic.
        Ok(()) if ledger.last_commit_failed() => Health::Degraded,
        Ok(()) => Health::Ready,
    }
}

/// Direct calls need no worker, so a replica stays in service without one.
async fn worker_health(ledger: Ledger) -> Health {
    match OptionFuture::from(ledger.cluster().map(Cluster::backlog)).await {
        Some(Ok(backlog)) if backlog.has_worker => Health::Ready,
        _ => Health::Degraded,
    }
}
