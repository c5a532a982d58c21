//! The `Tool` and `Action` of an API operation.

use std::sync::Arc;

use ambit_core::{Digest, Error, Resource, tool::ToolSpec};
use ambit_engine::{Access, Action, CallContext, Output, Plan, Preview, Proof, Tool, ToolFeatures};
use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{
    Api,
    endpoint::{Endpoint, Request},
    send::RequestKind,
};
use crate::source::caller;

/// APIs forget idempotency keys, commonly after a day.
const IDEMPOTENCY_KEY_TTL: SignedDuration = SignedDuration::from_hours(1);

pub(super) struct ApiTool {
    pub(super) spec: ToolSpec,
    pub(super) behaviour: Digest,
    pub(super) endpoint: Endpoint,
    pub(super) api: Arc<Api>,
}

impl Tool for ApiTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn behaviour(&self) -> Option<String> {
        Some(self.behaviour.to_string())
    }

    fn first_input_schema(&self) -> Option<Value> {
        self.endpoint.input_without_nulls.clone()
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures { previews: true, ..ToolFeatures::default() }
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let request =
            self.endpoint.request(&arguments, caller(access, self.endpoint.needs_tenant)?, &self.api)?;
        let action = ApiAction {
            request,
            idempotency_header: self.endpoint.settings.idempotency_header.clone(),
            api: self.api.clone(),
        };
        Ok(Plan { arguments, resources: vec![Resource::new(&self.api.name)], action: Arc::new(action) })
    }
}

struct ApiAction {
    request: Request,
    idempotency_header: Option<String>,
    api: Arc<Api>,
}

impl ApiAction {
    fn shown(&self) -> Value {
        let mut shown = self.request.shown(&self.api.secrets);
        if let Some(header) = &self.idempotency_header {
            shown["headers"][header] = "[the effect key]".into();
        }
        shown
    }
}

fn have_same_parameters(one: &Value, other: &Value) -> bool {
    ["url", "body"].iter().all(|part| pairs(&one[part]) == pairs(&other[part]))
}

fn pairs(encoded: &Value) -> Vec<&str> {
    let mut pairs = Vec::from_iter(encoded.as_str().unwrap_or_default().split(['?', '&']));
    pairs.sort_unstable();
    pairs
}

#[async_trait]
impl Action for ApiAction {
    fn explain(&self) -> Option<Value> {
        Some(self.shown())
    }

    async fn preview(&self, _: CallContext) -> Result<Option<Preview>, Error> {
        Ok(Some(Preview::public(self.shown())))
    }

    /// Another version of Ambit may encode the approved arguments differently. Only the order of parameters may
    /// differ.
    fn is_as_shown(&self, preview: &Value) -> bool {
        have_same_parameters(preview, &self.shown())
    }

    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        let kind = match (&call.effect, &self.idempotency_header) {
            (None, _) => RequestKind::Read,
            (Some(_), None) => RequestKind::Write,
            (Some(effect), Some(header)) => RequestKind::Idempotent { header, key: &effect.key },
        };
        self.api.sender.send(&self.request, kind, &call).await.map(Into::into)
    }

    /// Resends the write with its idempotency key. The API either performs it now or repeats its first response.
    async fn prove(&self, call: CallContext) -> Result<Proof, Error> {
        let is_recent = |sent_at| Timestamp::now().duration_since(sent_at) < IDEMPOTENCY_KEY_TTL;
        match &call.effect {
            Some(effect)
                if self.idempotency_header.is_some() && effect.may_resend && is_recent(effect.sent_at) =>
            {
                self.run(call).await.map(Proof::Happened)
            }
            _ => Ok(Proof::None),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::have_same_parameters;

    #[test]
    fn a_request_differs_from_its_preview_by_any_parameter_and_not_by_their_order() {
        let preview = json!({ "url": "/p?v=a&w=b", "body": "b=x&c=y" });
        let is_same = |url, body| have_same_parameters(&preview, &json!({ "url": url, "body": body }));
        assert!(is_same("/p?w=b&v=a", "c=y&b=x"));
        assert!(!is_same("/p?v%5B%5D=a&w=b", "b=x&c=y"));
        assert!(!is_same("/p?v=a&w=b", "a=&b=x&c=y"));
    }
}
