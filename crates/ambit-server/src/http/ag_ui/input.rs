//! `RunAgentInput`. Of its messages, only the person's last and the results of client tools are read.

use ambit_core::{ConversationId, Error, IdempotencyKey, portable::items};
use ambit_engine::{ClientTool, Decision, Surface};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an AG-UI input, with `threadId`, `runId` and `messages`")]
pub(super) struct Input {
    pub(super) thread_id: ConversationId,
    pub(super) run_id: String,
    messages: Vec<Message>,
    tools: Option<Vec<ClientTool>>,
    context: Option<Vec<Context>>,
    pub(super) resume: Option<Vec<Resume>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    id: String,
    role: String,
    #[serde(default)]
    content: Value,
    tool_calls: Option<Vec<Call>>,
    tool_call_id: Option<String>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Call {
    id: String,
}

#[derive(Deserialize)]
struct Context {
    description: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resume {
    pub(super) interrupt_id: String,
    status: Answered,
    #[serde(default)]
    payload: Value,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Answered {
    Resolved,
    Cancelled,
}

impl Input {
    /// The id and text of the person's last message.
    pub(super) fn last_said(&self) -> Result<Option<(IdempotencyKey, String)>, Error> {
        let Some(message) = self.messages.iter().rfind(|message| message.role == "user") else {
            return Ok(None);
        };
        let id = message
            .id
            .parse()
            .map_err(|_| Error::invalid_arguments("A message's `id` is 1 to 256 bytes of text."))?;
        Ok(Some((id, message.text()?)))
    }

    pub(super) fn has_seen(&self, call: &str) -> bool {
        self.messages
            .iter()
            .flat_map(|message| message.tool_calls.iter().flatten())
            .any(|seen| seen.id == call)
    }

    /// What the client reports for one of its own calls.
    pub(super) fn result_of(&self, call: &str) -> Result<Option<Value>, Error> {
        let is_its =
            |message: &&Message| message.role == "tool" && message.tool_call_id.as_deref() == Some(call);
        let Some(message) = self.messages.iter().find(is_its) else { return Ok(None) };
        Ok(Some(match &message.error {
            Some(error) => json!({ "error": error }),
            None => message.text()?.into(),
        }))
    }

    pub(super) fn surface(&self) -> Surface {
        let context = self
            .context
            .iter()
            .flatten()
            .map(|Context { description, value }| format!("\n- {description}: {value}"));
        Surface { tools: self.tools.clone().unwrap_or_default(), context: context.collect() }
    }
}

impl Message {
    fn text(&self) -> Result<String, Error> {
        let parts =
            items(&self.content).iter().map(|part| part["text"].as_str().filter(|_| part["type"] == "text"));
        let text = self
            .content
            .as_str()
            .map(Into::into)
            .or_else(|| Some(parts.collect::<Option<Vec<_>>>()?.join("\n")));
        text.ok_or_else(|| Error::invalid_arguments("Only text can be sent to this agent."))
    }
}

impl Resume {
    /// A card that was dismissed decides nothing.
    pub(super) fn decision(&self) -> Result<Option<Decision>, Error> {
        if self.status == Answered::Cancelled {
            return Ok(None);
        }
        let unclear = || {
            Error::invalid_arguments(
                "Resolve an approval with the payload `{\"approved\": true}` or `{\"approved\": false}`.",
            )
        };
        let approved = self.payload["approved"].as_bool().ok_or_else(unclear)?;
        Ok(Some(Decision { approved, comment: self.payload["comment"].as_str().map(Into::into) }))
    }
}
