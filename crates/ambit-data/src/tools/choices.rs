//! What a person can pick from in a form for a data tool.

use ambit_engine::{Access, Choices, RowOperation};
use serde_json::Value;

use super::source::DataSource;
use crate::catalog::{Entity, Field};

impl DataSource {
    /// `operation` is that of a write tool.
    pub(super) fn choices(
        &self,
        argument: &str,
        arguments: &Value,
        access: Access<'_>,
        operation: Option<RowOperation>,
    ) -> Choices {
        self.with_view(access, |view| {
            let is_offered = |entity: &&Entity| {
                view.may_name(entity)
                    && operation.is_none_or(|it| entity.operations_for(view.roles).contains(&it))
            };
            let mut offered = self.catalog.entities.values().filter(is_offered);
            if argument == "entity" {
                return offered.map(|entity| entity.name.to_string()).collect();
            }
            let Some(entity) = offered.find(|entity| arguments["entity"] == entity.name.as_str()) else {
                return Choices::new();
            };
            let name = |field: &Field| field.column.field_name().to_owned();
            let fields = view.fields(entity);
            match argument {
                "fields" => fields.map(name).collect(),
                "key" => fields.filter(|field| entity.key.contains(&field.column)).map(name).collect(),
                "values" => fields.filter(|field| field.writable).map(name).collect(),
                "field" => {
                    let related = view.visible_relations(entity).flat_map(|(relation, target)| {
                        view.fields(target).map(move |field| format!("{}.{}", relation.name, name(field)))
                    });
                    fields.map(name).chain(related).collect()
                }
                _ => Choices::new(),
            }
        })
    }
}
