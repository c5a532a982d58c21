//! The journal. A [`Journal`] stores bytes; the [`Ledger`] above it chains, seals and verifies them.

mod clock;
mod cluster;
mod conversations;
mod envelope;
mod error;
mod journal;
mod keys;
mod kv;
mod ledger;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod queue;
mod sqlite;
mod tenant_filter;
mod usage;

pub use clock::Clock;
pub use cluster::{Backlog, Cluster, Job, Task};
pub use conversations::{ConversationFilter, ConversationStore, StoredConversation};
pub use envelope::{Envelope, PublicKey, Unverified};
pub use error::{Damage, StoreError};
pub use journal::{
    Append, ConversationPosition, DriverId, Journal, Notice, NoticeKind, RequestKey, RunFilter, RunHeader,
    Segment, StoredRun, Subset,
};
pub use keys::{KeyError, KeyId, Keyring, Tag};
pub use kv::KvStore;
pub use ledger::{
    Audit, Claim, ConversationIndex, LeasedMessage, Ledger, Owner, QueuedMessage, RequestKeys, Run,
    RunSubscription, RunUpdate, RunWriter, SealedKv, SealedQueue, salted_digest,
};
pub use memory::MemoryJournal;
#[cfg(feature = "postgres")]
pub use postgres::{Address, CopyReport, JournalLocation, PostgresJournal, SchemaName, copy};
pub use queue::{Lease, QueueStore, SealedMessage};
pub use sqlite::SqliteJournal;
pub use tenant_filter::TenantFilter;
pub use usage::{Dimension, Usage, UsageFilter, UsageStore, UsageTotal};
