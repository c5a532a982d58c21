//! Takes an engine and its capabilities through their lifecycle: start, reload, drain and stop.

use std::{
    mem,
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
    time::Duration,
};

use ambit_store::Ledger;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use serde::Serialize;
use tokio::{sync::Mutex, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{engine::Engine, health_checks::health_checks};
use crate::{
    definitions::{
        capability::{Hook, LifecycleHook},
        snapshot::Snapshot,
    },
    limits::admission::{Limits, Phase},
    run::{background::run_background_tasks, tasks::BackgroundTasks},
    runtime::Runtime,
    telemetry::health::{CheckResult, Health, HealthCache},
};

const START_TIME: Duration = Duration::from_secs(30);
const STOP_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Service(Arc<Parts>);

struct Parts {
    engine: Engine,
    health: HealthCache,
    /// In the order in which their capabilities started. The lock also keeps starts and stops from overlapping.
    stop_hooks: Arc<Mutex<Vec<StopHook>>>,
    shutdown: OnceLock<Shared<BoxFuture<'static, Result<(), LifecycleError>>>>,
}

struct StopHook {
    capability: String,
    released: CancellationToken,
    hook: Hook,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LifecycleError {
    #[error("capability `{capability}` did not start: {cause}")]
    Start { capability: String, cause: String },
    #[error("the shutdown was not clean: {}", .0.join("; "))]
    Unclean(Vec<String>),
}

/// The body of `/ready`, which anyone may read.
#[derive(Debug, Serialize)]
pub struct Readiness {
    pub status: Health,
    pub phase: Phase,
    pub checks: Vec<CheckResult>,
}

impl Service {
    /// It takes no calls until [`Self::start`] has returned.
    pub fn new(snapshot: Snapshot, ledger: Ledger, limits: Limits) -> Self {
        let engine = Engine(Runtime::new(snapshot, ledger, limits).into());
        Self(Arc::new(Parts {
            engine,
            health: HealthCache::default(),
            stop_hooks: Arc::default(),
            shutdown: OnceLock::new(),
        }))
    }

    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    fn runtime(&self) -> &Arc<Runtime> {
        &self.0.engine.0
    }

    /// Fires when a shutdown begins.
    pub fn draining(&self) -> CancellationToken {
        self.runtime().admission.draining.child_token()
    }

    /// If a start hook fails, whatever has started is stopped again.
    pub async fn start(&self) -> Result<(), LifecycleError> {
        let mut stop_hooks = self.0.stop_hooks.lock().await;
        let started = self.start_capabilities(&self.runtime().snapshot(), &mut stop_hooks).await;
        self.runtime().admission.advance(if started.is_ok() { Phase::Ready } else { Phase::Draining });
        drop(stop_hooks);
        if started.is_err()
            && let Err(unclean) = self.shutdown().await
        {
            tracing::error!("{unclean}");
        }
        started
    }

    /// Starts the snapshot's new capabilities, and then puts it in force. If one does not start, the old snapshot stays.
    ///
    /// Calls in flight finish on the old snapshot. A capability that only it held is stopped after the last of them.
    pub async fn reload(&self, snapshot: Snapshot) -> Result<(), LifecycleError> {
        let mut stop_hooks = self.0.stop_hooks.lock().await;
        let started = self.start_capabilities(&snapshot, &mut stop_hooks).await;
        let snapshot = Arc::new(snapshot);
        let retired =
            if started.is_ok() { self.runtime().snapshots.send_replace(snapshot) } else { snapshot };
        let current = self.runtime().snapshot();
        let is_kept = |old| current.capabilities.iter().any(|kept| Arc::ptr_eq(kept, old));
        for capability in retired.capabilities.iter().filter(|old| !is_kept(old)) {
            tokio::spawn(stop_when_released(capability.released.clone(), self.0.stop_hooks.clone()));
        }
        started
    }

    /// A capability that has started before has no hooks left.
    async fn start_capabilities(
        &self,
        snapshot: &Snapshot,
        stop_hooks: &mut Vec<StopHook>,
    ) -> Result<(), LifecycleError> {
        for mounted in &snapshot.capabilities {
            let hooks = mem::take(&mut *mounted.hooks.lock());
            for hook in hooks {
                let capability = mounted.manifest.name.clone();
                match hook {
                    LifecycleHook::Stop(hook) => {
                        stop_hooks.push(StopHook { capability, released: mounted.released.clone(), hook })
                    }
                    LifecycleHook::Start(_) if self.runtime().admission.draining.is_cancelled() => {
                        return Ok(());
                    }
                    LifecycleHook::Start(hook) => {
                        run_hook(hook, START_TIME)
                            .await
                            .map_err(|cause| LifecycleError::Start { capability, cause })?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Resumes runs, expires approvals, erases old runs and empties the queues, from the start until the shutdown.
    pub async fn run_background_tasks(&self, tasks: BackgroundTasks<'_>) {
        run_background_tasks(self.runtime(), tasks).await;
    }

    /// The shutdown happens once and runs to its end, however many callers ask for it or stop waiting.
    pub async fn shutdown(&self) -> Result<(), LifecycleError> {
        let begin = || {
            self.runtime().admission.advance(Phase::Draining);
            let stopping = tokio::spawn(drain_and_stop(self.runtime().clone(), self.0.stop_hooks.clone()));
            stopping
                .map(|ended| {
                    ended.unwrap_or_else(|panic| Err(LifecycleError::Unclean(vec![panic.to_string()])))
                })
                .boxed()
                .shared()
        };
        self.0.shutdown.get_or_init(begin).clone().await
    }

    pub async fn readiness(&self) -> Readiness {
        let runtime = self.runtime();
        let phase = runtime.admission.phase();
        if phase != Phase::Ready {
            return Readiness { status: Health::NotReady, phase, checks: Vec::new() };
        }
        let mut checks = self.0.health.results(health_checks(runtime)).await;
        if runtime.metrics.last_reload_failed() {
            checks.push(CheckResult { name: "configuration".into(), status: Health::Degraded });
        }
        let status = checks.iter().map(|check| check.status).max().unwrap_or(Health::NotReady);
        Readiness { status, phase, checks }
    }
}

async fn drain_and_stop(
    runtime: Arc<Runtime>,
    stop_hooks: Arc<Mutex<Vec<StopHook>>>,
) -> Result<(), LifecycleError> {
    let mut faults = Vec::new();
    if !runtime.admission.drain().await {
        faults.push("calls were still running after the time to drain, and were cancelled".into());
    }
    faults.extend(run_stop_hooks(&stop_hooks, |_| true).await);
    runtime.admission.advance(Phase::Stopped);
    if faults.is_empty() { Ok(()) } else { Err(LifecycleError::Unclean(faults)) }
}

async fn stop_when_released(released: CancellationToken, stop_hooks: Arc<Mutex<Vec<StopHook>>>) {
    released.cancelled().await;
    for fault in run_stop_hooks(&stop_hooks, |hook| hook.released.is_cancelled()).await {
        tracing::warn!("{fault}");
    }
}

/// Runs the hooks that are due, last first, and returns what went wrong.
async fn run_stop_hooks(stop_hooks: &Mutex<Vec<StopHook>>, is_due: fn(&mut StopHook) -> bool) -> Vec<String> {
    let mut stop_hooks = stop_hooks.lock().await;
    let due: Vec<_> = stop_hooks.extract_if(.., is_due).collect();
    let mut faults = Vec::new();
    for StopHook { capability, hook, .. } in due.into_iter().rev() {
        if let Err(cause) = run_hook(hook, STOP_TIME).await {
            faults.push(format!("capability `{capability}` did not stop: {cause}"));
        }
    }
    faults
}

async fn run_hook(hook: Hook, limit: Duration) -> Result<(), String> {
    let ended = timeout(limit, AssertUnwindSafe(hook).catch_unwind()).await;
    let returned = ended.map_err(|_| format!("it took more than {} s", limit.as_secs()))?;
    returned.map_err(|_| "it panicked")?.map_err(|error| error.to_string())
}
