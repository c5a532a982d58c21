//! What a tool's function knows about the call that it serves.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use ambit_core::{Caller, Error, Reason, refusal::tenant_required};
use ambit_engine::{CallContext, CancellationToken, Progress, Telemetry};

/// Holds a capability's services once the capability has started.
pub(crate) struct Started<S>(Arc<OnceLock<Arc<S>>>);

impl<S> Started<S> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn set(&self, services: S) {
        self.0.get_or_init(|| Arc::new(services));
    }

    pub(crate) fn get(&self) -> Result<Arc<S>, Error> {
        self.0.get().cloned().ok_or_else(|| Error::internal("the capability has not started"))
    }
}

impl<S> Clone for Started<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// One call of a tool or route: who makes it, until when, and with which services.
pub struct Call<S = ()> {
    context: CallContext,
    services: Arc<S>,
}

impl<S> Call<S> {
    pub(crate) fn new(context: CallContext, services: &Started<S>) -> Result<Self, Error> {
        Ok(Self { context, services: services.get()? })
    }

    /// Who calls. No argument can change it.
    pub fn caller(&self) -> &Caller {
        &self.context.caller
    }

    /// The caller's tenant, or the error `tenant_required`.
    pub fn tenant(&self) -> Result<&ambit_core::TenantId, Error> {
        self.caller().tenant().ok_or_else(tenant_required)
    }

    /// The id that the reply, the log and the journal share.
    pub fn request_id(&self) -> &str {
        self.context.request_id.as_str()
    }

    /// A key that is the same for every attempt at this write, and differs between writes. Pass it on as an
    /// idempotency key. `None` for a read.
    pub fn effect_key(&self) -> Option<&str> {
        Some(&self.context.effect.as_ref()?.key)
    }

    /// The write's preview, which was confirmed just before this call. Check it again within your own transaction, if
    /// you have one.
    pub fn previewed(&self) -> Option<&serde_json::Value> {
        self.context.effect.as_ref()?.previewed.as_ref().filter(|preview| !preview.is_null())
    }

    /// What the capability made when it started.
    pub fn services(&self) -> &S {
        &self.services
    }

    /// The signal that tells the tool to stop.
    pub fn stop(&self) -> Stop {
        Stop { signal: self.context.stop.clone(), deadline: self.context.deadline }
    }

    /// Where this tool's own measurements go.
    pub fn telemetry(&self) -> &Telemetry {
        &self.context.telemetry
    }

    /// Tells a client that asked how far the work is. It never waits; a report that cannot go out is dropped.
    pub fn report_progress(&self, done: u64, total: Option<u64>) {
        if let Some(reports) = &self.context.progress {
            let _ = reports.try_send(Progress { done, total });
        }
    }
}

/// One signal for every reason to give up: the deadline, a disconnect, a cancellation, a shutdown, or the
/// end of the call.
///
/// The tool then has two seconds to tidy up, and is dropped. A read's caller does not wait for that.
#[derive(Debug, Clone)]
pub struct Stop {
    signal: CancellationToken,
    deadline: Instant,
}

impl Stop {
    /// Whether it has fired. Work on another thread should ask now and then.
    pub fn is_fired(&self) -> bool {
        self.signal.is_cancelled()
    }

    /// Waits until it fires.
    pub async fn fired(&self) {
        self.signal.cancelled().await;
    }

    /// The time until the deadline, to pass on to other systems.
    pub fn remaining(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Runs `work` until it ends, or drops it when this fires.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let cancelled = || Error::new(Reason::CANCELLED, "The call was cancelled before it finished.");
        self.signal.run_until_cancelled(work).await.ok_or_else(cancelled)
    }
}
