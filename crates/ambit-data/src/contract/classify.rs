//! Decides for each of a contract's tools whether the server runs it, the app's client does, or it is dropped.

use std::collections::{BTreeSet, HashSet};

use ambit_core::{
    Schema, Scope,
    text::quoted,
    tool::{Risk, ToolId},
};
use ambit_engine::{Dropped, RowOperation, Unserved};
use serde_json::{Map, Value, json};

use super::{
    manifest::{Manifest, Mode, Plane, Rpc, Tool},
    parameters::ToolParameters,
    read::ContractRead,
    write::ContractWrite,
};
use crate::{catalog::Catalog, tools::is_data_tool};

const NO_ENTITY: &str = "no entity of its is in the contract, in the database and granted";
pub(super) const LEFT_TO_CLIENT: &str = "the server cannot make its write, so the app's own client runs it";

/// A tool that the server registers. A function may still turn out to be missing from the database.
pub(super) struct ServedTool {
    pub(super) id: ToolId,
    pub(super) description: String,
    pub(super) input_schema: Value,
    pub(super) scopes: BTreeSet<Scope>,
    pub(super) kind: ToolKind,
}

pub(super) enum ToolKind {
    Read(ContractRead),
    Write(ContractWrite),
    FunctionCall(FunctionCall),
    /// Another schema could serve it, so it keeps its name. Callers may read the reason.
    Withheld {
        risk: Risk,
        reason: String,
        /// Whether the app's client runs it meanwhile.
        is_left_to_client: bool,
    },
}

pub(super) struct FunctionCall {
    pub(super) function: String,
    pub(super) writes: bool,
    pub(super) limit_key: Option<String>,
    /// Whether one of the app's tools calls the function. The client can then run that tool if the server cannot.
    pub(super) is_a_tool: bool,
}

impl FunctionCall {
    /// Whether the app's client runs the tool when the server cannot call the function.
    pub(super) fn falls_back_to_client(&self) -> bool {
        self.writes && self.is_a_tool
    }
}

/// Why a tool is not served.
enum NotServed {
    Client,
    Dropped(String),
}

impl From<&str> for NotServed {
    fn from(reason: &str) -> Self {
        Self::Dropped(reason.into())
    }
}

struct Classifier<'a> {
    manifest: &'a Manifest,
    catalog: &'a Catalog,
    /// The keys of the granted entities. An empty list grants all.
    grants: &'a [String],
    allows_writes: bool,
    unserved: Unserved,
}

impl Manifest {
    pub(super) fn classify(
        &self,
        catalog: &Catalog,
        grants: &[String],
        allows_writes: bool,
    ) -> (Vec<ServedTool>, Unserved) {
        let mut classifier =
            Classifier { manifest: self, catalog, grants, allows_writes, unserved: Unserved::default() };
        let mut served = Vec::new();
        let mut names = HashSet::new();
        let mut place = |classifier: &mut Classifier<'_>,
                         name: &String,
                         classified: Result<ServedTool, NotServed>| {
            let name = classified.as_ref().map_or(name.as_str(), |served| served.id.name()).to_owned();
            match if names.insert(name.clone()) {
                classified
            } else {
                Err("an earlier tool has this name".into())
            } {
                Ok(tool) => {
                    if matches!(tool.kind, ToolKind::Withheld { is_left_to_client: true, .. }) {
                        classifier.unserved.client_tools.push(name);
                    }
                    served.push(tool);
                }
                Err(NotServed::Client) => classifier.unserved.client_tools.push(name),
                Err(NotServed::Dropped(reason)) => classifier.unserved.dropped.push(Dropped { name, reason }),
            }
        };
        for tool in &self.agent.tools {
            let classified = classifier.tool(tool);
            place(&mut classifier, &tool.name, classified);
        }
        // A function that has a tool is not served by itself, which would bypass the tool's permission and limit.
        let has_no_tool = |rpc: &&Rpc| !self.agent.tools.iter().any(|tool| tool.calls(rpc));
        for rpc in self.agent.rpcs.iter().filter(has_no_tool) {
            let classified = classifier.function(rpc);
            place(&mut classifier, &rpc.name, classified);
        }
        (served, classifier.unserved)
    }
}

impl Classifier<'_> {
    fn tool(&mut self, tool: &Tool) -> Result<ServedTool, NotServed> {
        let rpc = |name: &str| self.manifest.agent.rpcs.iter().find(|rpc| rpc.name == name);
        let writes = tool.mode == Mode::Persist
            || matches!(tool.plane(), Plane::Rpc(name) if rpc(name).is_some_and(|rpc| rpc.kind != Mode::Read));
        let mut scopes = BTreeSet::from_iter(tool.permission.iter().map(|permission| permission.scope()));
        let (input_schema, kind) = match tool.plane() {
            Plane::Client => return Err(NotServed::Client),
            _ if writes && !self.allows_writes => return Err(NotServed::Client),
            _ if tool.mode == Mode::Unknown => {
                return Err("its `mode` is neither `read` nor `persist`".into());
            }
            Plane::Rpc(function) if let Some(rpc) = rpc(function) => {
                let call = FunctionCall {
                    function: function.into(),
                    writes,
                    limit_key: tool.limit_key.clone(),
                    is_a_tool: true,
                };
                let own = tool.parameters.as_ref().filter(|schema| schema.contains_key("properties"));
                (
                    closed(own.or(rpc.payload_schema.as_ref()).or(tool.parameters.as_ref())),
                    ToolKind::FunctionCall(call),
                )
            }
            Plane::Rpc(_) | Plane::Unknown if writes => return Err(NotServed::Client),
            Plane::Rpc(function) => {
                return Err(NotServed::Dropped(format!(
                    "`rpcs` does not declare its function {}",
                    quoted(function)
                )));
            }
            Plane::Unknown => return Err("Ambit does not know its `execution`".into()),
            Plane::Entity(own) => {
                let entity = own.and_then(|key| self.catalog.entities.get(key));
                scopes.extend(entity.into_iter().flat_map(|entity| &entity.scopes.read).cloned());
                self.entity_tool(tool, writes)?
            }
        };
        ServedTool::new(&tool.name, tool.description.as_deref(), input_schema, scopes, kind)
    }

    /// The input schema and kind of a tool on entities. Whether this fails depends on the manifest alone, so the set of
    /// tool names does not depend on the database.
    fn entity_tool(&mut self, tool: &Tool, writes: bool) -> Result<(Value, ToolKind), NotServed> {
        let is_granted = |key: &String| {
            self.grants.is_empty() || self.grants.contains(key) || self.catalog.entities.contains_key(key)
        };
        let declared = self.manifest.agent.entities.iter();
        let declared =
            Vec::from_iter(declared.filter(|entity| tool.covers(&entity.key) && is_granted(&entity.key)));
        if declared.is_empty() {
            return Err(NO_ENTITY.into());
        }
        let operation = writes
            .then(|| ContractWrite::operation_of(tool, &declared).ok_or(NotServed::Client))
            .transpose()?;
        let entities = ToolParameters::entities(tool, self.catalog);
        let dropped = &mut self.unserved.dropped;
        let served = match operation {
            _ if entities.is_empty() => Err(NO_ENTITY.into()),
            Some(operation) => ContractWrite::new(tool, operation, &entities, dropped)
                .map(|write| (write.parameters.schema.clone(), ToolKind::Write(write)))
                .ok_or(LEFT_TO_CLIENT.into()),
            None => ContractRead::new(tool, &entities, dropped)
                .map(|read| (read.parameters.schema.clone(), ToolKind::Read(read))),
        };
        let risk = operation.map_or(Risk::R1, RowOperation::risk);
        let is_left_to_client = writes && !entities.is_empty();
        Ok(served
            .unwrap_or_else(|reason| (closed(None), ToolKind::Withheld { risk, reason, is_left_to_client })))
    }

    fn function(&self, rpc: &Rpc) -> Result<ServedTool, NotServed> {
        let writes = rpc.kind != Mode::Read;
        if writes && !self.allows_writes {
            return Err("it writes, and `allow_server_writes` is not set".into());
        }
        let call = FunctionCall { function: rpc.name.clone(), writes, limit_key: None, is_a_tool: false };
        ServedTool::new(
            &rpc.name,
            rpc.description.as_deref(),
            closed(rpc.payload_schema.as_ref()),
            BTreeSet::new(),
            ToolKind::FunctionCall(call),
        )
    }
}

impl ServedTool {
    fn new(
        name: &str,
        description: Option<&str>,
        input_schema: Value,
        scopes: BTreeSet<Scope>,
        kind: ToolKind,
    ) -> Result<Self, NotServed> {
        let id = ToolId::external(name)
            .ok_or("a tool's name starts with a letter, and has at most 64 letters, digits, `_` and `-`")?;
        if is_data_tool(id.name()) {
            return Err("one of Ambit's own tools has this name".into());
        }
        Schema::compile(&input_schema)
            .map_err(|why| NotServed::Dropped(format!("its parameters are no valid schema: {why}")))?;
        let description = description.filter(|text| !text.trim().is_empty()).unwrap_or(name).into();
        Ok(Self { id, description, input_schema, scopes, kind })
    }
}

/// The declared schema, with unknown properties refused. A function may read some that its app never meant a model to
/// send.
fn closed(declared: Option<&Map<String, Value>>) -> Value {
    let mut schema = declared.cloned().unwrap_or_default();
    schema.entry("type").or_insert(json!("object"));
    if schema.contains_key("properties") {
        schema.entry("additionalProperties").or_insert(json!(false));
    }
    schema.into()
}
