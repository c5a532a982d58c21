//! Erases the payloads of runs. Their events stay, so hash chains and evidence still verify.

use std::time::Duration;

use ambit_core::{Error, RunId, run::EventKind};
use ambit_store::{Ledger, Owner, Run, StoreError, Subset};
use futures_util::future::join_all;
use jiff::Timestamp;
use serde::Serialize;

use crate::records::ids::first_run_id_at;

/// Runs that are erased together share a commit.
const BATCH: usize = 64;
const MAX_LISTED: usize = 100;

#[derive(Debug, Default, Serialize)]
pub struct Erasure {
    pub erased: u64,
    /// The first hundred runs that keep their payloads, because they have not ended or are damaged.
    pub left: Vec<RunId>,
}

/// Erases the runs that ended longer ago than `age`.
pub(crate) async fn erase_older_than(ledger: &Ledger, age: Duration) -> Result<Erasure, Error> {
    let cutoff = ledger.now().checked_sub(age).unwrap_or(Timestamp::UNIX_EPOCH);
    erase_all(ledger, Owner::Anyone, Some(cutoff)).await
}

pub(crate) async fn erase_all(
    ledger: &Ledger,
    owner: Owner<'_>,
    cutoff: Option<Timestamp>,
) -> Result<Erasure, Error> {
    let mut erasure = Erasure::default();
    let mut before = cutoff.map(first_run_id_at);
    loop {
        let ids = ledger.list(owner, Subset::Unerased, before, BATCH).await?;
        let outcomes = join_all(ids.iter().map(|id| erase_if_due(ledger, id, cutoff))).await;
        for (id, outcome) in ids.iter().zip(outcomes) {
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

async fn erase_if_due(ledger: &Ledger, id: &RunId, cutoff: Option<Timestamp>) -> Result<bool, StoreError> {
    let is_due = |run: &Run| run.state.ended_at().is_some_and(|end| cutoff.is_none_or(|cutoff| end < cutoff));
    let Some(run) = ledger.load(id).await?.filter(is_due) else { return Ok(false) };
    erase_ended_run(ledger, run).await.map(|()| true)
}

pub(crate) async fn erase_ended_run(ledger: &Ledger, mut ended: Run) -> Result<(), StoreError> {
    // A conflict means that someone else has erased the run, or has started to undo it.
    while !ended.state.is_erased() {
        let mut run = ledger.edit(ended);
        run.record(EventKind::PayloadsErased)?;
        ended = match run.commit().await {
            Err(StoreError::Conflict) => ledger.load(&run.id).await?.ok_or(StoreError::Conflict)?,
            outcome => return outcome,
        };
    }
    Ok(())
}
