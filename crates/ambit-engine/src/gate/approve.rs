//! The stage between a permitted call and its intent: the mutation gate, the preview, and people's word.

use std::{sync::Arc, time::Duration};

use ambit_core::{
    Digest, Error, ErrorCode, Reason, RuleName, json_size,
    policy::Requirement,
    run::{ApprovalStatus, CallId, CallKind, EventKind, Hold},
};
use ambit_store::{Run, RunWriter};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

use super::{
    Ending, Halt, Surroundings,
    stages::{Budgeted, Permission, Planned},
    supervise,
};
use crate::{Preview, Shown};

const MUTATIONS_DISABLED: Reason = Reason::new(ErrorCode::Forbidden, "mutations_disabled");
const MAX_PREVIEW_BYTES: usize = 4 * 1024 * 1024;

/// What the operator has said about writes as a whole.
#[derive(Debug, Clone, Copy)]
pub struct Writes {
    pub read_only: bool,
    /// How long an approval stays open.
    pub approval_time: Duration,
}

impl Default for Writes {
    fn default() -> Self {
        Self { read_only: false, approval_time: Duration::from_hours(24) }
    }
}

impl Writes {
    pub(crate) fn check(self, kind: CallKind) -> Result<(), Error> {
        let message = "This host is read-only, so it makes no write. Ask the operator.";
        if self.read_only && kind == CallKind::Write {
            Err(Error::new(MUTATIONS_DISABLED, message))
        } else {
            Ok(())
        }
    }
}

/// What an approval is bound to, beside its run's caller and its call's registration.
#[derive(Serialize, Deserialize)]
pub(super) struct Basis {
    arguments: Value,
    pub(super) state: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    binding: Option<Digest>,
}

/// A call that needs nobody's word, or has it.
pub(super) struct Approved<'a> {
    pub(super) planned: Planned<'a>,
    pub(super) rules: Vec<RuleName>,
    /// The state that its approvers saw.
    pub(super) previewed: Option<Value>,
}

impl<'a> Budgeted<'a> {
    /// The run stays locked on the way to execution, so that no other call takes this one's share of the budget.
    pub(super) async fn approve<'run>(
        self,
        run: MutexGuard<'run, RunWriter>,
        id: CallId,
        surroundings: Surroundings<'_>,
    ) -> Result<(Approved<'a>, MutexGuard<'run, RunWriter>), Halt> {
        let (planned, Permission { rules, requirements }) = self.into_parts();
        let (call, writes) = (
            run.state.calls().get(id.0).ok_or_else(|| Error::internal("no such call"))?,
            surroundings.engine.gate().writes,
        );
        writes.check(call.kind)?;
        let is_dry = call.kind == CallKind::Preview;
        if !is_dry && (call.hold.is_some() || requirements.is_empty()) {
            let previewed =
                call.hold.as_deref().map(|hold| granted(hold, &requirements, &planned, &run)).transpose()?;
            return Ok((Approved { planned, rules, previewed }, run));
        }

        let shared: &Mutex<RunWriter> = MutexGuard::mutex(&run);
        drop(run);
        let Preview { shown, state } = preview(&planned, surroundings).await?;
        let mut run = shared.lock().await;
        let event = if is_dry {
            EventKind::ToolCallPreviewed {
                call: id,
                preview: run.keep(&shown.preview)?,
                audience: planned.audience(),
            }
        } else {
            let plan = planned.as_plan();
            let basis = run.keep(&Basis {
                arguments: plan.arguments.clone(),
                state,
                binding: plan.action.binding(),
            })?;
            let expires_at = run.now().saturating_add(writes.approval_time).map_err(Error::internal)?;
            EventKind::ApprovalRequested {
                call: id,
                requirements,
                expires_at,
                preview: run.keep(&shown)?,
                basis,
                audience: planned.audience(),
            }
        };
        run.record(event)?;
        Err(Halt::Shown)
    }
}

/// The state that was previewed, if what was approved is still all that the call asks and the rules want.
pub(super) fn granted(
    hold: &Hold,
    required: &[Requirement],
    planned: &Planned<'_>,
    run: &Run,
) -> Result<Value, Error> {
    let Basis { arguments, state, binding } =
        run.payload(hold.basis).ok_or_else(|| Error::internal("an approval's basis cannot be read"))?;
    let is_covered = hold.status() == ApprovalStatus::Approved
        && required.iter().all(|requirement| hold.requirements.contains(requirement));
    let plan = planned.as_plan();
    let shown: Option<Shown> = run.payload(hold.preview);
    if is_covered
        && shown.is_none_or(|shown| plan.action.is_as_shown(&shown.preview))
        && arguments == plan.arguments
        && binding.is_none_or(|bound| Some(bound) == plan.action.binding())
    {
        return Ok(state);
    }
    let message = "The rules, the configuration or Ambit's version have changed since this was approved, so nothing was changed. Propose it again.";
    Err(Error::new(Reason::STALE_PREVIEW, message))
}

/// A tool that gives none is shown by its arguments.
async fn preview(planned: &Planned<'_>, surroundings: Surroundings<'_>) -> Result<Preview, Error> {
    let (spec, plan) = (&planned.registration().spec, planned.as_plan());
    let (context, action) =
        (surroundings.context(spec.name(), spec.security.timeout), Arc::clone(&plan.action));
    let given = match supervise(context, surroundings, move |context| {
        async move { action.preview(context).await }.boxed()
    })
    .await
    {
        Ending::Returned(given) => given,
        Ending::Failed(error) | Ending::Cut(error) => return Err(error),
    };
    let shown = || Shown { preview: json!({ "arguments": plan.arguments }), private: Vec::new() };
    let preview = given.unwrap_or_else(|| Preview { shown: shown(), state: Value::Null });
    if json_size(&(&preview.shown, &preview.state)) > MAX_PREVIEW_BYTES {
        return Err(Error::new(
            Reason::INVALID_OUTPUT,
            "The preview exceeds 4 MiB, so nobody could read it. Change less at once.",
        ));
    }
    Ok(preview)
}
