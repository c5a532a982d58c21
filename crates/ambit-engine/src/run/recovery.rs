//! Without a cluster: resumes runs whose process has died, and expires those that have waited too long.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use ambit_core::RunId;
use tokio::time::{Instant, sleep};

use super::scheduler::{LIVENESS_INTERVAL, adopt};
use crate::runtime::Runtime;

const MAX_PAUSE: Duration = Duration::from_mins(5);

struct LastAttempt {
    at: Instant,
    pause: Duration,
}

/// A run that cannot be adopted is logged once, and tried again every second. One that is adopted and then lost again,
/// as on a full disk, waits twice as long each time, because each attempt may cost a model's turn.
pub(super) async fn recover_abandoned_runs(runtime: &Arc<Runtime>) {
    let mut logged = HashSet::new();
    let mut attempts = HashMap::<RunId, LastAttempt>::new();
    loop {
        attempts.retain(|_, last| last.at.elapsed() < last.pause + MAX_PAUSE);
        let mut failed = HashSet::new();
        // If the journal is down, `/ready` reports that.
        for run in runtime.ledger.abandoned().await.unwrap_or_default() {
            let pause = match attempts.get(&run) {
                Some(last) if last.at.elapsed() < last.pause => continue,
                Some(last) => MAX_PAUSE.min(last.pause * 2),
                None => LIVENESS_INTERVAL / 2,
            };
            let Err(error) = adopt(runtime, &run).await else {
                attempts.insert(run, LastAttempt { at: Instant::now(), pause });
                continue;
            };
            if !logged.contains(&run) {
                tracing::warn!(%run, reason = error.reason().as_str(), cause = error.cause(), "a run is not resumed yet");
            }
            failed.insert(run);
        }
        logged = failed;
        sleep(LIVENESS_INTERVAL).await;
    }
}
