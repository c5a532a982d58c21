//! Lets an operator settle a write whose outcome nothing could prove.

use ambit_core::{
    Error, ErrorCode, IdempotencyKey, Reason, RunId,
    run::{EventKind, RunKind, Status},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::read::Runs;
use crate::{
    api::idempotency::{IdempotencyCheck, check_idempotency},
    definitions::effect::{Effect, Output},
    records::{
        append::{record_call_failure, record_result, retry_on_conflict},
        run_view::RunView,
        viewer::{Permission, Viewer},
    },
    run::scheduler::resume,
    runtime::Runtime,
};

const NOTHING_TO_RESOLVE: Reason = Reason::new(ErrorCode::Conflict, "nothing_to_resolve");
const NOT_WRITTEN: Reason = Reason::new(ErrorCode::Conflict, "write_did_not_happen");

/// What an operator has found out about a write whose outcome was unknown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resolution {
    /// It happened. Unless its tool recorded its result beforehand, that is lost, and it cannot be undone.
    Happened,
    /// It did not happen, and is not to be sent again.
    Failed,
    /// It did not happen. It passes the gate again, with the same approval and effect key.
    Retry,
}

impl Runs<'_> {
    pub async fn resolve(
        self,
        viewer: Viewer<'_>,
        id: &RunId,
        resolution: Resolution,
        key: Option<&IdempotencyKey>,
    ) -> Result<RunView, Error> {
        let Runtime { ledger, reader, .. } = &**self.0;
        let route = format!("/runs/{id}/resolve");
        let kind = retry_on_conflict(|| async {
            let run = reader.open(viewer, id, Permission::ResolveOrErase).await?;
            let IdempotencyCheck::New(key) =
                check_idempotency(ledger, viewer, &route, key, &json!(resolution)).await?
            else {
                return Ok(run.state.acceptance().kind);
            };
            let in_doubt = run.state.open_calls().find(|(_, call)| call.is_unsettled_write());
            let (call, _) =
                in_doubt.filter(|_| run.state.status() == Status::NeedsReconciliation).ok_or_else(|| {
                    Error::new(NOTHING_TO_RESOLVE, "This run has no write whose outcome is unknown.")
                })?;
            let mut run = ledger.edit(run);
            let by = Some(run.keep(&viewer)?);
            run.record(EventKind::WriteReconciled {
                call,
                happened: resolution == Resolution::Happened,
                by,
            })?;
            match resolution {
                Resolution::Happened => {
                    let prepared = Effect::of(&run, call, None).prepared.map(|prepared| prepared.output);
                    let Output { result, undo } =
                        prepared.unwrap_or_else(|| json!({ "confirmedByOperator": true }).into());
                    record_result(&mut run, call, &result.into(), undo.as_ref())?;
                }
                Resolution::Failed => {
                    let error = Error::new(NOT_WRITTEN, "An operator found that this write did not happen.");
                    record_call_failure(&mut run, call, &error)?;
                }
                Resolution::Retry => {}
            }
            run.bind(key);
            Ok(resume(self.0, run, None, None).await?.kind)
        })
        .await?;
        // An agent may go on for long, so the response does not wait for it.
        if kind == RunKind::Agent { self.get(viewer, id).await } else { self.wait(viewer, id).await }
    }
}
