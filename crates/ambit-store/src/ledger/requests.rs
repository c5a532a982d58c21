//! Idempotency keys. Neither a key nor its request is stored, only keyed hashes of them.

use ambit_core::{Caller, Digest, IdempotencyKey, RunId};

use super::{Ledger, layout};
use crate::{error::StoreError, journal::RequestKey, keys::Tag};

/// One idempotency key, hashed under each host key. Two processes that share any host key then conflict on it.
#[derive(Debug)]
pub struct RequestKeys(pub(super) Vec<RequestKey>);

#[derive(Debug)]
pub enum Claim {
    /// The key is unused. Bind it to a writer, whose commit then takes it.
    Free(RequestKeys),
    /// The same request has already started or changed this run.
    Seen(RunId),
    /// Another request has used it.
    Mismatch,
}

impl Ledger {
    /// Looks up an idempotency key. `after` names an earlier run under the same key that a new one is to replace.
    pub async fn claim(
        &self,
        caller: &Caller,
        route: &str,
        key: &IdempotencyKey,
        request: Digest,
        after: Option<&RunId>,
    ) -> Result<Claim, StoreError> {
        let scoped = layout::request_key(caller, route, key, after);
        let hashed = |host: &crate::keys::HostKey| RequestKey {
            key: host.index(&scoped),
            fingerprint: host.index(&[&scoped[..], request.as_bytes()].concat()),
        };
        let keys = Vec::from_iter(self.keys.all().map(hashed));
        for &RequestKey { key, fingerprint } in &keys {
            if let Some((run, stored)) = self.journal.find_request(key).await? {
                return Ok(if stored == fingerprint { Claim::Seen(run) } else { Claim::Mismatch });
            }
        }
        self.check_has_newest_key().await?;
        Ok(Claim::Free(RequestKeys(keys)))
    }

    /// An HMAC of state that a client holds, so that the client cannot forge or change it.
    pub fn authenticate(&self, state: Digest) -> Tag {
        self.keys.current().index(&layout::client_state(state))
    }
}
