//! An agent's question to the person who started its run. An answer is information for the model, and never an approval.

use std::sync::LazyLock;

use ambit_core::{
    Digest, Error, Schema, json_size,
    run::{CallId, CallKind},
};
use ambit_store::Run;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::payloads::RequestedCall;
use crate::definitions::{agent_spec::ASK_TOOL, model::Offer};

const MAX_SCHEMA_BYTES: usize = 8 * 1024;

#[expect(clippy::expect_used, reason = "the schema is a constant")]
static ARGUMENTS: LazyLock<Schema> = LazyLock::new(|| {
    let properties = json!({
        "question": { "type": "string", "minLength": 1, "maxLength": 4000 },
        "schema": { "type": "object", "description": "A JSON Schema for the answer. Leave it out for free text." },
    });
    let schema = json!({ "type": "object", "properties": properties, "required": ["question"], "additionalProperties": false });
    Schema::compile(&schema).expect("the schema is valid")
});

/// A question that waits for its answer.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Question {
    /// Tells it from the run's other questions.
    pub id: usize,
    /// The model's words.
    pub text: String,
    /// The JSON Schema that the answer must fit.
    pub schema: Value,
    /// The run fails as `input_expired` then.
    pub expires_at: Timestamp,
}

#[derive(Deserialize)]
struct Arguments {
    question: String,
    #[serde(default = "free_text")]
    schema: Value,
}

fn free_text() -> Value {
    json!({ "type": "string" })
}

pub(crate) fn ask_tool_offer() -> Offer {
    Offer {
        name: ASK_TOOL.into(),
        digest: Digest::of_json(json!(ARGUMENTS.as_object())).to_string(),
        description:
            "Ask the person a question, and wait for the answer. Use it only for what no tool can tell you."
                .into(),
        input_schema: ARGUMENTS.as_object().clone(),
    }
}

impl Arguments {
    fn of(call: RequestedCall) -> Result<Self, Error> {
        serde_json::from_value(ARGUMENTS.admit(call.into_arguments()?)?).map_err(Error::internal)
    }
}

/// Fails if the model's call of `ask_user` is not a question that a person could answer.
pub(crate) fn check_question(call: RequestedCall) -> Result<(), Error> {
    compile(&Arguments::of(call)?.schema).map(drop)
}

impl Question {
    /// Whether the schema asks for a string, and this one fits.
    #[doc(hidden)]
    pub fn takes_as_text(&self, text: &str) -> bool {
        let is_structured =
            ["properties", "items", "required"].iter().any(|keyword| self.schema.get(keyword).is_some());
        !is_structured && admit_answer(self, text.into()).is_ok_and(|admitted| admitted["answer"] == text)
    }

    pub(crate) fn of(run: &Run) -> Option<Self> {
        let (CallId(id), call, expires_at) =
            run.state.question().filter(|(_, call, _)| call.kind == CallKind::Question)?;
        let Arguments { question, schema } = Arguments::of(run.payload(call.request)?).ok()?;
        Some(Self { id, text: question, schema, expires_at })
    }
}

/// The model wrote this schema, so it gets no keyword that can make validation slow or endless.
fn compile(schema: &Value) -> Result<Schema, Error> {
    fn is_simple(value: &Value) -> bool {
        let is_plain = |keyword: &str| {
            !keyword.starts_with(['$'])
                && !keyword.starts_with("pattern")
                && !keyword.starts_with("unevaluated")
        };
        match value {
            Value::Object(members) => {
                members.iter().all(|(keyword, inner)| match (keyword.as_str(), inner) {
                    ("properties", Value::Object(named)) => named.values().all(is_simple),
                    _ => is_plain(keyword) && is_simple(inner),
                })
            }
            Value::Array(items) => items.iter().all(is_simple),
            _ => true,
        }
    }
    if json_size(schema) > MAX_SCHEMA_BYTES || !is_simple(schema) {
        return Err(Error::invalid_arguments(
            "Keep `schema` under 8 KiB, without patterns and keywords such as `$ref`.",
        ));
    }
    Schema::compile(&json!({ "type": "object", "properties": { "answer": schema }, "required": ["answer"] }))
        .map_err(|why| Error::invalid_arguments(format!("`schema` is not a valid JSON Schema: {why}.")))
}

/// Checks an answer against the question's schema, and returns the result that the model will read.
pub(crate) fn admit_answer(question: &Question, answer: Value) -> Result<Value, Error> {
    compile(&question.schema)?.admit(json!({ "answer": answer }))
}
