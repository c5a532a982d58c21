//! The methods of [`Host`] that preview and propose calls, and decide their approvals.

use ambit_core::{Error, Identity, Issuer};
use ambit_engine::{ApprovalDecision, CallRequest, Viewer};
use serde_json::Value;

use crate::{
    approval::Approval,
    host::Host,
    run::{Report, Run},
};

impl Host {
    /// What a call would change. It needs the same permission as the call, and changes nothing.
    pub async fn preview(&self, caller: &Identity, tool: &str, arguments: Value) -> Result<Value, Error> {
        let request = CallRequest {
            dry_run: true,
            ..CallRequest::new(Issuer::Local.issue(caller.clone()), tool, arguments)
        };
        let reply = self.0.engine().calls().call(request).await.map_err(|refusal| refusal.error)?;
        Ok(serde_json::json!(reply.preview))
    }

    /// As [`Self::call`], for a call that may have to wait, or be undone: it gives the call's run, once that has
    /// completed or waits for approval. The same call with the same `idempotency_key` gives the same run.
    pub async fn propose(
        &self,
        caller: &Identity,
        tool: &str,
        arguments: Value,
        idempotency_key: Option<&str>,
    ) -> Result<Run, Error> {
        let engine = self.0.engine().clone();
        let caller = Issuer::Local.issue(caller.clone());
        let idempotency_key = idempotency_key
            .map(str::parse)
            .transpose()
            .map_err(|illegal| Error::invalid_arguments(format!("{illegal}.")))?;
        let request = CallRequest { idempotency_key, ..CallRequest::new(caller.clone(), tool, arguments) };
        let reply = engine.calls().call(request).await.map_err(|refusal| refusal.error)?;
        Ok(Run { id: reply.run_id, engine, caller })
    }

    /// Every pending approval that this caller may decide, newest first.
    pub async fn approvals(&self, caller: &Identity) -> Result<Vec<Approval>, Error> {
        let caller = Issuer::Local.issue(caller.clone());
        let mut approvals = Vec::new();
        let mut cursor = None;
        loop {
            let viewer = Viewer::Caller(&caller);
            let page = self.0.engine().approvals().list(viewer, Some(usize::MAX), cursor.as_deref()).await?;
            approvals.extend(page.approvals.into_iter().map(Approval::new));
            cursor = page.next_cursor;
            if cursor.is_none() {
                return Ok(approvals);
            }
        }
    }

    /// Approves as this person, and carries the run on. The program vouches that they have decided so: never
    /// call this from a tool. It waits for a direct call or an undo, and not for an agent.
    ///
    /// A write that then fails is a report with an error. The error here is one of deciding.
    pub async fn approve(&self, approver: &Identity, approval: &str) -> Result<Report, Error> {
        self.decide(approver, approval, ApprovalDecision { approved: true, comment: None }).await
    }

    /// As [`Self::approve`], with a comment that the run's record keeps.
    pub async fn approve_with_comment(
        &self,
        approver: &Identity,
        approval: &str,
        comment: &str,
    ) -> Result<Report, Error> {
        self.decide(approver, approval, ApprovalDecision { approved: true, comment: Some(comment.into()) })
            .await
    }

    /// Rejects as this person. The model reads the comment.
    pub async fn reject(
        &self,
        approver: &Identity,
        approval: &str,
        comment: Option<&str>,
    ) -> Result<Report, Error> {
        let decision = ApprovalDecision { approved: false, comment: comment.map(Into::into) };
        self.decide(approver, approval, decision).await
    }

    async fn decide(
        &self,
        approver: &Identity,
        approval: &str,
        decision: ApprovalDecision,
    ) -> Result<Report, Error> {
        let engine = self.0.engine();
        let caller = Issuer::Local.issue(approver.clone());
        Ok(Report::of(engine.approvals().decide_and_wait(&caller, approval, &decision, None).await?.run))
    }
}
