//! Which column each of an entity's names means. Fields are camelCase, and columns usually snake_case.

use ambit_core::spelling::find;
use heck::{ToLowerCamelCase, ToSnakeCase};

use super::manifest::{Data, Entity, FieldKind};
use crate::{
    Schema,
    schema::{Column, TableInfo},
    sql::identifier,
    value::Kind,
};

pub(super) const ID: &str = "id";
pub(super) const TENANT: &str = "tenant_id";
pub(super) const KIND: &str = "kind";
pub(super) const CREATED: &str = "created_at";
pub(super) const UPDATED: &str = "updated_at";

/// An item of `selectColumns`.
pub(super) enum Selected<'a> {
    Declared,
    Column {
        name: &'a str,
        alias: Option<&'a str>,
    },
    /// Such as another table's columns.
    Unsupported(&'a str),
}

impl Data {
    pub(super) fn table_in<'s>(&self, schema: &'s Schema) -> Option<&'s TableInfo> {
        match self.schema.as_deref() {
            None => schema.table(&self.table),
            Some(own) => {
                let quoted = format!("{}.{}", identifier(own), identifier(&self.table));
                let exact = schema.tables.iter().find(|table| table.quoted == quoted);
                // SQLite has no schemas.
                exact.or_else(|| {
                    schema
                        .table(&self.table)
                        .filter(|table| own == "public" && table.quoted == identifier(&table.name))
                })
            }
        }
    }

    pub(super) fn selected(&self) -> Vec<Selected<'_>> {
        let Some(list) = self.select_columns.as_deref().filter(|list| !list.trim().is_empty()) else {
            return vec![Selected::Declared];
        };
        let mut depth = 0;
        let items = list.split(|letter| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            letter == ',' && depth == 0
        });
        let read = |item| match item {
            "*" => Selected::Declared,
            _ if item.contains(['(', '>']) || item.contains("::") => Selected::Unsupported(item),
            _ => match item.split_once(':') {
                Some((alias, name)) => Selected::Column { name: name.trim(), alias: Some(alias.trim()) },
                None => Selected::Column { name: item.trim_matches('"'), alias: None },
            },
        };
        items.map(str::trim).filter(|item| !item.is_empty()).map(read).collect()
    }
}

impl Entity {
    /// Each column with its field. Apps write `columnMap` both ways round, and the declared fields tell which.
    fn mapped(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_field = |name: &str| self.fields.iter().any(|field| field.key == name);
        self.data.column_map.iter().map(move |(from, to)| match is_field(from) && !is_field(to) {
            true => (to.as_str(), from.as_str()),
            false => (from.as_str(), to.as_str()),
        })
    }

    fn mapped_column(&self, key: &str) -> Option<&str> {
        self.mapped().find(|(_, field)| *field == key).map(|(column, _)| column)
    }

    pub(super) fn column_of_field<'t>(&self, key: &str, table: &'t TableInfo) -> Option<&'t Column> {
        find(self.mapped_column(key).unwrap_or(key), table.columns.iter(), |column| &column.name)
    }

    /// Outside `fields`, a name is a column's, or else a field's.
    pub(super) fn column<'t>(&self, name: &str, table: &'t TableInfo) -> Option<&'t Column> {
        table.columns.iter().find(|column| column.name == name).or_else(|| self.column_of_field(name, table))
    }

    /// For a column that is no declared field.
    pub(super) fn label(&self, column: &Column) -> String {
        let mapped = self.mapped().find(|(name, _)| *name == column.name);
        mapped.map_or_else(|| column.name.to_lower_camel_case(), |(_, field)| field.into())
    }

    /// Adds the table and columns that it speaks of, where there is no database to ask.
    pub(super) fn imagine(&self, schema: &mut Schema) {
        let Data { schema: namespace, table, search_columns, filters, .. } = &self.data;
        let spelt = |name: &str| match self.mapped_column(name) {
            Some(column) => column.to_owned(),
            None if name.contains(char::is_uppercase) => name.to_snake_case(),
            None => name.to_owned(),
        };
        let fields = self.fields.iter().map(|field| (spelt(&field.key), field.kind.stored()));
        let selected = self.data.selected().into_iter().filter_map(|item| match item {
            Selected::Column { name, .. } => Some(name),
            Selected::Declared | Selected::Unsupported(_) => None,
        });
        let exact = [ID]
            .into_iter()
            .chain(selected)
            .chain(self.data.tenant_column())
            .chain(filters.keys().map(String::as_str));
        let searched = search_columns.iter().flatten().map(|name| spelt(name));
        let others = exact.map(String::from).chain(searched).map(|name| (name, Kind::Any));
        let name = self.data.qualified();
        if schema.tables.iter().all(|table| table.name != name) {
            let quoted =
                Vec::from_iter(namespace.iter().chain([table]).map(|part| identifier(part))).join(".");
            schema.tables.push(TableInfo {
                name: name.clone(),
                quoted,
                unique_keys: vec![vec![ID.into()]],
                ..TableInfo::default()
            });
        }
        let Some(table) = schema.tables.iter_mut().find(|table| table.name == name) else { return };
        for (name, kind) in fields.chain(others) {
            if !table.has_exactly(&name) {
                table.columns.push(Column { nullable: name != ID, ..Column::loose(&name, kind) });
            }
        }
    }
}

impl FieldKind {
    pub(super) fn stored(self) -> Kind {
        match self {
            Self::Text | Self::Password => Kind::Text,
            Self::Currency => Kind::Decimal,
            Self::Boolean => Kind::Boolean,
            Self::Date => Kind::Date,
            Self::Datetime => Kind::Timestamp,
            Self::Relation | Self::Other => Kind::Any,
        }
    }
}
