//! The `Tool` and `Action` of an upstream server's tool.

use std::{sync::Arc, time::Duration};

use ambit_core::{
    Digest, Error, Identity, Reason, Resource, json_size,
    portable::{Object, items},
    quote_unsafe_integers,
    refusal::in_doubt,
    text::prefix,
    tool::ToolSpec,
};
use ambit_engine::{
    Access, Action, CallContext, Output, Plan, Preview, PreviewedCall, Tool, ToolFeatures, withheld,
};
use async_trait::async_trait;
use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResponse, ErrorCode},
};
use serde_json::{Value, json};

use super::upstream::{LISTING_TTL, ToolListing, Upstream, UpstreamHandle};
use crate::{
    egress::UPSTREAM_UNAVAILABLE,
    imported::{BoundArgument, NullMeaning},
    lock,
    secrets::Secrets,
    source::{MAX_RESULT_BYTES, UPSTREAM_REFUSED, caller, is_shallow},
};

const LINK_MEMBERS: [&str; 6] = ["uri", "name", "title", "description", "mimeType", "size"];

pub(super) struct UpstreamTool {
    pub(super) spec: ToolSpec,
    pub(super) pinned: Arc<LockedTool>,
    pub(super) bound: Vec<BoundArgument>,
}

pub(super) struct LockedTool {
    pub(super) upstream: Arc<UpstreamHandle>,
    /// The name that the server uses.
    pub(super) name: String,
    pub(super) digest: Digest,
}

impl LockedTool {
    fn mismatch(&self, listing: &ToolListing) -> Option<&'static str> {
        match listing.digests.get(&self.name) {
            None => Some("its server no longer lists it"),
            Some(digest) => (*digest != self.digest).then_some(lock::CHANGED),
        }
    }
}

impl Tool for UpstreamTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures { previews: true, ..ToolFeatures::default() }
    }

    fn withheld(&self) -> Option<String> {
        self.pinned.mismatch(self.pinned.upstream.status.lock().tools.as_ref()?).map(Into::into)
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let Upstream { name, spec, .. } = &**self.pinned.upstream;
        let caller = caller(access, !spec.shared)?;
        spec.bind.refuse_in(&arguments)?;
        let mut sent = arguments.clone();
        self.bound.iter().try_for_each(|bound| bound.fill(&mut sent, caller, NullMeaning::OrdinaryValue))?;
        let sent = sent.as_object().cloned().unwrap_or_default();
        let action = UpstreamAction { pinned: self.pinned.clone(), arguments: sent, caller: caller.clone() };
        Ok(Plan { arguments, resources: vec![Resource::new(name)], action: Arc::new(action) })
    }
}

struct UpstreamAction {
    pinned: Arc<LockedTool>,
    arguments: Object,
    caller: Identity,
}

impl UpstreamAction {
    fn shown(&self) -> Preview {
        let LockedTool { upstream, name, .. } = &*self.pinned;
        let mut arguments = json!(self.arguments);
        upstream.secrets.mask_json(&mut arguments);
        Preview::McpCall { server: upstream.name.clone(), tool: name.clone(), arguments }
    }

    /// Fails with `outcome_unknown` if the request was sent and the server did not report how it ended.
    async fn attempt(&self, max_listing_age: Duration, call: &CallContext) -> Result<Value, Error> {
        let LockedTool { upstream, name, .. } = &*self.pinned;
        let stopped = || Error::new(Reason::CANCELLED, "The server behind this tool did not answer in time.");
        let listed = call
            .stop
            .run_until_cancelled(upstream.connect(&self.caller, max_listing_age))
            .await
            .ok_or_else(stopped)??;
        if let Some(reason) = self.pinned.mismatch(&listed.tools) {
            return Err(withheld(reason));
        }
        // Dropping the request tells the upstream to cancel it.
        let request = listed
            .connection
            .peer()
            .call_tool_once(CallToolRequestParams::new(name.clone()).with_arguments(self.arguments.clone()));
        let refused = |said: &str| {
            Error::new(UPSTREAM_REFUSED, format!("The tool failed: {}", upstream.secrets.mask(said)))
        };
        match call.stop.run_until_cancelled(request).await.ok_or_else(|| in_doubt(&stopped()))? {
            Ok(CallToolResponse::Complete(reply)) => {
                let result = result(json!(reply), &upstream.secrets);
                if reply.is_error == Some(true) {
                    Err(refused(result["text"].as_str().unwrap_or_default()))
                } else {
                    Ok(result)
                }
            }
            Ok(CallToolResponse::InputRequired(_)) => {
                Err(refused("it asks a person for input, which Ambit does not pass on."))
            }
            // Only these two error codes prove that a write did not start.
            Err(ServiceError::McpError(error))
                if call.effect.is_none()
                    || [ErrorCode::INVALID_PARAMS, ErrorCode::METHOD_NOT_FOUND].contains(&error.code) =>
            {
                Err(refused(&error.message))
            }
            other => {
                let cause = upstream
                    .secrets
                    .mask(&other.err().unwrap_or(ServiceError::UnexpectedResponse).to_string());
                Err(in_doubt(&lost().with_cause(cause)))
            }
        }
    }
}

fn lost() -> Error {
    Error::new(
        UPSTREAM_UNAVAILABLE,
        "The server behind this tool failed, or its reply was lost or too large.",
    )
}

#[async_trait]
impl Action for UpstreamAction {
    fn explain(&self) -> Option<Value> {
        Some(json!(self.shown()))
    }

    async fn preview(&self, _: CallContext) -> Result<Option<PreviewedCall>, Error> {
        Ok(Some(self.shown().into()))
    }

    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        if call.effect.is_some() {
            return self.attempt(Duration::ZERO, &call).await.map(Into::into);
        }
        let is_lost = |error: &Error| *error.reason() == Reason::OUTCOME_UNKNOWN;
        let outcome = match self.attempt(LISTING_TTL, &call).await {
            // Retry a read once. Listing the tools again replaces a dead connection.
            Err(error) if is_lost(&error) => self.attempt(Duration::ZERO, &call).await,
            outcome => outcome,
        };
        outcome.map(Into::into).map_err(|error| {
            if is_lost(&error) { lost().with_cause(error.cause().unwrap_or_default()) } else { error }
        })
    }
}

/// Keeps a result's text, links and structured content. Other content types are listed under `omitted`.
fn result(mut reply: Value, secrets: &Secrets) -> Value {
    secrets.mask_json(&mut reply);
    quote_unsafe_integers(&mut reply);
    let mut texts = Vec::new();
    let mut omitted = std::collections::BTreeSet::new();
    let (links, blocks): (Vec<_>, Vec<_>) =
        items(&reply["content"]).iter().partition(|block| block["type"] == "resource_link");
    let mut room = MAX_RESULT_BYTES;
    let shown = links.iter().map(|link| {
        Value::from_iter(LINK_MEMBERS.into_iter().filter_map(|name| Some((name, link.get(name)?.clone()))))
    });
    let shown = Vec::from_iter(shown.take_while(|link| {
        room = room.saturating_sub(json_size(link));
        room > 0
    }));
    for block in blocks {
        match block["text"].as_str().or(block["resource"]["text"].as_str()) {
            Some(text) => texts.push(text),
            None => omitted.extend(block["type"].as_str()),
        }
    }
    let text = texts.join("\n");
    let data = &reply["structuredContent"];
    let fits = json_size(data) <= MAX_RESULT_BYTES && is_shallow(data);
    let is_cut = !fits || text.len() > MAX_RESULT_BYTES || shown.len() < links.len();
    let mut result = json!({ "text": prefix(&text, MAX_RESULT_BYTES), "data": fits.then_some(data), "omitted": omitted, "truncated": is_cut });
    if !shown.is_empty() {
        result["links"] = shown.into();
    }
    result
}
