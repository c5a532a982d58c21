//! Accumulates a model's reply from its chunks, in a form that all providers share.

use ambit_core::{
    long_numbers,
    run::{Finish, Tokens},
};
use ambit_engine::{Prompt, Reply, ToolCall};
use serde_json::{Value, json};

use super::RequestError;

pub(super) struct PartialReply<'a> {
    prompt: Prompt<'a>,
    pub(super) text: String,
    pub(super) calls: Vec<PartialToolCall>,
    /// Reasoning data that must be sent back with this turn in later requests.
    pub(super) reasoning: Value,
    /// `None` until the reply is complete.
    pub(super) finish: Option<Finish>,
    /// The name and value of the request member that fetches the rest of the reply.
    pub(super) continuation: Option<(&'static str, Value)>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    /// Of the input tokens, those read from a cache and those written to it.
    cached_tokens: (u64, u64),
    /// The tokens that earlier requests for this reply used.
    earlier_tokens: Tokens,
}

#[derive(Default)]
pub(super) struct PartialToolCall {
    /// The index by which later chunks refer to this call.
    pub(super) index: Option<u64>,
    pub(super) id: String,
    pub(super) name: String,
    pub(super) arguments: Value,
    /// Provider data that must be sent back with this call in later requests.
    pub(super) extra: Value,
}

impl PartialToolCall {
    pub(super) fn new(id: &Value, name: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self { id: text(id), name: text(name), ..Self::default() }
    }
}

/// Appends a string to a string, and replaces any other value. Null and the empty string change nothing.
pub(super) fn extend(whole: &mut Value, piece: &Value) {
    match (whole, piece) {
        (_, Value::Null) => {}
        (_, Value::String(more)) if more.is_empty() => {}
        (Value::String(text), Value::String(more)) => text.push_str(more),
        (whole, piece) => *whole = piece.clone(),
    }
}

impl<'a> PartialReply<'a> {
    pub(super) fn new(prompt: Prompt<'a>) -> Self {
        Self {
            prompt,
            text: String::new(),
            calls: Vec::new(),
            reasoning: Value::Null,
            finish: None,
            continuation: None,
            input_tokens: None,
            output_tokens: None,
            cached_tokens: (0, 0),
            earlier_tokens: Tokens::default(),
        }
    }

    pub(super) fn push_text(&mut self, text: &Value) {
        let text = text.as_str().unwrap_or_default();
        self.text.push_str(text);
        self.prompt.stream(text);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty() && self.calls.is_empty()
    }

    /// Records how the reply ended. A refusal or a length limit is never overwritten.
    pub(super) fn end(&mut self, finish: Finish) {
        self.finish = self.finish.filter(|earlier| *earlier != Finish::Whole).or(Some(finish));
    }

    pub(super) fn count(&mut self, input: Option<u64>, output: Option<u64>) {
        (self.input_tokens, self.output_tokens) =
            (input.or(self.input_tokens), output.or(self.output_tokens));
    }

    pub(super) fn count_cached(&mut self, read: &Value, written: &Value) {
        let (known_read, known_written) = self.cached_tokens;
        self.cached_tokens =
            (known_read.max(read.as_u64().unwrap_or(0)), known_written.max(written.as_u64().unwrap_or(0)));
    }

    /// Starts the next request of a continued reply. Each request is billed, so their tokens are added up.
    pub(super) fn take_continuation(&mut self) -> Option<(&'static str, Value)> {
        let continuation = self.continuation.take()?;
        self.earlier_tokens = self.tokens().unwrap_or_default();
        (self.input_tokens, self.output_tokens, self.cached_tokens) = Default::default();
        Some(continuation)
    }

    /// `None` if the server reported no usage. Some servers send zeros instead.
    fn tokens(&self) -> Option<Tokens> {
        let (cached_input, cache_write) = self.cached_tokens;
        let counts = self.input_tokens.zip(self.output_tokens);
        let last = counts.map(|(input, output)| Tokens {
            input,
            output,
            cached_input,
            cache_write,
            estimated: false,
        });
        Some(self.earlier_tokens.plus(last.unwrap_or_default())).filter(|all| all.input > 0)
    }

    pub(super) fn into_reply(self) -> Result<Reply, RequestError> {
        let tokens = self.tokens();
        let extras: Vec<_> = self.calls.iter().map(|call| &call.extra).collect();
        let has_opaque = !self.reasoning.is_null() || extras.iter().any(|extra| !extra.is_null());
        let opaque = has_opaque.then(|| json!({ "reasoning": self.reasoning, "calls": extras }));
        let mut reply =
            Reply::calls(self.calls.into_iter().map(|PartialToolCall { id, name, arguments, .. }| {
                let mut call = ToolCall::new(name, parsed(arguments));
                call.id = id;
                call
            }));
        (reply.text, reply.opaque, reply.finish) =
            (self.text, opaque, self.finish.ok_or(RequestError::Interrupted)?);
        Ok(match tokens {
            Some(tokens) => reply
                .with_tokens(tokens.input, tokens.output)
                .with_cached_tokens(tokens.cached_input, tokens.cache_write),
            None => reply,
        })
    }
}

/// Invalid JSON stays a string, so that the gate can tell the model what is wrong with it.
fn parsed(arguments: Value) -> Value {
    let value = match arguments.as_str().map(str::trim) {
        Some("") => Value::Null,
        text => text.and_then(|text| long_numbers::parse_arguments(text).ok()).unwrap_or(arguments),
    };
    if value.is_null() { json!({}) } else { value }
}

/// The provider's data stored with an earlier reply: its reasoning, and a list with the extra data of each call.
pub(super) fn provider_state(reply: &Reply) -> (&Value, &Value) {
    let opaque = reply.opaque.as_ref().unwrap_or(&Value::Null);
    (&opaque["reasoning"], &opaque["calls"])
}
