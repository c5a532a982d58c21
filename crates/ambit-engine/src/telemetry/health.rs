//! The checks behind `/ready`.

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use serde::Serialize;
use tokio::{sync::Mutex, time::timeout};

const CHECK_TIME: Duration = Duration::from_secs(2);
const CACHE_TIME: Duration = Duration::from_secs(1);

/// How well a part works. It holds no reason, because anyone may read it; log the reason instead.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Health {
    /// It works.
    Ready,
    /// Some calls may fail, and the host should still get traffic.
    Degraded,
    /// The host should get no traffic.
    NotReady,
}

#[derive(Clone)]
pub struct HealthCheck {
    name: String,
    probe: Arc<dyn Fn() -> BoxFuture<'static, Health> + Send + Sync>,
}

impl HealthCheck {
    pub fn new<F>(name: impl Into<String>, probe: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Health> + Send + 'static,
    {
        Self { name: name.into(), probe: Arc::new(move || probe().boxed()) }
    }

    /// A check that hangs or panics counts as not ready.
    async fn run(&self) -> CheckResult {
        let probe = AssertUnwindSafe(async { (self.probe)().await }).catch_unwind();
        let status = timeout(CHECK_TIME, probe).await.ok().and_then(Result::ok).unwrap_or(Health::NotReady);
        if status != Health::Ready {
            tracing::warn!(check = self.name, ?status, "a readiness check did not pass");
        }
        CheckResult { name: self.name.clone(), status }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct CheckResult {
    pub name: String,
    pub status: Health,
}

/// Runs the checks at most once a second, however many requests ask.
#[derive(Default)]
pub(crate) struct HealthCache(Arc<Mutex<Option<CachedResults>>>);

struct CachedResults {
    at: Instant,
    results: Vec<CheckResult>,
}

impl HealthCache {
    pub(crate) async fn results(&self, checks: Vec<HealthCheck>) -> Vec<CheckResult> {
        let mut cache = self.0.clone().lock_owned().await;
        if let Some(cached) = cache.as_ref().filter(|cached| cached.at.elapsed() < CACHE_TIME) {
            return cached.results.clone();
        }
        // Spawned, so that the results are cached even if this request is dropped.
        let running = tokio::spawn(async move {
            let results = join_all(checks.iter().map(HealthCheck::run)).await;
            *cache = Some(CachedResults { at: Instant::now(), results: results.clone() });
            results
        });
        running.await.unwrap_or_default()
    }
}
