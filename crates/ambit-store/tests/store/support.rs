use std::{path::Path, sync::Arc};

use ambit_core::{
    Digest, Identity, Issuer, RequestId, RunId,
    run::{CallId, CallKind, EventKind, RunKind},
};
use ambit_store::{Keyring, Ledger, RunWriter, SqliteJournal, StoreError};

pub(crate) const OLD_KEY: &str = "an-old-key-0123456789-0123456789-0123456789";
pub(crate) const KEY: &str = "a-new-key-0123456789-0123456789-0123456789";
pub(crate) const USER: &str = "private-user";
pub(crate) const ARGUMENT: &str = "private-argument";

pub(crate) async fn ledger(file: &Path, keys: &str) -> Result<Ledger, StoreError> {
    Ledger::open(Arc::new(SqliteJournal::open(file)?), Keyring::parse(&keys.into()).unwrap()).await
}

/// A run whose call has been allowed, and which is not committed yet.
pub(crate) fn started(ledger: &Ledger, number: u128) -> RunWriter {
    let caller = Issuer::Local.issue(Identity::new(USER.parse().unwrap()).with_tenant("acme".parse().ok()));
    let call = CallId(0);
    let mut run = ledger
        .begin(
            RunId::from_uuid(number),
            RunKind::Direct,
            &caller,
            RequestId::from_uuid(number),
            Digest::of(&[]),
            None,
        )
        .unwrap();
    let request = run.keep(&ARGUMENT).unwrap();
    run.record(EventKind::ToolCallRequested { call, tool: None, kind: CallKind::Write, request, undo: None })
        .unwrap();
    run.record(EventKind::ToolCallAllowed {
        plan: None,
        reads: ambit_core::Seen::default(),
        call,
        rules: Vec::new(),
        audience: None,
        registration: None,
        receipt: None,
    })
    .unwrap();
    run
}

/// A whole run, in two segments.
pub(crate) async fn record(ledger: &Ledger, number: u128) -> RunId {
    let mut run = started(ledger, number);
    run.commit().await.unwrap();
    let result = run.keep(&number.to_string()).unwrap();
    run.record(EventKind::ToolCallCompleted { call: CallId(0), result, undo: None }).unwrap();
    run.record(EventKind::RunCompleted).unwrap();
    run.commit().await.unwrap();
    run.id.clone()
}
