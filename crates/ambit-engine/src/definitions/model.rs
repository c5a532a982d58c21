//! What a model must do to drive an agent. Whatever it says is a proposal, which the gate judges.

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{
    DataClass, Error,
    run::{Cost, Finish, Price, Tokens},
};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::drafts::DraftHandle;

/// A language model, or anything else that can choose an agent's next step.
#[async_trait]
pub trait Model: Send + Sync + 'static {
    /// Who it is. This is read once, when the host is assembled.
    fn card(&self) -> ModelCard;

    /// Its next turn. It keeps no state, because a run may go on in another process.
    ///
    /// An error fails the run, so retry here what is worth it. The future is dropped when the run is
    /// cancelled or out of time.
    async fn reply(&self, prompt: Prompt<'_>) -> Result<Reply, Error>;
}

/// What the host knows about a model.
#[derive(Debug, Clone)]
pub struct ModelCard {
    pub(crate) identity: Value,
    pub(crate) name: Option<Value>,
    pub(crate) data_classes: Option<BTreeSet<DataClass>>,
    pub(crate) price: Option<Price>,
    pub(crate) streams: bool,
    pub(crate) is_scripted: bool,
}

impl ModelCard {
    /// `identity` is whatever makes this model differ from another, such as a name and settings, and holds
    /// no secret. Its digest is pinned by each run, and is in the evidence.
    pub fn new(identity: impl Into<Value>) -> Self {
        Self {
            identity: identity.into(),
            name: None,
            data_classes: None,
            price: None,
            streams: false,
            is_scripted: false,
        }
    }

    /// The part of its identity that must not change under a run. The rest are settings, which may.
    #[doc(hidden)]
    pub fn named(self, name: Value) -> Self {
        Self { name: Some(name), ..self }
    }

    /// The only data classes that it may see. Tools with any other are withheld from its agents.
    pub fn data_classes(self, classes: impl IntoIterator<Item = DataClass>) -> Self {
        Self { data_classes: Some(classes.into_iter().collect()), ..self }
    }

    /// What a million tokens cost, for `max_cost`. A price that is negative or no number is none.
    pub fn price(self, input: f64, output: f64) -> Self {
        let price = Cost::from_units(input).zip(Cost::from_units(output));
        Self {
            price: price.map(|(input, output)| Price {
                input,
                output,
                cached_input: None,
                cache_write: None,
            }),
            ..self
        }
    }

    /// What a million tokens of input cost when they are read from the provider's cache, and when they are written to
    /// it. It follows [`Self::price`], whose `input` applies otherwise.
    pub fn cache_price(self, read: f64, write: f64) -> Self {
        let cached_input = Cost::from_units(read);
        let cache_write = Cost::from_units(write);
        Self { price: self.price.map(|price| Price { cached_input, cache_write, ..price }), ..self }
    }

    /// Says whether it follows a script whatever it is asked, so that people can be told.
    #[doc(hidden)]
    pub fn scripted(self, is_scripted: bool) -> Self {
        Self { is_scripted, ..self }
    }

    /// Says whether it passes its text on as it comes, through [`Prompt::stream`].
    pub fn streams(self, streams: bool) -> Self {
        Self { streams, ..self }
    }
}

/// Everything that a model is shown for one turn.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Prompt<'a> {
    /// The system prompt.
    pub instructions: &'a str,
    /// The time of day of the person's last message, as `HH:MM`. It is not in the instructions, so that a provider
    /// can cache those.
    pub time: &'a str,
    /// Oldest first.
    pub messages: &'a [Message],
    /// What it may call.
    pub tools: &'a [Offer],
    pub(crate) draft: &'a DraftHandle,
}

impl Prompt<'_> {
    /// Shows more of the reply's text to whoever follows the run. Only the [`Reply`] is recorded.
    pub fn stream(&self, text: &str) {
        self.draft.extend(text);
    }

    /// Takes back what was streamed, before another attempt.
    pub fn restart_stream(&self) {
        self.draft.restart();
    }
}

/// A tool, as a model sees it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Offer {
    /// What to call it by.
    pub name: String,
    /// Its registration digest, by which it may be called too.
    pub digest: String,
    /// What it does, and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Arc<Map<String, Value>>,
}

/// One entry of the history.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Message {
    /// What the person said.
    User(String),
    /// An earlier reply, in which each call has an id of its own.
    Assistant(Reply),
    /// One for each call of the reply before, in the same order.
    Results(Vec<ToolResult>),
}

/// One turn of a model. If it has no calls, its text is the run's output.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Reply {
    /// What it said.
    pub text: String,
    /// What it wants done.
    pub calls: Vec<ToolCall>,
    /// Whatever it wants back with the history, such as its reasoning. It is sealed, and shown to nobody.
    pub opaque: Option<Value>,
    /// How it ended.
    pub finish: Finish,
    pub(crate) tokens: Option<Tokens>,
}

impl Reply {
    /// A final answer.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A turn that calls tools.
    pub fn calls(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self { calls: calls.into_iter().collect(), ..Self::default() }
    }

    /// The tokens that it read and wrote. Without this, four bytes count as one.
    pub fn with_tokens(self, input: u64, output: u64) -> Self {
        Self { tokens: Some(Tokens { input, output, ..Tokens::default() }), ..self }
    }

    /// How many of the input tokens were read from the provider's cache, and how many written to it. It follows
    /// [`Self::with_tokens`].
    pub fn with_cached_tokens(self, read: u64, written: u64) -> Self {
        let counted = |tokens: Tokens| {
            let cached_input = read.min(tokens.input);
            Tokens { cached_input, cache_write: written.min(tokens.input - cached_input), ..tokens }
        };
        Self { tokens: self.tokens.map(counted), ..self }
    }
}

/// A call that a model proposes.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolCall {
    /// What its result is matched by. One that is empty, odd or used before is replaced.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// A tool's name, or its registration digest.
    pub tool: String,
    /// An object, or JSON text, which need not be valid. Null is no arguments.
    #[serde(default)]
    pub arguments: Value,
}

impl ToolCall {
    /// One with no id.
    pub fn new(tool: impl Into<String>, arguments: Value) -> Self {
        Self { id: String::new(), tool: tool.into(), arguments }
    }
}

/// What came of a call.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// What the call named.
    pub tool: String,
    /// The text of a JSON object: the result, or `{"error": …}`.
    pub content: String,
    /// Which of the two it is.
    pub is_error: bool,
}
