//! Each of a contract's tools is served, left to the client, or dropped with a reason.

use std::collections::{BTreeSet, HashSet};

use ambit_core::{
    Schema, Scope,
    text::quoted,
    tool::{Risk, ToolId},
};
use ambit_engine::{Dropped, Unserved};
use serde_json::{Map, Value, json};

use super::{
    form::Form,
    manifest::{Manifest, Mode, Plane, Rpc, Tool},
    read::Read,
    write::Write,
};
use crate::{Catalog, plan::Operation, tools::is_data_tool};

const NO_ENTITY: &str = "no entity of its is in the contract, in the database and granted";
pub(super) const LEFT_TO_CLIENT: &str = "the server cannot make its write, so the app's own client runs it";

/// A tool that the server can run, if its database agrees.
pub(super) struct Served {
    pub(super) id: ToolId,
    pub(super) description: String,
    pub(super) input_schema: Value,
    pub(super) scopes: BTreeSet<Scope>,
    pub(super) work: Work,
}

pub(super) enum Work {
    Read(Read),
    Write(Write),
    Call(Call),
    /// Another schema could serve it, so it keeps its name. Callers may read the reason.
    Withheld {
        risk: Risk,
        reason: String,
    },
}

pub(super) struct Call {
    pub(super) function: String,
    pub(super) writes: bool,
    pub(super) limit_key: Option<String>,
    /// A tool of the app's stands for the function, and the client can run that.
    pub(super) is_a_tool: bool,
}

/// Why a tool is not served.
enum Fate {
    Client,
    Dropped(String),
}

impl From<&str> for Fate {
    fn from(reason: &str) -> Self {
        Self::Dropped(reason.into())
    }
}

struct Sorter<'a> {
    manifest: &'a Manifest,
    catalog: &'a Catalog,
    /// The keys of the granted entities. An empty list grants all.
    grants: &'a [String],
    allows_writes: bool,
    unserved: Unserved,
}

impl Manifest {
    pub(super) fn sort(
        &self,
        catalog: &Catalog,
        grants: &[String],
        allows_writes: bool,
    ) -> (Vec<Served>, Unserved) {
        let mut sorter =
            Sorter { manifest: self, catalog, grants, allows_writes, unserved: Unserved::default() };
        let (mut served, mut names) = (Vec::new(), HashSet::new());
        let mut place = |sorter: &mut Sorter<'_>, name: &String, sorted: Result<Served, Fate>| {
            let name = sorted.as_ref().map_or(name.as_str(), |served| served.id.name()).to_owned();
            match if names.insert(name.clone()) {
                sorted
            } else {
                Err("an earlier tool has this name".into())
            } {
                Ok(tool) => {
                    if matches!(&tool.work, Work::Withheld { reason, .. } if reason == LEFT_TO_CLIENT) {
                        sorter.unserved.client_tools.push(name);
                    }
                    served.push(tool);
                }
                Err(Fate::Client) => sorter.unserved.client_tools.push(name),
                Err(Fate::Dropped(reason)) => sorter.unserved.dropped.push(Dropped { name, reason }),
            }
        };
        for tool in &self.agent.tools {
            let sorted = sorter.tool(tool);
            place(&mut sorter, &tool.name, sorted);
        }
        // Beside its tool, a function would be a way round that tool's permission and limit.
        let has_no_tool = |rpc: &&Rpc| !self.agent.tools.iter().any(|tool| tool.calls(rpc));
        for rpc in self.agent.rpcs.iter().filter(has_no_tool) {
            let sorted = sorter.function(rpc);
            place(&mut sorter, &rpc.name, sorted);
        }
        (served, sorter.unserved)
    }
}

impl Sorter<'_> {
    fn tool(&mut self, tool: &Tool) -> Result<Served, Fate> {
        let rpc = |name: &str| self.manifest.agent.rpcs.iter().find(|rpc| rpc.name == name);
        let writes = tool.mode == Mode::Persist
            || matches!(tool.plane(), Plane::Rpc(name) if rpc(name).is_some_and(|rpc| rpc.kind != Mode::Read));
        let mut scopes = BTreeSet::from_iter(tool.permission.iter().map(|permission| permission.scope()));
        let (input_schema, work) = match tool.plane() {
            Plane::Client => return Err(Fate::Client),
            _ if writes && !self.allows_writes => return Err(Fate::Client),
            _ if tool.mode == Mode::Unknown => {
                return Err("its `mode` is neither `read` nor `persist`".into());
            }
            Plane::Rpc(function) if let Some(rpc) = rpc(function) => {
                let call = Call {
                    function: function.into(),
                    writes,
                    limit_key: tool.limit_key.clone(),
                    is_a_tool: true,
                };
                let own = tool.parameters.as_ref().filter(|schema| schema.contains_key("properties"));
                (closed(own.or(rpc.payload_schema.as_ref()).or(tool.parameters.as_ref())), Work::Call(call))
            }
            Plane::Rpc(_) | Plane::Unknown if writes => return Err(Fate::Client),
            Plane::Rpc(function) => {
                return Err(Fate::Dropped(format!(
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
        Served::new(&tool.name, tool.description.as_deref(), input_schema, scopes, work)
    }

    /// Its input schema and its work. Whether it fails depends on the manifest alone, and never on the schema.
    fn entity_tool(&mut self, tool: &Tool, writes: bool) -> Result<(Value, Work), Fate> {
        let is_granted = |key: &String| {
            self.grants.is_empty() || self.grants.contains(key) || self.catalog.entities.contains_key(key)
        };
        let declared = self.manifest.agent.entities.iter();
        let declared =
            Vec::from_iter(declared.filter(|entity| tool.covers(&entity.key) && is_granted(&entity.key)));
        if declared.is_empty() {
            return Err(NO_ENTITY.into());
        }
        let operation =
            writes.then(|| Write::operation_of(tool, &declared).ok_or(Fate::Client)).transpose()?;
        let entities = Form::entities(tool, self.catalog);
        let dropped = &mut self.unserved.dropped;
        let served = match operation {
            _ if entities.is_empty() => Err(NO_ENTITY.into()),
            Some(operation) => Write::new(tool, operation, &entities, dropped)
                .map(|write| (write.form.schema.clone(), Work::Write(write)))
                .ok_or(LEFT_TO_CLIENT.into()),
            None => {
                Read::new(tool, &entities, dropped).map(|read| (read.form.schema.clone(), Work::Read(read)))
            }
        };
        let risk = operation.map_or(Risk::R1, Operation::risk);
        Ok(served.unwrap_or_else(|reason| (closed(None), Work::Withheld { risk, reason })))
    }

    fn function(&self, rpc: &Rpc) -> Result<Served, Fate> {
        let writes = rpc.kind != Mode::Read;
        if writes && !self.allows_writes {
            return Err("it writes, and `allow_server_writes` is not set".into());
        }
        let call = Call { function: rpc.name.clone(), writes, limit_key: None, is_a_tool: false };
        Served::new(
            &rpc.name,
            rpc.description.as_deref(),
            closed(rpc.payload_schema.as_ref()),
            BTreeSet::new(),
            Work::Call(call),
        )
    }
}

impl Served {
    fn new(
        name: &str,
        description: Option<&str>,
        input_schema: Value,
        scopes: BTreeSet<Scope>,
        work: Work,
    ) -> Result<Self, Fate> {
        let id = ToolId::external(name)
            .ok_or("a tool's name starts with a letter, and has at most 64 letters, digits, `_` and `-`")?;
        if is_data_tool(id.name()) {
            return Err("one of Ambit's own tools has this name".into());
        }
        Schema::compile(&input_schema)
            .map_err(|why| Fate::Dropped(format!("its parameters are no valid schema: {why}")))?;
        let description = description.filter(|text| !text.trim().is_empty()).unwrap_or(name).into();
        Ok(Self { id, description, input_schema, scopes, work })
    }
}

/// A function may read members that its app never meant a model to send.
fn closed(declared: Option<&Map<String, Value>>) -> Value {
    let mut schema = declared.cloned().unwrap_or_default();
    schema.entry("type").or_insert(json!("object"));
    if schema.contains_key("properties") {
        schema.entry("additionalProperties").or_insert(json!(false));
    }
    schema.into()
}
