//! What a chat client adds to a message, such as tools that it runs itself. None of it carries any authority.

use std::collections::HashSet;

use ambit_core::{
    Digest, Error, ErrorCode, Reason, check_argument_size, json_size, text::quoted, tool::ToolId,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::definitions::{model::Offer, registry::Registry};

const CONTEXT_TOO_LARGE: Reason = Reason::new(ErrorCode::LimitExceeded, "surface_too_large");
const MAX_TOOLS: usize = 64;
const MAX_CONTEXT_BYTES: usize = 128 * 1024;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClientTool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// A JSON Schema. The client checks its own arguments.
    #[serde(default)]
    pub parameters: Value,
}

impl ClientTool {
    pub(crate) fn offer(&self) -> Offer {
        let mut schema = self.parameters.as_object().cloned().unwrap_or_default();
        schema.insert("type".into(), "object".into());
        Offer {
            name: self.name.clone(),
            description: self.description.clone(),
            digest: Digest::of_json(json!(self)).to_string(),
            input_schema: schema.into(),
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientContext {
    /// The tools that the client can run itself.
    pub tools: Vec<ClientTool>,
    /// What the person is looking at.
    pub context: String,
    /// Tells the model where its reply is shown. The server writes this, and never the client.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// One of the client's tools, which the model must call in place of a reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demanded_tool: Option<String>,
    /// The client's own id for the request that brought the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// Set if the message is asked again. It replaces the exchanges from this position on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces_from: Option<u64>,
}

impl ClientContext {
    /// Drops a client tool that has the name of one of the server's, so that a client cannot stand in for it.
    pub(crate) fn validated(mut self, registry: &Registry) -> Result<Self, Error> {
        if self.tools.len() > MAX_TOOLS || json_size(&self) > MAX_CONTEXT_BYTES {
            return Err(Error::new(
                CONTEXT_TOO_LARGE,
                format!("A client offers at most {MAX_TOOLS} tools, and 128 KiB with its context."),
            ));
        }
        let mut names = HashSet::new();
        for ClientTool { name, parameters, .. } in &self.tools {
            check_argument_size(parameters)?;
            if ToolId::external(name).is_none_or(|id| id.name() != name) || !names.insert(name) {
                let message = format!(
                    "A client's tool cannot be named {}. Give each its own name of letters, digits, `_` and `-`.",
                    quoted(name)
                );
                return Err(Error::invalid_arguments(message));
            }
        }
        self.tools.retain(|tool| registry.get(&tool.name).is_none());
        self.demanded_tool.take_if(|name| self.tools.iter().all(|tool| tool.name != *name));
        Ok(self)
    }
}

/// Wraps a client tool's result for the model, so that it cannot pose as a result of the server's.
pub(crate) fn mark_as_untrusted(result: &Value) -> Value {
    json!({ "untrustedClientResult": result })
}
