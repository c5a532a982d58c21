//! Receipts, which commit together with their write and so prove it.
//!
//! A receipt holds the write's result, encrypted with the run's own secret. So the table shows no row's data, and
//! erasing the run makes the receipt unreadable.

use ambit_core::Error;
use ambit_engine::{Effect, Output, Proof};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305, aead::Aead};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use crate::execute::{RECEIPTS, RECEIPTS_KEPT_MS, Result, proof_without_receipt};

pub(super) fn leave(transaction: &Connection, effect: &Effect, output: &Output) -> Result<()> {
    let nonce = rand::random::<[u8; 24]>();
    let now = Timestamp::now().as_millisecond();
    let plain = serde_json::to_vec(output).map_err(Error::internal)?;
    let sealed = cipher(effect).encrypt(&nonce.into(), &*plain).map_err(Error::internal)?;
    transaction.execute_batch(
"CREATE TABLE IF NOT EXISTS ambit_receipts (
             effect TEXT NOT NULL PRIMARY KEY, written_ms INTEGER NOT NULL, nonce BLOB NOT NULL, outcome BLOB NOT NULL
         );
         CREATE INDEX IF NOT EXISTS ambit_receipts_by_age ON ambit_receipts (written_ms)",
)?;
    transaction.execute("DELETE FROM ambit_receipts WHERE written_ms < ?", [now - RECEIPTS_KEPT_MS])?;
    transaction
        .execute("INSERT INTO ambit_receipts VALUES (?, ?, ?, ?)", params![effect.key, now, nonce, sealed])?;
    Ok(())
}

pub(super) fn find(transaction: &Connection, effect: &Effect) -> rusqlite::Result<Option<Output>> {
    if !transaction.table_exists(Some("main"), RECEIPTS)? {
        return Ok(None);
    }
    let open = |row: &rusqlite::Row<'_>| {
        let plain = cipher(effect).decrypt(&row.get::<_, [u8; 24]>(0)?.into(), row.get_ref(1)?.as_blob()?);
        let output = plain.ok().and_then(|plain| serde_json::from_slice(&plain).ok());
        output.ok_or_else(|| rusqlite::types::FromSqlError::Other("a receipt has been altered".into()).into())
    };
    transaction
        .query_row("SELECT nonce, outcome FROM ambit_receipts WHERE effect = ?", [&effect.key], open)
        .optional()
}

/// This takes the write lock, so it waits for an attempt that is still under way.
pub(super) fn prove(connection: &mut Connection, effect: &Effect) -> rusqlite::Result<Proof> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if let Some(output) = find(&transaction, effect)? {
        return Ok(Proof::Happened(output));
    }
    let newest: Option<i64> = match transaction.table_exists(Some("main"), RECEIPTS)? {
        true => transaction.query_row("SELECT max(written_ms) FROM ambit_receipts", [], |row| row.get(0))?,
        false => None,
    };
    Ok(proof_without_receipt(effect, newest))
}

fn cipher(effect: &Effect) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new(effect.secret.as_bytes().into())
}
