//! Messages within the Cloud API's limits, and sending one.

use std::time::Duration;

use ambit_engine::{BoxError, describe};
use reqwest::{Response, header::CONTENT_TYPE};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{WhatsAppSpec, inbound::Sender, spec::Texts};
use crate::http::webhook::CLIENT;

const MAX_TEXT: usize = 4096;
pub(super) const MAX_BODY: usize = 1024;
pub(super) const MAX_TITLE: usize = 20;
/// Of one answer or preview.
const MAX_PARTS: usize = 10;
const MAX_REPLY_BYTES: usize = 64 * 1024;
const SEND_TIME: Duration = Duration::from_secs(8);
const API: &str = "https://graph.facebook.com/v24.0";
/// Faults of the moment, maintenance, limits on rates, and a token that the operator may yet renew.
const PASSING_CODES: [i64; 11] = [1, 2, 4, 190, 80007, 130429, 131000, 131016, 131056, 131057, 133004];

/// In UTF-16 units, which is the most that any way of counting characters gives.
pub(super) fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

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

/// A link gets no preview, so that nothing is loaded on the model's word.
fn plain(text: &str) -> Value {
    json!({ "type": "text", "text": { "body": text, "preview_url": false } })
}

pub(super) fn texts(text: &str) -> Vec<Value> {
    let mut parts = split(text, MAX_TEXT);
    let mut messages = Vec::from_iter(parts.by_ref().take(MAX_PARTS).map(plain));
    messages.extend(parts.next().map(|_| plain("…")));
    messages
}

/// The preview, and then the buttons with these ids. `None` if it is too long to be shown whole.
pub(super) fn confirmation(
    tool: &str,
    preview: &Value,
    ids: [String; 2],
    texts: &Texts,
) -> Option<Vec<Value>> {
    // Within a fence, no character of the data is taken for formatting.
    let (lines, fenced) =
        (format!("{tool}\n{}", describe(preview).join("\n")).replace('`', "\\u{60}"), |text: &str| {
            format!("```\n{text}\n```")
        });
    let (whole, parts) =
        (format!("{}\n{}", texts.confirm, fenced(&lines)), split(&lines, MAX_TEXT - length(&fenced(""))));
    let (body, mut messages) = match length(&whole) {
        ..=MAX_BODY => (&whole, Vec::new()),
        _ => (&texts.confirm, parts.take(MAX_PARTS + 1).map(|part| plain(&fenced(part))).collect()),
    };
    let buttons = ids
        .iter()
        .zip([&texts.approve, &texts.reject])
        .map(|(id, title)| json!({ "type": "reply", "reply": { "id": id, "title": title } }));
    let interactive = json!({ "type": "button", "body": { "text": body }, "action": { "buttons": Vec::from_iter(buttons) } });
    messages.push(json!({ "type": "interactive", "interactive": interactive }));
    (messages.len() <= MAX_PARTS + 1).then_some(messages)
}

pub(super) struct NotSent {
    pub(super) cause: String,
    pub(super) may_pass: bool,
}

pub(super) async fn send(spec: &WhatsAppSpec, to: &Sender, mut message: Value) -> Result<(), NotSent> {
    (message["messaging_product"], message["recipient_type"]) = ("whatsapp".into(), "individual".into());
    for (member, id) in [("recipient", &to.user_id), ("to", &to.phone)] {
        id.iter().for_each(|id| message[member] = id.as_str().into());
    }
    let url = format!(
        "{}/{}/messages",
        spec.api_url.as_ref().map_or(API, |url| url.as_str().trim_end_matches('/')),
        spec.phone_number_id
    );
    let client = CLIENT.as_ref().map_err(|cause| NotSent { cause: cause.to_string(), may_pass: false })?;
    let request = client
        .post(url)
        .bearer_auth(spec.access_token.expose_secret().trim())
        .header(CONTENT_TYPE, "application/json");
    let sent = request.timeout(SEND_TIME).body(message.to_string()).send().await;
    let response =
        sent.map_err(|cause| NotSent { cause: cause.without_url().to_string(), may_pass: true })?;
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    // Its message may repeat the token or the number, and its code says enough.
    let code = json_of(response).await.unwrap_or_default()["error"]["code"].as_i64();
    let may_pass =
        code.map_or(status.is_server_error() || status == 429, |code| PASSING_CODES.contains(&code));
    Err(NotSent { cause: format!("the API answered {status}, with the code {}", json!(code)), may_pass })
}

pub(super) async fn json_of(mut response: Response) -> Result<Value, BoxError> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_REPLY_BYTES {
            return Err("its reply exceeds 64 KiB".into());
        }
    }
    Ok(serde_json::from_slice(&bytes)?)
}
