//! The state that the WhatsApp webhook and the queue's consumer share.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use ambit_core::{Error, Identity};
use ambit_engine::{Engine, Health, HealthCheck, QueuedMessage};
use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    job::{Job, RETENTION},
    spec::WhatsAppSpec,
};

/// How long the channel reports itself as degraded after a dropped message or a failed lookup.
const DEGRADED_TIME: Duration = Duration::from_mins(5);

/// Clones share one channel.
#[derive(Clone)]
pub struct WhatsApp {
    /// Replaced on a reload.
    settings: Arc<ArcSwap<Settings>>,
    /// Wakes this process's consumer.
    pub(super) job_queued: Arc<Notify>,
    last_failure: Arc<Mutex<Option<Instant>>>,
}

pub(super) struct Settings {
    pub(super) spec: WhatsAppSpec,
    pub(super) senders: HashMap<String, Identity>,
}

impl Settings {
    fn new(spec: WhatsAppSpec) -> Arc<Self> {
        let senders = spec.senders.iter().map(|sender| (sender.id(), sender.identity())).collect();
        Arc::new(Self { spec, senders })
    }
}

impl WhatsApp {
    pub fn new(spec: WhatsAppSpec) -> Self {
        let settings = Arc::new(ArcSwap::new(Settings::new(spec)));
        Self { settings, job_queued: Arc::default(), last_failure: Arc::default() }
    }

    pub(in crate::http) fn reload(&self, spec: WhatsAppSpec) {
        self.settings.store(Settings::new(spec));
    }

    pub(super) fn settings(&self) -> Arc<Settings> {
        self.settings.load_full()
    }

    pub fn check(&self) -> HealthCheck {
        let last_failure = self.last_failure.clone();
        HealthCheck::new("whatsapp", move || {
            let has_failed = last_failure.lock().is_some_and(|at| at.elapsed() < DEGRADED_TIME);
            std::future::ready(if has_failed { Health::Degraded } else { Health::Ready })
        })
    }

    pub(super) fn record_failure(&self) {
        *self.last_failure.lock() = Some(Instant::now());
    }

    pub(super) async fn enqueue(&self, engine: &Engine, jobs: Vec<QueuedMessage<Job>>) -> Result<(), Error> {
        engine.ledger().queue().enqueue(jobs, RETENTION).await?;
        self.job_queued.notify_one();
        Ok(())
    }
}
