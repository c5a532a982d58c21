//! An API's operation, as the gate sees it.

use std::sync::Arc;

use ambit_core::{Digest, Error, Resource, tool::ToolSpec};
use ambit_engine::{Access, Action, CallContext, Output, Plan, Powers, Preview, Proof, Tool};
use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{
    Api,
    endpoint::{Endpoint, Request},
    send::Manner,
};
use crate::source::caller;

/// APIs forget idempotency keys, commonly after a day.
const KEY_LIFE: SignedDuration = SignedDuration::from_hours(1);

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

    fn powers(&self) -> Powers {
        Powers { previews: true, ..Powers::default() }
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let request =
            self.endpoint.request(&arguments, caller(access, self.endpoint.needs_tenant)?, &self.api)?;
        let action = Call {
            request,
            idempotency_header: self.endpoint.settings.idempotency_header.clone(),
            api: self.api.clone(),
        };
        Ok(Plan { arguments, resources: vec![Resource::new(&self.api.name)], action: Arc::new(action) })
    }
}

struct Call {
    request: Request,
    idempotency_header: Option<String>,
    api: Arc<Api>,
}

impl Call {
    fn shown(&self) -> Value {
        let mut shown = self.request.shown(&self.api.secrets);
        if let Some(header) = &self.idempotency_header {
            shown["headers"][header] = "[the effect key]".into();
        }
        shown
    }
}

#[async_trait]
impl Action for Call {
    fn explain(&self) -> Option<Value> {
        Some(self.shown())
    }

    async fn preview(&self, _: CallContext) -> Result<Option<Preview>, Error> {
        Ok(Some(Preview::public(self.shown())))
    }

    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        let manner = match (&call.effect, &self.idempotency_header) {
            (None, _) => Manner::Read,
            (Some(_), None) => Manner::Write,
            (Some(effect), Some(header)) => Manner::Idempotent { header, key: &effect.key },
        };
        self.api.sender.send(&self.request, manner, &call).await.map(Into::into)
    }

    /// Under the same key, the API either makes the write now or repeats its first answer.
    async fn prove(&self, call: CallContext) -> Result<Proof, Error> {
        let is_recent = |sent_at| Timestamp::now().duration_since(sent_at) < KEY_LIFE;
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
