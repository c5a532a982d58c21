//! Ids are UUIDv7, so they sort by time.

use ambit_core::{RequestId, RunId};
use jiff::Timestamp;
use uuid::Uuid;

pub(crate) fn new_run_id() -> RunId {
    RunId::from_uuid(Uuid::now_v7().as_u128())
}

/// Every earlier run has a smaller id, because the first 48 of its 128 bits are its time.
pub(crate) fn first_run_id_at(time: Timestamp) -> RunId {
    RunId::from_uuid(u128::try_from(time.as_millisecond()).unwrap_or(0) << 80)
}

pub fn new_request_id() -> RequestId {
    RequestId::from_uuid(Uuid::now_v7().as_u128())
}
