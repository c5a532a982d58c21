//! Agents' runs: starting them, answering them, and giving them a driver.

use ambit_core::{
    Caller, Error, ErrorCode, MAX_ARGUMENT_BYTES, Reason, RequestId, RunId, StoredCaller,
    check_argument_size,
    run::{ApprovalStatus, CallId, CallState, EventKind, RunKind, Status},
    spelling::hint,
    text::quoted,
};
use ambit_store::{Run, RunWriter, StoreError};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tracing::Instrument;

use crate::{
    Agent, Engine, Once, Question, RunView, Slot, Viewer,
    drive::{Driver, Goal, admit_answer, settle},
    history::{Right, retrying},
    ids::new_run_id,
    once::Replay,
    placement::Placement,
};

const UNKNOWN_AGENT: Reason = Reason::new(ErrorCode::NotFound, "unknown_agent");
const NO_QUESTION: Reason = Reason::new(ErrorCode::Conflict, "no_open_question");

/// Gets the run once a driver in this process has brought it to rest, and so need not read it back.
type Watcher = Option<mpsc::Sender<RunView>>;

pub struct RunRequest {
    pub caller: Caller,
    pub agent: String,
    pub goal: String,
    pub input: Option<Value>,
    pub request_id: RequestId,
}

impl Engine {
    /// Returns once the run is durable. It goes on whether or not anyone waits for it.
    pub async fn start(&self, request: RunRequest, once: Once<'_>) -> Result<RunView, Error> {
        self.accept(request, once, None).await
    }

    /// As [`Self::start`], and then waits until the run has ended or waits for a person. The run is accepted whatever
    /// becomes of that wait, so if it fails or `patience` ends, this gives the run as it started.
    pub async fn start_and_wait(
        &self,
        request: RunRequest,
        once: Once<'_>,
        patience: impl Future,
    ) -> Result<RunView, Error> {
        let ((watcher, mut rested), caller) = (mpsc::channel(1), request.caller.clone());
        let started = self.accept(request, once, Some(watcher)).await?;
        let waiting = async {
            match rested.recv().await {
                Some(run) => Ok(run),
                None => Box::pin(self.wait(Viewer::Caller(&caller), &started.run_id)).await,
            }
        };
        let rested = tokio::select! {
            biased;
            rested = waiting => rested.ok(),
            _ = patience => None,
        };
        Ok(rested.unwrap_or(started))
    }

    async fn accept(&self, request: RunRequest, once: Once<'_>, watcher: Watcher) -> Result<RunView, Error> {
        let RunRequest { caller, agent, goal, input, request_id } = request;
        let agent = self.agent_for(&caller, &agent)?;
        let goal = agent.admit(goal, input)?;
        let asked = once.map_or(Value::Null, |_| json!([agent.name, goal]));
        retrying(|| async {
            let key = match self.claim(Viewer::Caller(&caller), "/runs", once, &asked).await? {
                Replay::Of(run) => return Ok(Ok(RunView::of(&run))),
                Replay::No(key) => key,
            };
            let mut run = self.begin(agent, &caller, &request_id, &goal)?;
            let place = self.place_new(&run, &caller).await?;
            run.bind(key);
            Ok(self.launch(run, caller.clone(), place, watcher.clone()).await)
        })
        .await
    }

    pub(crate) fn begin(
        &self,
        agent: &Agent,
        caller: &Caller,
        request_id: &RequestId,
        goal: &Goal,
    ) -> Result<RunWriter, StoreError> {
        let mut run = self.ledger().begin(
            new_run_id(),
            RunKind::Agent,
            caller,
            request_id.clone(),
            self.gate().policy().digest(),
        )?;
        let goal = run.keep(goal)?;
        run.record(EventKind::AgentPinned(agent.pins(goal).into())).map(|()| run)
    }

    pub fn agent_for(&self, caller: &Caller, name: &str) -> Result<&Agent, Error> {
        let agents = self.gate().agents();
        let agent = agents.values().find(|agent| agent.name.as_str() == name).ok_or_else(|| {
            let open = agents.values().filter(|agent| agent.admits(caller)).map(|agent| agent.name.as_str());
            Error::new(UNKNOWN_AGENT, format!("There is no agent {}.{}", quoted(name), hint(name, open)))
        })?;
        agent.check_may_start(caller).map(|()| agent)
    }

    /// Records a valid answer, and carries the run on. With `question`, it answers only that one.
    pub async fn answer(
        &self,
        viewer: Viewer<'_>,
        id: &RunId,
        question: Option<usize>,
        answer: Value,
        once: Once<'_>,
    ) -> Result<RunView, Error> {
        retrying(|| async {
            let run = self.history().open(viewer, id, Right::Answer).await?;
            let Replay::No(key) =
                self.claim(viewer, &format!("/runs/{id}/answer"), once, &json!([question, answer])).await?
            else {
                return Ok(Ok(RunView::of(&run)));
            };
            let open = Question::of(&run).filter(|open| question.is_none_or(|named| named == open.id));
            let closed = |why: &str| Error::new(NO_QUESTION, format!("The answer was not taken: {why}."));
            let open = open
                .filter(|_| run.state.due_at().is_some())
                .ok_or_else(|| closed("the run is not waiting for this answer"))?;
            if run.state.status() == Status::Running || run.now() >= open.expires_at {
                let run = self.wait(Viewer::Host, id).await?;
                return if run.status == Status::Failed {
                    Err(closed("the question has expired"))
                } else {
                    Ok(Err(StoreError::Conflict))
                };
            }
            let (result, mut run) = (admit_answer(&open, answer.clone())?, self.ledger().edit(run));
            let (result, by) = (run.keep(&result)?, run.keep(&viewer)?);
            run.record(EventKind::InputProvided { call: CallId(open.id), result, by })?;
            run.bind(key);
            self.carry_on(run).await
        })
        .await
    }

    /// Commits what has been recorded on a run that has no driver, and drives it if it then has work. The inner
    /// result is the commit's.
    pub(crate) async fn carry_on(&self, run: RunWriter) -> Result<Result<RunView, StoreError>, Error> {
        self.carry_on_in(run, None).await
    }

    pub(crate) async fn carry_on_in(
        &self,
        mut run: RunWriter,
        reserved: Option<Slot>,
    ) -> Result<Result<RunView, StoreError>, Error> {
        // The calls that an earlier driver left half done are sorted out by the event that takes the run over.
        let is_abandoned = run.committed() == run.state.length() && run.state.status() == Status::Running;
        if is_abandoned || settle(&mut run)?.is_some() {
            // A write that has come this far is left for a process that may make it.
            let is_under_way = |call: &CallState| {
                call.outcome().is_none()
                    && (call.sent_at.is_some()
                        || call.hold.as_ref().is_some_and(|hold| hold.status() == ApprovalStatus::Approved))
            };
            run.state
                .open_calls()
                .filter(|(_, call)| is_under_way(call))
                .try_for_each(|(_, call)| self.gate().writes.check(call.kind))?;
            let caller = caller_of(&run)?;
            self.gate().api_keys().check_can_confirm(&caller)?;
            let place = self.place(&run, &caller, reserved)?;
            match place {
                Placement::Here(_) => run.take_over(Some(self.gate().policy().digest()))?,
                Placement::Elsewhere if is_abandoned => return Ok(Ok(RunView::of(&run))),
                Placement::Elsewhere => {}
            }
            return Ok(self.launch(run, caller, place, None).await);
        }
        Ok(run.commit().await.map(|()| RunView::of(&run)))
    }

    /// Commits, and gives the run a task of its own, or else leaves it to a worker.
    pub(crate) async fn launch(
        &self,
        mut run: RunWriter,
        caller: Caller,
        place: Placement,
        watcher: Watcher,
    ) -> Result<RunView, StoreError> {
        let Placement::Here(place) = place else {
            if run.state.has_driver() {
                run.record(EventKind::RunSuspended)?;
            }
            return run.commit().await.map(|()| RunView::of(&run));
        };
        let counted = self.admission().work.token();
        run.commit().await?;
        let (view, request_id) = (RunView::of(&run), run.state.acceptance().request_id.clone());
        let agent = view.agent.as_ref().map_or("none", |agent| agent.as_str()).to_owned();
        let span = tracing::info_span!(
            "invoke_agent",
            otel.name = format!("invoke_agent {agent}"),
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = agent,
            %request_id,
        );
        let stop = self.admission().halt.child_token();
        let driver =
            Driver { engine: self.clone(), run: run.into(), caller, request_id, stop, progress: None };
        let driving = async move {
            let (_counted, driven) = (counted, driver.drive(Some(place)).await);
            let run = driver.run.into_inner();
            match driven.map(|_| run.state.status()) {
                Err(cause) => tracing::warn!(run = %run.id, %cause, "a run's step was not recorded"),
                Ok(status) => {
                    tracing::info!(run = %run.id, agent, %status, "run");
                    driver.engine.metrics().count_run(&agent, status);
                    if let Some(watcher) = watcher.filter(|_| status != Status::Running) {
                        // It may have run out of patience.
                        let _ = watcher.try_send(RunView::of(&run));
                    }
                }
            }
        };
        tokio::spawn(Box::pin(driving).instrument(span));
        Ok(view)
    }
}

/// A run acts as the caller who started it. The journal vouches for that caller, as their issuer did, and the gate
/// checks that their key still stands.
pub(crate) fn caller_of(run: &Run) -> Result<Caller, Error> {
    let accepted = run.state.acceptance();
    let stored = run.payload::<StoredCaller>(accepted.caller);
    Ok(accepted
        .issuer
        .issue_stored(stored.ok_or_else(|| Error::internal("the run's caller cannot be read"))?))
}

impl Agent {
    pub(crate) fn admit(&self, goal: String, input: Option<Value>) -> Result<Goal, Error> {
        if goal.trim().is_empty() {
            return Err(Error::invalid_arguments("The goal is blank. Say what the agent should do."));
        }
        if goal.len() > MAX_ARGUMENT_BYTES {
            return Err(Error::new(
                Reason::ARGUMENTS_TOO_LARGE,
                format!("A goal holds at most {MAX_ARGUMENT_BYTES} bytes."),
            ));
        }
        let input = match &self.input {
            Some(schema) => schema.admit(input.unwrap_or_default()).map(Some),
            None => input.map(|input| check_argument_size(&input).map(|()| input)).transpose(),
        };
        let in_input =
            |error: Error| Error::new(error.reason().clone(), format!("In the input: {}", error.message()));
        Ok(Goal { goal, input: input.map_err(in_input)?, remark: None })
    }
}
