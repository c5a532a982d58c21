//! The journal. A [`Journal`] stores bytes; the [`Ledger`] above it chains, seals and verifies them.

mod envelope;
mod error;
mod journal;
mod keys;
mod ledger;
mod memory;
mod shelf;
mod sqlite;

pub use envelope::{Envelope, PublicKey, Unverified};
pub use error::{Damage, StoreError};
pub use journal::{
    Append, DriverId, Head, Journal, Notice, RequestKey, RunFilter, Seat, Segment, StoredRun, Subset,
};
pub use keys::{KeyError, KeyId, Keyring, Tag};
pub use ledger::{Audit, Claim, Desk, Leased, Ledger, Letter, Owner, Run, RunWriter, salted_digest};
pub use memory::MemoryJournal;
pub use shelf::{Lease, SealedLetter, Shelf};
pub use sqlite::SqliteJournal;
