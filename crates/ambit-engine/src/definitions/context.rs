//! What a tool is given when it runs.

use std::time::Instant;

use ambit_core::{Caller, RequestId};
use ambit_store::Ledger;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::effect::Effect;
use crate::telemetry::metrics::Telemetry;

#[derive(Clone)]
pub struct CallContext {
    pub caller: Caller,
    pub request_id: RequestId,
    pub deadline: Instant,
    /// Fires at the deadline, when the caller cancels or disconnects, and when the host stops.
    pub stop: CancellationToken,
    pub telemetry: Telemetry,
    /// `None` if the caller did not ask for progress.
    pub progress: Option<mpsc::Sender<Progress>>,
    /// `None` unless a write is being made or proven.
    pub effect: Option<Effect>,
    pub(crate) ledger: Ledger,
}

#[derive(Debug, Clone, Copy)]
pub struct Progress {
    pub done: u64,
    pub total: Option<u64>,
}
