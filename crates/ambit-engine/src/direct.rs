//! A direct call: a run with no model, whose caller waits for it.

use std::time::Instant;

use ambit_core::{
    Error, json_size,
    run::{CallId, CallKind, RunKind, Status},
    text::prefix,
};
use ambit_store::{RequestKeys, Run, StoreError};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    ApprovalView, CallReply, CallRequest, Engine, Refusal, ToolCall, Viewer,
    drive::{self, Driver},
    gate::{cancelled, outcome_unknown},
    history::{Right, retrying},
    ids::new_run_id,
    observe,
    once::Replay,
};

/// What the journal keeps of the arguments of a call that is refused, so that refusals cannot fill it.
const MAX_REFUSED_BYTES: usize = 2048;

impl Engine {
    /// Takes one call through the gate, and returns once its outcome is durable.
    ///
    /// Dropping the future cancels the call. It is still recorded, because its driver is a task of its own.
    pub async fn call(&self, request: CallRequest) -> Result<CallReply, Refusal> {
        let (tool, request_id) = (self.label(&request.tool).to_owned(), request.request_id.clone());
        let (span, engine, arrived) = (observe::tool_span(&tool, &request_id), self.clone(), Instant::now());
        let work = |request: CallRequest| async move {
            let outcome = match engine.admission().admit(&request.caller, &request.cancel).await {
                Ok(_slot) => engine.run_direct(request).await,
                Err(error) => Err(Refusal { error, request_id: request.request_id, run_id: None }),
            };
            observe::call_ended(
                engine.metrics(),
                &tool,
                outcome.as_ref().err().map(|refusal| &refusal.error),
                arrived,
            );
            outcome
        };
        let ended = self.detach(request, |request| work(request).instrument(span)).await;
        ended.unwrap_or_else(|error| Err(Refusal { error, request_id, run_id: None }))
    }

    async fn run_direct(&self, request: CallRequest) -> Result<CallReply, Refusal> {
        let request_id = request.request_id.clone();
        self.call_once(request).await.unwrap_or_else(|error| Err(Refusal { error, request_id, run_id: None }))
    }

    /// The inner result is the call's outcome, and is durable. The outer error is a failure to record it.
    async fn call_once(&self, request: CallRequest) -> Result<Result<CallReply, Refusal>, Error> {
        let Some(key) = request.once.as_ref().filter(|_| !request.dry_run) else {
            return Ok(self.drive_direct(request, None).await??);
        };
        let (viewer, route) = (Viewer::Caller(&request.caller), format!("/tools/{}", request.tool));
        let arguments = if request.arguments.is_null() { &json!({}) } else { &request.arguments };
        Box::pin(retrying(|| async {
            match self.claim(viewer, &route, Some(key), arguments).await? {
                Replay::Of(run) => self.first_reply(*run, &request.cancel).await.map(Ok),
                Replay::No(key) => self.drive_direct(request.clone(), key).await,
            }
        }))
        .await
    }

    /// A first request that is still under way is waited for.
    async fn first_reply(
        &self,
        mut run: Run,
        stop: &CancellationToken,
    ) -> Result<Result<CallReply, Refusal>, Error> {
        if run.state.status() == Status::Running {
            stop.run_until_cancelled(self.wait(Viewer::Host, &run.id)).await.ok_or_else(cancelled)??;
            run = self.history().open(Viewer::Host, &run.id, Right::Read).await?;
        }
        Ok(CallReply::of(&run, ApprovalView::of(&run, CallId(0)).map(ApprovalView::undecided)))
    }

    /// The middle result is that of a first commit, after whose failure nothing has happened.
    async fn drive_direct(
        &self,
        request: CallRequest,
        key: Option<RequestKeys>,
    ) -> Result<Result<Result<CallReply, Refusal>, StoreError>, Error> {
        let CallRequest { caller, tool, mut arguments, request_id, dry_run, cancel, progress, .. } = request;
        let policy = self.gate().policy().digest();
        let mut run =
            self.ledger().begin(new_run_id(), RunKind::Direct, &caller, request_id.clone(), policy)?;
        let registration = self.gate().registry().get(&tool).map(AsRef::as_ref);
        let is_large = json_size(&arguments) > MAX_REFUSED_BYTES;
        let halt = is_large.then(|| self.gate().screen(&caller, &tool, arguments.clone()).err()).flatten();
        if halt.is_some() {
            let whole = arguments.to_string();
            arguments = json!({ "truncated": true, "bytes": whole.len(), "start": prefix(&whole, MAX_REFUSED_BYTES / 2) });
        }
        drive::request(
            &mut run,
            ToolCall::new(&tool, arguments),
            registration,
            dry_run.then_some(CallKind::Preview),
        )?;
        if let Some(halt) = halt {
            drive::refused(&mut run, CallId(0), halt)?;
        }
        run.bind(key);

        let driver =
            Driver { engine: self.clone(), run: run.into(), caller, request_id, stop: cancel, progress };
        let (driven, Driver { run, request_id, .. }) = (driver.drive(None).await, driver);
        let (run, status) = (run.into_inner(), Status::Completed);
        let (run_id, is_intent) =
            (run.id.clone(), run.state.direct_call().is_some_and(|call| call.is_unsettled_write()));
        Ok(match driven {
            Ok(Some(Ok(result))) => {
                Ok(Ok(CallReply { tool, request_id, run_id, status, result, approval: None, preview: None }))
            }
            Ok(Some(Err(error))) => Ok(Err(Refusal { error, request_id, run_id: Some(run_id) })),
            Ok(None) => Ok(CallReply::of(&run, ApprovalView::of(&run, CallId(0)))),
            // Only a write commits before it runs. To call its loss retryable would invite a second one,
            // since whoever finds that record carries the write out.
            Err(error)
                if run.committed() > 0 || (is_intent && matches!(error, StoreError::Unconfirmed(_))) =>
            {
                Ok(Err(Refusal { error: outcome_unknown(&error.into()), request_id, run_id: Some(run_id) }))
            }
            Err(error) => Err(error),
        })
    }
}
