//! Recognizes a request that is sent again with the same idempotency key.

use ambit_core::{
    Digest, Error, ErrorCode, IdempotencyKey, Reason,
    run::{RunKind, Status},
};
use ambit_store::{Claim, Ledger, RequestKeys, Run};
use serde_json::Value;

use crate::records::{reader::unknown_run, viewer::Viewer};

const MISMATCH: Reason = Reason::new(ErrorCode::Conflict, "idempotency_mismatch");
const MAX_RETRIES: usize = 100;

pub(super) enum IdempotencyCheck {
    /// The request is new. Its first commit must be bound to this key, so that a concurrent duplicate conflicts.
    New(Option<RequestKeys>),
    /// The run that the first request made or changed.
    Repeated(Box<Run>),
}

/// A key is scoped to one tenant, user and route.
pub(super) async fn check_idempotency(
    ledger: &Ledger,
    viewer: Viewer<'_>,
    route: &str,
    key: Option<&IdempotencyKey>,
    request: &Value,
) -> Result<IdempotencyCheck, Error> {
    let (Viewer::Caller(caller), Some(key)) = (viewer, key) else { return Ok(IdempotencyCheck::New(None)) };
    let request = Digest::of_json(request.clone());
    let mut retried = None;
    for _ in 0..MAX_RETRIES {
        let id = match ledger.claim(caller, route, key, request, retried.as_ref()).await? {
            Claim::Free(key) => return Ok(IdempotencyCheck::New(Some(key))),
            Claim::Seen(id) => id,
            Claim::Mismatch => {
                return Err(Error::new(
                    MISMATCH,
                    "This idempotency key was used for another request. Use a new key.",
                ));
            }
        };
        let run = ledger.load(&id).await?.ok_or_else(|| unknown_run(&id))?;
        if !may_be_retried(&run) {
            return Ok(IdempotencyCheck::Repeated(run.into()));
        }
        retried = Some(id);
    }
    Err(Error::new(
        MISMATCH,
        format!("This idempotency key has been tried {MAX_RETRIES} times. Use a new key."),
    ))
}

/// A call that was answered with "try again" had no effect, so its key must not replay that answer for ever.
fn may_be_retried(run: &Run) -> bool {
    let state = &run.state;
    let is_retryable = state.status() == Status::Cancelled
        || state.failure().is_some_and(|failure| failure.reason.code().is_retryable());
    state.acceptance().kind == RunKind::Direct
        && is_retryable
        && state.calls().iter().all(|call| call.hold.is_none())
}
