//! Asking a tool whether a write happened. No rule is consulted, because nothing is executed.

use ambit_core::{Error, run::CallId};
use ambit_store::Run;
use futures_util::FutureExt;
use serde_json::Value;

use super::{
    Ending, Gate, Passage, Surroundings,
    approve::Basis,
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
            .replan(arguments?, undo_of(call, run))?;
        let hold = run.state.calls().get(call.0).and_then(|call| call.hold.as_ref());
        let previewed = hold.and_then(|hold| run.payload::<Basis>(hold.basis)).map(|basis| basis.state);
        let may_resend = !run.state.is_cancelling();
        Ok(Inquiry(planned, Effect { may_resend, ..Effect::of(run, call, previewed) }))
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
