//! Undoes a run's writes. The undo is a run of its own, whose calls are authorized like any other.

use ambit_core::{
    Caller, Error, ErrorCode, IdempotencyKey, Issuer, Reason, RequestId, RunId,
    run::{CallId, CallKind, EventKind, Reversal, RunKind, Status},
    text::quoted_list,
};
use ambit_store::{RequestKeys, Run, RunWriter};
use serde_json::{Value, json};

use super::read::Runs;
use crate::{
    api::idempotency::{IdempotencyCheck, check_idempotency},
    records::{
        append::{AppendError, retry_on_conflict},
        ids::new_run_id,
        payloads::caller_of,
        reader::{NOT_ENDED, unknown_run},
        run_view::{RunView, irreversible, reversed_by},
        viewer::{Permission, Viewer},
    },
    run::{placement::place_new, scheduler::launch},
    runtime::Runtime,
};

const NOT_UNDOABLE: Reason = Reason::new(ErrorCode::Conflict, "not_undoable");
const UNDO_STARTED: Reason = Reason::new(ErrorCode::Conflict, "undo_started");

impl Runs<'_> {
    /// Returns once the undo has ended or waits for a person.
    ///
    /// The undo acts as the viewer, or for the host as the run's own caller. If an earlier undo is under way or has
    /// completed, that one is returned. After one that failed, the remaining steps are tried.
    pub async fn undo(
        self,
        viewer: Viewer<'_>,
        id: &RunId,
        request_id: RequestId,
        key: Option<&IdempotencyKey>,
    ) -> Result<RunView, Error> {
        let route = format!("/runs/{id}/undo");
        let undo = retry_on_conflict(|| async {
            let original = self.0.reader.open(viewer, id, Permission::CancelOrUndo).await?;
            match check_idempotency(&self.0.ledger, viewer, &route, key, &Value::Null).await? {
                IdempotencyCheck::Repeated(undo) => Ok(undo.id),
                IdempotencyCheck::New(key) => {
                    self.start_undo(viewer, original, request_id.clone(), key).await
                }
            }
        })
        .await?;
        self.wait(viewer, &undo).await.map_err(|error| match *error.reason() == Reason::UNKNOWN_RUN {
            true => Error::new(UNDO_STARTED, "Someone else has started to undo this run."),
            false => error,
        })
    }

    async fn start_undo(
        self,
        viewer: Viewer<'_>,
        original: Run,
        request_id: RequestId,
        key: Option<RequestKeys>,
    ) -> Result<RunId, AppendError> {
        let Runtime { ledger, reader, .. } = &**self.0;
        if !original.state.status().has_ended() {
            let message = "This run has not ended. Wait for it, or cancel it, and then undo it.";
            return Err(Error::new(NOT_ENDED, message).into());
        }
        let mut reversed = Vec::new();
        let mut announced = None;
        for id in original.state.undos() {
            match ledger.load(id).await? {
                None => announced = Some(id.clone()),
                Some(undo) if matches!(undo.state.status(), Status::Failed | Status::Cancelled) => {
                    reversed.extend(reversed_by(&undo))
                }
                Some(_) => return Ok(id.clone()),
            }
        }
        let reversal = plan(&original, &reversed)?;
        if reader.hides_content(viewer, &original) {
            let message = "This run touched fields that this caller's roles hide, so they cannot undo it.";
            return Err(Error::new(NOT_UNDOABLE, message).into());
        }
        let caller = match viewer {
            Viewer::Caller(caller) => caller.clone(),
            // The host asks, so the undo must work even if the original caller's key has been removed.
            Viewer::Host => Issuer::Local.issue(caller_of(&original)?.identity().clone()),
        };
        let id = announced.clone().unwrap_or_else(new_run_id);
        let mut undo = self.begin_undo(id.clone(), &caller, request_id, &original, reversal)?;
        let placement = place_new(self.0, &undo, &caller).await?;
        // The original records its undo's id first, so that concurrent or crashed requests all create the same run.
        if announced.is_none() {
            let mut original = ledger.edit(original);
            original.record(EventKind::UndoStarted { run: id.clone() })?;
            original.commit().await?;
        }
        undo.bind(key);
        launch(self.0, undo, caller, placement, None).await?;
        Ok(id)
    }

    /// Each step has the tool and arguments of the write that it reverses, so that the same rules judge it.
    fn begin_undo(
        self,
        id: RunId,
        caller: &Caller,
        request_id: RequestId,
        original: &Run,
        reversal: Reversal,
    ) -> Result<RunWriter, Error> {
        let mut undo = self.0.snapshot().begin_run(&self.0.ledger, id, RunKind::Undo, caller, request_id)?;
        undo.record(EventKind::UndoPlanned(reversal.clone().into()))?;
        for write in reversal.reverses.iter().filter_map(|CallId(call)| original.state.calls().get(*call)) {
            let mut copy = |payload| undo.keep(&original.payload::<Value>(payload));
            let request = copy(write.request)?;
            let left = write.undo.map(copy).transpose()?;
            undo.record(EventKind::ToolCallRequested {
                call: undo.state.next_call(),
                tool: write.tool.clone(),
                kind: CallKind::Write,
                request,
                undo: left,
            })?;
        }
        Ok(undo)
    }
}

/// Writes are reversed in the opposite order of their completion. Approvals can make that differ from the order of calls.
pub(super) fn plan(original: &Run, reversed: &[CallId]) -> Result<Reversal, Error> {
    if original.state.is_erased() {
        return Err(Error::new(
            NOT_UNDOABLE,
            "This run's payloads were erased, and with them what an undo needs.",
        ));
    }
    let mut reversal = Reversal { of: original.id.clone(), reverses: Vec::new(), irreversible: Vec::new() };
    for event in original.events.iter().rev() {
        let EventKind::ToolCallCompleted { call: id, undo, .. } = event.kind else { continue };
        let call = original.state.calls().get(id.0).ok_or_else(|| unknown_run(&original.id))?;
        match (call.kind, undo, &call.tool) {
            (CallKind::Write, Some(_), _) if !reversed.contains(&id) => reversal.reverses.push(id),
            (CallKind::Write, None, Some(tool)) => reversal.irreversible.push((id, tool.id.clone())),
            _ => {}
        }
    }
    if !reversal.reverses.is_empty() {
        return Ok(reversal);
    }
    let message = match &reversal.irreversible[..] {
        [] => "This run has no write to undo.".into(),
        stuck => format!(
            "These writes of the run cannot be undone: {}.",
            quoted_list(stuck.iter().map(|(_, tool)| tool.name()))
        ),
    };
    Err(Error::new(NOT_UNDOABLE, message).with_details(json!({ "irreversible": irreversible(&reversal) })))
}
