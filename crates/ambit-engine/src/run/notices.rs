//! Tells the application about approvals, through a transactional outbox.
//!
//! A notice is stored by the commit that causes it, and is kept until it has been delivered. So it arrives at least once.

use std::time::Duration;

use ambit_core::run::ApprovalStatus;
use ambit_store::{Ledger, Notice, StoreError};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::tasks::Notifier;
use crate::{definitions::capability::BoxError, records::approval_view::ApprovalView};

const SEND_TIME: Duration = Duration::from_secs(10);
const LEASE_MS: i64 = 15_000;
const BATCH: usize = 16;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// With pauses that double from a second up to an hour, this is about a day.
const MAX_ATTEMPTS: u32 = 36;
const MAX_PAUSE_MS: i64 = 60 * 60 * 1000;

pub(super) async fn poll_notices(ledger: &Ledger, notifier: &dyn Notifier) {
    loop {
        // If the journal is down, `/ready` reports that.
        if !send_due_notices(ledger, notifier, BATCH).await.unwrap_or(false) {
            sleep(POLL_INTERVAL).await;
        }
    }
}

/// Returns whether any was due.
pub(super) async fn send_due_notices(
    ledger: &Ledger,
    notifier: &dyn Notifier,
    limit: usize,
) -> Result<bool, StoreError> {
    let now = ledger.now().as_millisecond();
    let due = ledger.journal().lease_notices(now, now + LEASE_MS, limit).await?;
    // If a delivery cannot be recorded, the notice is due again when its lease ends.
    let sent =
        join_all(due.into_iter().map(|(notice, attempts)| deliver(ledger, notifier, notice, attempts))).await;
    Ok(!sent.is_empty())
}

async fn deliver(
    ledger: &Ledger,
    notifier: &dyn Notifier,
    notice: Notice,
    attempts: u32,
) -> Result<(), StoreError> {
    let sent =
        timeout(SEND_TIME, send(ledger, notifier, &notice)).await.unwrap_or_else(|late| Err(late.into()));
    let retry_at = sent.err().and_then(|cause| {
        let approval = notice.approval.to_string();
        if attempts + 1 >= MAX_ATTEMPTS {
            tracing::error!(approval, %cause, "the webhook was given up");
            return None;
        }
        tracing::warn!(approval, %cause, attempts = attempts + 1, "the webhook failed");
        Some(ledger.now().as_millisecond() + MAX_PAUSE_MS.min(1000 << attempts))
    });
    ledger.journal().reschedule_notice(notice, retry_at).await
}

/// The body holds no preview and no user. The application can fetch those as a caller who may see them.
async fn send(ledger: &Ledger, notifier: &dyn Notifier, notice: &Notice) -> Result<(), BoxError> {
    let run = ledger.load(&notice.approval.run).await?.ok_or("its run is gone")?;
    let view = ApprovalView::of(&run, notice.approval.call).ok_or("its run has no such approval")?;
    let (kind, status) =
        if notice.has_closed { ("closed", view.status) } else { ("requested", ApprovalStatus::Pending) };
    let ApprovalView { id, run_id, tenant, tool, approvers, expires_at, .. } = view.undecided();
    let data = json!({
        "id": id, "runId": run_id, "tenant": tenant, "tool": tool, "status": status, "approvers": approvers, "expiresAt": expires_at,
    });
    let body = json!({ "type": format!("approval.{kind}"), "data": data });
    notifier.send(&format!("{id}_{kind}"), &body.to_string()).await
}
