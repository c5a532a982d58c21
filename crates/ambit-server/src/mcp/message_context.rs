//! What a transport knows about one MCP message.

use std::sync::{Arc, OnceLock};

use ambit_core::{Caller, RequestId, run::ApprovalId};
use ambit_engine::{Refusal, new_request_id};
use tracing::Span;

/// Gives the URL at which a person decides an approval.
pub(crate) type ApprovalLink = Arc<dyn Fn(&ApprovalId) -> String + Send + Sync>;

#[derive(Clone)]
pub(crate) struct MessageContext {
    pub(crate) caller: Caller,
    pub(crate) request_id: RequestId,
    pub(crate) span: Span,
    /// The handler sets this to tell the transport that the call was refused.
    pub(crate) refusal: Arc<OnceLock<Refusal>>,
    /// `None` if this process serves no console.
    pub(crate) approval_link: Option<ApprovalLink>,
    /// Over HTTP, the call can be cancelled by its id until this is dropped.
    pub(crate) _registration: Option<Arc<dyn Send + Sync>>,
}

impl MessageContext {
    pub(super) fn local(caller: Caller) -> Self {
        Self {
            caller,
            request_id: new_request_id(),
            span: Span::none(),
            refusal: Arc::default(),
            approval_link: None,
            _registration: None,
        }
    }
}
