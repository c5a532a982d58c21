//! Finds the column behind each name in a contract's entity. Fields are camelCase, and columns usually snake_case.

use ambit_core::spelling::find;
use heck::{ToLowerCamelCase, ToSnakeCase};

use super::manifest::{Data, Entity, FieldKind};
use crate::{
    schema::{Column, Schema, TableInfo, TableName},
    value::Kind,
};

pub(super) const ID: &str = "id";
pub(super) const KIND: &str = "kind";
pub(super) const CREATED: &str = "created_at";
pub(super) const UPDATED: &str = "updated_at";

/// An item of `selectColumns`.
pub(super) enum SelectedColumn<'a> {
    Declared,
    Column {
        name: &'a str,
        alias: Option<&'a str>,
    },
    /// An item that Ambit cannot serve, such as another table's columns.
    Unsupported(&'a str),
}

impl Data {
    pub(super) fn table_in<'s>(&self, schema: &'s Schema) -> Option<&'s TableInfo> {
        let Some(own) = self.schema.as_deref() else { return schema.table(&self.table) };
        let name = TableName::new(Some(own), &self.table);
        // SQLite has no schemas, and its tables stand for those in `public`.
        let in_sqlite =
            || schema.table(&self.table).filter(|table| own == "public" && table.sql_name.schema.is_none());
        schema.tables.iter().find(|table| table.sql_name == name).or_else(in_sqlite)
    }

    pub(super) fn selected(&self) -> Vec<SelectedColumn<'_>> {
        let Some(list) = self.select_columns.as_deref().filter(|list| !list.trim().is_empty()) else {
            return vec![SelectedColumn::Declared];
        };
        let mut depth = 0;
        let items = list.split(|letter| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            letter == ',' && depth == 0
        });
        let read = |item| match item {
            "*" => SelectedColumn::Declared,
            _ if item.contains(['(', '>']) || item.contains("::") => SelectedColumn::Unsupported(item),
            _ => match item.split_once(':') {
                Some((alias, name)) => {
                    SelectedColumn::Column { name: name.trim(), alias: Some(alias.trim()) }
                }
                None => SelectedColumn::Column { name: item.trim_matches('"'), alias: None },
            },
        };
        items.map(str::trim).filter(|item| !item.is_empty()).map(read).collect()
    }
}

impl Entity {
    /// Each column with its field. Apps write `columnMap` in either direction, and the declared fields show which.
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

    /// Resolves a name from outside `fields`, such as a filter's. It is tried as a column first, and then as a field.
    pub(super) fn column<'t>(&self, name: &str, table: &'t TableInfo) -> Option<&'t Column> {
        table.columns.iter().find(|column| column.name == name).or_else(|| self.column_of_field(name, table))
    }

    /// The name that callers see for a column that no field declares.
    pub(super) fn label(&self, column: &Column) -> String {
        let mapped = self.mapped().find(|(name, _)| *name == column.name);
        mapped.map_or_else(|| column.name.to_lower_camel_case(), |(_, field)| field.into())
    }

    /// Adds the table and columns that this entity mentions to a schema, for an executor that has no database to ask.
    pub(super) fn add_assumed_table(&self, schema: &mut Schema) {
        let Data { schema: namespace, table, search_columns, filters, .. } = &self.data;
        let spelt = |name: &str| match self.mapped_column(name) {
            Some(column) => column.to_owned(),
            None if name.contains(char::is_uppercase) => name.to_snake_case(),
            None => name.to_owned(),
        };
        let fields = self.fields.iter().map(|field| (spelt(&field.key), field.kind.stored()));
        let selected = self.data.selected().into_iter().filter_map(|item| match item {
            SelectedColumn::Column { name, .. } => Some(name),
            SelectedColumn::Declared | SelectedColumn::Unsupported(_) => None,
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
            schema.tables.push(TableInfo {
                name: name.clone(),
                sql_name: TableName::new(namespace.as_deref(), table),
                unique_keys: vec![vec![ID.into()]],
                ..TableInfo::default()
            });
        }
        let Some(table) = schema.tables.iter_mut().find(|table| table.name == name) else { return };
        for (name, kind) in fields.chain(others) {
            if !table.has_exactly(&name) {
                table.columns.push(Column { nullable: name != ID, ..Column::untyped(&name, kind) });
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
