//! Receipts, which commit together with their write. The server cannot be asked about a past transaction, so they are
//! the only proof.

use ambit_engine::{Effect, Prepared, Proof};
use jiff::Timestamp;

use super::session::{PooledConnection, Server, Session};
use crate::{
    error::DatabaseError,
    execute::{
        Deadline, Failure, RECEIPTS, RECEIPTS_KEPT_MS, Result, WriteAttempt, proof_without_receipt,
        retry_while_undecided,
    },
    schema::TableName,
    sql::{Fragment, parameter, sql},
    value::Cell,
};

/// All tenants' receipts are in the database that the URL names.
fn table(server: &Server) -> TableName {
    TableName::new(Some(&server.database), RECEIPTS)
}

fn creation(table: &TableName) -> Fragment {
    sql!(
        "CREATE TABLE IF NOT EXISTS {table} \
         (effect varbinary(255) PRIMARY KEY, written_ms bigint NOT NULL, INDEX (written_ms)) ENGINE = InnoDB",
        table
    )
}

impl PooledConnection {
    /// This must come before the write's transaction, which creating a table would commit.
    pub(super) async fn create_receipts(&mut self) -> Result<()> {
        let table = table(&self.server);
        match self.query(&sql!("SELECT 1 FROM {table} LIMIT 0", table)).await {
            Err(Failure::Database(DatabaseError::Changed(_))) => {
                self.query(&creation(&table)).await.map(drop)
            }
            found => found.map(drop),
        }
    }

    pub(super) async fn leave_receipt(&mut self, effect: &Effect) -> Result<()> {
        let insert = sql!(
            "INSERT INTO {table} VALUES ({effect}, {now})",
            table = table(&self.server),
            effect = parameter(effect.key.as_str()),
            now = parameter(Timestamp::now().as_millisecond()),
        );
        self.query(&insert).await.map(drop)
    }

    /// This runs outside the write's transaction. It looks first, because a delete that finds nothing would still wait
    /// for the receipt of another write.
    pub(super) async fn remove_old_receipts(&mut self) -> Result<()> {
        let oldest = parameter(Timestamp::now().as_millisecond() - RECEIPTS_KEPT_MS);
        let old = sql!("FROM {table} WHERE written_ms < {oldest}", table = table(&self.server), oldest);
        if !self.query(&sql!("SELECT 1 {old} LIMIT 1", old)).await?.0.is_empty() {
            self.query(&sql!("DELETE {old}", old)).await?;
        }
        Ok(())
    }
}

impl Session {
    /// Preparing a statement is enough for the server to check its grants.
    pub(super) async fn may_leave_receipts(&self) -> Result<bool> {
        let table = table(&self.server);
        let deadline = Deadline::for_internal_query();
        let mut tried = self.describe(&sql!("INSERT INTO {table} VALUES ('', 0)", table), &deadline).await;
        if let Err(Failure::Database(DatabaseError::Changed(_))) = tried {
            tried = self.describe(&creation(&table), &deadline).await;
        }
        match tried {
            Err(Failure::Database(DatabaseError::Privilege(_))) => Ok(false),
            tried => tried.map(|_| true),
        }
    }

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
        let table = table(&self.server);
        let receipt = sql!(
            "SELECT 1 FROM {table} WHERE effect = {effect} LOCK IN SHARE MODE",
            table,
            effect = parameter(effect.key.as_str())
        );
        if !self.read(&receipt, 1, self.settings(), deadline).await?.rows.is_empty() {
            return Ok(Proof::Happened(prepared.output.clone()));
        }
        let others = sql!("SELECT @@read_only + 0, max(written_ms) FROM {table}", table);
        match self.read(&others, 1, self.settings(), deadline).await?.rows.concat()[..] {
            [Cell::Integer(0), Cell::Integer(newest)] => Ok(proof_without_receipt(effect, Some(newest))),
            [Cell::Integer(0), _] => Ok(proof_without_receipt(effect, None)),
            // A replica may not have the receipt yet.
            _ => Err(DatabaseError::Locked.into()),
        }
    }
}
