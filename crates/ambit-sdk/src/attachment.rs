//! Files in a tool's output.

use ambit_server::ATTACHMENT_MARK;
use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::{JsonSchema, Schema};
use serde::Serialize;

/// An image, a sound or a file, for the model to see.
///
/// As a field of a tool's output, or in a `Vec` or `Option` there, it becomes a content block over MCP.
/// Elsewhere it is an object with `uri`, `mimeType`, and `text` or `base64`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "An attached file.", transform = mark)]
pub struct Attachment {
    uri: String,
    mime_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

fn mark(schema: &mut Schema) {
    schema.insert(ATTACHMENT_MARK.into(), true.into());
}

impl Attachment {
    /// Binary data. `uri` only names it, as in `chart://sales`; nothing fetches it.
    pub fn bytes(uri: impl Into<String>, mime_type: impl Into<String>, bytes: &[u8]) -> Self {
        Self {
            uri: uri.into(),
            mime_type: mime_type.into(),
            text: None,
            base64: Some(BASE64_STANDARD.encode(bytes)),
        }
    }

    /// A text file.
    pub fn text(uri: impl Into<String>, mime_type: impl Into<String>, text: impl Into<String>) -> Self {
        Self { uri: uri.into(), mime_type: mime_type.into(), text: Some(text.into()), base64: None }
    }
}
