//! The `Journal` trait, which each storage backend implements, and the records that it stores.

use ambit_core::{
    Digest, Reason, RunId, TenantId,
    run::{ApprovalId, FailureKind, Rating, Status},
};
use async_trait::async_trait;

use crate::{
    clock::Clock,
    cluster::Cluster,
    conversations::ConversationStore,
    error::StoreError,
    keys::{KeyId, Tag},
    kv::KvStore,
    queue::QueueStore,
    tenant_filter::TenantFilter,
    usage::{Usage, UsageStore},
};

/// Storage for runs. It sees only bytes: the ledger above it holds the keys and checks the hashes.
///
/// Every implementation passes the suite in `tests/store/contract.rs`.
#[async_trait]
pub trait Journal: Send + Sync + 'static {
    /// Stores the segment and the new header, both or neither, and returns once they are durable.
    ///
    /// Fails with [`StoreError::Conflict`] unless the run has exactly `segment.first` events, and the idempotency
    /// keys and conversation position are unused.
    async fn append(&self, append: Append) -> Result<(), StoreError>;

    /// A consistent snapshot of a run: its header, and the segments that start at `from` or later, in order.
    async fn load(&self, run: &RunId, from: u64) -> Result<Option<StoredRun>, StoreError>;

    /// The matching runs, newest first.
    async fn list(&self, filter: RunFilter) -> Result<Vec<RunId>, StoreError>;

    /// The run that used this idempotency key, and the fingerprint of its request.
    async fn find_request(&self, key: Tag) -> Result<Option<(RunId, Tag)>, StoreError>;

    fn conversations(&self) -> &dyn ConversationStore;

    fn usage(&self) -> &dyn UsageStore;

    fn kv(&self) -> &dyn KvStore;

    fn queue(&self) -> &dyn QueueStore;

    /// Leases the notices that are due until `until_ms`, so that no two processes send the same one. Each comes with
    /// the number of its earlier attempts.
    async fn lease_notices(
        &self,
        now_ms: i64,
        until_ms: i64,
        limit: usize,
    ) -> Result<Vec<(Notice, u32)>, StoreError>;

    /// Sets when a notice is next due. `None` deletes it.
    async fn reschedule_notice(&self, notice: Notice, next_ms: Option<i64>) -> Result<(), StoreError>;

    /// The host keys that have written here.
    async fn keys(&self) -> Result<Vec<KeyId>, StoreError>;

    /// Records a new host key, but only if exactly `known` keys are recorded so far. Otherwise it does nothing.
    async fn enroll(&self, key: KeyId, known: usize) -> Result<(), StoreError>;

    /// The id of this open journal, which a run's header stores while this process drives the run.
    fn driver(&self) -> DriverId;

    /// Whether the other process that this run names as its driver is still alive.
    async fn is_alive(&self, driver: DriverId, run: &RunId) -> Result<bool, StoreError>;

    /// Returns when the run has more than `length` events. It need not notice later appends by this same process.
    async fn wait_for_append(&self, run: &RunId, length: u64) -> Result<(), StoreError>;

    fn clock(&self) -> Clock {
        Clock::default()
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DriverId(pub [u8; 16]);

/// A run's current state in one row: the columns that queries filter on, and the end of its hash chain.
#[derive(Debug, Clone, PartialEq)]
pub struct RunHeader {
    pub run: RunId,
    /// Never changes after the first append.
    pub tenant: Option<TenantId>,
    /// A keyed hash of the tenant and user. Never changes after the first append.
    pub owner: Tag,
    pub status: Status,
    pub length: u64,
    pub chain: Digest,
    pub driver: Option<DriverId>,
    /// When the run next has work to do, in Unix milliseconds.
    pub due_ms: Option<i64>,
    /// The host key that made `tag`.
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
    pub header: RunHeader,
    pub segment: Segment,
    /// Whether this append also deletes all of the run's payloads.
    pub erases: bool,
    pub requests: Vec<RequestKey>,
    pub conversation_position: Option<ConversationPosition>,
    /// Notices to store with the append. They are due at once.
    pub notices: Vec<Notice>,
    pub usage: Option<Usage>,
}

/// A run's position in a conversation. The conversation is identified by a keyed hash of its tenant, user and id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConversationPosition {
    pub conversation: Tag,
    pub position: u64,
}

/// An idempotency key and its request, each as a keyed hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestKey {
    pub key: Tag,
    pub fingerprint: Tag,
}

/// A webhook notification about an approval. It is stored until it has been sent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notice {
    pub approval: ApprovalId,
    pub kind: NoticeKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoticeKind {
    Requested,
    /// It no longer waits.
    Closed,
    /// It was approved, and its call then failed with no effect.
    Failed,
}

impl Notice {
    const FAILED: &str = " failed";

    /// Its values in the columns `approval` and `has_closed`, which are its key.
    pub(crate) fn to_stored(&self) -> (String, bool) {
        let suffix = if self.kind == NoticeKind::Failed { Self::FAILED } else { "" };
        (format!("{}{suffix}", self.approval), self.kind != NoticeKind::Requested)
    }

    pub(crate) fn from_stored(approval: &str, has_closed: bool) -> Option<Self> {
        let (approval, kind) = match approval.strip_suffix(Self::FAILED) {
            Some(approval) => (approval, NoticeKind::Failed),
            None => (approval, if has_closed { NoticeKind::Closed } else { NoticeKind::Requested }),
        };
        Some(Self { approval: approval.parse().ok()?, kind })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct StoredRun {
    pub header: RunHeader,
    pub segments: Vec<Segment>,
}

#[derive(Debug, Clone, Default)]
pub struct RunFilter {
    pub tenant: TenantFilter,
    /// One user's tag under each host key. Empty means every user.
    pub owners: Vec<Tag>,
    pub subset: Subset,
    pub status: Option<Status>,
    /// Leaves out the runs that failed in another way. It is meant to go with the status `failed`.
    pub failure: Option<FailureKind>,
    /// Only runs older than this one.
    pub before: Option<RunId>,
    /// Only this run and newer ones.
    pub since: Option<RunId>,
    /// Only runs of one of these agents, if any is named. A journal may also return others with similar names.
    pub agents: Vec<String>,
    /// Only runs that called one of these tools, if any is named. A journal may also return others with similar names.
    pub tools: Vec<String>,
    /// Only runs that were given this rating. A journal also returns those whose rating was changed since.
    pub rating: Option<Rating>,
    pub limit: usize,
}

/// A search of a run's events, as they are stored.
pub(crate) struct EventSearch {
    /// A `_` in them stands for any character, because a tool's name has that in place of the dots in its id.
    pub(crate) texts: Vec<String>,
    /// Whether the events must hold none of the texts. Otherwise they must hold one.
    pub(crate) is_negated: bool,
}

impl EventSearch {
    /// For `LIKE … ESCAPE '\'`.
    pub(crate) fn like_patterns(&self) -> Vec<String> {
        self.texts
            .iter()
            .map(|text| format!("%{}%", text.replace('\\', "\\\\").replace('%', "\\%")))
            .collect()
    }

    fn for_failure(wanted: FailureKind) -> Self {
        let is_negated = wanted == FailureKind::Error;
        let text = |reason: Reason| {
            format!(r#""type":"RunFailed","code":"{}","reason":"{}""#, reason.code(), reason.as_str())
        };
        let reasons = FailureKind::REASONS.into_iter().filter(|(_, kind)| is_negated || *kind == wanted);
        Self { texts: reasons.map(|(reason, _)| text(reason)).collect(), is_negated }
    }
}

impl RunFilter {
    /// A run must pass each.
    pub(crate) fn event_searches(&self) -> impl Iterator<Item = EventSearch> + use<> {
        let agents = self.agents.iter().map(|name| format!("\"agent\":{}", serde_json::json!(name)));
        let tools = self.tools.iter().map(|name| format!("\"tool\":{{\"id\":\"{name}@"));
        let ratings = self.rating.map(|rating| format!("\"rating\":\"{rating}\""));
        [Vec::from_iter(agents), Vec::from_iter(tools), Vec::from_iter(ratings)]
            .into_iter()
            .filter(|texts| !texts.is_empty())
            .map(|texts| EventSearch { texts, is_negated: false })
            .chain(self.failure.map(EventSearch::for_failure))
    }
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
    NewestOfEachOwner,
}
