//! Translates a contract's entities into what `[entities]` would say.
//!
//! A field that the database lacks is dropped. The whole entity is dropped if it would otherwise show more rows than
//! its app does.

use ambit_core::{
    spelling::folded,
    text::{quoted, quoted_list},
};
use ambit_engine::Dropped;
use heck::ToLowerCamelCase;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{
    columns::{CREATED, ID, KIND, SelectedColumn, UPDATED},
    manifest::{Entity, Field, FieldKind, Manifest, Mode},
};
use crate::{
    config::{EntitySpec, EntitySpecs, RelationSpec, Scopes, TenantSpec},
    schema::{Column, Schema, TableInfo, named_table},
    value::Kind,
};

/// How much of each entity is translated. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum MappingLevel {
    OneTable,
    Relations,
    Writes,
}

impl Manifest {
    pub(super) fn entity_specs(&self, schema: &Schema, level: MappingLevel) -> (EntitySpecs, Vec<Dropped>) {
        let mut specs = EntitySpecs::new();
        let mut dropped = Vec::new();
        for entity in &self.agent.entities {
            let mapped = match entity.data.table_in(schema) {
                _ if specs.contains_key(&entity.key) => Err("an earlier entity has this key".into()),
                _ if entity.data.table.is_empty() => Err("it names no table".into()),
                None => Err(schema.why_no_table(&entity.data.qualified())),
                Some(table) if table.column(KIND).is_none() && self.needs_kind_column(entity) => Err(
                    format!("it needs a column for its `archetypeKind`, and {}", table.why_no_column(KIND)),
                ),
                Some(table) => EntityMapper { entity, table, dropped: &mut dropped }.spec(),
            };
            match mapped {
                Ok(spec) => _ = specs.insert(entity.key.clone(), spec),
                Err(reason) => dropped.push(Dropped { name: entity.key.clone(), reason }),
            }
        }
        for (position, key) in Vec::from_iter(specs.keys().cloned()).iter().enumerate() {
            let Some((entity, table)) =
                self.entity(key).and_then(|entity| Some((entity, entity.data.table_in(schema)?)))
            else {
                continue;
            };
            if level >= MappingLevel::Relations {
                specs[position].relations = relations(entity, table, &specs, schema);
            }
            let is_written =
                self.agent.tools.iter().any(|tool| tool.mode == Mode::Persist && tool.covers(key));
            if level == MappingLevel::Writes && is_written {
                let writable = self.writable(entity, table, &specs[position]);
                // The manifest declares these as plain values. One that is named after a table may still be a
                // reference.
                let plain = writable.iter().filter(|name| named_table(name, schema).is_none());
                specs[position].not_references = plain.cloned().collect();
                specs[position].writable = writable;
            }
        }
        (specs, dropped)
    }

    /// Whether the manifest shows that the entity shares its table with other kinds of rows. An entity with a table to
    /// itself needs no `kind` column.
    fn needs_kind_column(&self, entity: &Entity) -> bool {
        let mut on_table =
            self.agent.entities.iter().filter(|other| other.data.qualified() == entity.data.qualified());
        let is_other_kind = |other: &Entity| {
            other.data.archetype_kind.is_some() && other.data.archetype_kind != entity.data.archetype_kind
        };
        entity.data.archetype_kind.is_some()
            && (on_table.any(is_other_kind) || self.is_counted_by_kind(entity))
    }

    fn is_counted_by_kind(&self, entity: &Entity) -> bool {
        self.limit_declarations.iter().any(|limit| {
            limit.kind_filter.is_some()
                && [&entity.data.table, &entity.data.qualified()].contains(&&limit.table)
        })
    }

    pub(super) fn entity(&self, key: &str) -> Option<&Entity> {
        self.agent.entities.iter().find(|entity| entity.key == key)
    }

    /// The declared fields that callers may write. That excludes the tenant, filtered and generated columns, the app's
    /// own timestamps, and references whose target's tenant could not be checked.
    fn writable(&self, entity: &Entity, table: &TableInfo, spec: &EntitySpec) -> Vec<String> {
        let (Some(TenantSpec::Column(tenant)), Some(key), false) =
            (&spec.tenant, table.unique_keys.first(), table.is_view)
        else {
            return Vec::new();
        };
        if !key.iter().all(|column| column == tenant || spec.fields.contains(column)) {
            return Vec::new();
        }
        let is_counted_by_kind = self.is_counted_by_kind(entity);
        let is_writable = |(field, name): &(&Field, &String)| {
            let is_checked = (field.relation_table.is_none() && field.kind != FieldKind::Relation)
                || spec.relations.values().any(|relation| relation.on.contains_key(*name))
                || table.foreign_keys.iter().any(|key| key.columns.contains(name));
            let is_the_apps = [CREATED, UPDATED].map(folded).contains(&folded(name))
                || (folded(name) == KIND && is_counted_by_kind)
                || (key.contains(name) && table.defaulted.contains(name));
            spec.fields.contains(name)
                && is_checked
                && !is_the_apps
                && *name != tenant
                && !spec.filter.contains_key(*name)
                && !table.generated.contains(name)
        };
        let fields = entity
            .fields
            .iter()
            .filter_map(|field| Some((field, &entity.column_of_field(&field.key, table)?.name)));
        fields.filter(is_writable).map(|(_, name)| name.clone()).collect()
    }
}

/// A field becomes a relation if exactly one entity is on its `relationTable`.
fn relations(
    entity: &Entity,
    table: &TableInfo,
    specs: &EntitySpecs,
    schema: &Schema,
) -> IndexMap<String, RelationSpec> {
    let relation = |field: &Field| {
        let column = entity.column_of_field(&field.key, table)?;
        let target = schema.table(field.relation_table.as_ref()?)?;
        let on_target =
            Vec::from_iter(specs.iter().filter(|(_, spec)| spec.table.as_ref() == Some(&target.name)));
        let ([(to, _)], [id]) = (&on_target[..], &target.unique_keys.first()?[..]) else { return None };
        let name =
            ["Id", "_id"].iter().find_map(|ending| field.key.strip_suffix(ending)).unwrap_or(&field.key);
        let is_shown = specs.get(&entity.key)?.fields.contains(&column.name);
        is_shown.then(|| {
            (
                name.to_owned(),
                RelationSpec {
                    to: (*to).clone(),
                    on: [(column.name.clone(), id.clone())].into(),
                    filter: IndexMap::new(),
                },
            )
        })
    };
    entity.fields.iter().filter_map(relation).collect()
}

struct EntityMapper<'a> {
    entity: &'a Entity,
    table: &'a TableInfo,
    dropped: &'a mut Vec<Dropped>,
}

impl<'a> EntityMapper<'a> {
    fn spec(mut self) -> Result<EntitySpec, String> {
        let entity = self.entity;
        let table = self.table;
        let tenant = entity.data.tenant_column().map(|name| self.needed(name, "the tenant")).transpose()?;
        let mut spec = EntitySpec {
            table: Some(table.name.clone()),
            description: entity.label.clone(),
            shared: tenant.is_none(),
            tenant: tenant.map(TenantSpec::Column),
            key: (table.is_view && table.has_exactly(ID)).then(|| vec![ID.into()]),
            filter: self.filter()?,
            scopes: entity.permission.as_ref().map_or_else(Scopes::default, |permission| Scopes {
                read: [permission.scope()].into(),
                create: [permission.scope_to("create")].into(),
                update: [permission.scope_to("edit")].into(),
                delete: [permission.scope_to("delete")].into(),
            }),
            is_from_contract: true,
            ..EntitySpec::default()
        };
        self.add_fields(&mut spec);
        self.add_search(&mut spec);
        if spec.fields.is_empty() { Err("its table has none of its fields".into()) } else { Ok(spec) }
    }

    fn needed(&self, name: &str, purpose: &str) -> Result<String, String> {
        let column = self.entity.column(name, self.table).map(|column| column.name.clone());
        column
            .ok_or_else(|| format!("it needs a column for {purpose}, and {}", self.table.why_no_column(name)))
    }

    fn drop(&mut self, name: &str, reason: impl Into<String>) {
        self.dropped.push(Dropped { name: format!("{}.{name}", self.entity.key), reason: reason.into() });
    }

    fn filter(&self) -> Result<IndexMap<String, Value>, String> {
        let kind = self.table.column(KIND).zip(self.entity.data.archetype_kind.as_ref());
        let mut filter = IndexMap::from_iter(kind.map(|(column, kind)| (column.name.clone(), json!(kind))));
        for (name, value) in &self.entity.data.filters {
            if value.is_array() || value.is_object() {
                return Err(format!("its filter on {} is no single value", quoted(name)));
            }
            filter.insert(
                self.needed(name, "a filter")?,
                if value.is_null() { json!({ "is_null": true }) } else { value.clone() },
            );
        }
        Ok(filter)
    }

    fn declared(&self, column: &Column) -> Option<&'a Field> {
        self.entity
            .fields
            .iter()
            .find(|field| self.entity.column_of_field(&field.key, self.table) == Some(column))
    }

    /// `*` stands for the key, the declared fields and the time of creation, so that no other column is exposed.
    fn add_fields(&mut self, spec: &mut EntitySpec) {
        let entity = self.entity;
        let table = self.table;
        let mut columns = Vec::new();
        for item in entity.data.selected() {
            match item {
                SelectedColumn::Declared => {
                    let key = table.unique_keys.first().or(spec.key.as_ref()).into_iter().flatten();
                    let key = key
                        .filter(|name| Some(name.as_str()) != entity.data.tenant_column())
                        .filter_map(|name| table.column(name));
                    let fields =
                        entity.fields.iter().filter_map(|field| entity.column_of_field(&field.key, table));
                    columns.extend(
                        key.chain(fields).chain(entity.column(CREATED, table)).map(|column| (column, None)),
                    );
                }
                SelectedColumn::Column { name, alias } => match entity.column(name, table) {
                    Some(column) => columns.push((column, alias)),
                    None => self.drop(name, table.why_no_column(name)),
                },
                SelectedColumn::Unsupported(item) => {
                    self.drop(item, "`selectColumns` can name only the table's own columns")
                }
            }
        }
        for (column, alias) in columns {
            let field = self.declared(column);
            let label = alias
                .map(|alias| alias.to_lower_camel_case())
                .or(field.map(|field| field.key.clone()))
                .unwrap_or_else(|| entity.label(column));
            if spec.fields.contains(&column.name)
                || field.is_some_and(|field| field.kind == FieldKind::Password)
            {
                continue;
            }
            if spec.rename.values().any(|taken| *taken == label) {
                self.drop(&column.name, format!("another field is named {}", quoted(&label)));
                continue;
            }
            spec.fields.push(column.name.clone());
            spec.rename.insert(column.name.clone(), label);
            spec.types.extend(intended_kind(column, field).map(|kind| (column.name.clone(), kind)));
            spec.descriptions.extend(field.and_then(description).map(|text| (column.name.clone(), text)));
        }
        for field in
            entity.fields.iter().filter(|field| !spec.rename.values().any(|label| *label == field.key))
        {
            let reason = match entity.column_of_field(&field.key, table) {
                None => table.why_no_column(&field.key),
                Some(_) if field.kind == FieldKind::Password => "it holds a password".into(),
                Some(column) if spec.fields.contains(&column.name) => {
                    "its column has another name as a field".into()
                }
                Some(_) => "`selectColumns` does not list it".into(),
            };
            self.drop(&field.key, reason);
        }
    }

    fn add_search(&mut self, spec: &mut EntitySpec) {
        let entity = self.entity;
        let searchable =
            || entity.fields.iter().filter(|field| field.searchable).map(|field| field.key.clone()).collect();
        for name in entity.data.search_columns.clone().unwrap_or_else(searchable) {
            let column = entity
                .column(&name, self.table)
                .filter(|column| spec.types.get(&column.name).unwrap_or(&column.kind).may_hold_text());
            match column {
                Some(column)
                    if self.declared(column).is_some_and(|field| field.kind == FieldKind::Password) =>
                {
                    self.drop(&name, "it is not searched, as it holds a password")
                }
                Some(column) if spec.fields.contains(&column.name) => spec.search.push(column.name.clone()),
                Some(column) => spec.hidden_search_columns.push(column.name.clone()),
                None => self.drop(&name, "it is not searched, as it is no column of text"),
            }
        }
    }
}

/// The type that the contract implies for a column, where the database enforces none.
pub(super) fn intended_kind(column: &Column, field: Option<&Field>) -> Option<Kind> {
    let is_a_time = [CREATED, UPDATED].map(folded).contains(&folded(&column.name));
    match (column.kind, field.map(|field| field.kind.stored())) {
        _ if column.native.is_some() => None,
        (Kind::Text | Kind::Any | Kind::Date, _) if is_a_time => Some(Kind::Timestamp),
        (Kind::Text | Kind::Any, intended @ Some(Kind::Date | Kind::Timestamp))
        | (Kind::Integer, intended @ Some(Kind::Boolean)) => intended,
        _ => None,
    }
}

fn description(field: &Field) -> Option<String> {
    let label = field.label.clone().filter(|label| folded(&label.replace(' ', "")) != folded(&field.key));
    let choices = Some(field.choices())
        .filter(|choices| !choices.is_empty())
        .map(|choices| format!("One of {}", quoted_list(choices)));
    let parts = [label, field.hint.clone(), choices, field.required.then(|| "Required".into())];
    let sentences =
        Vec::from_iter(parts.iter().flatten().map(|part| format!("{}.", part.trim().trim_end_matches('.'))));
    Some(sentences.join(" ")).filter(|text| !text.is_empty())
}
