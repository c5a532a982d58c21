//! A call that waits for approval.

use ambit_engine::ApprovalView;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

/// A call that waits for a person. It serializes as `GET /approvals` lists it.
#[derive(Debug, Clone, Serialize)]
pub struct Approval(ApprovalView, Value);

impl Approval {
    pub(crate) fn new(view: ApprovalView) -> Self {
        let preview = serde_json::json!(view.preview);
        Self(view, preview)
    }
    /// The id that [`Host::approve`](crate::Host::approve) and [`Host::reject`](crate::Host::reject) take.
    pub fn id(&self) -> String {
        self.0.id.to_string()
    }

    /// The run that waits.
    pub fn run_id(&self) -> &str {
        self.0.run_id.as_str()
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.0.tool
    }

    /// What would change, without the fields that the viewer's roles hide.
    pub fn preview(&self) -> &Value {
        &self.1
    }

    /// When the call fails as `approval_expired`, unless it has been decided.
    pub fn expires_at(&self) -> Timestamp {
        self.0.expires_at
    }
}
