//! Starting an agent's run, and answering its questions.

use ambit_core::{
    Caller, Error, ErrorCode, IdempotencyKey, Reason, RequestId, RunId,
    run::{CallId, EventKind, RunKind, Status},
};
use ambit_store::{RunWriter, StoreError};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::read::Runs;
use crate::{
    api::idempotency::{IdempotencyCheck, check_idempotency},
    definitions::agent::Agent,
    records::{
        append::{AppendError, retry_on_conflict},
        ids::new_run_id,
        payloads::Goal,
        question::{Question, admit_answer},
        run_view::RunView,
        viewer::{Permission, Viewer},
    },
    run::{
        placement::place_new,
        scheduler::{RunWatcher, launch, resume},
    },
    runtime::Runtime,
};

const NO_QUESTION: Reason = Reason::new(ErrorCode::Conflict, "no_open_question");

pub struct RunRequest {
    pub caller: Caller,
    pub agent: String,
    pub goal: String,
    pub input: Option<Value>,
    pub request_id: RequestId,
}

#[derive(PartialEq)]
enum Writes {
    Made,
    Previewed,
}

impl Runs<'_> {
    /// Returns once the run is durable. It goes on whether or not anyone waits for it.
    pub async fn start(self, request: RunRequest, key: Option<&IdempotencyKey>) -> Result<RunView, Error> {
        self.accept(request, key, None, Writes::Made).await
    }

    /// Like [`Self::start`], but each write of the run is only previewed.
    pub async fn start_dry_run(self, request: RunRequest) -> Result<RunView, Error> {
        self.accept(request, None, None, Writes::Previewed).await
    }

    /// Like [`Self::start`], but then waits until the run ends or needs a person. If that wait fails, or `timeout`
    /// completes first, it returns the run as it started.
    pub async fn start_and_wait(
        self,
        request: RunRequest,
        key: Option<&IdempotencyKey>,
        timeout: impl Future,
    ) -> Result<RunView, Error> {
        let (watcher, mut finished_here) = mpsc::channel(1);
        let caller = request.caller.clone();
        let started = self.accept(request, key, Some(watcher), Writes::Made).await?;
        let waiting = async {
            match finished_here.recv().await {
                Some(run) => Ok(RunView::of(&run)),
                None => Box::pin(self.wait(Viewer::Caller(&caller), &started.run_id)).await,
            }
        };
        let idle = tokio::select! {
            biased;
            idle = waiting => idle.ok(),
            _ = timeout => None,
        };
        Ok(idle.unwrap_or(started))
    }

    async fn accept(
        self,
        request: RunRequest,
        key: Option<&IdempotencyKey>,
        watcher: Option<RunWatcher>,
        writes: Writes,
    ) -> Result<RunView, Error> {
        let RunRequest { caller, agent, goal, input, request_id } = request;
        let agent = self.0.snapshot().agent_for(&caller, &agent)?.clone();
        let goal = Goal { is_dry_run: writes == Writes::Previewed, ..Goal::new(&agent, goal, input)? };
        let body = key.map_or(Value::Null, |_| json!([agent.name, goal]));
        retry_on_conflict(|| async {
            let key = match check_idempotency(&self.0.ledger, Viewer::Caller(&caller), "/runs", key, &body)
                .await?
            {
                IdempotencyCheck::Repeated(run) => return Ok(RunView::of(&run)),
                IdempotencyCheck::New(key) => key,
            };
            let mut run = begin_agent_run(self.0, &agent, &caller, &request_id, &goal)?;
            let placement = place_new(self.0, &run, &caller).await?;
            run.bind(key);
            Ok(launch(self.0, run, caller.clone(), placement, watcher.clone()).await?)
        })
        .await
    }

    /// Records a valid answer, and resumes the run. With `question`, it refuses to answer any other question.
    pub async fn answer(
        self,
        viewer: Viewer<'_>,
        id: &RunId,
        question: Option<usize>,
        answer: Value,
        key: Option<&IdempotencyKey>,
    ) -> Result<RunView, Error> {
        let Runtime { ledger, reader, .. } = &**self.0;
        let route = format!("/runs/{id}/answer");
        let closed = |why: &str| Error::new(NO_QUESTION, format!("The answer was not taken: {why}."));
        retry_on_conflict(|| async {
            let run = reader.open(viewer, id, Permission::Answer).await?;
            let IdempotencyCheck::New(key) =
                check_idempotency(ledger, viewer, &route, key, &json!([question, answer])).await?
            else {
                return Ok(RunView::of(&run));
            };
            let open = Question::of(&run)
                .filter(|open| question.is_none_or(|named| named == open.id) && run.state.due_at().is_some())
                .ok_or_else(|| closed("the run is not waiting for this answer"))?;
            // Its driver is still at work, or has an expiry to record.
            if run.state.status() == Status::Running || run.now() >= open.expires_at {
                let has_expired = self.wait(Viewer::Host, id).await?.status == Status::Failed;
                return Err(if has_expired {
                    closed("the question has expired").into()
                } else {
                    AppendError::Conflict
                });
            }
            let mut run = ledger.edit(run);
            let result = run.keep(&admit_answer(&open, answer.clone())?)?;
            let by = run.keep(&viewer)?;
            run.record(EventKind::InputProvided { call: CallId(open.id), result, by })?;
            run.bind(key);
            resume(self.0, run, None, None).await
        })
        .await
    }
}

pub(crate) fn begin_agent_run(
    runtime: &Runtime,
    agent: &Agent,
    caller: &Caller,
    request_id: &RequestId,
    goal: &Goal,
) -> Result<RunWriter, StoreError> {
    let mut run = runtime.snapshot().begin_run(
        &runtime.ledger,
        new_run_id(),
        RunKind::Agent,
        caller,
        request_id.clone(),
    )?;
    let goal = run.keep(goal)?;
    run.record(EventKind::AgentPinned(agent.pins(goal).into()))?;
    Ok(run)
}
