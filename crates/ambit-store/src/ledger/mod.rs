//! The layer between Ambit and a journal. It chains and seals what is written, and verifies what is read.

mod conversations;
mod drivers;
mod kv;
mod layout;
mod packing;
mod queue;
mod reader;
mod requests;
mod run_registry;
mod signals;
mod subscription;
mod tokens;
mod writer;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use ambit_core::{RunId, TenantId, UserId, run::Status};
pub use conversations::ConversationIndex;
use jiff::Timestamp;
pub use kv::SealedKv;
pub use layout::salted_digest;
pub use queue::{LeasedMessage, QueuedMessage, SealedQueue};
pub use reader::Run;
pub use requests::{Claim, RequestKeys};
pub use subscription::{RunSubscription, RunUpdate};
pub use writer::RunWriter;

use self::run_registry::RunRegistry;
use crate::{
    cluster::Cluster,
    envelope::{Envelope, PublicKey},
    error::{Damage, StoreError},
    journal::{Journal, RunFilter, StoredRun, Subset},
    keys::{KeyId, Keyring, Tag},
    tenant_filter::TenantFilter,
};

const MAX_ENROLL_ATTEMPTS: usize = 16;
const PAGE: usize = 512;
/// Far more than one process can run, so that its own runs cannot crowd an abandoned one out of the list.
const MAX_DUE: usize = 100_000;

#[derive(Clone)]
pub struct Ledger {
    journal: Arc<dyn Journal>,
    keys: Arc<Keyring>,
    last_commit_failed: Arc<AtomicBool>,
    driving: RunRegistry<()>,
    subscribers: RunRegistry<subscription::Appends>,
    keeps_notices: bool,
}

/// Whose runs to list.
#[derive(Debug, Clone, Copy)]
pub enum Owner<'a> {
    Anyone,
    Tenant(&'a TenantId),
    /// Any user who has no tenant.
    NoTenant,
    User(Option<&'a TenantId>, &'a UserId),
}

#[derive(Debug, Default)]
pub struct Audit {
    pub runs: u64,
    pub events: u64,
    pub damaged: Vec<(RunId, Damage)>,
}

impl Ledger {
    /// Refuses a journal that none of these keys has written to, unless it is new.
    pub async fn open(journal: Arc<dyn Journal>, keys: Keyring) -> Result<Self, StoreError> {
        enroll(&*journal, &keys).await?;
        let ledger = Self {
            journal,
            keys: Arc::new(keys),
            last_commit_failed: Arc::default(),
            driving: RunRegistry::default(),
            subscribers: RunRegistry::default(),
            keeps_notices: false,
        };
        if ledger.cluster().is_some() {
            ledger.check_has_newest_key().await?;
            ledger.spawn_lease_renewal();
        }
        Ok(ledger)
    }

    /// Without the newest host key, this process would miss the idempotency keys of replicas that write with it.
    pub async fn check_has_newest_key(&self) -> Result<(), StoreError> {
        let lacking = self.journal.keys().await?.pop().filter(|id| self.keys.get(*id).is_none());
        lacking.map_or(Ok(()), |newest| Err(StoreError::WrongKey(newest)))
    }

    pub fn cluster(&self) -> Option<&dyn Cluster> {
        self.journal.cluster()
    }

    pub fn now(&self) -> Timestamp {
        self.journal.clock().now()
    }

    /// Whether a commit that opens or closes an approval, or fails its call, also stores a notice for the webhook.
    pub fn with_notices(self, keeps_notices: bool) -> Self {
        Self { keeps_notices, ..self }
    }

    pub fn journal(&self) -> &dyn Journal {
        &*self.journal
    }

    /// Checks that the journal is writable, with a write that changes nothing.
    pub async fn probe(&self) -> Result<(), StoreError> {
        self.journal.enroll(self.keys.current().id, 0).await
    }

    /// The host keys that have written here, and that this process lacks. Their runs cannot be read or found.
    pub async fn missing_keys(&self) -> Result<Vec<KeyId>, StoreError> {
        Ok(self.journal.keys().await?.into_iter().filter(|id| self.keys.get(*id).is_none()).collect())
    }

    pub fn last_commit_failed(&self) -> bool {
        self.last_commit_failed.load(Ordering::Relaxed)
    }

    /// The run, verified from its first event to its last payload.
    pub async fn load(&self, run: &RunId) -> Result<Option<Run>, StoreError> {
        self.load_after(run, None).await
    }

    /// Brings a loaded run up to date, reading only the new events.
    pub async fn refresh(&self, run: Run) -> Result<Option<Run>, StoreError> {
        self.load_after(&run.id.clone(), Some(run)).await
    }

    async fn load_after(&self, id: &RunId, earlier: Option<Run>) -> Result<Option<Run>, StoreError> {
        let stored = self.journal.load(id, earlier.as_ref().map_or(0, |run| run.state.length())).await?;
        stored.map(|stored| self.verify(earlier, &stored)).transpose()
    }

    fn verify(&self, earlier: Option<Run>, stored: &StoredRun) -> Result<Run, StoreError> {
        Run::verify(earlier, stored, &self.keys, self.journal.clock())
            .map_err(|damage| StoreError::Damaged { run: stored.header.run.clone(), damage })
    }

    /// The number of events. It is not verified, so use it only to decide whether to load the run.
    async fn length(&self, run: &RunId) -> Result<u64, StoreError> {
        Ok(self.journal.load(run, u64::MAX).await?.map_or(0, |stored| stored.header.length))
    }

    /// The run's status, without verifying the run. `None` if it is missing or damaged.
    pub async fn status(&self, run: &RunId) -> Result<Option<Status>, StoreError> {
        match self.journal.load(run, u64::MAX).await {
            Err(StoreError::Damaged { .. }) => Ok(None),
            stored => Ok(stored?.map(|stored| stored.header.status)),
        }
    }

    /// Newest first.
    pub async fn list(
        &self,
        owner: Owner<'_>,
        subset: Subset,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Vec<RunId>, StoreError> {
        self.journal.list(RunFilter { subset, before, limit, ..self.filter_for(owner) }).await
    }

    /// The filter for all of these runs. It has no limit yet.
    pub fn filter_for(&self, owner: Owner<'_>) -> RunFilter {
        let mut filter = RunFilter::default();
        match owner {
            Owner::Anyone => {}
            Owner::Tenant(tenant) => filter.tenant = TenantFilter::Is(tenant.clone()),
            Owner::NoTenant => filter.tenant = TenantFilter::None,
            Owner::User(tenant, user) => filter.owners = self.tags(tenant, user),
        }
        filter
    }

    /// Compares keyed hashes, so it works after the user's id has been erased.
    pub fn belongs_to(&self, run: &Run, owner: Owner<'_>) -> bool {
        match owner {
            Owner::Anyone => true,
            Owner::Tenant(tenant) => run.state.acceptance().tenant.as_ref() == Some(tenant),
            Owner::NoTenant => run.state.acceptance().tenant.is_none(),
            Owner::User(tenant, user) => self.tags(tenant, user).contains(&run.owner),
        }
    }

    fn tags(&self, tenant: Option<&TenantId>, user: &UserId) -> Vec<Tag> {
        self.keys.all().map(|key| key.index(&layout::owner(tenant, user))).collect()
    }

    /// The runs that have work to do and no living driver. Oldest first.
    pub async fn abandoned(&self) -> Result<Vec<RunId>, StoreError> {
        let due = self.list(Owner::Anyone, Subset::DueBy(self.now().as_millisecond()), None, MAX_DUE).await?;
        let mut abandoned = Vec::new();
        for run in due.into_iter().rev().filter(|run| !self.driving.contains(run)) {
            let driver = match self.journal.load(&run, u64::MAX).await {
                // One damaged run must not hold up the others. Loading it reports the damage.
                Err(StoreError::Damaged { .. }) => None,
                stored => stored?.and_then(|stored| stored.header.driver),
            };
            if !self.is_driver_alive(driver, &run).await? {
                abandoned.push(run);
            }
        }
        Ok(abandoned)
    }

    /// A statement, signed with the current host key.
    pub fn sign(&self, statement: &str) -> Envelope {
        Envelope::sign(statement, &self.keys.current().signing_key())
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.keys.current().signing_key().verifying_key())
    }

    /// Verifies every run.
    pub async fn audit(&self) -> Result<Audit, StoreError> {
        let mut audit = Audit::default();
        let mut before = None;
        loop {
            let page = self.list(Owner::Anyone, Subset::All, before, PAGE).await?;
            for id in &page {
                audit.runs += 1;
                match self.load(id).await {
                    Ok(run) => audit.events += run.map_or(0, |run| run.state.length()),
                    Err(StoreError::Damaged { run, damage }) => audit.damaged.push((run, damage)),
                    Err(error) => return Err(error),
                }
            }
            before = page.last().cloned();
            if before.is_none() {
                return Ok(audit);
            }
        }
    }
}

/// Records the current key. If processes with different keys open a new journal together, only one succeeds.
async fn enroll(journal: &dyn Journal, keys: &Keyring) -> Result<(), StoreError> {
    for _ in 0..MAX_ENROLL_ATTEMPTS {
        let known = journal.keys().await?;
        if let Some(latest) = known.last().filter(|_| known.iter().all(|id| keys.get(*id).is_none())) {
            return Err(StoreError::WrongKey(*latest));
        }
        if known.contains(&keys.current().id) {
            return Ok(());
        }
        journal.enroll(keys.current().id, known.len()).await?;
    }
    Err(StoreError::Conflict)
}
