//! A tool's specification: its id, schemas, description and security metadata.

mod id;
mod routing;
mod security;

pub use id::{InvalidToolId, ToolId};
pub use routing::Routing;
pub use security::{Contradiction, DataFlow, Hints, NetworkEnforcement, Reversibility, Risk, Security};
use serde_json::{Value, json};

use crate::{digest::Digest, seen::Seen};

#[derive(Debug, Clone)]
pub struct ToolSpec {
    pub id: ToolId,
    /// The version of the code behind the id.
    pub implementation: String,
    pub title: String,
    pub description: String,
    pub routing: Routing,
    pub input_schema: Value,
    pub output_schema: Value,
    pub security: Security,
}

impl ToolSpec {
    /// The name that models, rules and routes use.
    pub fn name(&self) -> &str {
        self.id.name()
    }

    /// Changes when the tool's schemas, implementation or security metadata change, but not when only its wording
    /// does.
    pub fn registration_digest(&self) -> Digest {
        Digest::of_json(json!({
            "id": self.id,
            "implementationVersion": self.implementation,
            "inputSchema": without_wording(&self.input_schema),
            "outputSchema": without_wording(&self.output_schema),
            "security": self.security,
        }))
    }

    /// Changes only with what decides the effect of a call, so that approvals and undos outlive other edits.
    /// Scopes, data classes and limits are left out, because the gate judges those again before it executes.
    pub fn effect_digest(&self, behaviour: &str) -> Digest {
        Digest::of_json(json!([self.id, behaviour, without_wording(&self.input_schema), self.security.risk]))
    }

    /// What a run has seen once it has called this tool, whatever the arguments.
    pub fn seen(&self) -> Seen {
        Seen::of(self.security.marks(), self.name())
    }

    /// The description that the model reads.
    pub fn rendered_description(&self) -> String {
        self.routing.render(&self.description, self.security.risk)
    }
}

/// A schema with no title, description or example.
pub fn without_wording(schema: &Value) -> Value {
    let member = |(keyword, value): (&String, &Value)| {
        let value = match (keyword.as_str(), value) {
            ("title" | "description" | "examples" | "$comment", _) => return None,
            ("const" | "default" | "enum", data) => data.clone(),
            (
                "properties" | "patternProperties" | "$defs" | "definitions" | "dependentSchemas"
                | "dependentRequired",
                Value::Object(named),
            ) => named.iter().map(|(name, schema)| (name.clone(), without_wording(schema))).collect(),
            (_, inner) => without_wording(inner),
        };
        Some((keyword.clone(), value))
    };
    match schema {
        Value::Object(members) => members.iter().filter_map(member).collect(),
        Value::Array(schemas) => schemas.iter().map(without_wording).collect(),
        other => other.clone(),
    }
}
