//! An engine with its capabilities, through its life: starting → ready → draining → stopped.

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

use crate::{
    Capability, Check, Checked, Engine, Gate, Health, Hook, Hooked, Limits, Manifest, Phase, Route,
    readiness::Checks,
};

const START_TIME: Duration = Duration::from_secs(30);
const STOP_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Service(Arc<Parts>);

struct Parts {
    engine: Engine,
    mounted: Vec<(Manifest, Vec<Route>)>,
    checks: Checks,
    hooks: Arc<Mutex<Hooks>>,
    shutdown: OnceLock<Shared<BoxFuture<'static, Result<(), LifecycleError>>>>,
}

/// Each with the name of its capability.
#[derive(Default)]
struct Hooks {
    ahead: Vec<(String, Hooked)>,
    to_stop: Vec<(String, Hook)>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LifecycleError {
    #[error("capability `{capability}` did not start: {cause}")]
    Start { capability: String, cause: String },
    #[error("the shutdown was not clean: {}", .0.join("; "))]
    Unclean(Vec<String>),
}

/// Anyone may read it.
#[derive(Debug, Serialize)]
pub struct Readiness {
    pub status: Health,
    pub phase: Phase,
    pub checks: Vec<Checked>,
}

impl Service {
    /// It starts nothing. The gate must hold the capabilities' tools.
    pub fn new(
        gate: Gate,
        ledger: Ledger,
        limits: Limits,
        capabilities: Vec<Capability>,
        mut checks: Vec<Check>,
    ) -> Self {
        let engine = Engine::in_phase(gate, ledger, limits, Phase::Starting);
        let (mut mounted, mut hooks) = (Vec::new(), Hooks::default());
        checks.splice(..0, [engine.journal_check()].into_iter().chain(engine.worker_check()));
        for capability in capabilities {
            hooks
                .ahead
                .extend(capability.hooks.into_iter().map(|hook| (capability.manifest.name.clone(), hook)));
            checks.extend(capability.checks);
            mounted.push((capability.manifest, capability.routes));
        }
        let (checks, hooks) = (Checks::new(checks), Arc::new(Mutex::new(hooks)));
        Self(Arc::new(Parts { engine, mounted, checks, hooks, shutdown: OnceLock::new() }))
    }

    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// Fires when a shutdown begins.
    pub fn draining(&self) -> CancellationToken {
        self.engine().admission().draining.child_token()
    }

    pub fn capabilities(&self) -> impl Iterator<Item = (&Manifest, &[Route])> {
        self.0.mounted.iter().map(|(manifest, routes)| (manifest, routes.as_slice()))
    }

    /// If a hook fails, whatever has started is stopped again.
    pub async fn start(&self) -> Result<(), LifecycleError> {
        let started = self.0.hooks.lock().await.start(self.engine()).await;
        if started.is_err()
            && let Err(unclean) = self.shutdown().await
        {
            tracing::error!("{unclean}");
        }
        started
    }

    /// It happens once, and goes on to its end, however many ask for it and whoever stops waiting.
    pub async fn shutdown(&self) -> Result<(), LifecycleError> {
        let begin = || {
            self.engine().admission().advance(Phase::Draining);
            let stopping = tokio::spawn(stop(self.engine().clone(), self.0.hooks.clone()));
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
        let phase = self.engine().admission().phase();
        let checks = if phase == Phase::Ready { self.0.checks.results().await } else { Vec::new() };
        let status = checks.iter().map(|check| check.status).max().unwrap_or(Health::NotReady);
        Readiness { status, phase, checks }
    }
}

impl Hooks {
    async fn start(&mut self, engine: &Engine) -> Result<(), LifecycleError> {
        for (capability, hook) in mem::take(&mut self.ahead) {
            match hook {
                Hooked::Stop(hook) => self.to_stop.push((capability, hook)),
                Hooked::Start(_) if engine.admission().phase() != Phase::Starting => break,
                Hooked::Start(hook) => run(hook, START_TIME).await.map_err(|cause| {
                    engine.admission().advance(Phase::Draining);
                    LifecycleError::Start { capability, cause }
                })?,
            }
        }
        engine.admission().advance(Phase::Ready);
        Ok(())
    }
}

async fn stop(engine: Engine, hooks: Arc<Mutex<Hooks>>) -> Result<(), LifecycleError> {
    let mut faults = Vec::new();
    if !engine.admission().drain().await {
        faults.push("calls were still running after the time to drain, and were cancelled".into());
    }
    let Hooks { to_stop, .. } = mem::take(&mut *hooks.lock().await);
    for (capability, hook) in to_stop.into_iter().rev() {
        faults.extend(
            run(hook, STOP_TIME)
                .await
                .err()
                .map(|cause| format!("capability `{capability}` did not stop: {cause}")),
        );
    }
    engine.admission().advance(Phase::Stopped);
    if faults.is_empty() { Ok(()) } else { Err(LifecycleError::Unclean(faults)) }
}

async fn run(hook: Hook, limit: Duration) -> Result<(), String> {
    let ended = timeout(limit, AssertUnwindSafe(hook).catch_unwind()).await;
    let returned = ended.map_err(|_| format!("it took more than {} s", limit.as_secs()))?;
    returned.map_err(|_| "it panicked")?.map_err(|error| error.to_string())
}
