//! Requests that are sent again under an idempotency key.

use ambit_core::{
    Digest, Error, ErrorCode, IdempotencyKey, Reason,
    run::{RunKind, Status},
};
use ambit_store::{Claim, RequestKeys, Run};
use serde_json::Value;

use crate::{Engine, Viewer, history::unknown_run};

const MISMATCH: Reason = Reason::new(ErrorCode::Conflict, "idempotency_mismatch");
const MAX_RETRIES: usize = 100;

/// The key that came with a request, if any.
pub type Once<'a> = Option<&'a IdempotencyKey>;

pub(crate) enum Replay {
    /// It is to be done, and its first commit bound to this.
    No(Option<RequestKeys>),
    Of(Box<Run>),
}

impl Engine {
    /// A key belongs to one tenant, user and route.
    pub(crate) async fn claim(
        &self,
        viewer: Viewer<'_>,
        route: &str,
        once: Once<'_>,
        request: &Value,
    ) -> Result<Replay, Error> {
        let (Viewer::Caller(caller), Some(key)) = (viewer, once) else { return Ok(Replay::No(None)) };
        let (request, mut earlier) = (Digest::of_json(request.clone()), None::<Run>);
        for _ in 0..MAX_RETRIES {
            let id = match self
                .ledger()
                .claim(caller, route, key, request, earlier.as_ref().map(|run| &run.id))
                .await?
            {
                Claim::Free(key) => return Ok(Replay::No(Some(key))),
                Claim::Seen(id) => id,
                Claim::Mismatch => {
                    return Err(Error::new(
                        MISMATCH,
                        "This idempotency key was used for another request. Use a new key.",
                    ));
                }
            };
            let run = self.ledger().load(&id).await?.ok_or_else(|| unknown_run(&id))?;
            if !invites_a_retry(&run) {
                return Ok(Replay::Of(run.into()));
            }
            earlier = Some(run);
        }
        Err(Error::new(
            MISMATCH,
            format!("This idempotency key has been tried {MAX_RETRIES} times. Use a new key."),
        ))
    }
}

/// A call whose first reply was "try again" had no effect, and must not give that reply for ever.
fn invites_a_retry(run: &Run) -> bool {
    let state = &run.state;
    let is_retryable = state.status() == Status::Cancelled
        || state.failure().is_some_and(|failure| failure.reason.code().is_retryable());
    state.acceptance().kind == RunKind::Direct
        && is_retryable
        && state.calls().iter().all(|call| call.hold.is_none())
}
