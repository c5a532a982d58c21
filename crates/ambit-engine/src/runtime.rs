//! The live resources of a process. They outlast a reload, which only replaces the snapshot.

use std::sync::Arc;

use ambit_store::Ledger;
use tokio::sync::watch;

use crate::{
    definitions::snapshot::Snapshot,
    drafts::Drafts,
    limits::{
        admission::{Admission, Limits},
        journal_quota::JournalQuota,
        memory::ByteBudget,
    },
    records::reader::RunReader,
    telemetry::metrics::Metrics,
};

pub(crate) struct Runtime {
    pub(crate) snapshots: watch::Sender<Arc<Snapshot>>,
    pub(crate) ledger: Ledger,
    pub(crate) reader: RunReader,
    pub(crate) admission: Admission,
    pub(crate) memory: ByteBudget,
    pub(crate) journal_quota: JournalQuota,
    pub(crate) drafts: Drafts,
    pub(crate) metrics: Arc<Metrics>,
}

impl Runtime {
    pub(crate) fn new(snapshot: Snapshot, ledger: Ledger, limits: Limits) -> Self {
        let snapshots = watch::Sender::new(Arc::new(snapshot));
        Self {
            reader: RunReader::new(ledger.clone(), snapshots.subscribe()),
            snapshots,
            ledger,
            admission: Admission::new(limits),
            memory: ByteBudget::default(),
            journal_quota: JournalQuota::new(limits.journal_bytes_per_hour),
            drafts: Drafts::default(),
            metrics: Arc::new(Metrics::new()),
        }
    }

    /// The configuration in force. A call takes it once, and uses it from start to end.
    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshots.borrow().clone()
    }
}
