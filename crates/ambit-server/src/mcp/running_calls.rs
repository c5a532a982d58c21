//! The MCP calls that this replica is running over HTTP, so that a later request can cancel one.

use std::{collections::HashMap, sync::Arc};

use ambit_core::{Caller, TenantId, UserId};
use parking_lot::Mutex;
use rmcp::model::RequestId;
use tokio_util::sync::CancellationToken;

use super::message_context::MessageContext;

/// The caller and the JSON-RPC id. Replicas send this to each other.
pub(super) type CallKey = (Option<TenantId>, UserId, RequestId);

pub(super) fn call_key(caller: &Caller, id: RequestId) -> CallKey {
    (caller.tenant().cloned(), caller.user().clone(), id)
}

#[derive(Clone, Default)]
pub(super) struct RunningCalls(Arc<Mutex<HashMap<CallKey, Vec<CancellationToken>>>>);

/// Removes its call from the running ones when it is dropped.
struct Registration {
    calls: RunningCalls,
    key: CallKey,
    cancel: CancellationToken,
}

impl RunningCalls {
    /// The call stays registered until the returned context is dropped.
    pub(super) fn register(
        &self,
        context: MessageContext,
        id: &RequestId,
        cancel: &CancellationToken,
    ) -> MessageContext {
        let key = call_key(&context.caller, id.clone());
        self.0.lock().entry(key.clone()).or_default().push(cancel.clone());
        let registration = Registration { calls: self.clone(), key, cancel: cancel.clone() };
        MessageContext { _registration: Some(Arc::new(registration)), ..context }
    }

    /// Returns whether any call has this key. If two clients of one user have the same id, neither call is cancelled.
    pub(super) fn cancel(&self, key: &CallKey) -> bool {
        let running = self.0.lock();
        if let Some([only]) = running.get(key).map(Vec::as_slice) {
            only.cancel();
        }
        running.contains_key(key)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut running = self.calls.0.lock();
        let Some(tokens) = running.get_mut(&self.key) else { return };
        tokens.retain(|other| *other != self.cancel);
        if tokens.is_empty() {
            running.remove(&self.key);
        }
    }
}
