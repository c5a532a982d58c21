//! The list of tools that one caller sees, over any protocol.

use std::sync::Arc;

use ambit_core::{
    Caller, Digest,
    tool::{Hints, Security, ToolId},
};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    registry::{Dropped, Registration},
    snapshot::Snapshot,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog<'a> {
    pub instructions: &'a str,
    pub tools: Vec<ToolListing<'a>>,
    /// The names of tools that a client with a user interface runs itself.
    pub client_tools: &'a [String],
    pub dropped: Vec<Dropped>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolListing<'a> {
    pub name: &'a str,
    pub id: &'a ToolId,
    pub title: &'a str,
    pub description: &'a str,
    pub input_schema: &'a Arc<Map<String, Value>>,
    pub output_schema: &'a Arc<Map<String, Value>>,
    pub annotations: Hints,
    pub security: &'a Security,
    pub digest: Digest,
}

impl Registration {
    /// See [`Tool::next_page`](crate::Tool::next_page).
    pub fn next_page(&self, arguments: &Value, result: &Value) -> Option<Value> {
        self.tool.next_page(arguments, result)
    }
    pub fn listing(&self) -> ToolListing<'_> {
        ToolListing {
            name: self.spec.name(),
            id: &self.spec.id,
            title: &self.spec.title,
            description: &self.description,
            input_schema: &self.advertised_input,
            output_schema: self.output.as_object(),
            annotations: self.spec.security.hints(),
            security: &self.spec.security,
            digest: self.reference.digest,
        }
    }
}

impl Snapshot {
    pub fn catalog(&self, caller: &Caller) -> Catalog<'_> {
        let withheld =
            self.registry.withheld().filter(|(spec, _)| self.policy.offers(caller, spec, None).is_ok());
        Catalog {
            instructions: &self.instructions,
            tools: self.offered(caller).map(Registration::listing).collect(),
            client_tools: &self.unserved.client_tools,
            dropped: withheld.map(|(_, dropped)| dropped).chain(self.unserved.dropped.clone()).collect(),
        }
    }
}
