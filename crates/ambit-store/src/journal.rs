use ambit_core::{
    Digest, RunId, TenantId,
    run::{ApprovalId, Status},
};
use async_trait::async_trait;

use crate::{Clock, Cluster, KeyId, Shelf, StoreError, Tag};

/// Where runs are kept. It holds no key and checks no hash.
///
/// Every implementation passes the suite in `tests/store/contract.rs`.
#[async_trait]
pub trait Journal: Send + Sync + 'static {
    /// Stores the segment and the new head, both or neither, and returns once they are durable.
    ///
    /// Fails with [`StoreError::Conflict`] unless the run has exactly `segment.first` events, and its keys
    /// and seat are free.
    async fn append(&self, append: Append) -> Result<(), StoreError>;

    /// The run as of one moment: its head, and in order the segments that start at `from` or later.
    async fn load(&self, run: &RunId, from: u64) -> Result<Option<StoredRun>, StoreError>;

    /// The matching runs, newest first.
    async fn list(&self, filter: RunFilter) -> Result<Vec<RunId>, StoreError>;

    /// The run that a request's key went into, and that request's fingerprint.
    async fn find_request(&self, key: Tag) -> Result<Option<(RunId, Tag)>, StoreError>;

    /// The runs that are seated before a position, under any of a conversation's tags. Last first.
    async fn conversation(
        &self,
        tags: Vec<Tag>,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(u64, RunId)>, StoreError>;

    fn shelf(&self) -> &dyn Shelf;

    /// Notices that are due, each with the number of its earlier attempts. They are next due at `until_ms`, so
    /// that no two processes send one at once.
    async fn lease_notices(
        &self,
        now_ms: i64,
        until_ms: i64,
        limit: usize,
    ) -> Result<Vec<(Notice, u32)>, StoreError>;

    /// Sets when a notice is next due, or else forgets it.
    async fn settle_notice(&self, notice: Notice, next_ms: Option<i64>) -> Result<(), StoreError>;

    /// The host keys that have written here.
    async fn keys(&self) -> Result<Vec<KeyId>, StoreError>;

    /// Notes that a host key writes here, if it is new and exactly `known` others are.
    async fn enroll(&self, key: KeyId, known: usize) -> Result<(), StoreError>;

    /// What heads name this opening of the journal by. It is alive from the first append that names it.
    fn driver(&self) -> DriverId;

    /// Whether another opening of the journal, which this run names as its driver, is still at work.
    async fn is_alive(&self, driver: DriverId, run: &RunId) -> Result<bool, StoreError>;

    /// Returns at once if the run has more than `length` events, and else soon after another opening has appended one.
    async fn grown(&self, run: &RunId, length: u64) -> Result<(), StoreError>;

    fn clock(&self) -> Clock {
        Clock::default()
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DriverId(pub [u8; 16]);

/// A run's present state in one row: what it is found by, and the end of its chain.
#[derive(Debug, Clone, PartialEq)]
pub struct Head {
    pub run: RunId,
    /// Never changes after the first append.
    pub tenant: Option<TenantId>,
    /// A keyed hash of the tenant and user. Never changes after the first append.
    pub owner: Tag,
    pub status: Status,
    pub length: u64,
    pub chain: Digest,
    pub driver: Option<DriverId>,
    /// From when on it has something to do, in milliseconds since 1970.
    pub due_ms: Option<i64>,
    /// The host key behind `tag`.
    pub key: KeyId,
    /// Authenticates all of the above.
    pub tag: Tag,
}

/// The events of one append, and their payloads.
#[derive(Debug, Clone, PartialEq)]
pub struct Segment {
    /// The sequence number of the first event.
    pub first: u64,
    /// One JSON object a line.
    pub events: String,
    /// Sealed, and stored apart from the events so that they can be erased alone.
    pub payloads: Option<Vec<u8>>,
}

#[derive(Debug, Clone)]
pub struct Append {
    pub head: Head,
    pub segment: Segment,
    /// Every payload of the run goes with this append.
    pub erases: bool,
    pub requests: Vec<RequestKey>,
    pub seat: Option<Seat>,
    /// They are due at once.
    pub notices: Vec<Notice>,
}

/// A run's place in a conversation, which is known by a keyed hash of its tenant, user and id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat {
    pub conversation: Tag,
    pub position: u64,
}

/// An idempotency key and its request, each as a keyed hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestKey {
    pub key: Tag,
    pub fingerprint: Tag,
}

/// News for the application, which is kept until it has been sent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notice {
    pub approval: ApprovalId,
    /// Otherwise it has been opened.
    pub has_closed: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StoredRun {
    pub head: Head,
    pub segments: Vec<Segment>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum TenantFilter {
    #[default]
    Any,
    Is(TenantId),
    /// The runs of callers who have no tenant.
    None,
}

#[derive(Debug, Clone, Default)]
pub struct RunFilter {
    pub tenant: TenantFilter,
    /// One user's tag under each host key. Empty means every user.
    pub owners: Vec<Tag>,
    pub subset: Subset,
    /// Only runs older than this one.
    pub before: Option<RunId>,
    pub limit: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Subset {
    #[default]
    All,
    /// Those whose `due_ms` is this or earlier.
    DueBy(i64),
    WaitingForApproval,
    /// Those that still have their payloads.
    Unerased,
}
