//! The step after a crash during a write. With proof, the write is finished or retried. Without, the run pauses.

use ambit_core::{
    Error, ErrorCode,
    run::{CallId, EventKind},
};
use backon::{ExponentialBuilder, Retryable};

use super::state::{Step, StepError};
use crate::{
    gate::{
        outcome::outcome_unknown,
        prove::{Evidence, prove},
        supervise::CheckedOutput,
    },
    records::append::record_result,
};

/// The tool's target may be unreachable only for a moment, as after a restart.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new().with_max_times(2);

impl Step<'_> {
    pub(super) async fn reconcile(&self, call: CallId) -> Result<(), StepError> {
        let is_transient = |error: &Error| error.code().is_retryable() && error.code() != ErrorCode::Timeout;
        let evidence = (|| prove(self.call(call))).retry(RETRIES).when(is_transient).await;
        // In a cluster, the earlier driver may only be paused, and could still send its write.
        let has_driver_ended = self.driver.runtime.ledger.cluster().is_none();
        let reconciled = |happened| EventKind::WriteReconciled { call, happened, by: None };
        let mut run = self.driver.run.lock().await;
        match evidence {
            Ok(Evidence::Happened(CheckedOutput { result, undo })) => {
                run.record(reconciled(true))?;
                record_result(&mut run, call, &result, undo.as_ref())?;
            }
            Ok(Evidence::DidNotHappen) => run.record(reconciled(false))?,
            Ok(Evidence::NotFound) if has_driver_ended => run.record(reconciled(false))?,
            unproven => {
                let cause = unproven.err().unwrap_or_else(|| Error::internal("its tool has no proof"));
                tracing::warn!(run = %run.id, cause = cause.cause().unwrap_or(cause.message()), "a write needs reconciliation");
                let error = run.keep(&outcome_unknown(&cause))?;
                run.record(EventKind::ToolCallUnresolved { call, error })?;
            }
        }
        Ok(())
    }
}
