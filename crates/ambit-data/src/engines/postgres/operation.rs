//! Named operations on PostgreSQL.

use serde_json::{Value, json};
use tokio_postgres::types::{Kind as TypeKind, Type};

use super::{
    array::array_text,
    dialect::{as_result_column, json_text, type_of},
    session::{CHECK_DEFERRED, Session},
    types,
    wire::{self, Client},
};
use crate::{
    catalog::{CheckedOperation, Slot, Template},
    execute::Result,
    plan::{Invocation, MAX_OPERATION_ROWS},
    schema::{Column, NativeType, Storage},
    sql::{ColumnSql, Fragment, InList, Placeholder, SlotValue, list, sql},
    value::{Cell, Kind, Literal},
};

/// The operator's statement, with a cast on each parameter that has a declared type.
fn statement(template: &Template, value: impl Fn(&Slot) -> Cell) -> Fragment {
    template.to_sql(value, |Placeholder { slot, before, parameter, in_list, .. }| {
        let cast = match *slot {
            Slot::Tenant | Slot::User | Slot::Parameter { kind: None | Some(Kind::Any), .. } => None,
            Slot::Parameter { kind: Some(Kind::Json), .. } => Some(sql!("::jsonb")),
            Slot::Parameter { kind: Some(kind), is_list, .. } => {
                Some(sql!("::{kind}{array}", kind = type_of(kind), array = is_list.then_some("[]")))
            }
        };
        let before = in_list.map_or(before, |InList { operand, is_negated }| {
            sql!("{operand} {test} (", operand, test = if is_negated { "<> ALL" } else { "= ANY" })
        });
        sql!("{before}{parameter}{cast}", before, parameter, cast)
    })
}

/// The statement with null for every parameter, to be checked and not run.
pub(super) fn statement_without_values(template: &Template) -> Fragment {
    statement(template, |_| Cell::Null)
}

/// Whether the server infers `citext` for the parameter at this position, which has no cast.
pub(super) async fn takes_citext(client: &Client, template: &Template, position: usize) -> Result<bool> {
    fn is_citext(of: &Type) -> bool {
        match of.kind() {
            TypeKind::Domain(inner) | TypeKind::Array(inner) => is_citext(inner),
            _ => of.name() == "citext",
        }
    }
    let prepared = wire::prepare(client, &statement_without_values(template)).await?;
    Ok(prepared.params().get(position).is_some_and(is_citext))
}

/// The columns of the statement's result. `None` if it has a placeholder of its own, such as `$1`.
pub(super) async fn describe(client: &Client, template: &Template) -> Result<Option<Vec<Column>>> {
    let statement = statement_without_values(template);
    let prepared = wire::prepare(client, &statement).await?;
    if prepared.params().len() != template.slots.len() {
        return Ok(None);
    }
    let columns = Vec::from_iter(prepared.columns().iter().map(|column| {
        let (kind, native) = kind_of(column.type_());
        Column { storage: Storage::Text, native: Some(native), ..Column::untyped(column.name(), kind) }
    }));
    wire::prepare(client, &with_result_casts(statement, &columns, None)).await?;
    Ok(Some(columns))
}

/// A type that Ambit does not know is read as text.
fn kind_of(of: &Type) -> (Kind, NativeType) {
    match of.kind() {
        TypeKind::Domain(base) => kind_of(base),
        TypeKind::Array(element) => (Kind::Json, NativeType::Array(kind_of(element).0)),
        _ => types::built_in(of.name(), -1).unwrap_or((Kind::Text, NativeType::Opaque)),
    }
}

/// Wraps the statement in a query that casts its result to the types that `wire` decodes.
fn with_result_casts(statement: Fragment, columns: &[Column], limit: Option<usize>) -> Fragment {
    let names = Vec::from_iter((1..=columns.len()).map(|position| sql!("o{position}", position)));
    let outputs = names.iter().zip(columns).map(|(name, column)| {
        let value = match column.kind {
            Kind::Json => json_text(&ColumnSql { sql: name.clone(), column }),
            // If a migration has made the column a decimal, this fails where a plain cast would round.
            Kind::Integer => sql!("{name}::text", name),
            _ => name.clone(),
        };
        as_result_column(&value, column.kind)
    });
    let Some(outputs) = list(outputs).non_empty() else { return statement };
    sql!(
        "WITH ambit_result ({names}) AS (\n{statement}\n) SELECT {outputs} FROM ambit_result{limit}",
        names = list(names),
        statement,
        outputs,
        limit = limit.map(|limit| sql!(" LIMIT {limit}", limit)),
    )
}

impl Session {
    pub(super) fn operation_sql(&self, invocation: &Invocation) -> Fragment {
        let cell = |literal: &Literal| match literal {
            // A cast to a timestamp without a zone drops the offset, which leaves the time as it is stored.
            Literal::Instant(instant) => Cell::Text(instant.shown_in(&self.server.dialect.zone)),
            other => other.to_cell(),
        };
        let value = |slot: &Slot| match self.caller.as_ref().map(|caller| invocation.value_of(slot, caller)) {
            None | Some(SlotValue::Null) => Cell::Null,
            Some(SlotValue::Name(name)) => Cell::Text(name.into()),
            Some(SlotValue::Argument(literal)) => cell(literal),
            Some(SlotValue::List(list)) => {
                let items = Vec::from_iter(list.iter().map(|literal| cell(literal).into_list_item()));
                Cell::Text(array_text(&items, Kind::Text))
            }
        };
        let CheckedOperation { template, columns, writes, .. } = &*invocation.operation;
        // A limit on a write could keep a function from being called for the later rows.
        with_result_casts(statement(template, value), columns, (!writes).then_some(MAX_OPERATION_ROWS + 1))
    }

    pub(super) async fn write_operation(&self, client: &Client, invocation: &Invocation) -> Result<Value> {
        let statement = self.operation_sql(invocation);
        let result = match invocation.operation.columns[..] {
            [] => json!({ "changed": wire::execute(client, &statement).await? }),
            _ => invocation.result(&wire::fetch(client, &statement, MAX_OPERATION_ROWS).await?),
        };
        client.batch_execute(CHECK_DEFERRED).await?;
        Ok(result)
    }
}
