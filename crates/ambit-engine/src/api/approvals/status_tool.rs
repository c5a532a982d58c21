//! The tool `approval_status`, with which a client polls for the outcome of its call. It cannot approve anything.

use std::sync::Arc;

use ambit_core::{
    Error,
    tool::{Risk, Routing, Security, ToolSpec},
};
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    definitions::{
        access::Access,
        capability::{Capability, Manifest},
        context::CallContext,
        effect::Output,
        tool::{Action, Plan, Tool},
    },
    records::{
        approval_view::{UNKNOWN_APPROVAL, load_approval},
        viewer::is_requester,
    },
};

pub fn status_capability() -> Capability {
    let manifest = Manifest {
        name: "approvals".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..Manifest::default()
    };
    Capability { manifest, tools: vec![Arc::new(StatusTool)], ..Capability::default() }
}

struct StatusTool;

impl Tool for StatusTool {
    fn spec(&self) -> ToolSpec {
        let text = json!({ "type": "string" });
        let object = json!({ "type": "object" });
        ToolSpec {
            #[expect(clippy::expect_used, reason = "the id is a constant")]
            id: "approval.status@1".parse().expect("the id is legal"),
            implementation: "1".into(),
            title: "Check on an approval".into(),
            description: "Say whether your call that waited for approval is still pending, and give its result or error once it has one.".into(),
            routing: Routing { use_when: vec!["the person asks what became of such a call".into()], ..Routing::default() },
            input_schema: json!({ "type": "object", "properties": { "id": text }, "required": ["id"], "additionalProperties": false }),
            output_schema: json!({ "type": "object", "properties": { "status": text, "result": object, "error": object }, "required": ["status"] }),
            security: Security::new(Risk::R1),
        }
    }

    fn plan(&self, arguments: Value, _: Access<'_>) -> Result<Plan, Error> {
        let action = Arc::new(ReadStatus(arguments["id"].as_str().unwrap_or_default().into()));
        Ok(Plan { arguments, resources: Vec::new(), action })
    }
}

struct ReadStatus(String);

#[async_trait]
impl Action for ReadStatus {
    /// It refuses an agent's calls. Their results are for that agent's model, which may see more than the one that asks.
    async fn run(&self, CallContext { caller, ledger, .. }: CallContext) -> Result<Output, Error> {
        let (run, approval) = load_approval(&ledger, &caller, &self.0).await?;
        let own = run.state.direct_call().filter(|_| is_requester(&ledger, &caller, &run));
        let call = own
            .ok_or_else(|| Error::new(UNKNOWN_APPROVAL, "That approval is not for a call of this caller."))?;
        let outcome = call.outcome().map(|outcome| {
            outcome.map_or_else(|failure| ("error", failure.error), |result| ("result", result))
        });
        let mut report = json!({ "status": approval.status });
        if let Some((name, payload)) =
            outcome.and_then(|(name, payload)| Some((name, run.payload::<Value>(payload)?)))
        {
            report[name] = payload;
        }
        Ok(report.into())
    }
}
