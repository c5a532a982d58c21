//! The operator's own statements, on PostgreSQL.

use jiff::tz::TimeZone;
use serde_json::{Value, json};
use tokio_postgres::{
    Client,
    types::{Kind as Shape, Type},
};

use super::{
    dialect::{cut, json_text, type_of},
    session::Session,
    types, wire,
};
use crate::{
    DatabaseError,
    operation::{Bound, Invocation, MAX_ROWS, Slot, Template, before_in},
    schema::{Column, Native, Storage},
    sql::{Sql, list},
    value::{Cell, Kind, Literal},
    write::Result,
};

/// Without a kind, the server infers the type from the parameter's place.
pub(super) fn text(template: &Template) -> String {
    template.text(|before, number, slot| {
        let (kind, is_list) = match slot {
            Slot::Parameter { kind, is_list, .. } => (*kind, *is_list),
            Slot::Tenant | Slot::User => (None, false),
        };
        let cast = match kind {
            None | Some(Kind::Any) => String::new(),
            Some(Kind::Json) => "::jsonb".into(),
            Some(kind) => format!("::{}{}", type_of(kind), if is_list { "[]" } else { "" }),
        };
        // A list is one parameter, an array, which `IN` does not take.
        match before_in(before).filter(|_| is_list) {
            Some((start, false)) => format!("{start} = ANY (${number}{cast}"),
            Some((start, true)) => format!("{start} <> ALL (${number}{cast}"),
            None => format!("{before}${number}{cast}"),
        }
    })
}

/// Whether the parameter at this position, which has no cast, stands where case does not count.
pub(super) async fn takes_citext(client: &Client, template: &Template, position: usize) -> Result<bool> {
    fn is_citext(of: &Type) -> bool {
        match of.kind() {
            Shape::Domain(inner) | Shape::Array(inner) => is_citext(inner),
            _ => of.name() == "citext",
        }
    }
    let statement = client.prepare(&text(template)).await.map_err(DatabaseError::from)?;
    Ok(statement.params().get(position).is_some_and(is_citext))
}

fn cell(literal: &Literal, stored_in: &TimeZone) -> Cell {
    match literal {
        // A timestamp without a zone drops the offset, and so gets the time as it is stored.
        Literal::Instant(instant) => Cell::Text(instant.shown_in(stored_in)),
        other => other.to_cell(),
    }
}

/// It must be in a transaction, so that a pooler sends the statement's end where its start went.
/// `None` if the statement has a placeholder of its own, such as `$1`.
pub(super) async fn describe(client: &Client, template: &Template) -> Result<Option<Vec<Column>>> {
    let statement = client.prepare(&text(template)).await.map_err(DatabaseError::from)?;
    if statement.params().len() != template.slots().count() {
        return Ok(None);
    }
    let columns: Vec<_> = statement
        .columns()
        .iter()
        .map(|column| {
            let (kind, native) = meaning(column.type_());
            Column { storage: Storage::Text, native: Some(native), ..Column::loose(column.name(), kind) }
        })
        .collect();
    client.prepare(&wrapped(template, &columns, true)).await.map_err(DatabaseError::from)?;
    Ok(Some(columns))
}

/// Whatever Ambit does not know is read as its text.
fn meaning(of: &Type) -> (Kind, Native) {
    match of.kind() {
        Shape::Domain(base) => meaning(base),
        Shape::Array(element) => (Kind::Json, Native::Array(meaning(element).0)),
        _ => types::built_in(of.name(), -1).unwrap_or((Kind::Text, Native::Opaque)),
    }
}

/// A write has no limit, which could keep a function from being called for the later rows.
fn wrapped(template: &Template, columns: &[Column], writes: bool) -> String {
    let names = Vec::from_iter((1..=columns.len()).map(|number| format!("o{number}")));
    let outputs = names.iter().zip(columns).map(|(name, column)| {
        let value = match column.kind {
            Kind::Json => json_text((name, column)),
            // If a migration has made it a decimal, this fails where a plain cast would round.
            Kind::Integer => format!("{name}::text"),
            _ => name.clone(),
        };
        cut(&value, column.kind)
    });
    let Some(outputs) = list(outputs) else { return text(template) };
    let limit = if writes { String::new() } else { format!(" LIMIT {}", MAX_ROWS + 1) };
    format!(
        "WITH ambit_result ({}) AS (\n{}\n) SELECT {outputs} FROM ambit_result{limit}",
        names.join(", "),
        text(template)
    )
}

impl Session {
    pub(super) fn sql_of(&self, invocation: &Invocation) -> Sql {
        let (routine, dialect) = (&invocation.routine, &self.server.dialect);
        let mut sql = Sql::new(dialect).with(wrapped(&routine.template, &routine.columns, routine.writes));
        for value in invocation.values(self.caller.as_ref()) {
            sql.bind(match value {
                Bound::Null => Cell::Null,
                Bound::Name(name) => Cell::Text(name.into()),
                Bound::Argument(literal) => cell(literal, &dialect.zone),
                Bound::List(list) => {
                    let items = list.iter().map(|literal| cell(literal, &dialect.zone).into_list_item());
                    Cell::Text(wire::array(&Vec::from_iter(items), Kind::Text))
                }
            });
        }
        sql
    }

    pub(super) async fn write_routine(&self, client: &Client, invocation: &Invocation) -> Result<Value> {
        let sql = self.sql_of(invocation);
        let result = match invocation.routine.columns[..] {
            [] => json!({ "changed": wire::execute(client, &sql).await? }),
            _ => invocation.result(&wire::fetch(client, &sql, MAX_ROWS).await?),
        };
        client.batch_execute(super::write::CHECK_DEFERRED).await?;
        Ok(result)
    }
}
