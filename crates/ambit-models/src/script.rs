//! The scripted model.

use ambit_core::{Error, ErrorCode, Reason, text::quoted};
use ambit_engine::{Message, Model, ModelCard, Prompt, Reply, ToolCall};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SCRIPT_FAILED: Reason = Reason::new(ErrorCode::InternalError, "script_failed");
const PLACEHOLDER: &str = "{result";

/// A model that is deterministic and offline, for tests and demonstrations.
///
/// It takes the turn whose number is that of its replies since the person last spoke, so a resumed run gets
/// the same answer.
#[derive(Debug, Clone, Default)]
pub struct Script {
    pub(crate) turns: Vec<Turn>,
    pub(crate) card: Option<ModelCard>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Turn {
    text: String,
    calls: Vec<ToolCall>,
}

impl Script {
    /// One with no turns yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a turn that calls one tool, by its name or its registration digest.
    pub fn call(self, tool: impl Into<String>, arguments: Value) -> Self {
        self.calls([ToolCall::new(tool, arguments)])
    }

    /// Adds a turn that makes several calls.
    pub fn calls(mut self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        self.turns.push(Turn { calls: calls.into_iter().collect(), ..Turn::default() });
        self
    }

    /// Adds the final answer. In it, `{result}` stands for the last call's result, and `{result/rows/0/total}`
    /// for the part at that JSON Pointer.
    pub fn answer(mut self, text: impl Into<String>) -> Self {
        self.turns.push(Turn { text: text.into(), ..Turn::default() });
        self
    }
}

#[async_trait]
impl Model for Script {
    fn card(&self) -> ModelCard {
        self.card.clone().unwrap_or_else(|| ModelCard::new(json!({ "script": self.turns })).scripted(true))
    }

    async fn reply(&self, prompt: Prompt<'_>) -> Result<Reply, Error> {
        let since_user =
            prompt.messages.iter().rev().take_while(|message| !matches!(message, Message::User(_)));
        let position = since_user.filter(|message| matches!(message, Message::Assistant(_))).count();
        let ended = || Error::new(SCRIPT_FAILED, format!("The script has no turn {}.", position + 1));
        let Turn { text, calls } = self.turns.get(position).ok_or_else(ended)?;
        let mut reply = Reply::calls(calls.clone());
        reply.text = fill(text, prompt.messages)?;
        Ok(reply)
    }
}

fn fill(text: &str, history: &[Message]) -> Result<String, Error> {
    let mut filled = String::new();
    let mut rest = text;
    while let Some((before, (pointer, after))) =
        rest.split_once(PLACEHOLDER).and_then(|(before, inner)| Some((before, inner.split_once('}')?)))
    {
        let last = if let Some(Message::Results(results)) = history.last() { results.last() } else { None };
        let result: Option<Value> = last.and_then(|result| result.content.parse().ok());
        let part = result.as_ref().and_then(|result| result.pointer(pointer)).ok_or_else(|| {
            Error::new(
                SCRIPT_FAILED,
                format!("The script reads {}, which the last result lacks.", quoted(pointer)),
            )
        })?;
        filled.extend([before, &part.as_str().map_or_else(|| part.to_string(), Into::into)]);
        rest = after;
    }
    Ok(filled + rest)
}
