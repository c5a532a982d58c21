//! A call's outcome as MCP content.

use ambit_core::{Reason, Schema};
use ambit_engine::{CallReply, LazyJson, Refusal, STATUS_TOOL};
use rmcp::{
    ErrorData,
    model::{CallToolResult, ContentBlock, ResourceContents},
};
use serde::Deserialize;
use serde_json::json;

use super::message_context::ApprovalLink;

/// The schema keyword that marks a member of a result, or the items of one, as files for the model to see.
pub const ATTACHMENT_MARK: &str = "x-ambit-attachment";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attachment {
    uri: String,
    mime_type: String,
    text: Option<String>,
    base64: Option<String>,
}

/// Only the schema can mark an attachment, so no stored data can pose as one.
pub(super) fn completed(result: LazyJson, schema: Option<&Schema>) -> CallToolResult {
    let properties =
        schema.and_then(|schema| schema.as_object().get("properties")?.as_object()).into_iter().flatten();
    let marked = properties
        .filter(|(_, member)| member[ATTACHMENT_MARK] == true || member["items"][ATTACHMENT_MARK] == true);
    let marked: Vec<_> = marked.map(|(name, _)| name).collect();
    if marked.is_empty() {
        let mut reply = CallToolResult::success(vec![ContentBlock::text(result.json().get())]);
        reply.structured_content = Some(result.into_value());
        return reply;
    }
    let result = result.into_value();
    let mut rest = result.clone();
    let mut blocks = Vec::new();
    for member in marked.into_iter().filter_map(|name| rest.as_object_mut()?.shift_remove(name)) {
        let items = member.as_array().map_or(std::slice::from_ref(&member), Vec::as_slice);
        blocks.extend(items.iter().filter_map(|item| Attachment::deserialize(item).ok()).map(block));
    }
    let mut reply = CallToolResult::structured(rest);
    reply.content.extend(blocks);
    reply.structured_content = Some(result);
    reply
}

fn block(Attachment { uri, mime_type, text, base64 }: Attachment) -> ContentBlock {
    match base64 {
        Some(data) if mime_type.starts_with("image/") => ContentBlock::image(data, mime_type),
        Some(data) if mime_type.starts_with("audio/") => ContentBlock::audio(data, mime_type),
        Some(data) => ContentBlock::resource(ResourceContents::blob(data, uri).with_mime_type(mime_type)),
        None => ContentBlock::resource(
            ResourceContents::text(text.unwrap_or_default(), uri).with_mime_type(mime_type),
        ),
    }
}

/// The result of a dry run, or of a call that waits for approval. Clients reject structured content that does not fit
/// the tool's output schema, so a result that does not fit is marked as an error.
pub(super) fn not_executed(
    reply: &CallReply,
    schema: Option<&Schema>,
    may_check: bool,
    link: Option<&ApprovalLink>,
) -> CallToolResult {
    let mut body = json!(reply);
    let previews = [
        ("/preview", reply.preview.as_ref()),
        ("/approval/preview", reply.approval.as_ref().map(|it| &*it.preview)),
    ];
    for (place, preview) in previews {
        if let Some((place, preview)) = body.pointer_mut(place).zip(preview) {
            *place = json!(preview.cut_for_models());
        }
    }
    let url = reply.approval.as_ref().zip(link).map(|(approval, link)| link(&approval.id));
    if let Some(url) = &url {
        body["approval"]["url"] = url.as_str().into();
    }
    let page = url.map(|url| format!(" Give them this link to it: {url} .")).unwrap_or_default();
    body["message"] = match &reply.approval {
        None => "This is a preview. Nothing was changed.".into(),
        Some(approval) => {
            let later = if may_check {
                format!(" Later, {STATUS_TOOL} with the id {} gives its outcome.", approval.id)
            } else {
                String::new()
            };
            format!("Nothing was changed yet: the call is waiting for a person's approval. Tell the user, and do not repeat it.{page}{later}").into()
        }
    };
    if schema.is_none_or(|schema| schema.check(&body).is_ok()) {
        CallToolResult::structured(body)
    } else {
        CallToolResult::error(vec![ContentBlock::text(body.to_string())])
    }
}

/// The error is sent only as text, because clients validate structured content against the tool's output schema.
pub(super) fn refused(refusal: &Refusal) -> Result<CallToolResult, ErrorData> {
    let envelope = json!(refusal.envelope());
    if *refusal.error.reason() == Reason::UNKNOWN_TOOL {
        return Err(ErrorData::invalid_params(refusal.error.message().to_owned(), Some(envelope)));
    }
    Ok(CallToolResult::error(vec![ContentBlock::text(envelope.to_string())]))
}
