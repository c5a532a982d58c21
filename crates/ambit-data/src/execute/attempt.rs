//! One attempt at a write, and the receipts that prove whether an earlier attempt committed.

use ambit_core::{Error, Reason};
use ambit_engine::{CallContext, Effect, Output, Proof};
use serde_json::Value;

use super::failure::Failure;
use crate::plan::{Invocation, QuotaCheck};

pub(crate) const RECEIPTS: &str = "ambit_receipts";
/// Why no entity may use the table of receipts.
pub(crate) const RECEIPTS_REASON: &str = "it holds Ambit's own receipts";

const DAY_MS: i64 = 24 * 60 * 60 * 1000;
/// Writing a receipt removes those that are older than this.
pub(crate) const RECEIPTS_KEPT_MS: i64 = 8 * DAY_MS;

pub struct WriteAttempt {
    pub(crate) effect: Effect,
    pub(crate) leaves_receipt: bool,
    /// The quotas that must still hold once the row is written.
    pub(crate) quota_checks: Vec<QuotaCheck>,
}

impl WriteAttempt {
    pub(crate) fn of(call: &CallContext, leaves_receipt: bool) -> Result<Self, Error> {
        Ok(Self {
            effect: call.effect.clone().ok_or_else(|| Error::internal("a write has no effect key"))?,
            leaves_receipt,
            quota_checks: Vec::new(),
        })
    }

    /// If the approvers of an operation were told how many rows it changes: the query that counts them.
    pub(crate) fn recount(&self, invocation: &Invocation) -> Option<Invocation> {
        self.effect.previewed.as_ref()?.as_u64().and_then(|_| invocation.counting())
    }

    /// Fails if an operation reaches more rows than its approvers were told.
    pub(crate) fn check_count(&self, count: Option<u64>) -> Result<(), Error> {
        let previewed = self.effect.previewed.as_ref().and_then(Value::as_u64);
        let message =
            "This would now change more rows than were approved, so nothing was written. Propose it again.";
        (previewed.is_none() || count <= previewed)
            .then_some(())
            .ok_or_else(|| Error::new(Reason::STALE_PREVIEW, message))
    }

    /// The last attempt at this write, which may have been made before receipts were turned on.
    pub(crate) fn earlier(call: &CallContext, keeps_receipts: bool) -> Result<Self, Error> {
        Self::of(call, keeps_receipts && call.effect.as_ref().is_some_and(|effect| effect.left_receipt))
    }
}

/// The result of a write whose commit failed with `cause`, given what could be found out about it afterwards.
pub(crate) fn after_lost_commit(proof: Result<Proof, Failure>, cause: Failure) -> Result<Output, Failure> {
    match proof {
        Ok(Proof::Happened(output)) => Ok(output),
        Ok(Proof::DidNotHappen) => Err(cause),
        _ => {
            let unknown = Error::new(Reason::OUTCOME_UNKNOWN, "The connection was lost during the commit.");
            Err(unknown.with_cause(cause.for_operator()).into())
        }
    }
}

/// What a missing receipt proves. It proves nothing if the receipt could have been removed for its age. One day of
/// margin allows for a clock that is set back.
pub(crate) fn proof_without_receipt(effect: &Effect, newest_receipt_ms: Option<i64>) -> Proof {
    let may_be_removed =
        |newest: i64| effect.sent_at.as_millisecond() < newest.saturating_sub(RECEIPTS_KEPT_MS - DAY_MS);
    if newest_receipt_ms.is_some_and(may_be_removed) { Proof::None } else { Proof::DidNotHappen }
}
