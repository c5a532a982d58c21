//! The parameters of a contract's tool on entities. The contract only names them, and this module gives them meanings.

use ambit_core::{
    Error,
    spelling::find,
    text::{quoted, quoted_list},
};
use ambit_engine::Dropped;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::manifest::{Plane, Tool};
use crate::{
    catalog::{Catalog, Entity},
    plan::CatalogView,
    tools::request,
};

const SEARCH_WORDS: [&str; 4] = ["search", "query", "text", "q"];

pub(super) struct ToolParameters {
    /// The keys of the entities that the tool may be called on.
    keys: Vec<String>,
    pub(super) is_fixed: bool,
    /// The parameters that are fields of the tool's one entity.
    fields: Vec<String>,
    /// The name of the parameter that holds the text to search for.
    search: &'static str,
    pub(super) schema: Value,
}

impl Tool {
    pub(super) fn search_word(&self) -> Option<&'static str> {
        SEARCH_WORDS.into_iter().find(|word| self.property(word).is_some())
    }
}

impl ToolParameters {
    /// `known` has the schema of each parameter that Ambit understands, and `needed` names those that a call must give.
    /// It fails if the tool requires a parameter that Ambit does not understand.
    pub(super) fn new(
        tool: &Tool,
        entities: &[&Entity],
        known: Value,
        needed: &[&str],
        dropped: &mut Vec<Dropped>,
    ) -> Result<Self, String> {
        let own = entities.first().filter(|_| matches!(tool.plane(), Plane::Entity(Some(_))));
        let is_field = |name: &str| {
            let is_an_order = name == "direction" && tool.property("orderBy").is_some();
            !is_an_order
                && !needed.contains(&name)
                && own.is_some_and(|own| {
                    find(name, own.fields.iter(), |field| field.column.field_name()).is_some()
                })
        };
        let search = tool.search_word().filter(|word| !is_field(word)).unwrap_or("search");
        let keys = Vec::from_iter(entities.iter().map(|entity| entity.name.to_string()));
        let mut properties: Map<_, _> = known
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| own.is_none() || *name != "entity")
            .map(|(name, schema)| (if name == "search" { search } else { name }.to_owned(), schema.clone()))
            .collect();
        let mut fields = Vec::new();
        for (name, declared) in tool.properties() {
            match properties.get_mut(name).and_then(Value::as_object_mut) {
                _ if is_field(name) => {
                    fields.push(name.clone());
                    properties.insert(name.clone(), declared.clone());
                }
                Some(schema) => schema.extend(
                    ["description", "default"]
                        .into_iter()
                        .filter_map(|part| Some((part.into(), declared.get(part)?.clone()))),
                ),
                None if tool.requires(name) => {
                    return Err(format!("only the app knows what its parameter {} means", quoted(name)));
                }
                None => dropped.push(Dropped {
                    name: format!("{}.{name}", tool.name),
                    reason: "only the app knows what this parameter means".into(),
                }),
            }
        }
        if let Some(entity) = properties.get_mut("entity") {
            entity["description"] = format!("One of {}.", quoted_list(&keys)).into();
        }
        let is_required = |name: &&String| {
            tool.requires(name)
                || *name == "entity"
                || needed.contains(&if *name == search { "search" } else { name })
        };
        let required = Vec::from_iter(properties.keys().filter(is_required));
        let schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
        Ok(Self { keys, is_fixed: own.is_some(), fields, search, schema })
    }

    pub(super) fn covers(&self, entity: &Entity) -> bool {
        self.keys.iter().any(|key| key == entity.name.as_str())
    }

    /// The entities that the tool may be called on, and that are granted.
    pub(super) fn entities<'a>(tool: &Tool, catalog: &'a Catalog) -> Vec<&'a Entity> {
        catalog
            .entities
            .values()
            .filter(|entity| entity.is_from_contract && tool.covers(entity.name.as_str()))
            .collect()
    }

    pub(super) fn entity<'a>(&self, view: CatalogView<'a>, arguments: &Value) -> Result<&'a Entity, Error> {
        let own = self.keys.first().filter(|_| self.is_fixed).map(String::as_str);
        view.entity_among(own.or(arguments["entity"].as_str()).unwrap_or_default(), |entity| {
            self.covers(entity)
        })
    }

    /// Splits the arguments into those that Ambit understands and those that are fields. An empty string counts as
    /// absent, because models send one for a parameter that they mean to leave out.
    pub(super) fn read<T: DeserializeOwned>(
        &self,
        arguments: Value,
    ) -> Result<(T, Map<String, Value>), Error> {
        let declared = self.schema["properties"].as_object().into_iter().flatten();
        let mut given: Map<_, _> = declared
            .filter_map(|(name, schema)| Some((name.clone(), schema.get("default")?.clone())))
            .collect();
        given.extend(request::<Map<_, _>>(arguments)?);
        let (fields, others): (Map<_, _>, Map<_, _>) =
            given.into_iter().partition(|(name, _)| self.fields.contains(name));
        let others = others.into_iter().filter(|(_, value)| value != "");
        let others =
            others.map(|(name, value)| (if name == self.search { "search".into() } else { name }, value));
        Ok((request(Value::Object(others.collect()))?, fields))
    }
}
