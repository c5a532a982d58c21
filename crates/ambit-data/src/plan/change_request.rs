//! The arguments of `data_change`, and the plan for each of its changes.

use std::{
    collections::{HashMap, hash_map::Entry},
    mem,
    sync::Arc,
};

use ambit_core::{
    Error, Resource,
    spelling::{find, hint},
    text::quoted,
};
use ambit_engine::RowOperation;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    change::{AssignedValue, Change, NewRowColumn, RowKey, WriteRequest, blank_change},
    fill::Author,
    request::{Conditions, QueryRequest},
    resolver::Resolver,
    select::{Operand, Select},
    view::CatalogView,
};
use crate::{catalog::Entity, schema::Column, value::Literal};

/// Planning rewrites them in place into their canonical form.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ChangeSetRequest {
    #[serde(default)]
    pub(crate) reason: String,
    pub(crate) changes: Vec<ChangeRequest>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ChangeRequest {
    pub(crate) op: RowOperation,
    #[serde(flatten)]
    write: WriteRequest,
    #[serde(flatten)]
    conditions: Conditions,
    #[serde(rename = "as", default, skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(default)]
    refs: IndexMap<String, String>,
}

/// One change, with what the rules need in order to judge its rows.
pub(crate) struct PlannedChange<'a> {
    pub(crate) entity: &'a Entity,
    pub(crate) change: Change,
    /// Its own entity, and then those that its conditions reach.
    pub(crate) resources: Vec<Resource>,
    key_fields: Vec<&'a Arc<Column>>,
}

/// Plans the changes of one set in turn.
pub(crate) struct ChangePlanner<'a> {
    view: CatalogView<'a>,
    database: &'a str,
    author: Author<'a>,
    /// The rows that earlier changes create, by the names in their `as`.
    named: IndexMap<String, NamedRow<'a>>,
    blanks: HashMap<(&'a Resource, RowOperation), Change>,
}

struct NamedRow<'a> {
    position: usize,
    entity: &'a Entity,
    values: Map<String, Value>,
}

impl<'a> ChangePlanner<'a> {
    pub(crate) fn new(view: CatalogView<'a>, database: &'a str, author: Author<'a>) -> Self {
        Self { view, database, author, named: IndexMap::new(), blanks: HashMap::new() }
    }

    pub(crate) fn plan(
        &mut self,
        position: usize,
        request: &mut ChangeRequest,
    ) -> Result<PlannedChange<'a>, Error> {
        request.check_members()?;
        let entity = self.view.entity(&request.write.entity)?;
        let ((change, key_fields), resources) = self.view.plan_from(entity, |resolver| {
            let references = self.references(resolver, request)?;
            let (mut change, key_fields) = self.plan_rows(resolver, request)?;
            for (column, source, seen_by_rules) in references {
                request.write.values.insert(column.field_name().into(), seen_by_rules);
                change.values.retain(|(assigned, _)| *assigned != column);
                change.values.push((column, AssignedValue::OfNewRow(source)));
            }
            Ok((Change { position: Some(position), ..change }, key_fields))
        })?;
        if !request.name.is_empty() {
            let row = NamedRow { position, entity, values: request.write.values.clone() };
            if self.named.insert(request.name.clone(), row).is_some() {
                let message = format!("An earlier change already has the name {}.", quoted(&request.name));
                return Err(Error::invalid_arguments(message));
            }
        }
        Ok(PlannedChange { entity, change, resources, key_fields })
    }

    /// For `where`, it also returns the fields that name each row.
    fn plan_rows(
        &mut self,
        resolver: &mut Resolver<'a>,
        request: &mut ChangeRequest,
    ) -> Result<(Change, Vec<&'a Arc<Column>>), Error> {
        let blank = match self.blanks.entry((&resolver.root.name, request.op)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(blank_change(resolver, request.op, self.database, self.author)?),
        };
        let change = resolver.with_values(blank.clone(), &mut request.write)?;
        if !request.has_conditions() {
            return Ok((resolver.with_key(change, &mut request.write)?, Vec::new()));
        }
        let key_fields = resolver.key_fields()?;
        let filter = resolver.filter(&mut request.conditions)?;
        Ok((Change { matching: Some(Select { filter, ..resolver.select(1) }.into()), ..change }, key_fields))
    }

    /// Each field in `refs`, with where its value comes from, and what rules see in its place. The field is added to
    /// `values` as a null, so that it is checked like any other that is written.
    fn references(
        &self,
        resolver: &mut Resolver<'a>,
        request: &mut ChangeRequest,
    ) -> Result<Vec<(Arc<Column>, NewRowColumn, Value)>, Error> {
        let mut references = Vec::new();
        for (mut field, text) in mem::take(&mut request.refs) {
            let Operand { column, .. } = resolver.field(&mut field)?;
            if request.write.values.insert(field.clone(), Value::Null).is_some_and(|given| !given.is_null()) {
                return Err(Error::invalid_arguments(format!(
                    "{} is in both `values` and `refs`.",
                    quoted(&field)
                )));
            }
            let (source, given) = self.new_row_column(&text)?;
            let seen_by_rules = given.cloned().unwrap_or_else(|| json!({ "ref": source.text }));
            request.refs.insert(field, source.text.clone());
            references.push((column, source, seen_by_rules));
        }
        Ok(references)
    }

    /// It also returns the column's value, if the earlier change gives it.
    fn new_row_column(&self, text: &str) -> Result<(NewRowColumn, Option<&Value>), Error> {
        let mistake = |why: String| Error::invalid_arguments(format!("In `refs`, {} {why}", quoted(text)));
        let (name, field) = text.trim().split_once('.').unwrap_or((text, ""));
        let Some(row) = self.named.get(name) else {
            let hint = hint(name, self.named.keys().map(String::as_str));
            return Err(mistake(format!(
                "must start with the `as` of an earlier create, as in `invoice.id`.{hint}"
            )));
        };
        let fields = self.view.fields(row.entity);
        let Some(field) = find(field, fields, |field| field.column.field_name()) else {
            return Err(mistake(format!("must end with a field of {}.", quoted(row.entity.name.as_str()))));
        };
        let source = NewRowColumn {
            position: row.position,
            table: row.entity.table.name.clone(),
            column: field.column.name.clone(),
            text: format!("{name}.{}", field.column.field_name()),
        };
        Ok((source, row.values.get(field.column.field_name())))
    }
}

impl ChangeRequest {
    fn has_conditions(&self) -> bool {
        !(self.conditions.all.is_empty() && self.conditions.any.is_empty())
    }

    /// Models send empty members, so those count as left out.
    fn check_members(&self) -> Result<(), Error> {
        let has_key = !self.write.key.is_empty();
        let has_values = !(self.write.values.is_empty() && self.refs.is_empty());
        let mistake = match self.op {
            RowOperation::Create if has_key || self.has_conditions() => "A create takes no `key` or `where`.",
            RowOperation::Create if self.name.contains('.') => "The name in `as` cannot hold a dot.",
            RowOperation::Create => return Ok(()),
            _ if has_key == self.has_conditions() => "Name its rows with either `key` or `where`.",
            _ if !self.name.is_empty() => "Only a create takes `as`.",
            RowOperation::Delete if has_values => "A delete takes no `values` or `refs`.",
            _ => return Ok(()),
        };
        Err(Error::invalid_arguments(mistake))
    }

    /// The arguments of the `data_query` that tests what its conditions do.
    pub(crate) fn as_query(&self) -> Value {
        QueryRequest::for_rules(&self.write.entity, [], &self.conditions)
    }
}

impl PlannedChange<'_> {
    /// `None` until `where` is resolved.
    pub(crate) fn row_count(&self) -> Option<usize> {
        if self.change.matching.is_none() { Some(1) } else { self.change.keys.as_ref().map(Vec::len) }
    }

    /// For each of its rows that is known, the arguments of the single write that it amounts to.
    pub(crate) fn single_writes(
        &self,
        request: &ChangeRequest,
        view: CatalogView<'_>,
    ) -> impl Iterator<Item = Value> {
        let WriteRequest { entity, values, .. } = &request.write;
        let named = self.change.matching.is_none().then_some(&request.write).into_iter().map(|it| json!(it));
        let of_row =
            move |key| json!({ "entity": entity, "key": self.canonical_key(key, view), "values": values });
        named.chain(self.change.keys.iter().flatten().map(of_row))
    }

    /// The key as rules see it when a caller reads it and gives it back.
    fn canonical_key(&self, key: &RowKey, view: CatalogView<'_>) -> Map<String, Value> {
        let fields = self.change.key.iter().zip(key).filter(|(column, _)| self.key_fields.contains(column));
        let fields = fields.map(|(column, stored)| {
            let read = stored.read_as(column).to_json(&view.format(&Operand::root(column)), usize::MAX);
            let given_back = Literal::for_column(&read, column, view.zone);
            (column.field_name().into(), given_back.map_or(read, |literal| column.canonical_key(&literal)))
        });
        fields.collect()
    }
}
