//! AG-UI's request body. The history comes from the journal, so only the last user message and tool results are read.

use ambit_core::{ConversationId, Error, IdempotencyKey, portable::items, text::abridged};
use ambit_engine::{ApprovalDecision, ClientContext, ClientTool};
use serde::Deserialize;
use serde_json::{Value, json};

const MAX_EARLIER_MESSAGES: usize = 12;
const MAX_EARLIER_BYTES: usize = 2000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an AG-UI input, with `threadId`, `runId` and `messages`")]
pub(super) struct RunAgentInput {
    pub(super) thread_id: ConversationId,
    pub(super) run_id: String,
    messages: Vec<Message>,
    tools: Option<Vec<ClientTool>>,
    context: Option<Vec<Context>>,
    pub(super) resume: Option<Vec<Resume>>,
    #[serde(default)]
    forwarded_props: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    id: String,
    role: String,
    #[serde(default)]
    content: Value,
    tool_calls: Option<Vec<ToolCall>>,
    tool_call_id: Option<String>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct ToolCall {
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
    status: ResumeStatus,
    #[serde(default)]
    payload: Value,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum ResumeStatus {
    Resolved,
    Cancelled,
}

impl RunAgentInput {
    /// The id and text of the last user message.
    pub(super) fn last_user_message(&self) -> Result<Option<(IdempotencyKey, String)>, Error> {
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

    /// The result that the client sent for a call of one of its own tools.
    pub(super) fn result_of(&self, call: &str) -> Result<Option<Value>, Error> {
        let is_result =
            |message: &&Message| message.role == "tool" && message.tool_call_id.as_deref() == Some(call);
        let Some(message) = self.messages.iter().find(is_result) else { return Ok(None) };
        Ok(Some(match &message.error {
            Some(error) => json!({ "error": error }),
            None => message.text()?.into(),
        }))
    }

    /// The client tool that the model is forced to call. CopilotKit asks for suggestions in this way, and never sends
    /// that tool's result.
    pub(super) fn demanded_tool(&self) -> Option<&str> {
        let name = self.forwarded_props["toolChoice"]["function"]["name"].as_str();
        name.filter(|name| self.tools.iter().flatten().any(|tool| tool.name == *name))
    }

    /// Whether the input looks like a client's Reload: nothing follows the user's message, and no interrupt is
    /// resumed.
    pub(super) fn ends_with_user_message(&self) -> bool {
        self.messages.last().is_some_and(|last| last.role == "user")
            && self.resume.as_ref().is_none_or(Vec::is_empty)
    }

    /// A request that forces a tool arrives on a new thread, with a copy of the chat. That copy becomes context.
    fn earlier_messages(&self) -> impl Iterator<Item = String> {
        let copied = self.demanded_tool().map_or(0, |_| self.messages.len().saturating_sub(1));
        let earlier = &self.messages[..copied];
        let messages =
            earlier.iter().filter(|message| ["user", "assistant"].contains(&message.role.as_str()));
        let lines = messages.filter_map(|message| {
            let text = message.text().ok().filter(|text| !text.is_empty())?;
            Some(format!("\n- Earlier, the {} said: {}", message.role, abridged(&text, MAX_EARLIER_BYTES)))
        });
        Vec::from_iter(lines.rev().take(MAX_EARLIER_MESSAGES)).into_iter().rev()
    }

    pub(super) fn client_context(&self) -> ClientContext {
        let context = self
            .context
            .iter()
            .flatten()
            .map(|Context { description, value }| format!("\n- {description}: {value}"));
        ClientContext {
            tools: self.tools.clone().unwrap_or_default(),
            context: context.chain(self.earlier_messages()).collect(),
            demanded_tool: self.demanded_tool().map(Into::into),
            request: Some(self.run_id.clone()),
            ..ClientContext::default()
        }
    }
}

impl Message {
    fn text(&self) -> Result<String, Error> {
        let parts =
            items(&self.content).iter().map(|part| part["text"].as_str().filter(|_| part["type"] == "text"));
        let joined = || Some(parts.collect::<Option<Vec<_>>>()?.join("\n"));
        self.content
            .as_str()
            .map(Into::into)
            .or_else(joined)
            .ok_or_else(|| Error::invalid_arguments("Only text can be sent to this agent."))
    }
}

impl Resume {
    /// `None` if the user dismissed the interrupt without deciding.
    pub(super) fn decision(&self) -> Result<Option<ApprovalDecision>, Error> {
        if self.status == ResumeStatus::Cancelled {
            return Ok(None);
        }
        let invalid = || {
            Error::invalid_arguments(
                "Resolve an approval with the payload `{\"approved\": true}` or `{\"approved\": false}`.",
            )
        };
        let approved = self.payload["approved"].as_bool().ok_or_else(invalid)?;
        // The library assistant-ui calls the comment `reason`.
        let comment = self.payload["comment"].as_str().or(self.payload["reason"].as_str());
        Ok(Some(ApprovalDecision { approved, comment: comment.map(Into::into) }))
    }
}
