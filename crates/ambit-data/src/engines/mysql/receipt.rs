//! Receipts, which commit together with their write. The server cannot be asked about a past transaction, so they are
//! the only proof.

use ambit_engine::{Effect, Prepared, Proof};
use jiff::Timestamp;

use super::session::{PooledConnection, Session};
use crate::{
    error::DatabaseError,
    execute::{
        Deadline, Failure, RECEIPTS_KEPT_MS, Result, WriteAttempt, proof_without_receipt,
        retry_while_undecided,
    },
    sql::{parameter, sql},
    value::Cell,
};

const CREATE: &str = "CREATE TABLE IF NOT EXISTS ambit_receipts \
    (effect varbinary(255) PRIMARY KEY, written_ms bigint NOT NULL, INDEX (written_ms)) ENGINE = InnoDB";

/// This must come before the write's transaction, which creating a table would commit.
pub(super) async fn create_table(connection: &mut PooledConnection) -> Result<()> {
    match connection.control("SELECT 1 FROM ambit_receipts LIMIT 0").await {
        Err(Failure::Database(DatabaseError::Changed(_))) => connection.control(CREATE).await,
        found => found,
    }
}

pub(super) async fn leave(connection: &mut PooledConnection, effect: &Effect) -> Result<()> {
    let now = parameter(Timestamp::now().as_millisecond());
    let insert = sql!(
        "INSERT INTO ambit_receipts VALUES ({effect}, {now})",
        effect = parameter(effect.key.as_str()),
        now
    );
    connection.query(&insert).await.map(drop)
}

/// This runs outside the write's transaction. It looks first, because a delete that finds nothing would still wait for
/// the receipt of another write.
pub(super) async fn remove_old(connection: &mut PooledConnection) -> Result<()> {
    let oldest = parameter(Timestamp::now().as_millisecond() - RECEIPTS_KEPT_MS);
    let (old, _) = connection
        .query(&sql!("SELECT 1 FROM ambit_receipts WHERE written_ms < {oldest} LIMIT 1", oldest))
        .await?;
    if !old.is_empty() {
        connection.query(&sql!("DELETE FROM ambit_receipts WHERE written_ms < {oldest}", oldest)).await?;
    }
    Ok(())
}

impl Session {
    /// It waits while the transaction is still open, or the server is down, up to the deadline.
    pub(super) async fn proof(
        &self,
        attempt: &WriteAttempt,
        prepared: Option<&Prepared>,
        deadline: &Deadline,
    ) -> Result<Proof> {
        match prepared {
            // No commit is sent before the journal knows of it.
            None => Ok(Proof::DidNotHappen),
            Some(_) if !attempt.leaves_receipt => Ok(Proof::None),
            Some(prepared) => {
                retry_while_undecided(deadline, || {
                    Box::pin(self.find_receipt(&attempt.effect, prepared, deadline))
                })
                .await
            }
        }
    }

    /// Its lock waits for a transaction that has written the receipt and not yet ended.
    async fn find_receipt(&self, effect: &Effect, prepared: &Prepared, deadline: &Deadline) -> Result<Proof> {
        let receipt = sql!(
            "SELECT 1 FROM ambit_receipts WHERE effect = {effect} LOCK IN SHARE MODE",
            effect = parameter(effect.key.as_str())
        );
        if !self.read(&receipt, 1, self.settings(), deadline).await?.rows.is_empty() {
            return Ok(Proof::Happened(prepared.output.clone()));
        }
        let others = sql!("SELECT @@read_only + 0, max(written_ms) FROM ambit_receipts");
        match self.read(&others, 1, self.settings(), deadline).await?.rows.concat()[..] {
            [Cell::Integer(0), Cell::Integer(newest)] => Ok(proof_without_receipt(effect, Some(newest))),
            [Cell::Integer(0), _] => Ok(proof_without_receipt(effect, None)),
            // A replica may not have the receipt yet.
            _ => Err(DatabaseError::Locked.into()),
        }
    }
}
