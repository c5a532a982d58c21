//! Runs a server's background work. A single process polls for it, and a cluster hands it out as jobs.

use std::{sync::Arc, time::Duration};

use futures_util::future::{OptionFuture, join, join3};
use tokio::time::sleep;

use super::{
    draft_relay::relay_drafts,
    notices::poll_notices,
    recovery::recover_abandoned_runs,
    tasks::{BackgroundTasks, clean_up},
    worker::Worker,
};
use crate::{limits::admission::Admission, runtime::Runtime};

const CLEAN_UP_INTERVAL: Duration = Duration::from_mins(10);

/// Begins when the host is ready, and returns when it drains.
pub(crate) async fn run_background_tasks(runtime: &Arc<Runtime>, tasks: BackgroundTasks<'_>) {
    let Admission { started, draining, limits, .. } = &runtime.admission;
    started.cancelled().await;
    match runtime.ledger.cluster() {
        None => Box::pin(poll(runtime, tasks)).await,
        Some(cluster) => {
            let worker = Worker::new(runtime, cluster, tasks);
            let working = OptionFuture::from(limits.is_worker.then(|| worker.run()));
            Box::pin(join(working, draining.run_until_cancelled(relay_drafts(runtime)))).await;
        }
    }
}

async fn poll(runtime: &Arc<Runtime>, tasks: BackgroundTasks<'_>) {
    let draining = &runtime.admission.draining;
    let cleaning = async {
        loop {
            clean_up(runtime, tasks.retention).await;
            sleep(CLEAN_UP_INTERVAL).await;
        }
    };
    let notifying =
        OptionFuture::from(tasks.notifier.map(|notifier| poll_notices(&runtime.ledger, notifier)));
    let consuming = OptionFuture::from(tasks.queue_consumer.map(|consumer| consumer.consume_until(draining)));
    let until_draining = Box::pin(join3(recover_abandoned_runs(runtime), cleaning, notifying));
    join(draining.run_until_cancelled(until_draining), consuming).await;
}
