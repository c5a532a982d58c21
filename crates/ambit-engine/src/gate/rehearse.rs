//! Before an undo's first write: finding out whether all of its steps would succeed, so that it does not stop halfway.

use std::sync::Arc;

use ambit_core::{Error, run::CallId};
use ambit_store::Run;
use futures_util::FutureExt;

use super::{Ending, Gate, Halt, Surroundings, reconcile::undo_of, supervise};
use crate::{Action, ToolCall};

impl Gate {
    pub(super) async fn rehearse_undo(&self, run: &Run, surroundings: Surroundings<'_>) -> Result<(), Halt> {
        let (mut specs, mut steps) = (Vec::new(), Vec::new());
        for (call, asked) in (0..).map(CallId).zip(run.state.calls()) {
            let ToolCall { tool, arguments, .. } = run
                .payload(asked.request)
                .ok_or_else(|| Error::internal("a step of the undo cannot be read"))?;
            let resolved = self.resolve(surroundings.caller, &tool, call, &run.state)?.offer()?;
            let permitted = resolved.validate(arguments)?.plan(undo_of(call, run))?.decide()?;
            specs.push(&permitted.planned().registration().spec);
            steps.push(permitted.planned().as_plan().action.clone());
        }
        let steps: Arc<[Arc<dyn Action>]> = steps.into();
        for (position, (spec, step)) in specs.into_iter().zip(steps.iter().cloned()).enumerate() {
            let (context, steps) = (surroundings.context(spec.name(), spec.security.timeout), steps.clone());
            let rehearse =
                move |context| async move { step.rehearse(&steps, position, context).await }.boxed();
            if let Ending::Failed(error) | Ending::Cut(error) =
                supervise(context, surroundings, rehearse).await
            {
                return Err(error.into());
            }
        }
        Ok(())
    }
}
