//! The driver's loop.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use ambit_core::{
    Error, Reason,
    run::{EventKind, Pins, RunKind, Work},
    text::quoted,
};
use ambit_store::StoreError;
use tokio::time::sleep;

use super::{
    state::{Driver, Step, StepError},
    transcript::Transcript,
};
use crate::{
    definitions::{agent::Agent, snapshot::Snapshot},
    records::append::{advance, record_run_failure},
};

/// What a driver keeps from step to step.
#[derive(Default)]
struct Cache {
    /// The snapshot that the transcript was built from.
    snapshot: Weak<Snapshot>,
    transcript: Option<Transcript>,
    /// If a reload gives the agent another model, the run finishes on the one that it began with.
    agent: Option<Arc<Agent>>,
}

impl Driver {
    /// Goes on until the run ends, waits for a person, or is left for another process.
    pub(crate) async fn drive(&self) -> Result<(), StoreError> {
        let mut cache = Cache::default();
        while let Some(work) = self.next_work().await? {
            let snapshot = self.runtime.snapshot();
            if !cache.snapshot.ptr_eq(&Arc::downgrade(&snapshot)) {
                cache.snapshot = Arc::downgrade(&snapshot);
                cache.transcript = None;
            }
            let stop = self.stop.child_token();
            let time_left = {
                let run = self.run.lock().await;
                run.state.time_left(run.now()).unwrap_or(Duration::MAX)
            };
            let deadline = async {
                sleep(time_left).await;
                stop.cancel();
                std::future::pending().await
            };
            let step = Step { driver: self, snapshot: &snapshot, stop: &stop };
            let performed = tokio::select! {
                biased;
                performed = step.perform(work, &mut cache) => performed,
                never = deadline => never,
            };
            match performed {
                Ok(()) | Err(StepError::Stopped) => {}
                Err(StepError::Fatal(error)) => record_run_failure(&mut *self.run.lock().await, &error)?,
                Err(StepError::NotRecorded(error)) => return Err(error),
            }
        }
        Ok(())
    }

    /// Commits what has been recorded before any work that reaches outside the process.
    async fn next_work(&self) -> Result<Option<Work>, StoreError> {
        let mut run = self.run.lock().await;
        // An approved direct call commits with its intent, and is finished even during a shutdown.
        let is_direct = run.state.acceptance().kind == RunKind::Direct;
        loop {
            let mut work = advance(&mut run)?;
            if !is_direct && run.state.has_driver() && self.runtime.admission.draining.is_cancelled() {
                run.record(EventKind::RunSuspended)?;
                work = None;
            }
            let length = run.state.length();
            if work.as_ref().is_none_or(|work| !is_direct && !matches!(work, Work::Ask(_) | Work::Produce)) {
                run.commit().await?;
            }
            // If the run has grown, the commit found a request to cancel, and the work may no longer be due.
            if run.state.length() == length {
                return Ok(work);
            }
        }
    }
}

impl Step<'_> {
    async fn perform(&self, work: Work, cache: &mut Cache) -> Result<(), StepError> {
        // An agent that was removed cannot keep a run from learning what became of its write.
        if let Work::Reconcile(call) = work {
            return self.reconcile(call).await;
        }
        let pins = self.driver.run.lock().await.state.pins().cloned();
        let agent = pins.map(|pins| self.agent(&pins, &mut cache.agent)).transpose()?;
        match (work, agent) {
            (Work::Call(calls), _) => self.make_calls(calls).await,
            (Work::Think, Some(agent)) => self.take_model_turn(agent, &mut cache.transcript).await,
            (Work::Ask(call), Some(agent)) => self.ask_person(agent, call).await,
            (Work::Produce, Some(agent)) => self.produce_answer(agent).await,
            (Work::Verify(verifier), Some(agent)) => self.verify(agent, verifier).await,
            (Work::Produce, None) => self.produce_undo_summary().await,
            _ => Err(Error::internal("this step needs an agent").into()),
        }
    }

    fn agent<'c>(&self, pins: &Pins, cached: &'c mut Option<Arc<Agent>>) -> Result<&'c Agent, Error> {
        let changed = |what: &str| {
            let message = format!(
                "The agent {} {what} since this run began. Start a new run.",
                quoted(pins.agent.as_str())
            );
            Error::new(Reason::REGISTRATION_CHANGED, message)
        };
        let current = self.snapshot.agents.get(&pins.agent).ok_or_else(|| changed("has been removed"))?;
        if current.matches(pins) {
            *cached = Some(current.clone());
        }
        cached.as_deref().ok_or_else(|| changed("has got another model, output schema or verifier"))
    }
}
