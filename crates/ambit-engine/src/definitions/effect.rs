//! What a write needs in order to happen exactly once, also across a crash.

use ambit_core::{Digest, Error, Reason, run::CallId};
use ambit_store::Run;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::lazy_json::LazyJson;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Output {
    pub result: Value,
    /// What reversing the write will need. It is shown to nobody.
    pub undo: Option<LazyJson>,
}

impl From<Value> for Output {
    fn from(result: Value) -> Self {
        Self { result, undo: None }
    }
}

/// What a tool knows about an earlier attempt at a write.
#[derive(Debug, Clone)]
pub enum Proof {
    Happened(Output),
    /// Sending it again is safe: the attempt can no longer commit, or the target drops duplicates.
    DidNotHappen,
    /// It has not happened so far. That is proof only if the process that made the attempt has ended.
    NotFound,
    None,
}

/// Identifies one write across all the attempts to make it.
#[derive(Debug, Clone)]
pub struct Effect {
    /// An idempotency key: the same for every attempt, and for no other write.
    pub key: String,
    /// As stable as the key, but secret, and lost when the run is erased. A tool can encrypt its receipt with it.
    pub secret: Digest,
    pub sent_at: Timestamp,
    /// The state that the approvers saw. If the state differs now, the write must fail as `stale_preview`.
    pub previewed: Option<Value>,
    /// What an earlier attempt last passed to [`Self::prepare`].
    pub prepared: Option<Prepared>,
    /// Whether a target that deduplicates by the key may be sent the write again, to learn its outcome.
    pub may_resend: bool,
    /// Whether the last attempt left a receipt. If not, a missing receipt proves nothing.
    pub left_receipt: bool,
    pub(crate) recorder: Option<mpsc::Sender<PrepareRequest>>,
}

/// A write that lacks only its commit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Prepared {
    /// How the target identifies it, such as by a transaction id.
    pub token: Value,
    pub output: Output,
}

pub(crate) struct PrepareRequest {
    pub(crate) prepared: Prepared,
    pub(crate) recorded: oneshot::Sender<()>,
}

impl Effect {
    pub(crate) fn of(run: &Run, CallId(call): CallId, previewed: Option<Value>) -> Self {
        let write = run.state.calls().get(call);
        let (salt, _) = write.and_then(|write| run.salted(write.request)).unwrap_or_default();
        Self {
            key: format!("{}_{call}", run.id),
            secret: Digest::of(&[b"effect ", salt.as_bytes()]),
            sent_at: write.and_then(|write| write.sent_at).unwrap_or_default(),
            previewed,
            prepared: write.and_then(|write| run.payload(write.prepared?)),
            may_resend: false,
            left_receipt: write.and_then(|write| write.left_receipt).unwrap_or(false),
            recorder: None,
        }
    }

    /// Records the write in the journal just before its commit, and returns once that is durable.
    ///
    /// After an error the tool must roll back. Another driver would read the missing record as proof that nothing happened.
    pub async fn prepare(&self, prepared: Prepared) -> Result<(), Error> {
        let unrecorded = || {
            Error::new(Reason::JOURNAL_UNAVAILABLE, "The write could not be recorded, so it was not made.")
        };
        let recorder = self.recorder.as_ref().ok_or_else(unrecorded)?;
        let (recorded, confirmation) = oneshot::channel();
        recorder.send(PrepareRequest { prepared, recorded }).await.map_err(|_| unrecorded())?;
        confirmation.await.map_err(|_| unrecorded())
    }
}
