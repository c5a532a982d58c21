//! The driver of every run: it asks the state machine what is next, does it, and appends what happened.

mod calls;
mod output;
mod question;
mod reconcile;
mod think;
mod transcript;
mod turn;

use std::{convert::Infallible, time::Duration};

use ambit_core::{
    Caller, Error, RequestId,
    run::{Action, EventKind, Failure, RunKind, Work},
};
use ambit_store::{RunWriter, StoreError};
pub(crate) use calls::{failed, refused, request};
pub use question::Question;
pub(crate) use question::{ASK_TOOL, admit_answer};
use serde_json::Value;
pub(crate) use think::BYTES_A_TOKEN;
use tokio::{
    sync::{Mutex, mpsc},
    time::sleep,
};
use tokio_util::sync::CancellationToken;
pub(crate) use transcript::{Goal, from_client};

use self::transcript::Transcript;
use crate::{Agent, Engine, Progress, Slot, gate::Surroundings};

/// Most steps are over before anything outside could matter, and so pay nothing for watching.
const WATCH_AFTER: Duration = Duration::from_millis(100);

pub(crate) struct Driver {
    pub(crate) engine: Engine,
    pub(crate) run: Mutex<RunWriter>,
    pub(crate) caller: Caller,
    pub(crate) request_id: RequestId,
    /// Fires when the run is cancelled, its caller leaves, or the host halts.
    pub(crate) stop: CancellationToken,
    pub(crate) progress: Option<mpsc::Sender<Progress>>,
}

/// Why a step did not do its work.
enum Setback {
    /// The run ends with this error.
    Fatal(Error),
    /// It was told to stop or must wait, and the state machine knows why.
    Stopped,
    Journal(StoreError),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<StoreError> for Setback {
    fn from(error: StoreError) -> Self {
        Self::Journal(error)
    }
}

/// What a driver carries from step to step. All of it can be made again from the journal.
#[derive(Default)]
struct Memory {
    transcript: Option<Transcript>,
    /// With the cause of an error, which is not recorded.
    last_call: Option<Result<Value, Error>>,
}

impl Driver {
    /// Goes on until the run ends, waits, or is left for another process. Whatever it returns is durable:
    /// the outcome of its last call. `place` is where an agent's run waits for its turn.
    pub(crate) async fn drive(
        &self,
        place: Option<Slot>,
    ) -> Result<Option<Result<Value, Error>>, StoreError> {
        tokio::select! {
            biased;
            driven = self.steps(place) => driven,
            Err(lost) = self.watch() => Err(lost),
        }
    }

    async fn steps(&self, mut place: Option<Slot>) -> Result<Option<Result<Value, Error>>, StoreError> {
        if place.is_some() && !Box::pin(self.take_turn(&mut place)).await? {
            return Ok(None);
        }
        let mut memory = Memory::default();
        while let Some((work, time)) = self.next_work().await? {
            let stop = self.stop.child_token();
            let deadline = async {
                sleep(time.unwrap_or(Duration::MAX)).await;
                stop.cancel();
                std::future::pending().await
            };
            let step = tokio::select! {
                biased;
                step = self.perform(work, &stop, &mut memory) => step,
                never = deadline => never,
            };
            match step {
                Ok(()) | Err(Setback::Stopped) => {}
                Err(Setback::Fatal(error)) => fail(&mut *self.run.lock().await, &error)?,
                Err(Setback::Journal(error)) => return Err(error),
            }
        }
        Ok(memory.last_call)
    }

    /// Commit first, act second. Only a direct call, which nobody would resume, waits with that until it
    /// ends or is about to write.
    async fn next_work(&self) -> Result<Option<(Work, Option<Duration>)>, StoreError> {
        let mut run = self.run.lock().await;
        let is_direct = run.state.acceptance().kind == RunKind::Direct;
        loop {
            let mut work = settle(&mut run)?;
            if !is_direct && run.state.has_driver() && self.engine.admission().draining.is_cancelled() {
                run.record(EventKind::RunSuspended)?;
                work = None;
            }
            let length = run.state.length();
            if work.as_ref().is_none_or(|work| !is_direct && !matches!(work, Work::Ask(_) | Work::Produce)) {
                run.commit().await?;
            }
            // Otherwise the commit has met a request to cancel.
            if run.state.length() == length {
                return Ok(work.map(|work| (work, run.state.time_left(run.now()))));
            }
        }
    }

    async fn perform(
        &self,
        work: Work,
        stop: &CancellationToken,
        memory: &mut Memory,
    ) -> Result<(), Setback> {
        match work {
            // All else is boxed, so that a direct call does not carry it.
            Work::Call(calls) => memory.last_call = self.call(calls, stop).await?,
            Work::Think => Box::pin(self.think(self.agent().await?, stop, &mut memory.transcript)).await?,
            Work::Ask(call) => Box::pin(self.ask(self.agent().await?, call)).await?,
            Work::Reconcile(call) => Box::pin(self.reconcile(call)).await?,
            Work::Produce => self.produce().await?,
            Work::Verify(verifier) => Box::pin(self.verify(self.agent().await?, verifier, stop)).await?,
        }
        Ok(())
    }

    /// The run's agent, if it is still what the run depends on.
    async fn agent(&self) -> Result<&Agent, Error> {
        let run = self.run.lock().await;
        let pins = run.state.pins().ok_or_else(|| Error::internal("a direct call has no agent"))?;
        self.engine.gate().pinned_agent(pins)
    }

    /// Passes on a request to cancel, from any process. It ends only if the run has another driver.
    async fn watch(&self) -> Result<Infallible, StoreError> {
        loop {
            sleep(WATCH_AFTER).await;
            let mut run = self.run.lock().await;
            if let Err(StoreError::Conflict) = Box::pin(run.catch_up()).await {
                return Err(StoreError::Conflict);
            }
            if run.state.is_cancelling() {
                self.stop.cancel();
            }
            let (id, length) = (run.id.clone(), run.committed());
            drop(run);
            // If the journal is down, the next commit finds that out.
            let _ = self.engine.ledger().journal().wait_for_append(&id, length).await;
        }
    }

    /// For work that loses nothing by being done again elsewhere, and so need not hold up a shutdown.
    async fn until_draining<T>(&self, stop: &CancellationToken, work: impl Future<Output = T>) -> Option<T> {
        self.engine.admission().draining.run_until_cancelled(stop.run_until_cancelled(work)).await.flatten()
    }

    fn surroundings<'a>(&'a self, stop: &'a CancellationToken) -> Surroundings<'a> {
        let Self { engine, caller, request_id, progress, .. } = self;
        Surroundings { engine, caller, request_id, stop, progress: progress.as_ref() }
    }
}

/// Records whatever follows from the state alone, and returns the work that is then due.
pub(crate) fn settle(run: &mut RunWriter) -> Result<Option<Work>, StoreError> {
    loop {
        match run.state.next_action(run.now()) {
            Action::Work(work) => return Ok(Some(work)),
            Action::Rest => return Ok(None),
            Action::End(event) => run.record(event)?,
            Action::Fail(error) => fail(run, &error)?,
            Action::Lapse(call, error) => {
                let event = failed(run, call, &error)?;
                run.record(event)?;
            }
        }
    }
}

fn fail(run: &mut RunWriter, error: &Error) -> Result<(), StoreError> {
    if let Some(cause) = error.cause() {
        tracing::warn!(run = %run.id, reason = error.reason().as_str(), cause, "a run failed");
    }
    let failure = Failure { reason: error.reason().clone(), error: run.keep(error)? };
    run.record(EventKind::RunFailed(failure))
}

/// A run that goes on has every payload, so this is a fault.
fn unreadable() -> Error {
    Error::internal("a payload of the run cannot be read")
}
