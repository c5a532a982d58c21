//! Sends the notices about approvals to `[server.webhook]`.

use ambit_core::run::ApprovalId;
use ambit_engine::{BoxError, Notifier};
use async_trait::async_trait;
use axum::http::HeaderMap;

use super::{state::AppState, webhook::Webhook};

pub(super) struct ApprovalWebhook<'a> {
    pub(super) webhook: &'a Webhook,
    pub(super) state: &'a AppState,
}

#[async_trait]
impl Notifier for ApprovalWebhook<'_> {
    fn link(&self, approval: &ApprovalId) -> String {
        self.state.approval_url(&HeaderMap::new(), approval)
    }

    async fn send(&self, id: &str, body: &str) -> Result<(), BoxError> {
        let status = self.webhook.post(id, body).await?.status();
        if status.is_success() { Ok(()) } else { Err(format!("it answered {status}").into()) }
    }
}
