//! Parses Meta's webhook. Anything unknown is ignored, because Meta would redeliver a refused request for days.

use ambit_core::portable::items;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// At least one of the two ids is set.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Sender {
    /// WhatsApp's business-scoped user id.
    pub(super) user_id: Option<String>,
    pub(super) phone: Option<String>,
}

impl Sender {
    pub(super) fn ids(&self) -> impl Iterator<Item = &str> {
        self.user_id.iter().chain(&self.phone).map(String::as_str)
    }

    pub(super) fn key(&self) -> &str {
        self.ids().next().unwrap_or_default()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Message {
    pub(super) id: String,
    pub(super) sender: Sender,
    pub(super) at: Timestamp,
    pub(super) content: Content,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    Text(String),
    /// The id of a reply button.
    Button(String),
    /// The new text of an earlier message, which Meta does not always send.
    Edit(Option<String>),
    Unsupported,
}

/// A reply that the API accepted and then could not deliver, or an error of the whole account.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Undelivered {
    pub(super) id: String,
    pub(super) code: Option<i64>,
}

/// Returns the messages to this phone number, oldest first, and its delivery failures.
pub(super) fn parse_webhook(payload: &Value, phone_number_id: &str) -> (Vec<Message>, Vec<Undelivered>) {
    let changes = items(&payload["entry"]).iter().flat_map(|entry| items(&entry["changes"]));
    let values = changes.filter(|change| change["field"] == "messages").map(|change| &change["value"]);
    let values = values.filter(|value| value["metadata"]["phone_number_id"] == phone_number_id);
    let mut messages =
        Vec::from_iter(values.clone().flat_map(|value| items(&value["messages"])).filter_map(parse_message));
    messages.sort_by_key(|message| message.at);
    let failed = values
        .clone()
        .flat_map(|value| items(&value["statuses"]))
        .filter(|status| status["status"] == "failed");
    let undelivered = |status: &Value| {
        Some(Undelivered { id: text(&status["id"])?, code: status["errors"][0]["code"].as_i64() })
    };
    // An account's error has no id, so errors with the same code count once a minute.
    let account_errors = values.flat_map(|value| items(&value["errors"])).map(|error| Undelivered {
        id: format!("error {} {}", error["code"], Timestamp::now().strftime("%F %R")),
        code: error["code"].as_i64(),
    });
    (messages, failed.filter_map(undelivered).chain(account_errors).collect())
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.trim().is_empty()).map(Into::into)
}

fn parse_message(message: &Value) -> Option<Message> {
    let sender = Sender { user_id: text(&message["from_user_id"]), phone: text(&message["from"]) };
    let content = match message["type"].as_str()? {
        // These need no answer. Group messages are ignored too, because others would read the answer.
        "reaction" | "revoke" | "system" | "request_welcome" => return None,
        _ if sender.key().is_empty() || message["group_id"].is_string() => return None,
        "text" => text(&message["text"]["body"]).map(Content::Text),
        "button" => text(&message["button"]["text"]).map(Content::Text),
        "interactive" => text(&message["interactive"]["button_reply"]["id"]).map(Content::Button),
        "edit" => Some(Content::Edit(text(&message["edit"]["message"]["text"]["body"]))),
        "unsupported" if message["unsupported"]["type"] == "edit" => Some(Content::Edit(None)),
        _ => None,
    };
    let seconds = message["timestamp"].as_i64().or_else(|| message["timestamp"].as_str()?.parse().ok());
    let at = seconds
        .and_then(|seconds| Timestamp::from_second(seconds).ok())
        .unwrap_or(Timestamp::MAX)
        .min(Timestamp::now());
    Some(Message { id: text(&message["id"])?, sender, at, content: content.unwrap_or(Content::Unsupported) })
}
