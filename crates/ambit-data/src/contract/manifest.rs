//! An app's manifest, as it was written. Members that are not named here are ignored.

use std::collections::HashMap;

use ambit_core::Scope;
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::catalog::Cap;

pub(super) const TENANT: &str = "tenant_id";

/// The members inside which a null has a meaning. Everywhere else, null is the same as absent.
const KEEPS_NULLS: [&str; 4] = ["parameters", "payloadSchema", "filters", "domainKnowledge"];

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Manifest {
    pub(super) agent: Agent,
    pub(super) limit_declarations: Vec<LimitDeclaration>,
    /// It is parsed only if `[contract]` sets `plan`.
    billing: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct Agent {
    persona: Persona,
    domain_knowledge: Value,
    pub(super) entities: Vec<Entity>,
    pub(super) tools: Vec<Tool>,
    pub(super) rpcs: Vec<Rpc>,
    /// These belong beside `agent`. They are accepted inside it too, so that no limit is silently lost.
    limit_declarations: Vec<LimitDeclaration>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Persona {
    name: String,
    system_prompt: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub(super) struct Entity {
    pub(super) key: String,
    #[serde(default, deserialize_with = "plain_text")]
    pub(super) label: Option<String>,
    pub(super) permission: Option<Permission>,
    pub(super) limit_key: Option<String>,
    #[serde(default)]
    pub(super) fields: Vec<Field>,
    #[serde(default)]
    pub(super) data: Data,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub(super) struct Field {
    pub(super) key: String,
    #[serde(default, deserialize_with = "plain_text")]
    pub(super) label: Option<String>,
    #[serde(default, rename = "type")]
    pub(super) kind: FieldKind,
    #[serde(default)]
    pub(super) required: bool,
    #[serde(default)]
    pub(super) searchable: bool,
    #[serde(default, deserialize_with = "plain_text")]
    pub(super) hint: Option<String>,
    #[serde(default)]
    options: Value,
    pub(super) relation_table: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(from = "String")]
pub(super) enum FieldKind {
    Text,
    Currency,
    Boolean,
    Date,
    Datetime,
    Password,
    Relation,
    #[default]
    Other,
}

impl From<String> for FieldKind {
    fn from(name: String) -> Self {
        match name.to_ascii_lowercase().as_str() {
            "text" | "textarea" | "email" | "phone" | "url" => Self::Text,
            "currency" => Self::Currency,
            "boolean" => Self::Boolean,
            "date" => Self::Date,
            "datetime" => Self::Datetime,
            "password" => Self::Password,
            "relation" => Self::Relation,
            _ => Self::Other,
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct Data {
    pub(super) table: String,
    pub(super) schema: Option<String>,
    tenant_scoped: Option<bool>,
    tenant_id_column: Option<String>,
    pub(super) search_columns: Option<Vec<String>>,
    pub(super) select_columns: Option<String>,
    pub(super) column_map: IndexMap<String, String>,
    pub(super) filters: IndexMap<String, Value>,
    /// The `kind` of its rows, in a table that holds several.
    pub(super) archetype_kind: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub(super) struct Tool {
    pub(super) name: String,
    pub(super) description: Option<String>,
    #[serde(default)]
    pub(super) mode: Mode,
    pub(super) parameters: Option<Map<String, Value>>,
    pub(super) permission: Option<Permission>,
    pub(super) limit_key: Option<String>,
    #[serde(default)]
    pub(super) execution: Execution,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mode {
    Read,
    #[serde(alias = "write")]
    Persist,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, expecting = "an object")]
pub(super) struct Execution {
    plane: Option<String>,
    kind: String,
    entity: String,
    rpc: String,
}

#[derive(Clone, Copy)]
pub(super) enum Plane<'a> {
    Client,
    /// The entity's key, or `None` if each call chooses the entity.
    Entity(Option<&'a str>),
    Rpc(&'a str),
    Unknown,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub(super) struct Rpc {
    pub(super) name: String,
    #[serde(default)]
    pub(super) kind: Mode,
    pub(super) description: Option<String>,
    pub(super) payload_schema: Option<Map<String, Value>>,
}

#[derive(Debug, Deserialize)]
#[serde(expecting = "an object")]
pub(super) struct Permission {
    feature: Scope,
    action: Scope,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub(super) struct LimitDeclaration {
    pub(super) key: String,
    pub(super) table: String,
    #[serde(default)]
    pub(super) period: Period,
    pub(super) kind_filter: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Period {
    #[default]
    Total,
    Month,
    #[serde(other)]
    Unknown,
}

impl Manifest {
    /// Reads a whole manifest, or its `agent` alone. The error names the member that is wrong.
    pub fn parse(mut document: Value) -> Result<Self, String> {
        remove_nulls(&mut document);
        if !document.is_object() {
            return Err("a manifest is a JSON object".into());
        }
        let mut manifest: Self = read(&document)?;
        if ["agent", "manifestVersion"].iter().all(|member| document.get(member).is_none()) {
            manifest.agent = read(&document)?;
            manifest.limit_declarations.clear();
        }
        manifest.limit_declarations.append(&mut manifest.agent.limit_declarations);
        Ok(manifest)
    }

    /// The caps by the plan's id, and then by the limit's key.
    pub(super) fn caps(&self) -> Result<HashMap<String, HashMap<String, Cap>>, String> {
        #[derive(Deserialize)]
        struct Plan {
            id: String,
            #[serde(default)]
            entitlements: Entitlements,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Entitlements {
            limits: HashMap<String, Cap>,
        }
        if self.billing["plans"].is_null() {
            return Err("the manifest has no `billing.plans`; give the caps in `limits`".into());
        }
        let plans: Vec<Plan> = read(&self.billing["plans"])
            .map_err(|why| format!("in the manifest's `billing.plans`: {why}"))?;
        Ok(plans.into_iter().map(|plan| (plan.id, plan.entitlements.limits)).collect())
    }

    pub(super) fn instructions(&self) -> String {
        let Agent { persona: Persona { name, system_prompt }, domain_knowledge, .. } = &self.agent;
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let notes = match domain_knowledge {
            Value::Null => Vec::new(),
            Value::Array(notes) => notes.iter().map(text).collect(),
            Value::Object(topics) => {
                topics.iter().map(|(topic, note)| format!("{topic}: {}", text(note))).collect()
            }
            note => vec![text(note)],
        };
        let name =
            if name.trim().is_empty() { String::new() } else { format!("Your name is {}.", name.trim()) };
        let parts = [name, system_prompt.clone(), notes.join("\n")];
        Vec::from_iter(parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty())).join("\n\n")
    }
}

fn read<T: DeserializeOwned>(document: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(document).map_err(|mistake| mistake.to_string())
}

/// Reads a label or hint. One that is not a string, such as a text for each language, is left out.
fn plain_text<'de, D: Deserializer<'de>>(member: D) -> Result<Option<String>, D::Error> {
    Ok(Value::deserialize(member)?.as_str().map(Into::into))
}

fn remove_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members
                .iter_mut()
                .filter(|(name, _)| !KEEPS_NULLS.contains(&name.as_str()))
                .for_each(|(_, member)| remove_nulls(member));
        }
        _ => {}
    }
}

impl Field {
    /// The values that the field accepts. It is empty if the field accepts any.
    pub(super) fn choices(&self) -> Vec<String> {
        if let Some(labelled) = self.options.as_object() {
            return labelled.keys().cloned().collect();
        }
        let values =
            self.options.as_array().into_iter().flatten().map(|option| option.get("value").unwrap_or(option));
        values.map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into)).collect()
    }
}

impl Data {
    /// `None` if every tenant sees every row.
    pub(super) fn tenant_column(&self) -> Option<&str> {
        self.tenant_scoped.unwrap_or(true).then(|| self.tenant_id_column.as_deref().unwrap_or(TENANT))
    }

    pub(super) fn qualified(&self) -> String {
        self.schema.as_ref().map_or_else(|| self.table.clone(), |schema| format!("{schema}.{}", self.table))
    }
}

impl Tool {
    /// Whether the tool calls this function, on the server or in the client.
    pub(super) fn calls(&self, rpc: &Rpc) -> bool {
        self.execution.rpc == rpc.name
    }

    pub(super) fn plane(&self) -> Plane<'_> {
        let Execution { plane, kind, entity, rpc } = &self.execution;
        match (plane.as_deref(), kind.as_str()) {
            (None | Some("client"), _) => Plane::Client,
            (Some("server"), "entity_read") => Plane::Entity(Some(entity.as_str()).filter(|key| *key != "*")),
            (Some("server"), "rpc") => Plane::Rpc(rpc),
            _ => Plane::Unknown,
        }
    }

    /// The name and schema of each parameter.
    pub(super) fn properties(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.parameters.iter().filter_map(|schema| schema.get("properties")?.as_object()).flatten()
    }

    pub(super) fn property(&self, name: &str) -> Option<&Value> {
        self.parameters.as_ref()?.get("properties")?.get(name)
    }

    pub(super) fn requires(&self, name: &str) -> bool {
        self.parameters
            .iter()
            .filter_map(|schema| schema.get("required")?.as_array())
            .flatten()
            .any(|required| required == name)
    }

    /// Whether it may be called on this entity.
    pub(super) fn covers(&self, key: &str) -> bool {
        match self.plane() {
            Plane::Entity(Some(own)) => own == key,
            Plane::Entity(None) => {
                let listed = self.property("entity").and_then(|entity| entity["enum"].as_array());
                listed.is_none_or(|keys| keys.iter().any(|listed| listed == key))
            }
            Plane::Client | Plane::Rpc(_) | Plane::Unknown => false,
        }
    }
}

impl Permission {
    pub(super) fn scope(&self) -> Scope {
        self.scope_to(self.action.as_str())
    }

    /// The scope `feature:action`. If that is too long for a scope, the feature alone is required instead.
    pub(super) fn scope_to(&self, action: &str) -> Scope {
        format!("{}:{action}", self.feature).parse().unwrap_or_else(|_| self.feature.clone())
    }
}
