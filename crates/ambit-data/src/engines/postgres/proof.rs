//! Finds out whether a transaction committed: by its id if the server has not restarted since, and else by its receipt.

use ambit_engine::{Prepared, Proof};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_postgres::error::SqlState;

use super::{
    session::Session,
    wire::{self, Client},
};
use crate::{
    error::DatabaseError,
    execute::{
        Deadline, RECEIPTS_KEPT_MS, Result, WriteAttempt, proof_without_receipt, retry_while_undecided,
    },
    sql::{parameter, sql},
    value::Cell,
};

/// An expression that identifies one run of the server. After a crash or a failover, the server may reuse a
/// transaction id. Its start time shows a restart, and the reset of its statistics shows a crash without one.
const SERVER_RUN: &str = "concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), \
    extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()))";

/// Returns to the connecting role and its schema, where the receipts are, and makes sure that a commit is durable once it
/// is reported.
const BEFORE_COMMIT: &str = "SET LOCAL ROLE NONE; SET LOCAL search_path TO DEFAULT;
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";

const CREATE_RECEIPTS: &str =
    "CREATE TABLE ambit_receipts (effect text PRIMARY KEY, written_ms bigint NOT NULL);
    CREATE INDEX ON ambit_receipts (written_ms)";

/// Writes the receipt, and returns the token by which the transaction can be looked up. Journals store the token.
pub(super) async fn prepare_commit(client: &Client, attempt: &WriteAttempt) -> Result<Value> {
    client.batch_execute(BEFORE_COMMIT).await?;
    if attempt.leaves_receipt {
        write_receipt(client, &attempt.effect.key).await?;
    }
    let token = wire::query(client, &sql!("SELECT pg_current_xact_id()::text, {SERVER_RUN}", SERVER_RUN))
        .await?
        .concat();
    let [Cell::Text(id), Cell::Text(run)] = &token[..] else {
        return Err(DatabaseError::Other("a transaction has no id".into()).into());
    };
    Ok(json!({ "transaction": id, "life": run }))
}

async fn write_receipt(client: &Client, effect: &str) -> Result<()> {
    if wire::query_text(client, &sql!("SELECT to_regclass('ambit_receipts')::text")).await?.is_none() {
        client.batch_execute(CREATE_RECEIPTS).await.map_err(|error| match error.code() {
            // Another write is creating the table at the same time.
            Some(&SqlState::UNIQUE_VIOLATION | &SqlState::DUPLICATE_TABLE | &SqlState::DUPLICATE_OBJECT) => {
                DatabaseError::Contended
            }
            _ => error.into(),
        })?;
    }
    let now = parameter(Timestamp::now().as_millisecond());
    let insert = sql!("INSERT INTO ambit_receipts VALUES ({effect}, {now})", effect = parameter(effect), now);
    wire::execute(client, &insert).await.map(drop)
}

/// This runs outside the write's transaction, so that two writes never conflict over an old receipt.
pub(super) async fn remove_old_receipts(client: &Client) -> Result<()> {
    let oldest = parameter(Timestamp::now().as_millisecond() - RECEIPTS_KEPT_MS);
    wire::execute(client, &sql!("DELETE FROM ambit_receipts WHERE written_ms < {oldest}", oldest))
        .await
        .map(drop)
}

impl Session {
    /// It waits while the transaction is still open, or the server is down, up to the deadline.
    pub(super) async fn proof(
        &self,
        attempt: &WriteAttempt,
        prepared: Option<&Prepared>,
        deadline: &Deadline,
    ) -> Result<Proof> {
        // No commit is sent before the journal has its token.
        let Some(prepared) = prepared else { return Ok(Proof::DidNotHappen) };
        let mut session = self.without_caller();
        session.location.schema = None;
        retry_while_undecided(deadline, || Box::pin(session.look_up_outcome(attempt, prepared, deadline)))
            .await
    }

    /// It fails as locked while the transaction is still open.
    async fn look_up_outcome(
        &self,
        attempt: &WriteAttempt,
        Prepared { token, output }: &Prepared,
        deadline: &Deadline,
    ) -> Result<Proof> {
        // A standby may not have the receipt yet, so it counts as undecided.
        let status = sql!(
            "SELECT CASE WHEN pg_is_in_recovery() THEN 'in progress' \
             WHEN {SERVER_RUN} = {run}::text THEN pg_xact_status({id}::xid8) END, to_regclass('ambit_receipts')::text",
            SERVER_RUN,
            run = parameter(token["life"].as_str().unwrap_or_default()),
            id = parameter(token["transaction"].as_str().unwrap_or_default()),
        );
        match &self.read(deadline, &status, 1).await?.rows.concat()[..] {
            [Cell::Text(status), _] if status == "committed" => return Ok(Proof::Happened(output.clone())),
            [Cell::Text(status), _] if status == "aborted" => return Ok(Proof::DidNotHappen),
            [Cell::Text(_), _] => return Err(DatabaseError::Locked.into()),
            _ if !attempt.leaves_receipt => return Ok(Proof::None),
            [_, Cell::Null] => return Ok(Proof::DidNotHappen),
            _ => {}
        }
        let receipt = sql!(
            "SELECT (SELECT effect FROM ambit_receipts WHERE effect = {effect}), \
             (SELECT max(written_ms) FROM ambit_receipts)",
            effect = parameter(attempt.effect.key.as_str()),
        );
        Ok(match self.read(deadline, &receipt, 1).await?.rows.concat()[..] {
            [Cell::Text(_), _] => Proof::Happened(output.clone()),
            [_, Cell::Integer(newest)] => proof_without_receipt(&attempt.effect, Some(newest)),
            _ => proof_without_receipt(&attempt.effect, None),
        })
    }
}
