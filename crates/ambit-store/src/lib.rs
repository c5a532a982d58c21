//! The journal. A [`Journal`] stores bytes; the [`Ledger`] above it chains, seals and verifies them.

mod clock;
mod cluster;
mod envelope;
mod error;
mod journal;
mod keys;
mod ledger;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod shelf;
mod sqlite;

pub use clock::Clock;
pub use cluster::{Backlog, Cluster, Job, Task};
pub use envelope::{Envelope, PublicKey, Unverified};
pub use error::{Damage, StoreError};
pub use journal::{
    Append, DriverId, Head, Journal, Notice, RequestKey, RunFilter, Seat, Segment, StoredRun, Subset,
    TenantFilter,
};
pub use keys::{KeyError, KeyId, Keyring, Tag};
pub use ledger::{
    Audit, Claim, Desk, Feed, Growth, Leased, Ledger, Letter, Owner, RequestKeys, Run, RunWriter,
    salted_digest,
};
pub use memory::MemoryJournal;
#[cfg(feature = "postgres")]
pub use postgres::{Address, Copied, Place, PostgresJournal, SchemaName, copy};
pub use shelf::{Lease, SealedLetter, Shelf};
pub use sqlite::SqliteJournal;
