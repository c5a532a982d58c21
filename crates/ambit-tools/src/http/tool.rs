//! The `Tool` and `Action` of an API operation.

use std::sync::Arc;

use ambit_core::{Digest, Error, Resource, tool::ToolSpec};
use ambit_engine::{
    Access, Action, CallContext, HttpRequestPreview, Output, Plan, Preview, PreviewedCall, Proof, Tool,
    ToolFeatures,
};
use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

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
    fn shown(&self) -> HttpRequestPreview {
        let mut shown = self.request.preview(&self.api.secrets);
        shown
            .headers
            .extend(self.idempotency_header.clone().map(|header| (header, "[the effect key]".into())));
        shown
    }
}

fn have_same_parameters(one: &HttpRequestPreview, other: &HttpRequestPreview) -> bool {
    fn form(request: &HttpRequestPreview) -> &str {
        request.body.as_ref().and_then(Value::as_str).unwrap_or_default()
    }
    pairs(&one.url) == pairs(&other.url) && pairs(form(one)) == pairs(form(other))
}

fn pairs(encoded: &str) -> Vec<&str> {
    let mut pairs = Vec::from_iter(encoded.split(['?', '&']));
    pairs.sort_unstable();
    pairs
}

#[async_trait]
impl Action for ApiAction {
    fn explain(&self) -> Option<Value> {
        Some(json!(self.shown()))
    }

    async fn preview(&self, _: CallContext) -> Result<Option<PreviewedCall>, Error> {
        Ok(Some(Preview::HttpRequest(self.shown()).into()))
    }

    /// Another version of Ambit may encode the approved arguments differently. Only the order of parameters may
    /// differ.
    fn is_as_shown(&self, read_preview: &dyn Fn() -> Preview) -> bool {
        matches!(read_preview(), Preview::HttpRequest(approved) if have_same_parameters(&approved, &self.shown()))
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
    use super::{HttpRequestPreview, have_same_parameters};

    #[test]
    fn a_request_differs_from_its_preview_by_any_parameter_and_not_by_their_order() {
        let request = |url: &str, body: &str| HttpRequestPreview {
            method: "POST".into(),
            url: url.into(),
            headers: Default::default(),
            body: Some(body.into()),
        };
        let is_same =
            |url, body| have_same_parameters(&request("/p?v=a&w=b", "b=x&c=y"), &request(url, body));
        assert!(is_same("/p?w=b&v=a", "c=y&b=x"));
        assert!(!is_same("/p?v%5B%5D=a&w=b", "b=x&c=y"));
        assert!(!is_same("/p?v=a&w=b", "a=&b=x&c=y"));
    }
}
