//! Taking up runs that have no driver: one that is waited for, or all of them, as a server does.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use ambit_core::{Error, RunId};
use ambit_store::{RunUpdate, StoreError};
use async_trait::async_trait;
use futures_util::future::{OptionFuture, join, join3};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    CancellationToken, Engine, Notifier, RunView, UNCOUNTED_BYTES, Viewer,
    history::{Right, unknown_run},
};

/// How often a run's driver is checked for life.
const PULSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(5 * 60);
const UPKEEP_EVERY: Duration = Duration::from_mins(10);

/// What a server has to do apart from runs.
#[derive(Clone, Copy, Default)]
pub struct Duties<'a> {
    /// How long after its end a run keeps its payloads.
    pub retention: Option<Duration>,
    pub notifier: Option<&'a dyn Notifier>,
    pub courier: Option<&'a dyn Courier>,
}

/// A head that has letters on the desk.
#[async_trait]
pub trait Courier: Send + Sync {
    /// Deals with one that is due, and returns whether there was any.
    async fn carry_one(&self, engine: &Engine) -> Result<bool, Error>;

    /// Deals with them as they come. Once `stop` fires, it finishes those that it has leased.
    async fn carry_all(&self, engine: &Engine, stop: &CancellationToken);
}

impl Engine {
    /// Returns when the run has ended or waits for a person. If nobody is driving it, this process does.
    pub async fn wait(&self, viewer: Viewer<'_>, id: &RunId) -> Result<RunView, Error> {
        let mut feed = self.ledger().subscribe(id);
        let (mut run, mut has_adopted) = (self.history().open(viewer, id, Right::Read).await?, false);
        let mut is_unloaded = false;
        while run.state.due_at().is_some_and(|due| due <= run.now()) {
            let length = run.state.length();
            if !self.ledger().is_driven(&run).await? {
                // Its driver may have finished since it was read.
                run = self.ledger().refresh(run).await?.ok_or_else(|| unknown_run(id))?;
                if run.state.length() > length {
                    continue;
                }
                if std::mem::replace(&mut has_adopted, true) && self.ledger().last_commit_failed() {
                    return Err(
                        StoreError::Unavailable("the run's next step could not be recorded".into()).into()
                    );
                }
                Box::pin(self.adopt(id)).await?;
            }
            // Any number of callers may wait for one run.
            if run.payload_bytes() > UNCOUNTED_BYTES {
                run.unload_all();
                is_unloaded = true;
            }
            let grown =
                timeout(PULSE, feed.wait_for_append(length)).await.unwrap_or(Ok(RunUpdate::default()))?;
            run = self.ledger().advance(run, grown).await?.ok_or_else(|| unknown_run(id))?;
        }
        if is_unloaded { self.history().get(viewer, id).await } else { Ok(self.history().view(viewer, &run)) }
    }

    /// A server's background work, from when it is ready until it drains: resuming runs, expiring what waits,
    /// erasing by age, and emptying the outboxes.
    pub async fn tend(&self, duties: Duties<'_>) {
        let (admission, draining) = (self.admission(), &self.admission().draining);
        admission.started.cancelled().await;
        match self.ledger().cluster() {
            None => Box::pin(self.tend_alone(duties)).await,
            Some(cluster) => {
                let working = admission.limits.is_worker.then(|| self.work(cluster, duties));
                Box::pin(join(
                    OptionFuture::from(working),
                    draining.run_until_cancelled(self.relay_drafts()),
                ))
                .await;
            }
        }
    }

    async fn tend_alone(&self, duties: Duties<'_>) {
        let draining = &self.admission().draining;
        let adopting = async {
            let (mut reported, mut pauses) = Default::default();
            loop {
                self.adopt_abandoned(&mut reported, &mut pauses).await;
                sleep(PULSE).await;
            }
        };
        let tidying = async {
            loop {
                self.tidy(duties.retention).await;
                sleep(UPKEEP_EVERY).await;
            }
        };
        let notifying = OptionFuture::from(duties.notifier.map(|notifier| self.notify(notifier)));
        let carrying = OptionFuture::from(duties.courier.map(|courier| courier.carry_all(self, draining)));
        join(draining.run_until_cancelled(Box::pin(join3(adopting, tidying, notifying))), carrying).await;
    }

    pub(crate) async fn tidy(&self, retention: Option<Duration>) {
        // Readiness reports a journal that is down.
        let _ = self.ledger().delete_expired().await;
        let Some(age) = retention else { return };
        match self.history().erase_older_than(age).await {
            Ok(erasure) => tracing::info!(runs = erasure.erased, "old payloads were erased"),
            Err(error) => tracing::error!(cause = error.cause(), "old payloads were not erased"),
        }
    }

    /// A run that cannot be taken up is reported once, and tried again each time. One that is taken up and lost
    /// again, as on a full disk, waits twice as long each time, because each try may cost a model's turn.
    async fn adopt_abandoned(
        &self,
        reported: &mut HashSet<RunId>,
        pauses: &mut HashMap<RunId, (Instant, Duration)>,
    ) {
        // Readiness reports a journal that is down.
        let abandoned = self.ledger().abandoned().await.unwrap_or_default();
        let mut failed = HashSet::new();
        pauses.retain(|_, (since, pause)| since.elapsed() < *pause + MAX_PAUSE);
        for run in abandoned {
            let pause = match pauses.get(&run) {
                Some((since, pause)) if since.elapsed() < *pause => continue,
                earlier => earlier.map_or(PULSE / 2, |(_, pause)| MAX_PAUSE.min(*pause * 2)),
            };
            let Err(error) = self.adopt(&run).await else {
                pauses.insert(run, (Instant::now(), pause));
                continue;
            };
            if !reported.contains(&run) {
                tracing::warn!(%run, reason = error.reason().as_str(), cause = error.cause(), "a run is not resumed yet");
            }
            failed.insert(run);
        }
        *reported = failed;
    }

    async fn adopt(&self, id: &RunId) -> Result<(), Error> {
        let run = self.ledger().load(id).await?.ok_or_else(|| unknown_run(id))?;
        if run.state.due_at().is_none_or(|due| due > run.now()) || self.ledger().is_driven(&run).await? {
            return Ok(());
        }
        let adopted = self.carry_on(self.ledger().edit(run)).await?.map(drop);
        // In a conflict, another process was quicker.
        adopted
            .or_else(|error| if matches!(error, StoreError::Conflict) { Ok(()) } else { Err(error.into()) })
    }
}
