//! The settings of `[http.NAME]`.

use std::{num::NonZeroU32, path::PathBuf};

use ambit_core::{CallerText, DataClass, tool::Risk};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{egress::placeholders, imported::Bindings};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ApiSpec {
    pub(super) url: CallerText,
    pub openapi: Option<PathBuf>,
    /// Operations of the document, by id or as `GET /path`, with `*` and `?`.
    #[serde(default)]
    pub(super) pick: Vec<String>,
    #[serde(default)]
    pub(super) operations: IndexMap<String, OperationSpec>,
    #[serde(default)]
    pub(super) headers: IndexMap<String, CallerText>,
    #[serde(default)]
    pub(super) query: IndexMap<String, CallerText>,
    #[serde(default)]
    pub(super) bind: Bindings,
    #[serde(default)]
    pub(super) shared: bool,
    #[serde(default)]
    pub(super) allow_private: bool,
    #[serde(default)]
    pub(super) allow_link_local: bool,
    pub(super) timeout_ms: Option<NonZeroU32>,
    pub(super) data_classes: Option<Vec<DataClass>>,
    /// Whether its results hold text that outsiders wrote.
    pub(super) untrusted: Option<bool>,
    #[serde(default)]
    pub(super) sensitive: bool,
    /// Whether its arguments can reach someone who should not have a tenant's data.
    pub(super) sends_outside: Option<bool>,
}

/// An operation that is declared here, or what the operator adds to one of the document's.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct OperationSpec {
    pub(super) from: Option<String>,
    pub(super) method: Option<String>,
    pub(super) path: Option<CallerText>,
    pub(super) description: Option<String>,
    /// The schema of each, which may also hold its `style` and `explode`.
    pub(super) parameters: IndexMap<String, Map<String, Value>>,
    pub(super) required: Vec<String>,
    pub(super) body: Option<Value>,
    pub(super) risk: Option<Risk>,
    pub(super) idempotency_header: Option<String>,
    pub(super) shared: bool,
    /// The server keeps a `%2F` within its segment.
    pub(super) encoded_slashes: bool,
}

impl ApiSpec {
    /// Whether every request names the tenant.
    pub(super) fn always_uses_tenant(&self) -> bool {
        self.headers.values().chain(self.query.values()).chain([&self.url]).any(CallerText::uses_tenant)
    }
}

impl OperationSpec {
    pub(super) fn uses_tenant(&self) -> bool {
        self.path.as_ref().is_some_and(CallerText::uses_tenant)
    }

    /// Converts these settings to an OpenAPI operation, so that one parser reads both kinds.
    pub(super) fn as_openapi(&self, path: &str) -> Value {
        let parameter = |(name, schema): (&String, &Map<String, Value>)| {
            let location = if placeholders(path).any(|slot| slot == name) { "path" } else { "query" };
            let style = schema.get("style");
            let explode = schema.get("explode");
            json!({ "name": name, "in": location, "required": self.required.contains(name), "style": style, "explode": explode, "schema": schema })
        };
        let body = self.body.as_ref().map(
            |schema| json!({ "required": true, "content": { "application/json": { "schema": schema } } }),
        );
        json!({ "description": self.description, "parameters": Vec::from_iter(self.parameters.iter().map(parameter)), "requestBody": body })
    }
}
