//! A write's transaction on PostgreSQL. Its id is in the journal before it commits, so the server can be asked.

use std::{sync::Arc, time::Duration};

use ambit_core::{Error, Reason, TenantId};
use ambit_engine::{Output, Prepared, Proof};
use tokio::time::sleep;
use tokio_postgres::Client;

use super::{
    pool::Lease,
    proof,
    session::{COUNTED_WRITE, FIRST_LOCK_PAUSE, PREVIEW, Session, WRITE, wait_for_lock},
    wire,
};
use crate::{
    DatabaseError,
    plan::Change,
    quota::Ceiling,
    transport::{Attempt, Foreseen, Until},
    value::{Cell, canonical_uuid},
    write::{Fault, Result, Work, Writing},
};

/// Together they allow for a few seconds without a server.
const PAUSES_MS: [u64; 7] = [0, 10, 50, 200, 500, 1000, 3000];

/// After this, only the connection can make the commit fail.
pub(super) const CHECK_DEFERRED: &str = "SET CONSTRAINTS ALL IMMEDIATE";

impl Session {
    /// Tries again after a fault that has left nothing behind.
    pub(super) async fn persisting<T, F: Future<Output = Result<T>>>(
        &self,
        until: &Until,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let (mut pauses, mut lock_pause) = (PAUSES_MS.into_iter(), FIRST_LOCK_PAUSE);
        loop {
            let outcome = attempt().await;
            match outcome {
                Err(Fault::Database(DatabaseError::Locked)) => {
                    wait_for_lock(&mut lock_pause, until).await?;
                    continue;
                }
                Err(Fault::Database(DatabaseError::Contended)) => {}
                Err(Fault::Database(DatabaseError::Unreachable(_))) => self.server.pool.forget_idle(),
                _ => return outcome,
            }
            let Some(pause) = pauses.next() else { return outcome };
            until.guard(sleep(Duration::from_millis(pause))).await;
        }
    }

    pub(super) async fn open(&self, begin: &str, until: &Until) -> Result<Lease> {
        let lease = self.server.pool.lease(self.lane(), until).await?;
        lease.run(until, self.begin(lease.client(), begin, until)?).await?;
        Ok(lease)
    }

    pub(super) async fn preview(&self, change: &Arc<Change>, until: &Until) -> Result<Foreseen> {
        let (lease, foreseen) =
            self.work(self.open(PREVIEW, until).await?, change, until, |work| work.foresee()).await?;
        lease.run(until, async { Ok(lease.client().batch_execute("COMMIT").await?) }).await?;
        lease.give_back();
        Ok(foreseen)
    }

    pub(super) async fn write_and_roll_back(&self, changes: &[Arc<Change>], until: &Until) -> Result<()> {
        let mut lease = self.open(WRITE, until).await?;
        for change in changes {
            (lease, _) =
                self.work(lease, change, until, |work| work.write(None)).await.map_err(
                    |fault| match fault {
                        Fault::Violated(_) => fault.explain(&Writing::Row(change.clone())).into(),
                        other => other,
                    },
                )?;
        }
        lease.run(until, async { Ok(lease.client().batch_execute("ROLLBACK").await?) }).await?;
        lease.give_back();
        Ok(())
    }

    /// A tenant's writes count in turn, each holding the lock until it has committed.
    async fn check_ceilings(&self, client: &Client, ceilings: &[Ceiling]) -> Result<()> {
        let tenant = self.tenant().map_or("", TenantId::as_str);
        let lock = format!("ambit limits of {}", canonical_uuid(tenant).as_deref().unwrap_or(tenant));
        for ceiling in ceilings {
            let take = "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))::text";
            wire::query(client, take, &[Cell::Text(lock.clone()).into()]).await?;
            ceiling.judge(&wire::fetch(client, &self.sql(&ceiling.count)?, 1).await?, 0)?;
        }
        Ok(())
    }

    pub(super) async fn write(&self, writing: &Writing, attempt: &Attempt, until: &Until) -> Result<Output> {
        let begin = if attempt.ceilings.is_empty() { WRITE } else { COUNTED_WRITE };
        let (lease, effect) = (self.open(begin, until).await?, attempt.effect.clone());
        let (lease, output) = match writing {
            Writing::Row(change) => {
                let write = move |work: Work<'_>| work.write(effect.previewed.as_ref());
                self.work(lease, change, until, write).await?
            }
            Writing::Routine(invocation) => {
                let result =
                    lease.run(until, Box::pin(self.write_routine(lease.client(), invocation))).await?;
                (lease, result.into())
            }
        };
        lease.run(until, Box::pin(self.check_ceilings(lease.client(), &attempt.ceilings))).await?;
        let token = lease.run(until, proof::prepare(lease.client(), attempt)).await?;
        let prepared = Prepared { token, output };
        attempt.effect.prepare(prepared.clone()).await?;

        let cause = match lease.client().batch_execute("COMMIT").await.map_err(Fault::from) {
            Ok(()) => {
                if attempt.leaves_receipt {
                    // The next write tries again.
                    let _ = lease
                        .run(until, proof::remove_old_receipts(lease.client()))
                        .await
                        .map(|()| lease.give_back());
                } else {
                    lease.give_back();
                }
                return Ok(prepared.output);
            }
            Err(fault @ (Fault::Violated(_) | Fault::Database(DatabaseError::Contended))) => {
                return Err(fault);
            }
            Err(cause) => cause,
        };
        drop(lease);
        match self.proof(attempt, Some(&prepared), until).await {
            Ok(Proof::Happened(output)) => Ok(output),
            Ok(Proof::DidNotHappen) => Err(cause),
            _ => Err(Error::new(Reason::OUTCOME_UNKNOWN, "The connection was lost during the commit.")
                .with_cause(super::of_the_host(cause))
                .into()),
        }
    }
}
