//! The plan for one change, in no particular dialect and for no particular tenant: a new row, or the same update or
//! delete of some rows.

use std::{mem, sync::Arc};

use ambit_core::{
    Digest, Error, ErrorCode, Reason, Resource,
    text::{quoted, quoted_list},
};
use ambit_engine::RowOperation;
use indexmap::IndexMap;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    fill::{Author, FilledColumn, filled_columns},
    resolver::Resolver,
    select::{Expr, Operand, Predicate, ResultColumn, Select},
};
use crate::{
    catalog::{Owners, RowAccess, RowFilter},
    config::{RowAction, Scopes},
    schema::{Column, ColumnSource},
    value::{Cell, Kind, Literal, RawValue, zone_text},
};

pub(crate) const ENTITY_NOT_WRITABLE: Reason = Reason::new(ErrorCode::BadRequest, "entity_not_writable");
const FIELD_NOT_WRITABLE: Reason = Reason::new(ErrorCode::BadRequest, "field_not_writable");
const ROW_ACCESS_DENIED: Reason = Reason::new(ErrorCode::Forbidden, "row_access_denied");

/// The arguments of a write tool. Planning rewrites them in place into their canonical form.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct WriteRequest {
    pub(crate) entity: String,
    #[serde(default)]
    pub(super) key: Map<String, Value>,
    #[serde(default)]
    pub(crate) values: Map<String, Value>,
}

/// A row's values in its entity's key, as they are stored.
pub(crate) type RowKey = Vec<RawValue>;

#[derive(Debug, Clone)]
pub(crate) struct Change {
    /// Its place in a change set, counted from zero. `None` for a single write.
    pub(crate) position: Option<usize>,
    pub(crate) entity: Resource,
    /// What its statement does.
    pub(crate) operation: RowOperation,
    /// Set if the update stands for a delete, or for the undo of one.
    pub(crate) soft_delete: Option<SoftDelete>,
    /// Selects the fields that the caller may see, of any row that they may write.
    pub(crate) row: Arc<Select>,
    /// The conditions that find its row, if the request names one by its key.
    pub(crate) by_key: Vec<Predicate>,
    /// Its rows, if `where` has found them or a change set is undone.
    pub(crate) keys: Option<Vec<RowKey>>,
    /// For `where`: selects the rows that match it, among those that the caller can read.
    pub(crate) matching: Option<Box<Select>>,
    pub(crate) outputs: Arc<[ResultColumn]>,
    pub(crate) key: Arc<[Arc<Column>]>,
    pub(crate) values: Vec<(Arc<Column>, AssignedValue)>,
    pub(crate) filled: Arc<[FilledColumn]>,
    /// A digest of the database's name and the table's.
    pub(crate) target: Digest,
    /// Set if this change is an undo.
    pub(crate) expected: Option<Box<ExpectedState>>,
    pub(crate) owners: Arc<Owners>,
    /// The tables that refer to this one and that an error message may name, each with its entity.
    pub(crate) referrers: Arc<[(String, Resource)]>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum SoftDelete {
    Mark,
    Restore,
}

/// The state in which a write left its rows. Its undo runs only if that still holds.
#[derive(Debug, Clone)]
pub(crate) struct ExpectedState {
    pub(crate) left: ExpectedValues,
    /// A digest of the rows that triggers inserted for new rows. The undo may delete those along with them.
    pub(crate) made: Option<Digest>,
}

#[derive(Debug, Clone)]
pub(crate) enum ExpectedValues {
    /// For a single write: a digest of each column.
    OfColumns(IndexMap<String, Digest>),
    /// For a change set: one digest of these columns of all the rows.
    OfRows { columns: Arc<[String]>, digest: Digest },
}

#[derive(Debug, Clone)]
pub(crate) enum AssignedValue {
    Typed(Literal),
    Exact(RawValue),
    OfNewRow(NewRowColumn),
}

/// A column of the row that an earlier change of the same set creates.
#[derive(Debug, Clone)]
pub(crate) struct NewRowColumn {
    pub(crate) position: usize,
    pub(crate) table: String,
    pub(crate) column: String,
    /// As the request has it, such as `invoice.id`.
    pub(crate) text: String,
}

/// Plans a write of the row that the request's key names, or of a new one.
pub(crate) fn plan_change(
    resolver: &mut Resolver<'_>,
    operation: RowOperation,
    request: &mut WriteRequest,
    database: &str,
    author: Author<'_>,
) -> Result<Change, Error> {
    let blank = blank_change(resolver, operation, database, author)?;
    resolver.with_values(blank, request).and_then(|change| resolver.with_key(change, request))
}

/// All of a change but its rows and values, and so the same for every change that does this to this entity.
pub(super) fn blank_change(
    resolver: &Resolver<'_>,
    operation: RowOperation,
    database: &str,
    author: Author<'_>,
) -> Result<Change, Error> {
    let view = resolver.view;
    let entity = resolver.root;
    let name = entity.name.as_str();
    let taken = entity.operations_for(view.roles);
    if !taken.contains(&operation) {
        let only = match taken {
            [] => "can only be read".into(),
            _ => format!(
                "takes only {}",
                Vec::from_iter(taken.iter().map(|it| format!("data_{}", RowAction::from(*it)))).join(" and ")
            ),
        };
        return Err(Error::new(ENTITY_NOT_WRITABLE, format!("{} {only}.", quoted(name))));
    }
    let Scopes { create, update, delete, .. } = &entity.scopes;
    let scopes = match operation {
        RowOperation::Create => create,
        RowOperation::Update => update,
        RowOperation::Delete => delete,
    };
    view.require(scopes, entity)?;
    let actions = RowAction::needed_for(operation);
    let has_no_entry = |access: &RowAccess| {
        actions.iter().any(|action| access.entries_for(view.roles, *action).next().is_none())
    };
    if entity.table.access.as_deref().is_some_and(has_no_entry) {
        return Err(access_denied(operation, &format!("any row of {}", quoted(name))));
    }
    let mut row = Select::first(entity.table.allowing(actions), Vec::new());
    let mut outputs = Vec::new();
    for field in view.fields(entity) {
        let operand = Operand::root(&field.column);
        outputs.push(ResultColumn { name: field.column.field_name().into(), format: view.format(&operand) });
        row.columns.push(Expr::Stored(operand));
    }
    let referrers = view.catalog.entities.values().filter(|other| {
        other.relations.iter().any(|relation| relation.target == name) && view.may_name(other)
    });
    let is_soft_delete = operation == RowOperation::Delete && entity.writes.soft_delete.is_some();
    Ok(Change {
        entity: entity.name.clone(),
        operation: if is_soft_delete { RowOperation::Update } else { operation },
        soft_delete: is_soft_delete.then_some(SoftDelete::Mark),
        filled: filled_columns(&entity.writes, operation, author, &view.catalog.time_zone)?.into(),
        position: None,
        row: row.into(),
        by_key: Vec::new(),
        keys: None,
        matching: None,
        outputs: outputs.into(),
        key: entity.key.as_slice().into(),
        values: Vec::new(),
        target: Digest::of_json(json!([database, entity.table.sql_name.quoted()])),
        expected: None,
        owners: view.catalog.owners.clone(),
        referrers: referrers.map(|other| (other.table.name.clone(), other.name.clone())).collect(),
    })
}

pub(crate) fn access_denied(operation: RowOperation, rows: &str) -> Error {
    let action = RowAction::from(operation);
    Error::new(ROW_ACCESS_DENIED, format!("This caller may not {action} {rows}, so nothing was changed."))
}

/// The values that the entity's filter requires of a new row, where the caller gave none.
fn values_required_by_filter(
    row: &Select,
    given: &[(Arc<Column>, AssignedValue)],
) -> Vec<(Arc<Column>, AssignedValue)> {
    let open = row.root.filter.iter().filter(|(column, _)| given.iter().all(|(other, _)| other != column));
    open.filter_map(|(column, filter)| match filter {
        RowFilter::Equals(literal) => Some((column.clone(), AssignedValue::Typed(literal.clone()))),
        RowFilter::OneOf(_) | RowFilter::NoneOf(_) | RowFilter::IsNull | RowFilter::NotNull => None,
    })
    .collect()
}

impl<'a> Resolver<'a> {
    pub(super) fn with_values(&mut self, blank: Change, request: &mut WriteRequest) -> Result<Change, Error> {
        self.root.name.as_str().clone_into(&mut request.entity);
        let mut values = self.values(&mut request.values, blank.asked())?;
        if blank.asked() == RowOperation::Create {
            values.extend(values_required_by_filter(&blank.row, &values));
        }
        if blank.asked() == RowOperation::Update && values.is_empty() {
            return Err(Error::invalid_arguments("`values` is empty. Give each field that is to change."));
        }
        Ok(Change { values, ..blank })
    }

    /// Finds each field of an object, and gives it its canonical name and value.
    pub(super) fn each_field<T>(
        &mut self,
        object: &mut Map<String, Value>,
        mut read: impl FnMut(&Self, Operand, &str, &mut Value) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let given = mem::take(object);
        let each = |(mut name, mut value): (String, Value)| {
            let operand = self.field(&mut name)?;
            let found = read(self, operand, &name, &mut value)?;
            let twice = object
                .insert(name.clone(), value)
                .map(|_| Error::invalid_arguments(format!("{} is given twice.", quoted(&name))));
            twice.map_or(Ok(found), Err)
        };
        given.into_iter().map(each).collect()
    }

    fn values(
        &mut self,
        values: &mut Map<String, Value>,
        operation: RowOperation,
    ) -> Result<Vec<(Arc<Column>, AssignedValue)>, Error> {
        self.each_field(values, |Self { view, root, .. }, Operand { source, column }, name, value| {
            let is_fixed = |column| operation == RowOperation::Update && root.key.contains(column);
            let writable = view
                .fields(root)
                .filter(|field| field.writable && !is_fixed(&field.column))
                .map(|field| &field.column);
            if source != 0 || !writable.clone().any(|other| *other == column) {
                let why = if is_fixed(&column) {
                    "is part of the key, which never changes"
                } else {
                    "cannot be written"
                };
                let others = quoted_list(writable.map(|column| column.field_name()));
                return Err(about(name, FIELD_NOT_WRITABLE, &format!("{why}. These can: {others}")));
            }
            if value.is_null() {
                return Ok((column, AssignedValue::Exact(RawValue::Null)));
            }
            let literal =
                Literal::to_store(value, &column, view.zone).map_err(|wanted| must_be(name, &wanted))?;
            if column.kind != Kind::Json {
                *value = column.canonical(&literal);
            }
            Ok((column, AssignedValue::Typed(literal)))
        })
    }
}

pub(super) fn about(field: &str, reason: Reason, what: &str) -> Error {
    Error::new(reason, format!("{} {what}.", quoted(field))).with_details(json!({ "field": field }))
}

pub(super) fn must_be(field: &str, wanted: &str) -> Error {
    about(field, Reason::INVALID_ARGUMENTS, &format!("must be {wanted}"))
}

impl Change {
    /// A digest of all that the configuration decides about this write: the table, and which values go into which
    /// columns in which form. Stored approvals are bound to it, so its input must not change.
    pub(crate) fn binding(&self, stored_in: &TimeZone) -> Digest {
        let form = |column: &Column| {
            let unit = if let ColumnSource::UnixTime(unit) = column.source {
                Some(unit.milliseconds())
            } else {
                None
            };
            let zone = (column.kind == Kind::Timestamp).then(|| zone_text(stored_in));
            json!([column.name, column.kind, unit, zone])
        };
        let values = self
            .values
            .iter()
            .map(|(column, value)| (column.name.clone(), json!([form(column), value.read_as(column)])));
        let tenant = self.row.root.tenant_column().map(|column| &column.name);
        let key = Vec::from_iter(self.key_operands().map(|operand| form(&operand.column)));
        let filled = Map::from_iter(
            self.filled.iter().map(|it| (it.column.name.clone(), json!([form(&it.column), it.fill]))),
        );
        let mut parts = vec![json!(self.target), json!(tenant), json!(key), Map::from_iter(values).into()];
        parts.extend((!filled.is_empty()).then(|| filled.into()));
        Digest::of_json(parts.into())
    }

    pub(super) fn key_operands(&self) -> impl Iterator<Item = &Operand> {
        self.by_key.iter().flat_map(Predicate::operands)
    }

    /// Selects its rows: by `where`, or else by its key.
    pub(crate) fn finding(&self) -> Select {
        let by_key = || Select { filter: self.by_key.clone(), ..Select::clone(&self.row) };
        self.matching.as_deref().cloned().unwrap_or_else(by_key)
    }

    pub(crate) fn is_soft_delete(&self) -> bool {
        self.soft_delete == Some(SoftDelete::Mark)
    }

    pub(crate) fn is_restore(&self) -> bool {
        self.soft_delete == Some(SoftDelete::Restore)
    }

    pub(crate) fn needs_tenant(&self) -> bool {
        self.matching.as_deref().unwrap_or(&self.row).needs_tenant()
    }

    /// Whether a step of an undo could reverse it.
    pub(crate) fn can_be_undone(&self) -> bool {
        self.operation != RowOperation::Delete && self.expected.is_none()
    }

    /// Says which change of a set the error is about.
    pub(crate) fn locate(&self, error: Error) -> Error {
        match self.position {
            Some(position) => in_change(position, error),
            None => error,
        }
    }

    /// What the caller asked for.
    pub(crate) fn asked(&self) -> RowOperation {
        if self.is_soft_delete() { RowOperation::Delete } else { self.operation }
    }

    /// Whether Ambit sets this column anew with every write.
    pub(crate) fn follows_every_write(&self, column: &str) -> bool {
        self.filled.iter().any(|filled| filled.column.name == column && filled.follows_every_write())
    }
    /// The columns of the fields that the caller may see.
    pub(crate) fn columns(&self) -> impl Iterator<Item = &Column> {
        self.row.columns.iter().filter_map(|expr| Some(&*expr.operand()?.column))
    }

    /// `None` if the caller may not see the column.
    pub(crate) fn output_of(&self, column: &Column) -> Option<&ResultColumn> {
        self.outputs.iter().find(|output| output.name == column.field_name())
    }

    /// The field names of those of these columns that the caller may see.
    pub(crate) fn visible<'a>(&self, columns: impl IntoIterator<Item = &'a String>) -> Vec<&str> {
        let field = |name: &String| self.columns().find(|column| column.name == *name);
        columns.into_iter().filter_map(field).map(Column::field_name).collect()
    }
}

/// People and models count changes from one. An error that already names its change stays as it is.
pub(crate) fn in_change(position: usize, error: Error) -> Error {
    let mut details = error.details().filter(|details| details.is_object()).cloned().unwrap_or_default();
    if !details["change"].is_null() {
        return error;
    }
    details["change"] = (position + 1).into();
    let message = format!("In change {}: {}", position + 1, error.message());
    let located = Error::new(error.reason().clone(), message).with_details(details);
    error.cause().into_iter().fold(located, Error::with_cause)
}

impl AssignedValue {
    /// A new row's column has no value yet, and reads as null.
    pub(crate) fn read_as(&self, column: &Column) -> Cell {
        match self {
            Self::Typed(literal) => literal.to_cell(),
            Self::Exact(raw) => raw.read_as(column),
            Self::OfNewRow(_) => Cell::Null,
        }
    }
}
