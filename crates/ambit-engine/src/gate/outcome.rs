//! How a call ended.

use ambit_core::{
    Error, ErrorCode, Reason, RuleName,
    run::{CallId, EventKind},
};
use ambit_store::{RunWriter, StoreError};

use super::authorize::Denied;
use crate::{definitions::lazy_json::LazyJson, records::append::record_call_failure};

pub(crate) enum Outcome {
    Completed(LazyJson),
    /// A dry run. Its preview is recorded, and nothing was executed.
    Previewed,
    AwaitingApproval,
    /// The caller may not make the call. Nothing was executed.
    Denied {
        error: Error,
        rule: Option<RuleName>,
    },
    /// The call was invalid, or the tool reported a failure. A write changed nothing.
    Failed(Error),
    /// A write was sent, and nothing proves whether it happened.
    Unknown(Error),
    /// A shutdown stopped the call before it wrote anything. The run's next driver makes it again.
    Interrupted,
    /// The journal could not be written.
    NotRecorded(StoreError),
}

/// For an error from before the tool runs.
impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        match error.code() {
            ErrorCode::Forbidden => Self::Denied { error, rule: None },
            _ => Self::Failed(error),
        }
    }
}

impl From<Denied> for Outcome {
    fn from(denied: Denied) -> Self {
        match denied {
            Denied::ByPolicy { denial, .. } => {
                Self::Denied { error: denial.to_error(), rule: denial.rule().cloned() }
            }
            Denied::Invalid(error) => error.into(),
        }
    }
}

impl From<StoreError> for Outcome {
    fn from(error: StoreError) -> Self {
        Self::NotRecorded(error)
    }
}

impl Outcome {
    pub(crate) fn error(&self) -> Option<&Error> {
        match self {
            Self::Denied { error, .. } | Self::Failed(error) | Self::Unknown(error) => Some(error),
            _ => None,
        }
    }

    /// Appends the event of a call that ended with an error. The other outcomes are recorded where they arise.
    pub(crate) fn record_error(self, run: &mut RunWriter, call: CallId) -> Self {
        let recorded = match &self {
            Self::Failed(error) => record_call_failure(run, call, error),
            Self::Denied { error, rule } => run.keep(error).and_then(|payload| {
                run.record(EventKind::ToolCallDenied {
                    call,
                    reason: error.reason().clone(),
                    rule: rule.clone(),
                    error: payload,
                })
            }),
            Self::Unknown(error) => {
                run.keep(error).and_then(|error| run.record(EventKind::ToolCallUnresolved { call, error }))
            }
            _ => Ok(()),
        };
        recorded.map_or_else(Self::NotRecorded, |()| self)
    }
}

pub(crate) fn outcome_unknown(cause: &Error) -> Error {
    let message =
        "The write was started, and it is not known whether it happened. Do not repeat it; check first.";
    Error::new(Reason::OUTCOME_UNKNOWN, message).with_cause(cause.cause().unwrap_or(cause.message()))
}
