//! Tells the application about approvals, through a transactional outbox.
//!
//! A notice is stored by the commit that causes it, and is kept until it has been delivered. So it arrives at least once.

use std::time::Duration;

use ambit_core::run::{ApprovalStatus, EventKind};
use ambit_store::{Ledger, Notice, NoticeKind, StoreError};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::tasks::Notifier;
use crate::{definitions::capability::BoxError, records::approval_view::ApprovalView};

const SEND_TIME: Duration = Duration::from_secs(10);
/// One notice can be two requests.
const LEASE_MS: i64 = 25_000;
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
    let sent = send(ledger, notifier, &notice).await;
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
    let call = notice.approval.call;
    let failure = run.state.calls().get(call.0).and_then(|call| call.outcome()?.err());
    let (kinds, status): (&[_], _) = match (notice.kind, view.status) {
        (NoticeKind::Requested, _) => (&["requested"], ApprovalStatus::Pending),
        (NoticeKind::Closed, status @ (ApprovalStatus::Approved | ApprovalStatus::Rejected)) => {
            (&["decided", "closed"], status)
        }
        (NoticeKind::Closed, status @ ApprovalStatus::Expired) => (&["expired", "closed"], status),
        (NoticeKind::Closed, status) => (&["closed"], status),
        (NoticeKind::Failed, status) => (&["failed"], status),
    };
    let is_cause = |kind: &EventKind| match notice.kind {
        NoticeKind::Requested => matches!(kind, EventKind::ApprovalRequested { .. }),
        NoticeKind::Closed if status == ApprovalStatus::Approved => {
            matches!(kind, EventKind::ApprovalRecorded { .. })
        }
        NoticeKind::Closed | NoticeKind::Failed => true,
    };
    let cause = run.events.iter().rfind(|event| event.kind.call() == Some(call) && is_cause(&event.kind));
    let at =
        run.state.ended_at().filter(|_| status == ApprovalStatus::Withdrawn).or(cause.map(|event| event.at));
    let ApprovalView { id, run_id, tenant, tool, approvers, expires_at, .. } = view.undecided();
    let mut data = json!({
        "id": id, "runId": run_id, "tenant": tenant, "tool": tool, "status": status, "approvers": approvers,
        "expiresAt": expires_at, "url": notifier.link(&id),
    });
    if let Some(failure) = failure.filter(|_| notice.kind == NoticeKind::Failed) {
        data["reason"] = failure.reason.as_str().into();
    }
    for kind in kinds {
        let body = json!({ "type": format!("approval.{kind}"), "timestamp": at, "data": data });
        timeout(SEND_TIME, notifier.send(&format!("{id}_{kind}"), &body.to_string())).await??;
    }
    Ok(())
}
