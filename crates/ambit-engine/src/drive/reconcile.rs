//! A write whose outcome is in doubt: proof finishes or retries it, and without proof the run pauses.

use ambit_core::{
    Error, ErrorCode,
    run::{CallId, EventKind},
};
use tokio_util::sync::CancellationToken;

use super::{Driver, Setback};
use crate::{
    Proof,
    gate::{outcome_unknown, record_result},
};

/// Its tool may be out of reach only for a moment, as after a restart.
const ATTEMPTS: u32 = 3;

impl Driver {
    /// For a write whose driver has ended.
    pub(super) async fn reconcile(&self, call: CallId) -> Result<(), Setback> {
        let mut proof = self.prove(call).await;
        for attempt in 1..ATTEMPTS {
            if proof
                .as_ref()
                .is_err_and(|error| error.code().is_retryable() && error.code() != ErrorCode::Timeout)
            {
                tokio::time::sleep(std::time::Duration::from_secs(attempt.into())).await;
                proof = self.prove(call).await;
            }
        }
        let mut run = self.run.lock().await;
        // On another machine, that driver may only be paused, and yet send its write.
        let has_ended = self.engine.ledger().cluster().is_none();
        match proof {
            Ok(Proof::Happened(output)) => {
                run.record(EventKind::WriteReconciled { call, happened: true, by: None })?;
                record_result(&mut run, call, &output)?;
            }
            Ok(absent @ (Proof::DidNotHappen | Proof::NotFound))
                if has_ended || matches!(absent, Proof::DidNotHappen) =>
            {
                run.record(EventKind::WriteReconciled { call, happened: false, by: None })?
            }
            unproven => {
                let cause = unproven.err().unwrap_or_else(|| Error::internal("its tool has no proof"));
                tracing::warn!(run = %run.id, cause = cause.cause().unwrap_or(cause.message()), "a write needs reconciliation");
                let error = run.keep(&outcome_unknown(&cause))?;
                run.record(EventKind::ToolCallUnresolved { call, error })?;
            }
        }
        Ok(())
    }

    /// A cancellation does not stop this, since the run cannot end before it knows.
    pub(super) async fn prove(&self, call: CallId) -> Result<Proof, Error> {
        let (asked, stop) = (self.asked(call).await?, CancellationToken::new());
        let surroundings = self.surroundings(&stop);
        let inquiry =
            self.engine.gate().inquire(asked.passage(call, surroundings), &*self.run.lock().await)?;
        inquiry.answer(surroundings).await
    }
}
