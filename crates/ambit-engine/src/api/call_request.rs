//! The request and the response of a direct tool call.

use ambit_core::{
    Caller, Error, ErrorCode, ErrorEnvelope, IdempotencyKey, Reason, RequestId, RunId,
    run::{CallKind, Status},
};
use ambit_store::Run;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    definitions::{context::Progress, lazy_json::LazyJson, preview::Preview},
    limits::admission::cancelled,
    records::{approval_view::ApprovalView, ids::new_request_id},
};

#[derive(Clone)]
pub struct CallRequest {
    pub caller: Caller,
    pub tool: String,
    pub arguments: Value,
    pub request_id: RequestId,
    /// Gives the preview, and executes nothing.
    pub dry_run: bool,
    pub idempotency_key: Option<IdempotencyKey>,
    pub cancel: CancellationToken,
    /// Receives the tool's progress reports.
    pub progress: Option<mpsc::Sender<Progress>>,
}

impl CallRequest {
    pub fn new(caller: Caller, tool: impl Into<String>, arguments: Value) -> Self {
        Self {
            caller,
            tool: tool.into(),
            arguments,
            request_id: new_request_id(),
            dry_run: false,
            idempotency_key: None,
            cancel: CancellationToken::new(),
            progress: None,
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CallReply {
    pub tool: String,
    pub request_id: RequestId,
    pub run_id: RunId,
    pub status: Status,
    /// Null if there is an approval or a preview instead.
    #[serde(skip_serializing_if = "LazyJson::is_null")]
    pub result: LazyJson,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<Preview>,
}

impl CallReply {
    /// Reads the reply back from a direct call's run. With `approval`, the reply is that the call waits for it.
    pub(super) fn of(run: &Run, approval: Option<ApprovalView>) -> Result<Self, Refusal> {
        let request_id = run.state.acceptance().request_id.clone();
        let call = run.state.direct_call();
        let tool = call.and_then(|call| call.tool.as_ref()).map_or("", |tool| tool.id.name()).into();
        let erased = || {
            Error::new(
                const { Reason::new(ErrorCode::Conflict, "reply_erased") },
                "The call was made, and its reply has been erased.",
            )
        };
        let outcome: Result<LazyJson, _> = match (run.state.artifact(), run.state.failure()) {
            _ if approval.is_some() => Ok(LazyJson::default()),
            (Some(result), _) => run.payload(result).ok_or_else(erased),
            (None, Some(failure)) => Err(run.payload(failure.error).unwrap_or_else(erased)),
            (None, None) => Err(cancelled()),
        };
        let result = outcome.map_err(|error| Refusal {
            error,
            request_id: request_id.clone(),
            run_id: Some(run.id.clone()),
        })?;
        let status = if approval.is_some() { Status::WaitingForApproval } else { Status::Completed };
        let is_dry = call.is_some_and(|call| call.kind == CallKind::Preview);
        let preview = is_dry.then(|| serde_json::from_str(result.json().get()).ok()).flatten();
        Ok(Self {
            tool,
            request_id,
            run_id: run.id.clone(),
            status,
            result: if is_dry { LazyJson::default() } else { result },
            approval,
            preview,
        })
    }
}

/// A call that was refused or failed.
#[derive(Debug)]
pub struct Refusal {
    pub error: Error,
    pub request_id: RequestId,
    /// The run that records it. `None` if the call was not admitted, or the journal could not be written.
    pub run_id: Option<RunId>,
}

impl Refusal {
    pub fn envelope(&self) -> ErrorEnvelope {
        ErrorEnvelope::new(self.error.clone(), self.request_id.clone())
    }
}
