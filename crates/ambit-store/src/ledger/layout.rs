//! The exact bytes that are hashed, authenticated and sealed. They are part of the stored format.

use ambit_core::{
    Caller, ConversationId, Digest, IdempotencyKey, RunId, TenantId, UserId, run::PayloadDigest,
};
use serde_json::Value;

use crate::journal::RunHeader;

/// A payload is one line: this many hex digits of salt, then its JSON.
pub(super) const SALT_DIGITS: usize = 32;

// Labels for `kv_key`. Stored hashes depend on these bytes.
pub(super) const KV_ENTRY: &str = "slip";
pub(super) const QUEUED_MESSAGE: &str = "letter";
pub(super) const PARTITION: &str = "lane";

pub(super) fn payload_digest(line: &str) -> PayloadDigest {
    PayloadDigest(Digest::of(&[line.as_bytes()]))
}

/// The digest by which events and evidence name this content. A salt of another length could hide a part of it.
pub fn salted_digest(salt: &str, content: &Value) -> Option<PayloadDigest> {
    (salt.len() == SALT_DIGITS).then(|| payload_digest(&format!("{salt}{content}")))
}

/// Binds sealed payloads to their segment, so that they cannot be moved to another.
pub(super) fn associated_data(run: &RunId, first: u64) -> Vec<u8> {
    joined(&[run.as_str().as_bytes(), &first.to_be_bytes()])
}

pub(super) fn owner(tenant: Option<&TenantId>, user: &UserId) -> Vec<u8> {
    joined(&[tenant_bytes(tenant), user.as_str().as_bytes()])
}

pub(super) fn request_key(
    caller: &Caller,
    route: &str,
    key: &IdempotencyKey,
    after: Option<&RunId>,
) -> Vec<u8> {
    let owner = owner(caller.tenant(), caller.user());
    let after = after.map_or("", RunId::as_str);
    joined(&[&owner, route.as_bytes(), key.as_str().as_bytes(), after.as_bytes()])
}

pub(super) fn conversation(caller: &Caller, id: &ConversationId) -> Vec<u8> {
    joined(&[b"conversation", &owner(caller.tenant(), caller.user()), id.as_str().as_bytes()])
}

pub(super) fn kv_key(kind: &str, name: &str) -> Vec<u8> {
    joined(&[b"shelf", kind.as_bytes(), name.as_bytes()])
}

pub(super) fn client_state(state: Digest) -> Vec<u8> {
    joined(&[state.as_bytes()])
}

pub(super) fn header(header: &RunHeader) -> Vec<u8> {
    joined(&[
        header.run.as_str().as_bytes(),
        tenant_bytes(header.tenant.as_ref()),
        &header.owner,
        header.status.to_string().as_bytes(),
        &header.length.to_be_bytes(),
        header.chain.as_bytes(),
        header.driver.as_ref().map_or(&[], |driver| &driver.0),
        header.due_ms.map(i64::to_be_bytes).as_ref().map_or(&[], |due| due),
    ])
}

/// The empty string stands for no tenant, because it is not a valid tenant id.
fn tenant_bytes(tenant: Option<&TenantId>) -> &[u8] {
    tenant.map_or("", TenantId::as_str).as_bytes()
}

/// Prefixes each part with its length, so that no two lists give the same bytes.
fn joined(parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(parts.iter().map(|part| part.len() + size_of::<u64>()).sum());
    for part in parts {
        bytes.extend((part.len() as u64).to_be_bytes());
        bytes.extend_from_slice(part);
    }
    bytes
}
