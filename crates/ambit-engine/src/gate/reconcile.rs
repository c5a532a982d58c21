//! Asking a tool whether a write happened. The rules decide only whether it may be sent again to find out.

use ambit_core::{
    Caller, Error,
    policy::Decision,
    run::{CallId, CallState},
};
use ambit_store::Run;
use futures_util::FutureExt;
use serde_json::Value;

use super::{
    Ending, Gate, Passage, Surroundings,
    approve::{Basis, granted},
    stages::{Planned, checked},
    supervise,
};
use crate::{CallContext, Effect, Proof};

/// A write that has been planned again, only to be asked about.
pub(crate) struct Inquiry<'a>(Planned<'a>, Effect);

impl Gate {
    pub(crate) fn inquire<'a>(&'a self, passage: Passage<'a>, run: &Run) -> Result<Inquiry<'a>, Error> {
        let Passage { call, tool, arguments, surroundings } = passage;
        let planned = self
            .resolve(surroundings.caller, &tool, call, &run.state)?
            .replan(arguments.clone()?, undo_of(call, run))?;
        let write = run.state.calls().get(call.0).ok_or_else(|| Error::internal("no such call"))?;
        let previewed =
            write.hold.as_ref().and_then(|hold| run.payload::<Basis>(hold.basis)).map(|basis| basis.state);
        let judged_again = |caller: &Caller| {
            let resolved = self.resolve(caller, &tool, call, &run.state).ok()?.offer().ok()?;
            let planned = resolved.validate(arguments.ok()?).ok()?.plan(undo_of(call, run)).ok()?;
            Some(is_still_permitted(&planned, write, run))
        };
        let may_resend = !run.state.is_cancelling()
            && self.writes.check(write.kind).is_ok()
            && self
                .api_keys
                .confirm(surroundings.caller)
                .is_ok_and(|caller| judged_again(&caller) == Some(true));
        let by_digest = || write.tool.as_ref().is_some_and(|tool| planned.registration().left_receipt(tool));
        let left_receipt = write.left_receipt.unwrap_or_else(by_digest);
        Ok(Inquiry(planned, Effect { may_resend, left_receipt, ..Effect::of(run, call, previewed) }))
    }
}

fn is_still_permitted(planned: &Planned<'_>, write: &CallState, run: &Run) -> bool {
    match (planned.decision(), &write.hold) {
        (Decision::Deny(_), _) | (Decision::Approve(_), None) => false,
        (Decision::Allow(_), None) => true,
        (Decision::Allow(_), Some(hold)) => granted(hold, &[], planned, run).is_ok(),
        (Decision::Approve(required), Some(hold)) => granted(hold, &required, planned, run).is_ok(),
    }
}

impl Inquiry<'_> {
    pub(crate) async fn answer(self, surroundings: Surroundings<'_>) -> Result<Proof, Error> {
        let Self(planned, effect) = self;
        let (registration, action) = (planned.registration(), planned.as_plan().action.clone());
        let context = surroundings.context(registration.spec.name(), registration.spec.security.timeout);
        let context = CallContext { effect: Some(effect), ..context };
        match supervise(context, surroundings, move |context| {
            async move { action.prove(context).await }.boxed()
        })
        .await
        {
            Ending::Returned(Proof::Happened(output)) => {
                checked(registration, output, planned.is_undo()).map(Proof::Happened)
            }
            Ending::Returned(proof) => Ok(proof),
            Ending::Failed(error) | Ending::Cut(error) => Err(error),
        }
    }
}

/// What the write that this call reverses has left for that.
pub(super) fn undo_of(CallId(call): CallId, run: &Run) -> Option<Value> {
    run.state.calls().get(call)?.reverses_with.map(|undo| run.payload(undo).unwrap_or_default())
}
