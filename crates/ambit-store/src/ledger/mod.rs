//! Runs as the rest of Ambit sees them: chained and sealed going in, verified coming out.

mod desk;
mod feed;
mod layout;
mod presence;
mod reader;
mod requests;
mod roster;
mod signals;
mod writer;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use ambit_core::{Caller, ConversationId, RunId, TenantId, UserId, run::Status};
pub use desk::{Desk, Leased, Letter};
pub use feed::{Feed, Growth};
use jiff::Timestamp;
pub use layout::salted_digest;
pub use reader::Run;
pub use requests::{Claim, RequestKeys};
pub use writer::RunWriter;

use self::roster::Roster;
use crate::{
    Cluster, Damage, Envelope, Journal, KeyId, Keyring, PublicKey, RunFilter, StoreError, StoredRun, Subset,
    Tag, TenantFilter,
};

const MAX_RIVALS: usize = 16;
const PAGE: usize = 512;
const CURSOR: &[u8] = b"ambit.cursor.v1";
/// Far more than a process admits, so that its own runs hide no abandoned one.
const MAX_DUE: usize = 100_000;

#[derive(Clone)]
pub struct Ledger {
    journal: Arc<dyn Journal>,
    keys: Arc<Keyring>,
    last_commit_failed: Arc<AtomicBool>,
    driving: Roster<()>,
    watching: Roster<feed::Appends>,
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
        let (driving, watching, last_commit_failed) = Default::default();
        let ledger = Self {
            journal,
            keys: Arc::new(keys),
            last_commit_failed,
            driving,
            watching,
            keeps_notices: false,
        };
        if ledger.cluster().is_some() {
            ledger.check_has_newest_key().await?;
            ledger.keep_leases();
        }
        Ok(ledger)
    }

    /// Without the newest key, this process would miss the idempotency keys of those that write with it.
    pub async fn check_has_newest_key(&self) -> Result<(), StoreError> {
        let lacking = self.journal.keys().await?.pop().filter(|id| self.keys.get(*id).is_none());
        lacking.map_or(Ok(()), |newest| Err(StoreError::WrongKey(newest)))
    }

    /// A position in a list that a client carries, and cannot read.
    pub fn seal_cursor(&self, position: &str) -> Result<String, StoreError> {
        let sealed = self.keys.seal(CURSOR, position.as_bytes()).map_err(StoreError::unavailable)?;
        Ok(hex::encode(sealed))
    }

    pub fn open_cursor(&self, cursor: &str) -> Option<String> {
        String::from_utf8(self.keys.open(CURSOR, &hex::decode(cursor.trim()).ok()?).ok()?).ok()
    }

    pub fn cluster(&self) -> Option<&dyn Cluster> {
        self.journal.cluster()
    }

    pub fn now(&self) -> Timestamp {
        self.journal.clock().now()
    }

    /// Has every commit that opens or closes an approval also store a notice of that.
    pub fn with_notices(self, keeps_notices: bool) -> Self {
        Self { keeps_notices, ..self }
    }

    pub fn journal(&self) -> &dyn Journal {
        &*self.journal
    }

    /// Asks the journal for a write that changes nothing.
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

    /// The run with what has been appended since, at the cost of reading only that.
    pub async fn refresh(&self, run: Run) -> Result<Option<Run>, StoreError> {
        self.load_after(&run.id.clone(), Some(run)).await
    }

    async fn load_after(&self, id: &RunId, earlier: Option<Run>) -> Result<Option<Run>, StoreError> {
        let stored = self.journal.load(id, earlier.as_ref().map_or(0, |run| run.state.length())).await?;
        stored.map(|stored| self.verify(earlier, &stored)).transpose()
    }

    fn verify(&self, earlier: Option<Run>, stored: &StoredRun) -> Result<Run, StoreError> {
        Run::verify(earlier, stored, &self.keys, self.journal.clock())
            .map_err(|damage| StoreError::Damaged { run: stored.head.run.clone(), damage })
    }

    /// Unverified, and so only a hint that the run is worth loading.
    async fn length(&self, run: &RunId) -> Result<u64, StoreError> {
        Ok(self.journal.load(run, u64::MAX).await?.map_or(0, |stored| stored.head.length))
    }

    /// Unverified, like the length. `None` for a run that is missing or damaged.
    pub async fn status(&self, run: &RunId) -> Result<Option<Status>, StoreError> {
        match self.journal.load(run, u64::MAX).await {
            Err(StoreError::Damaged { .. }) => Ok(None),
            stored => Ok(stored?.map(|stored| stored.head.status)),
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
        let mut filter = RunFilter { subset, before, limit, ..RunFilter::default() };
        match owner {
            Owner::Anyone => {}
            Owner::Tenant(tenant) => filter.tenant = TenantFilter::Is(tenant.clone()),
            Owner::NoTenant => filter.tenant = TenantFilter::None,
            Owner::User(tenant, user) => filter.owners = self.tags(tenant, user),
        }
        self.journal.list(filter).await
    }

    /// The runs of a caller's own conversation that come before a position, with theirs. Newest first.
    pub async fn conversation(
        &self,
        caller: &Caller,
        id: &ConversationId,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(u64, RunId)>, StoreError> {
        let tags = self.keys.all().map(|key| key.index(&layout::conversation(caller, id))).collect();
        self.journal.conversation(tags, before, limit).await
    }

    /// This holds also after the user's id has been erased.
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

    /// The runs that have something to do, and nobody to do it. Oldest first.
    pub async fn abandoned(&self) -> Result<Vec<RunId>, StoreError> {
        let due = self.list(Owner::Anyone, Subset::DueBy(self.now().as_millisecond()), None, MAX_DUE).await?;
        let mut abandoned = Vec::new();
        for run in due.into_iter().rev().filter(|run| !self.driving.has(run)) {
            let driver = match self.journal.load(&run, u64::MAX).await {
                // One damaged run must not hold up the others. Loading it reports the damage.
                Err(StoreError::Damaged { .. }) => None,
                stored => stored?.and_then(|stored| stored.head.driver),
            };
            if !self.is_at_work(driver, &run).await? {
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
        let (mut audit, mut before) = (Audit::default(), None);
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

/// Of processes that open a new journal together with different keys, one gets in.
async fn enroll(journal: &dyn Journal, keys: &Keyring) -> Result<(), StoreError> {
    for _ in 0..MAX_RIVALS {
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
