//! The slower checks of `ambit check` and `ambit serve`, which look at the database's roles, grants and rows.

use ambit_core::{KeyPath, Problem, text::quoted};
use ambit_engine::RowOperation;

use crate::{
    catalog::{AccessEntry, Catalog, Entity, Field},
    config::{DatabaseSpec, OperationSpec, RowAction},
    execute::{Database, RECEIPTS, WritableTable},
    schema::{Column, ColumnSource, TableName, mentions},
    sql::{qualified, sql},
    value::{Cell, Kind, TimeUnit, is_unreadable},
};

const SAMPLED_ROWS: usize = 50;
impl Catalog {
    /// Reports gaps in row-level security, missing grants, and stored values that are not of their column's type.
    pub async fn check_against(&self, database: &dyn Database, settings: &DatabaseSpec) -> Vec<Problem> {
        let scoped = self.entities.values().filter(|entity| entity.table.is_scoped());
        let scoped = Vec::from_iter(scoped.map(|entity| &entity.table.sql_name));
        let mut problems = database.row_security_problems(&scoped).await;
        let writable = self.entities.values().filter(|entity| entity.is_writable()).map(writable_table);
        problems.extend(database.write_warnings(&Vec::from_iter(writable)).await);
        if settings.receipts && matches!(database.may_leave_receipts().await, Ok(false)) {
            let why = format!(
                "writes will fail, because Ambit's user may not create or write the table `{RECEIPTS}`; \
                create it, and grant SELECT, INSERT and DELETE on it"
            );
            problems.push(KeyPath::of("database").join("receipts").warning(why));
        }
        problems.extend(self.entities.values().filter_map(|entity| self.open_child_warning(entity)));
        problems.extend(self.entities.values().filter_map(writable_child_warning));
        // Views are left out, because their first rows may take any time.
        for entity in self.entities.values().filter(|entity| !entity.table.is_view) {
            problems.extend(unreadable_value_warnings(entity, database).await);
        }
        problems
    }

    /// Messages that have a tenant column of their own stay open when their inbox gets `access`.
    fn open_child_warning(&self, entity: &Entity) -> Option<Problem> {
        let is_open = entity.table.with_owners().all(|table| table.access.is_none());
        let required = entity
            .relations
            .iter()
            .filter(|it| is_open && it.link.own_columns().all(|column| !column.nullable));
        let parent = required.filter_map(|relation| self.entities.get(&relation.target)).find(|parent| {
            let is_a_grant = parent.table.dependencies().any(|table| table.name == entity.table.name);
            !parent.table.row_audience().is_everyone() && !parent.table.has_several_tenants() && !is_a_grant
        })?;
        let parent = quoted(parent.name.as_str());
        Some(KeyPath::of("entities").join(entity.name.as_str()).warning(format!(
            "each row refers to one of {parent}, and stays visible when `access` hides that one. Give it `access` too, or \
             its tenant `via` that relation. An empty entry says that this is meant"
        )))
    }

    /// An operation is the operator's own SQL, so it can show rows that `access` hides from its caller.
    pub fn row_access_warning(&self, operation: &OperationSpec) -> Option<String> {
        let sql = operation.sql.as_ref()?.as_str().to_lowercase();
        let is_restricted = |entity: &&Entity| entity.table.with_owners().any(|table| table.access.is_some());
        let mut restricted = self.entities.values().filter(is_restricted);
        let entity = restricted.find(|entity| mentions(&sql, &entity.table.sql_name.table.to_lowercase()))?;
        (!sql.contains("{caller.user}")).then(|| {
            format!(
                "it does not use `{{caller.user}}`, and the row access of {} does not apply to it",
                quoted(entity.name.as_str())
            )
        })
    }
}

fn writable_table(entity: &Entity) -> WritableTable<'_> {
    let rules = &entity.writes;
    let is_soft = |it: &RowOperation| *it == RowOperation::Delete && rules.soft_delete.is_some();
    let made = Vec::from_iter(
        rules.operations.iter().map(|it| if is_soft(it) { RowOperation::Update } else { *it }),
    );
    let statements = RowOperation::ALL.into_iter().filter(|it| made.contains(it)).map(|statement| {
        let fields = entity.fields.iter().filter(|field| field.writable && statement == RowOperation::Update);
        let columns = fields.map(|field| &field.column).chain(rules.columns_of(statement));
        (statement, columns.map(|column| &column.name).collect())
    });
    WritableTable {
        entity: entity.name.as_str(),
        name: &entity.table.sql_name,
        statements: statements.collect(),
    }
}

/// A row that finds its tenant `via` another needs that one only to be visible, even for a write.
fn writable_child_warning(entity: &Entity) -> Option<Problem> {
    let is_read_only = |entry: &AccessEntry| entry.actions == [RowAction::Read];
    let mut owners = entity.table.with_owners().skip(1).filter_map(|table| table.access.as_deref());
    let parent = owners.find(|access| access.entries.iter().any(is_read_only))?;
    (entity.is_writable() && entity.table.access.is_none()).then(|| {
        KeyPath::of("entities").join(entity.name.as_str()).warning(format!(
            "a caller who may only read a row of {} can still write these rows of it; give this entity `access` of its own",
            quoted(parent.entity.as_str())
        ))
    })
}

/// SQLite lets a column hold values of any type, and Ambit refuses a read whose answer depends on such a value.
async fn unreadable_value_warnings(entity: &Entity, database: &dyn Database) -> Vec<Problem> {
    let is_unchecked = |column: &Column| {
        column.source == ColumnSource::Stored
            && column.native.is_none()
            && matches!(column.kind, Kind::Timestamp | Kind::Date | Kind::Boolean)
    };
    let mut warnings = Vec::new();
    for Field { column, .. } in entity.fields.iter().filter(|field| is_unchecked(&field.column)) {
        let Some(TypeHint { key, value }) = type_hint(database, &entity.table.sql_name, column).await else {
            continue;
        };
        let mut message = format!(
            "{} holds values that are no {}, so conditions, sorts and totals on it are refused",
            quoted(&column.name),
            column.kind
        );
        if !entity.is_from_contract {
            message += &format!("; if all are so, add `{key} = {{ {:?} = \"{value}\" }}`", column.name);
        }
        warnings.push(KeyPath::of("entities").join(entity.name.as_str()).warning(message));
    }
    warnings
}

/// A setting of an entity, such as `unix_time = "s"`, under which a column's values could be read.
pub(crate) struct TypeHint {
    key: &'static str,
    value: &'static str,
}

/// `None` if the column's first values are all of its type.
pub(crate) async fn type_hint(
    database: &dyn Database,
    table: &TableName,
    column: &Column,
) -> Option<TypeHint> {
    let values = sql!("SELECT {column} FROM {table}", column = qualified(table, &column.name), table);
    let sample = database.sample(values, SAMPLED_ROWS).await.ok()?;
    let cell = sample.rows.iter().flatten().find(|cell| is_unreadable(column.kind, cell))?;
    let (key, value) = match (column.kind, cell) {
        (Kind::Boolean, Cell::Integer(_)) => ("types", "integer"),
        (_, Cell::Integer(count)) => ("unix_time", TimeUnit::likely_of(*count).symbol()),
        (_, Cell::Text(_)) => ("types", "text"),
        (_, Cell::Null | Cell::Real(_) | Cell::Bytes(_)) => ("types", "any"),
    };
    Some(TypeHint { key, value })
}
