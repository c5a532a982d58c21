//! Builds messages that fit the Cloud API's limits, and sends them.

use std::time::Duration;

use ambit_engine::{ApprovalView, BoxError};
use reqwest::{Response, header::CONTENT_TYPE};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{
    inbound::Sender,
    limits::{MAX_BODY, MAX_TEXT, length},
    spec::{Texts, WhatsAppSpec},
};
use crate::http_client::{CLIENT, read_json};

/// The most messages that one answer or preview is split into.
const MAX_PARTS: usize = 10;
const MAX_REPLY_BYTES: usize = 64 * 1024;
const SEND_TIMEOUT: Duration = Duration::from_secs(8);
const API: &str = "https://graph.facebook.com/v24.0";
/// Meta's codes for temporary faults, maintenance, rate limits, and an expired token that the operator may renew.
const RETRYABLE_CODES: [i64; 11] = [1, 2, 4, 190, 80007, 130429, 131000, 131016, 131056, 131057, 133004];

/// Each part ends at a line or a word, if there is one in its second half.
fn split(mut text: &str, max: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut units = 0;
        let is_past = |letter: char| {
            units += letter.len_utf16();
            units > max
        };
        let end = text.find(is_past).map_or(text.len(), |full| {
            let breaks = ['\n', ' '].into_iter().filter_map(|at| text[..full].rfind(at));
            breaks.map(|at| at + 1).find(|at| *at > full / 2).unwrap_or(full)
        });
        let part;
        (part, text) = text.split_at(end);
        (!part.is_empty()).then_some(part)
    })
    .filter(|part| !part.trim().is_empty())
}

/// Link previews are off, so that a URL from the model is not fetched.
fn text_message(text: &str) -> Value {
    json!({ "type": "text", "text": { "body": text, "preview_url": false } })
}

pub(super) fn text_messages(text: &str) -> Vec<Value> {
    let mut parts = split(text, MAX_TEXT);
    let mut messages = Vec::from_iter(parts.by_ref().take(MAX_PARTS).map(text_message));
    messages.extend(parts.next().map(|_| text_message("…")));
    messages
}

/// The description, and then the buttons with these ids. `None` if it is too long to be shown whole.
pub(super) fn confirmation_messages(
    approval: &ApprovalView,
    ids: [String; 2],
    texts: &Texts,
) -> Option<Vec<Value>> {
    // Inside a code fence, WhatsApp does not treat the data's characters as formatting.
    let fenced = |text: &str| format!("```\n{text}\n```");
    let lines = approval.lines_with_every_row().join("\n").replace('`', "\\u{60}");
    let whole = format!("{}\n{}", texts.confirm, fenced(&lines));
    let parts = split(&lines, MAX_TEXT - length(&fenced("")));
    let (body, mut messages) = match length(&whole) {
        ..=MAX_BODY => (&whole, Vec::new()),
        _ => (&texts.confirm, parts.take(MAX_PARTS + 1).map(|part| text_message(&fenced(part))).collect()),
    };
    let buttons = ids
        .iter()
        .zip([&texts.approve, &texts.reject])
        .map(|(id, title)| json!({ "type": "reply", "reply": { "id": id, "title": title } }));
    let interactive = json!({ "type": "button", "body": { "text": body }, "action": { "buttons": Vec::from_iter(buttons) } });
    messages.push(json!({ "type": "interactive", "interactive": interactive }));
    (messages.len() <= MAX_PARTS + 1).then_some(messages)
}

pub(super) struct SendError {
    pub(super) cause: String,
    pub(super) is_retryable: bool,
}

pub(super) async fn send(spec: &WhatsAppSpec, to: &Sender, mut message: Value) -> Result<(), SendError> {
    message["messaging_product"] = "whatsapp".into();
    message["recipient_type"] = "individual".into();
    for (member, id) in [("recipient", &to.user_id), ("to", &to.phone)] {
        id.iter().for_each(|id| message[member] = id.as_str().into());
    }
    let api = spec.api_url.as_ref().map_or(API, |url| url.as_str().trim_end_matches('/'));
    let url = format!("{api}/{}/messages", spec.phone_number_id);
    let client =
        CLIENT.as_ref().map_err(|cause| SendError { cause: cause.to_string(), is_retryable: false })?;
    let request = client
        .post(url)
        .bearer_auth(spec.access_token.expose_secret().trim())
        .header(CONTENT_TYPE, "application/json");
    let sent = request.timeout(SEND_TIMEOUT).body(message.to_string()).send().await;
    let response =
        sent.map_err(|cause| SendError { cause: cause.without_url().to_string(), is_retryable: true })?;
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    // Only the error's code is kept, because its message may repeat the token or the phone number.
    let code = read_reply(response).await.unwrap_or_default()["error"]["code"].as_i64();
    let is_retryable =
        code.map_or(status.is_server_error() || status == 429, |code| RETRYABLE_CODES.contains(&code));
    Err(SendError {
        cause: format!("the API answered {status}, with the code {}", json!(code)),
        is_retryable,
    })
}

pub(super) async fn read_reply(response: Response) -> Result<Value, BoxError> {
    read_json(response, MAX_REPLY_BYTES, "its reply exceeds 64 KiB").await
}
