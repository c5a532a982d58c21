//! An operator's word on a write that nothing could prove.

use ambit_core::{
    Error, ErrorCode, Reason, RunId,
    run::{EventKind, RunKind, Status},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Effect, Engine, Once, RunView, Viewer,
    drive::failed,
    gate::record_result,
    history::{Right, retrying},
    once::Replay,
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

impl Engine {
    pub async fn resolve(
        &self,
        viewer: Viewer<'_>,
        id: &RunId,
        resolution: Resolution,
        once: Once<'_>,
    ) -> Result<RunView, Error> {
        let run = retrying(|| async {
            let run = self.history().open(viewer, id, Right::Operate).await?;
            let Replay::No(key) =
                self.claim(viewer, &format!("/runs/{id}/resolve"), once, &json!(resolution)).await?
            else {
                return Ok(Ok(RunView::of(&run)));
            };
            let doubtful = run.state.open_calls().find(|(_, call)| call.is_unsettled_write());
            let (call, _) =
                doubtful.filter(|_| run.state.status() == Status::NeedsReconciliation).ok_or_else(|| {
                    Error::new(NOTHING_TO_RESOLVE, "This run has no write whose outcome is unknown.")
                })?;
            let mut run = self.ledger().edit(run);
            let by = Some(run.keep(&viewer)?);
            run.record(EventKind::WriteReconciled {
                call,
                happened: resolution == Resolution::Happened,
                by,
            })?;
            match resolution {
                Resolution::Happened => {
                    let prepared = Effect::of(&run, call, None).prepared.map(|prepared| prepared.output);
                    record_result(
                        &mut run,
                        call,
                        &prepared.unwrap_or_else(|| json!({ "confirmedByOperator": true }).into()),
                    )?;
                }
                Resolution::Failed => {
                    let event = failed(
                        &mut run,
                        call,
                        &Error::new(NOT_WRITTEN, "An operator found that this write did not happen."),
                    )?;
                    run.record(event)?;
                }
                Resolution::Retry => {}
            }
            run.bind(key);
            self.carry_on(run).await
        })
        .await?;
        // An agent may go on for long, and is not waited for.
        if run.kind == RunKind::Agent {
            self.history().get(viewer, id).await
        } else {
            self.wait(viewer, id).await
        }
    }
}
