//! Gives runs a driver: new ones, those that a person has unblocked, and those whose driver has died.

use std::{sync::Arc, time::Duration};

use ambit_core::{
    Caller, Error, RunId,
    run::{CallState, EventKind, Status},
};
use ambit_store::{Run, RunUpdate, RunWriter, StoreError};
use futures_util::future::BoxFuture;
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tracing::Instrument;

use super::placement::{Placement, is_approved, place};
use crate::{
    gate::execute::watch_for_cancellation,
    limits::{fair_semaphore::Permit, memory::UNCOUNTED_BYTES},
    records::{
        append::{AppendError, advance},
        payloads::{ConversationMessage, caller_of},
        reader::unknown_run,
        run_view::RunView,
        viewer::{Permission, Viewer},
    },
    run::driver::state::Driver,
    runtime::Runtime,
};

/// How often a waiting caller checks that the run's driver is alive.
pub(super) const LIVENESS_INTERVAL: Duration = Duration::from_secs(1);
const PAUSE_BEFORE_SUSPENDING: Duration = Duration::from_secs(1);
/// How many messages of one conversation may wait for their answers.
pub(crate) const MAX_UNANSWERED: usize = 16;

/// Receives the run when a driver in this process has finished with it, which saves reading it back.
pub(crate) type RunWatcher = mpsc::Sender<Run>;

/// Commits a run, and spawns its driver or leaves it to a worker.
pub(crate) async fn launch(
    runtime: &Arc<Runtime>,
    mut run: RunWriter,
    caller: Caller,
    placement: Placement,
    watcher: Option<RunWatcher>,
) -> Result<RunView, StoreError> {
    let Placement::Here(permit) = placement else {
        if run.state.has_driver() {
            run.record(EventKind::RunSuspended)?;
        }
        return run.commit().await.map(|()| RunView::of(&run));
    };
    // Taken before the commit, so that a shutdown which begins meanwhile waits for this run.
    let tracked = runtime.admission.work.token();
    run.commit().await?;
    let view = RunView::of(&run);
    let agent = view.agent.as_ref().map_or("none", |agent| agent.as_str()).to_owned();
    let request_id = view.request_id.clone();
    let span = tracing::info_span!(
        "invoke_agent",
        otel.name = format!("invoke_agent {agent}"),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = agent,
        %request_id,
    );
    let bytes_before = run.payload_bytes();
    let stop = runtime.admission.halt.child_token();
    let driver = Driver { runtime: runtime.clone(), run: run.into(), caller, request_id, stop };
    let driving = async move {
        let _tracked = tracked;
        let driven = drive_in_turn(&driver, permit).await;
        let Driver { runtime, run, caller, .. } = driver;
        let run = run.into_inner();
        runtime.journal_quota.charge(&caller, run.payload_bytes().saturating_sub(bytes_before));
        if let Err(cause) = driven {
            return tracing::warn!(run = %run.id, %cause, "a run's step was not recorded");
        }
        let status = run.state.status();
        tracing::info!(run = %run.id, agent, %status, "run");
        runtime.metrics.count_run(&agent, status);
        if let Some(watcher) = watcher.filter(|_| status != Status::Running && !run.is_due()) {
            // The caller may have stopped waiting.
            let _ = watcher.try_send(run.into_run());
        }
    };
    tokio::spawn(Box::pin(driving).instrument(span));
    Ok(view)
}

/// Commits what has been recorded on a run that has no driver, and launches it if it then has work to do.
pub(crate) async fn resume(
    runtime: &Arc<Runtime>,
    mut run: RunWriter,
    reserved: Option<Permit>,
    watcher: Option<RunWatcher>,
) -> Result<RunView, AppendError> {
    // An abandoned run is not advanced here. The event that takes it over first sorts out its half-done calls.
    let is_abandoned = run.committed() == run.state.length() && run.state.status() == Status::Running;
    if !is_abandoned && advance(&mut run)?.is_none() {
        run.commit().await?;
        return Ok(RunView::of(&run));
    }
    let snapshot = runtime.snapshot();
    // A read-only process leaves an approved or sent write to one that may write.
    let is_under_way = |call: &CallState| call.sent_at.is_some() || is_approved(call);
    for (_, call) in run.state.open_calls().filter(|(_, call)| is_under_way(call)) {
        snapshot.writes.check(call.kind)?;
    }
    let caller = caller_of(&run)?;
    snapshot.api_keys.check_can_confirm(&caller)?;
    let placement = place(runtime, &run, &caller, reserved)?;
    match placement {
        Placement::Here(_) => run.take_over(Some(snapshot.policy.digest()))?,
        Placement::Elsewhere if is_abandoned => return Ok(RunView::of(&run)),
        Placement::Elsewhere => {}
    }
    Ok(launch(runtime, run, caller, placement, watcher).await?)
}

/// Resumes a run if it has work to do and no living driver.
pub(super) async fn adopt(runtime: &Arc<Runtime>, id: &RunId) -> Result<(), Error> {
    let ledger = &runtime.ledger;
    let run = ledger.load(id).await?.ok_or_else(|| unknown_run(id))?;
    if !run.is_due() || ledger.is_driven(&run).await? {
        return Ok(());
    }
    match resume(runtime, ledger.edit(run), None, None).await {
        // A conflict means that another process adopted it first.
        Ok(_) | Err(AppendError::Conflict) => Ok(()),
        Err(AppendError::Failed(error)) => Err(error),
    }
}

/// Returns when the run has ended or waits for a person. If nothing is driving it, this process does.
pub(crate) async fn wait_until_idle(
    runtime: &Arc<Runtime>,
    viewer: Viewer<'_>,
    id: &RunId,
) -> Result<RunView, Error> {
    let Runtime { ledger, reader, .. } = &**runtime;
    let mut feed = ledger.subscribe(id);
    let mut run = reader.open(viewer, id, Permission::Read).await?;
    let mut has_adopted = false;
    let mut is_unloaded = false;
    while run.is_due() {
        let length = run.state.length();
        if !ledger.is_driven(&run).await? {
            // Its driver may have finished since the run was read.
            run = ledger.refresh(run).await?.ok_or_else(|| unknown_run(id))?;
            if run.state.length() > length {
                continue;
            }
            if has_adopted && ledger.last_commit_failed() {
                return Err(
                    StoreError::Unavailable("the run's next step could not be recorded".into()).into()
                );
            }
            has_adopted = true;
            Box::pin(adopt(runtime, id)).await?;
        }
        // Any number of callers may wait for one run, so none keeps large payloads in memory.
        if run.payload_bytes() > UNCOUNTED_BYTES {
            run.unload_all();
            is_unloaded = true;
        }
        let grown = timeout(LIVENESS_INTERVAL, feed.wait_for_append(length))
            .await
            .unwrap_or(Ok(RunUpdate::default()))?;
        run = ledger.advance(run, grown).await?.ok_or_else(|| unknown_run(id))?;
    }
    if is_unloaded { reader.get(viewer, id).await } else { Ok(reader.view(viewer, &run)) }
}

async fn drive_in_turn(driver: &Driver, permit: Permit) -> Result<(), StoreError> {
    let driving = async {
        let Some(_permit) = wait_for_turn(driver, permit).await? else { return Ok(()) };
        driver.drive().await
    };
    tokio::select! {
        biased;
        driven = driving => driven,
        Err(lost) = watch_for_cancellation(&driver.runtime.ledger, &driver.run, &driver.stop) => Err(lost),
    }
}

/// The right to go on with a run. A cancelled run needs no permit to record its end.
struct Turn {
    _permit: Option<Permit>,
}

/// Waits for the earlier messages of the run's conversation, and then for a slot. `None` if the run was suspended.
async fn wait_for_turn(driver: &Driver, permit: Permit) -> Result<Option<Turn>, StoreError> {
    let Driver { runtime, run, caller, stop, .. } = driver;
    let ahead = earlier_messages_at_work(driver).await?;
    if ahead.is_empty() && !permit.is_waiting() {
        return Ok(Some(Turn { _permit: Some(permit) }));
    }
    let mut permit = Some(permit);
    if !ahead.is_empty() {
        // One of those runs may need this slot.
        drop(permit);
        let waited = driver.until_draining(stop, wait_for_all(runtime, ahead)).await;
        permit = waited.and_then(|waited| waited.and_then(|()| runtime.admission.admit_run(caller)).ok());
    }
    match &mut permit {
        Some(permit) => driver.until_draining(stop, permit.ready()).await,
        None => driver.until_draining(stop, sleep(PAUSE_BEFORE_SUSPENDING)).await,
    };
    let mut run = run.lock().await;
    // This event keeps the wait out of the run's active time.
    run.take_over(Some(runtime.snapshot().policy.digest()))?;
    if permit.is_some() || run.state.is_cancelling() {
        return Ok(Some(Turn { _permit: permit }));
    }
    run.record(EventKind::RunSuspended)?;
    run.commit().await.map(|()| None)
}

/// Oldest first. A run that has had its first turn waits for none.
async fn earlier_messages_at_work(driver: &Driver) -> Result<Vec<RunId>, StoreError> {
    let run = driver.run.lock().await;
    let message = run.state.turns().is_empty().then(|| ConversationMessage::of(&run)).flatten();
    drop(run);
    let Some(message) = message.filter(|message| message.position > 0) else { return Ok(Vec::new()) };
    let ledger = &driver.runtime.ledger;
    let earlier = ledger
        .conversations(&driver.caller)
        .runs(&message.conversation, message.position, MAX_UNANSWERED)
        .await?;
    let mut at_work = Vec::new();
    for (_, id) in earlier.into_iter().rev() {
        if ledger.status(&id).await? == Some(Status::Running) {
            at_work.push(id);
        }
    }
    Ok(at_work)
}

/// Boxed because it is recursive: waiting may adopt a run, whose driver may wait in turn.
fn wait_for_all(runtime: &Arc<Runtime>, runs: Vec<RunId>) -> BoxFuture<'_, Result<(), Error>> {
    Box::pin(async move {
        for id in runs {
            // A damaged run never ends, and must not block its conversation for ever.
            if runtime.reader.load_unless_damaged(&id).await?.is_some() {
                wait_until_idle(runtime, Viewer::Host, &id).await?;
            }
        }
        Ok(())
    })
}
