//! Erasing payloads. The events stay, so chains and evidence still verify.

use std::time::Duration;

use ambit_core::{Error, RunId, TenantId, UserId, run::EventKind};
use ambit_store::{Owner, Run, StoreError, Subset};
use futures_util::future::join_all;
use jiff::Timestamp;
use serde::Serialize;

use super::{History, NOT_ENDED, Right, RunView, Viewer};
use crate::ids::first_run_id_at;

/// They are erased together, and so share a commit.
const BATCH: usize = 64;
const MAX_LISTED: usize = 100;

#[derive(Debug, Default, Serialize)]
pub struct Erasure {
    pub erased: u64,
    /// The first hundred runs that keep their payloads, because they have not ended or are damaged.
    pub left: Vec<RunId>,
}

impl History {
    /// Erasing twice changes nothing more.
    pub async fn erase(&self, viewer: Viewer<'_>, id: &RunId) -> Result<RunView, Error> {
        let run = self.open(viewer, id, Right::Operate).await?;
        if !run.state.status().has_ended() {
            return Err(Error::new(
                NOT_ENDED,
                "This run has not ended, and needs its payloads. Cancel it first.",
            ));
        }
        self.erase_ended(run).await?;
        self.get(viewer, id).await
    }

    pub async fn erase_user(&self, tenant: Option<&TenantId>, user: &UserId) -> Result<Erasure, Error> {
        self.erase_all(Owner::User(tenant, user), None).await
    }

    /// Runs that ended longer ago than `age`.
    pub async fn erase_older_than(&self, age: Duration) -> Result<Erasure, Error> {
        let cutoff = self.ledger.now().checked_sub(age).unwrap_or(Timestamp::UNIX_EPOCH);
        self.erase_all(Owner::Anyone, Some(cutoff)).await
    }

    async fn erase_all(&self, owner: Owner<'_>, cutoff: Option<Timestamp>) -> Result<Erasure, Error> {
        let (mut erasure, mut before) = (Erasure::default(), cutoff.map(first_run_id_at));
        loop {
            let ids = self.ledger.list(owner, Subset::Unerased, before, BATCH).await?;
            for (id, outcome) in
                ids.iter().zip(join_all(ids.iter().map(|id| self.erase_if_due(id, cutoff))).await)
            {
                match outcome {
                    Ok(true) => erasure.erased += 1,
                    Ok(false) if cutoff.is_some() => {}
                    Ok(false) | Err(StoreError::Damaged { .. }) => {
                        erasure.left.extend((erasure.left.len() < MAX_LISTED).then(|| id.clone()));
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            before = ids.last().cloned();
            if before.is_none() {
                return Ok(erasure);
            }
        }
    }

    async fn erase_if_due(&self, id: &RunId, cutoff: Option<Timestamp>) -> Result<bool, StoreError> {
        let is_due =
            |run: &Run| run.state.ended_at().is_some_and(|end| cutoff.is_none_or(|cutoff| end < cutoff));
        let Some(run) = self.ledger.load(id).await?.filter(is_due) else { return Ok(false) };
        self.erase_ended(run).await.map(|()| true)
    }

    async fn erase_ended(&self, mut ended: Run) -> Result<(), StoreError> {
        // Each conflict is another erasure, or an undo that has started.
        while !ended.state.is_erased() {
            let mut run = self.ledger.edit(ended);
            run.record(EventKind::PayloadsErased)?;
            ended = match run.commit().await {
                Err(StoreError::Conflict) => self.ledger.load(&run.id).await?.ok_or(StoreError::Conflict)?,
                outcome => return outcome,
            };
        }
        Ok(())
    }
}
