//! The errors of reading and writing a journal.

use ambit_core::{Error, Reason, RunId, run::IllegalEvent};

use crate::keys::KeyId;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("another writer has appended to this run")]
    Conflict,
    #[error("{0}")]
    Unavailable(String),
    /// The append may have been stored all the same.
    #[error("{0}")]
    Unconfirmed(String),
    #[error("it is some other database, not an Ambit journal")]
    NotAJournal,
    #[error("it has format {found}, and this Ambit reads up to format {supported}; upgrade Ambit")]
    NewerFormat { found: u32, supported: u32 },
    #[error("it was written with another host key (id {0}); restore that key's file, or add it to AMBIT_KEY")]
    WrongKey(KeyId),
    #[error("run {run} is damaged: {damage}")]
    Damaged { run: RunId, damage: Damage },
    #[error(transparent)]
    Illegal(#[from] IllegalEvent),
}

impl StoreError {
    pub(crate) fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }
}

/// How a stored run differs from what Ambit wrote.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("it names host key {0}, which is not among the keys given")]
    UnknownKey(KeyId),
    #[error("its head is malformed, or was not authenticated by the host key")]
    ForgedHeader,
    #[error("its events do not lead to its head: one was edited, dropped, added or moved")]
    BrokenChain,
    #[error("event {0} cannot be read; a newer Ambit may have written it")]
    UnreadableEvent(u64),
    #[error(transparent)]
    IllegalEvent(#[from] IllegalEvent),
    #[error("the payloads stored with event {0} were altered")]
    AlteredPayloads(u64),
    #[error("it has gone on differently in each of the two journals")]
    Diverged,
    #[error("the payload of event {0} is missing")]
    MissingPayload(u64),
}

#[doc(hidden)]
impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(_) | StoreError::Unconfirmed(_) => Self::new(
                Reason::JOURNAL_UNAVAILABLE,
                "The journal is unavailable, and nothing is returned without a record. Try again later.",
            )
            .with_cause(format_args!("journal: {error}")),
            StoreError::WrongKey(_) => Self::new(
                Reason::JOURNAL_UNAVAILABLE,
                "This process lacks the journal's newest host key. Try again, or tell the operator.",
            )
            .with_cause(format_args!("journal: {error}")),
            _ => Self::internal(format_args!("journal: {error}")),
        }
    }
}
