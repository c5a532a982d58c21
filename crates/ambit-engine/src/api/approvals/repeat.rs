//! Asking again for a call whose approval went stale, failed or expired.

use ambit_core::{Caller, Error, ErrorCode, Reason, RequestId};

use super::list::Approvals;
use crate::{
    api::{
        call_request::{CallReply, CallRequest, Refusal},
        calls::Calls,
    },
    records::{
        payloads::{Repetition, RequestedCall},
        restricted::audience_of_content,
        viewer::is_requester,
    },
};

const NOT_REPEATABLE: Reason = Reason::new(ErrorCode::Conflict, "not_repeatable");

impl Approvals<'_> {
    /// Makes the same call anew, with a new preview. Asking twice for one approval makes one call.
    pub async fn repeat(
        self,
        caller: &Caller,
        id: &str,
        request_id: RequestId,
    ) -> Result<CallReply, Refusal> {
        let prepared = self.repetition(caller, id).await;
        let (request, repetition) =
            prepared.map_err(|error| Refusal { error, request_id: request_id.clone(), run_id: None })?;
        Calls(self.0).call_repeating(CallRequest { request_id, ..request }, Some(repetition.into())).await
    }

    async fn repetition(self, caller: &Caller, id: &str) -> Result<(CallRequest, Repetition), Error> {
        let (run, approval) = self.open(caller, id).await?;
        let obstacle = match () {
            () if !is_requester(&self.0.ledger, caller, &run) => {
                Some("Only the person who asked can ask again.")
            }
            () if approval.undoes.is_some() => Some("This was a step of an undo. Undo the run again."),
            () if !approval.outcome.can_be_repeated() => {
                Some("Only a request that went stale, failed or expired can be asked for again.")
            }
            () if run.state.is_erased() => Some("This request has been erased."),
            () => None,
        };
        if let Some(obstacle) = obstacle {
            return Err(Error::new(NOT_REPEATABLE, obstacle));
        }
        let arguments = RequestedCall::of(&run, approval.id.call)?.into_arguments()?;
        let request = CallRequest {
            idempotency_key: format!("repeat {}", approval.id).parse().ok(),
            ..CallRequest::new(caller.clone(), approval.tool, arguments)
        };
        Ok((
            request,
            Repetition { origin: approval.origin, audience: audience_of_content(&run, &self.0.snapshot()) },
        ))
    }
}
