//! Stands in for a tool that the live schema cannot serve, so that rules and agents that name it stay valid.

use ambit_core::{
    Error,
    tool::{Routing, Security, ToolId, ToolSpec},
};
use ambit_engine::{Access, Plan, Tool, ToolFeatures, withheld};
use serde_json::{Value, json};

/// Any caller may read this, so it names no table or column.
pub(crate) const DOES_NOT_MATCH: &str =
    "it does not match the database; `ambit check` shows the operator why";

pub(crate) struct WithheldTool {
    pub(crate) id: ToolId,
    pub(crate) description: String,
    pub(crate) input_schema: Value,
    pub(crate) security: Security,
    pub(crate) reason: String,
}

impl Tool for WithheldTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            id: self.id.clone(),
            implementation: "withheld".into(),
            title: self.id.name().into(),
            description: self.description.clone(),
            routing: Routing::default(),
            input_schema: self.input_schema.clone(),
            output_schema: json!({ "type": "object" }),
            security: self.security.clone(),
        }
    }

    /// Without these, the registry would drop the tool for good instead of withholding it.
    fn features(&self) -> ToolFeatures {
        ToolFeatures { previews: true, undoes: true, ..ToolFeatures::default() }
    }

    fn withheld(&self) -> Option<String> {
        Some(self.reason.clone())
    }

    fn plan(&self, _: Value, _: Access<'_>) -> Result<Plan, Error> {
        Err(withheld(&self.reason))
    }
}
