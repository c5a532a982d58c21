//! Telling the application about approvals. A notice is stored with the commit that causes it, and kept until
//! it has been taken, so it arrives at least once.

use std::time::Duration;

use ambit_core::run::ApprovalStatus;
use ambit_store::{Notice, StoreError};
use async_trait::async_trait;
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::ApprovalView;
use crate::{BoxError, Engine};

const SEND_TIME: Duration = Duration::from_secs(10);
const LEASE_MS: i64 = 15_000;
const AT_ONCE: usize = 16;
const IDLE: Duration = Duration::from_millis(250);
/// With pauses that double from a second up to an hour, this is about a day.
const MAX_ATTEMPTS: u32 = 36;
const MAX_PAUSE_MS: i64 = 60 * 60 * 1000;

#[async_trait]
pub trait Notifier: Send + Sync + 'static {
    /// `id` is the same for every attempt at one notice.
    async fn send(&self, id: &str, body: &str) -> Result<(), BoxError>;
}

impl Engine {
    pub(crate) async fn notify(&self, notifier: &dyn Notifier) {
        loop {
            // Readiness reports a journal that is down.
            if !self.send_notices(notifier, AT_ONCE).await.unwrap_or(false) {
                sleep(IDLE).await;
            }
        }
    }

    /// Returns whether any was due.
    pub(crate) async fn send_notices(
        &self,
        notifier: &dyn Notifier,
        limit: usize,
    ) -> Result<bool, StoreError> {
        let now = self.ledger().now().as_millisecond();
        let due = self.ledger().journal().lease_notices(now, now + LEASE_MS, limit).await?;
        // One that cannot be settled is due again when its lease ends.
        let sent =
            join_all(due.into_iter().map(|(notice, attempts)| self.deliver(notifier, notice, attempts)))
                .await;
        Ok(!sent.is_empty())
    }

    async fn deliver(
        &self,
        notifier: &dyn Notifier,
        notice: Notice,
        attempts: u32,
    ) -> Result<(), StoreError> {
        let sent = timeout(SEND_TIME, self.send_notice(notifier, &notice))
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let next = sent.err().and_then(|cause| {
            let (approval, is_last) = (notice.approval.to_string(), attempts + 1 >= MAX_ATTEMPTS);
            if is_last {
                tracing::error!(approval, %cause, "the webhook was given up");
                return None;
            }
            tracing::warn!(approval, %cause, attempts = attempts + 1, "the webhook failed");
            Some(self.ledger().now().as_millisecond() + MAX_PAUSE_MS.min(1000 << attempts))
        });
        self.ledger().journal().reschedule_notice(notice, next).await
    }

    /// It holds no preview and no user, which the application can fetch as someone who may see them.
    async fn send_notice(
        &self,
        notifier: &dyn Notifier,
        Notice { approval, has_closed }: &Notice,
    ) -> Result<(), BoxError> {
        let run = self.ledger().load(&approval.run).await?.ok_or("its run is gone")?;
        let view = ApprovalView::of(&run, approval.call).ok_or("its run has no such approval")?;
        let (kind, status) =
            if *has_closed { ("closed", view.status) } else { ("requested", ApprovalStatus::Pending) };
        let ApprovalView { id, run_id, tenant, tool, approvers, expires_at, .. } = view.undecided();
        let data = json!({
            "id": id, "runId": run_id, "tenant": tenant, "tool": tool, "status": status, "approvers": approvers, "expiresAt": expires_at,
        });
        notifier
            .send(
                &format!("{id}_{kind}"),
                &json!({ "type": format!("approval.{kind}"), "data": data }).to_string(),
            )
            .await
    }
}
