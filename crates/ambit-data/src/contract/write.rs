//! Translates a call of a contract's write tool into the request of a data tool.

use ambit_core::{
    Error,
    spelling::folded,
    text::{quoted, quoted_list},
};
use ambit_engine::{Access, Dropped, Plan, RowOperation};
use heck::ToSnakeCase;
use jiff::ZonedDateTime;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    columns::ID,
    manifest,
    manifest::{Manifest, Tool},
    parameters::ToolParameters,
};
use crate::{
    catalog::Entity,
    plan::{ENTITY_NOT_WRITABLE, WriteRequest},
    tools::{DataSource, RowWriteRequest, request},
};

pub(super) struct ContractWrite {
    pub(super) parameters: ToolParameters,
    pub(super) operation: RowOperation,
    limit_key: Option<String>,
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(default)]
    id: Value,
    #[serde(default)]
    values: Map<String, Value>,
}

impl ContractWrite {
    /// A contract does not say what a write does, so the tool's name must, and its parameters must agree.
    pub(super) fn operation_of(tool: &Tool, entities: &[&manifest::Entity]) -> Option<RowOperation> {
        let name = tool.name.to_snake_case();
        let (verb, object) = name.split_once('_')?;
        let has_id = tool.property(ID).is_some();
        let operation = match verb {
            "create" | "add" => RowOperation::Create,
            "update" | "edit" if has_id => RowOperation::Update,
            "delete" | "remove" if has_id => RowOperation::Delete,
            _ => return None,
        };
        let has_tenants = entities.iter().any(|entity| entity.data.tenant_column().is_some());
        (has_tenants && names_whole_row(object, entities)).then_some(operation)
    }

    /// `None` if no entity is writable, or the tool requires a parameter that means nothing here.
    pub(super) fn new(
        tool: &Tool,
        operation: RowOperation,
        entities: &[&Entity],
        dropped: &mut Vec<Dropped>,
    ) -> Option<Self> {
        let entity = json!({ "type": "string" });
        let id = json!({ "type": ["string", "integer"] });
        let values = json!({ "type": "object", "description": "Fields, with their values." });
        let (needed, known): (&[_], _) = match operation {
            RowOperation::Create => (&[], json!({ "entity": entity, "values": values })),
            RowOperation::Update => (&[ID], json!({ "entity": entity, "id": id, "values": values })),
            RowOperation::Delete => (&[ID], json!({ "entity": entity, "id": id })),
        };
        let entities = Vec::from_iter(entities.iter().copied().filter(|entity| entity.is_writable()));
        let mut unknown = Vec::new();
        let parameters = ToolParameters::new(tool, &entities, known, needed, &mut unknown)
            .ok()
            .filter(|_| !entities.is_empty())?;
        dropped.extend(unknown);
        Some(Self { parameters, operation, limit_key: tool.limit_key.clone() })
    }

    pub(super) fn plan(
        &self,
        source: &DataSource,
        manifest: &Manifest,
        arguments: Value,
        undo: Option<Value>,
        access: Access<'_>,
        now: &ZonedDateTime,
    ) -> Result<Plan, Error> {
        let change = source.with_view(access, |view| {
            let entity = self.parameters.entity(view, &arguments).map_err(|unknown| {
                match view.entity(arguments["entity"].as_str().unwrap_or_default()) {
                    Ok(entity) => Error::new(
                        ENTITY_NOT_WRITABLE,
                        format!("This tool does not write {}.", quoted(entity.name.as_str())),
                    ),
                    Err(_) => unknown,
                }
            })?;
            let (Arguments { id, mut values }, fields) = self.parameters.read(arguments)?;
            values.extend(fields);
            let column = entity
                .key
                .iter()
                .find(|column| entity.table.tenant_column() != Some(column))
                .or(entity.key.first());
            let key = Map::from_iter(
                column
                    .filter(|_| self.operation != RowOperation::Create)
                    .map(|column| (column.field_name().into(), id)),
            );
            request(json!({ "entity": entity.name, "key": key, "values": values }))
        })?;
        let write = RowWriteRequest { kind: self.operation, request: change, undo };
        source.plan_write(write, access, now, |entity, change| self.validate(manifest, entity, change))
    }

    /// Refuses values that the app's own forms would refuse. It returns the keys of the limits that apply.
    fn validate(
        &self,
        manifest: &Manifest,
        entity: &Entity,
        change: &WriteRequest,
    ) -> Result<Vec<String>, Error> {
        let declared = manifest
            .entity(entity.name.as_str())
            .ok_or_else(|| Error::internal("the entity is not the contract's"))?;
        let is_writable =
            |key: &str| entity.fields.iter().any(|field| field.writable && field.column.field_name() == key);
        for field in declared.fields.iter().filter(|field| is_writable(&field.key)) {
            let choices = field.choices();
            let is_choice = |value: &Value| {
                choices.contains(&value.as_str().map_or_else(|| value.to_string(), Into::into))
            };
            let wanted = match change.values.get(&field.key) {
                None if field.required && self.operation == RowOperation::Create => "is required".into(),
                Some(value) if field.required && (value.is_null() || value == "") => "is required".into(),
                None | Some(Value::Null) => continue,
                Some(Value::Array(values)) if values.iter().all(is_choice) => continue,
                Some(value) if choices.is_empty() || is_choice(value) => continue,
                Some(_) => format!("must be one of {}", quoted_list(&choices)),
            };
            return Err(Error::invalid_arguments(format!("{} {wanted}.", quoted(&field.key)))
                .with_details(json!({ "field": field.key })));
        }
        Ok(self.limit_key.iter().chain(&declared.limit_key).cloned().collect())
    }
}

/// Whether the object in a tool's name is a whole row. For example, `removeDiscount` on orders deletes no order.
fn names_whole_row(object: &str, entities: &[&manifest::Entity]) -> bool {
    let word = |text: &str| folded(&text.replace(' ', "")).trim_end_matches('s').to_owned();
    let names = |entity: &manifest::Entity| {
        let parts = entity.key.split([':', '.']).chain(entity.label.as_deref());
        parts.map(word).any(|name| name == word(object))
    };
    ["record", "row", "entity"].contains(&object) || matches!(entities, [entity] if names(entity))
}
