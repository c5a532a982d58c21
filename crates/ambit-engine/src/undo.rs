//! Reversing a run's writes, in a run of its own.

use ambit_core::{
    Caller, Error, ErrorCode, Issuer, Reason, RequestId, RunId,
    run::{CallId, CallKind, EventKind, Reversal, RunKind, Status},
    text::quoted_list,
};
use ambit_store::{RequestKeys, Run, StoreError};
use serde_json::{Value, json};

use crate::{
    Engine, Once, RunView, Viewer,
    history::{NOT_ENDED, Right, retrying, unknown_run},
    ids::new_run_id,
    once::Replay,
    runs::caller_of,
};

const NOT_UNDOABLE: Reason = Reason::new(ErrorCode::Conflict, "not_undoable");
const UNDO_STARTED: Reason = Reason::new(ErrorCode::Conflict, "undo_started");

impl Engine {
    /// The undo acts as the viewer, and for the host as the run's own caller. While an earlier undo goes on, or
    /// if it has completed, that one is returned. After one that did not, the rest is tried.
    ///
    /// It returns once the undo has ended or waits for a person.
    pub async fn undo(
        &self,
        viewer: Viewer<'_>,
        id: &RunId,
        request_id: RequestId,
        once: Once<'_>,
    ) -> Result<RunView, Error> {
        let undo = retrying(|| async {
            let original = self.history().open(viewer, id, Right::Steer).await?;
            match self.claim(viewer, &format!("/runs/{id}/undo"), once, &Value::Null).await? {
                Replay::Of(undo) => Ok(Ok(undo.id)),
                Replay::No(key) => self.try_undoing(viewer, original, request_id.clone(), key).await,
            }
        })
        .await?;
        self.wait(viewer, &undo).await.map_err(|error| match *error.reason() == Reason::UNKNOWN_RUN {
            true => Error::new(UNDO_STARTED, "Someone else has started to undo this run."),
            false => error,
        })
    }

    async fn try_undoing(
        &self,
        viewer: Viewer<'_>,
        original: Run,
        request_id: RequestId,
        key: Option<RequestKeys>,
    ) -> Result<Result<RunId, StoreError>, Error> {
        if !original.state.status().has_ended() {
            return Err(Error::new(
                NOT_ENDED,
                "This run has not ended. Wait for it, or cancel it, and then undo it.",
            ));
        }
        let (mut reversed, mut announced) = (Vec::new(), None);
        for id in original.state.undos() {
            match self.ledger().load(id).await? {
                None => announced = Some(id.clone()),
                Some(undo) if matches!(undo.state.status(), Status::Failed | Status::Cancelled) => {
                    reversed.extend(done_by(&undo))
                }
                Some(_) => return Ok(Ok(id.clone())),
            }
        }
        let reversal = plan(&original, &reversed)?;
        if self.history().hides_content(viewer, &original) {
            return Err(Error::new(
                NOT_UNDOABLE,
                "This run touched fields that this caller's roles hide, so they cannot undo it.",
            ));
        }
        let caller = match viewer {
            Viewer::Caller(caller) => caller.clone(),
            // It is the host that asks, so the undo does not depend on the original's key.
            Viewer::Host => Issuer::Local.issue(caller_of(&original)?.identity().clone()),
        };
        let id = announced.clone().unwrap_or_else(new_run_id);
        let mut undo = self.begin_undo(id.clone(), &caller, request_id, &original, reversal)?;
        let place = self.place_new(&undo, &caller).await?;
        // The original names its undo first. Whoever then makes that run, it is made once.
        if announced.is_none() {
            let mut original = self.ledger().edit(original);
            original.record(EventKind::UndoStarted { run: id.clone() })?;
            if let Err(error) = original.commit().await {
                return Ok(Err(error));
            }
        }
        undo.bind(key);
        Ok(self.launch(undo, caller, place, None).await.map(|_| id))
    }

    /// Each reversal has its write's tool and arguments, so that the same rules judge it.
    fn begin_undo(
        &self,
        id: RunId,
        caller: &Caller,
        request_id: RequestId,
        original: &Run,
        reversal: Reversal,
    ) -> Result<ambit_store::RunWriter, Error> {
        let mut undo =
            self.ledger().begin(id, RunKind::Undo, caller, request_id, self.gate().policy().digest())?;
        undo.record(EventKind::UndoPlanned(reversal.clone().into()))?;
        for write in reversal.reverses.iter().filter_map(|CallId(call)| original.state.calls().get(*call)) {
            let mut copy = |payload| undo.keep(&original.payload::<Value>(payload));
            let (request, left) = (copy(write.request)?, write.undo.map(copy).transpose()?);
            let (call, tool) = (undo.state.next_call(), write.tool.clone());
            undo.record(EventKind::ToolCallRequested {
                call,
                tool,
                kind: CallKind::Write,
                request,
                undo: left,
            })?;
        }
        Ok(undo)
    }
}

/// The original's calls that an undo has reversed.
fn done_by(undo: &Run) -> impl Iterator<Item = CallId> {
    let planned = undo.state.reversal().into_iter().flat_map(|reversal| &reversal.reverses);
    planned
        .zip(undo.state.calls())
        .filter(|(_, call)| matches!(call.outcome(), Some(Ok(_))))
        .map(|(reversed, _)| *reversed)
}

/// Last first, which is by when they were made, since approvals can change the order of a turn.
fn plan(original: &Run, reversed: &[CallId]) -> Result<Reversal, Error> {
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
    Err(Error::new(NOT_UNDOABLE, message)
        .with_details(json!({ "irreversible": crate::history::irreversible(&reversal) })))
}
