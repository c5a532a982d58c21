//! Sends statements, and decodes their rows.
//!
//! Every statement that is more than a constant is prepared, and the server prepares no text with two statements.

use ambit_core::text::prefix;
use mysql_async::{Column as WireColumn, Conn, Params, Value, consts::ColumnType, prelude::Queryable};

use super::types::is_binary;
use crate::{
    sql::{CastType, Fragment, Syntax},
    value::{Cell, FETCHED_CELL_BYTES, RawValue},
};

pub(super) const SYNTAX: Syntax = Syntax {
    identifier_quote: '`',
    placeholder: |text, _| text.push('?'),
    encoded_value: Some(|value| match value {
        RawValue::Null => "NULL".into(),
        RawValue::Integer(integer) => integer.to_string(),
        RawValue::Real(bits) => format!("{:e}", f64::from_bits(*bits)),
        RawValue::Text(text) => format!("_utf8mb4 X'{}'", hex::encode(text)),
        RawValue::Bytes(bytes) => format!("X'{}'", hex::encode(bytes)),
    }),
    cast_type: |to| match to {
        CastType::Text => "CHAR",
        CastType::Integer => "SIGNED",
        CastType::Decimal => "DECIMAL(65, 30)",
    },
};

/// What the server has said about a statement, apart from its rows.
pub(super) struct Completion {
    pub(super) columns: Vec<WireColumn>,
    pub(super) changed: u64,
    pub(super) returned: u64,
    pub(super) last_counter: Option<u64>,
    pub(super) has_warnings: bool,
}

pub(super) async fn execute(
    connection: &mut Conn,
    statement: &Fragment,
    mut on_row: impl FnMut(Vec<RawValue>) + Send,
) -> mysql_async::Result<Completion> {
    let statement = SYNTAX.render(statement);
    let values = Vec::from_iter(statement.parameters().map(encode));
    let prepared = connection.prep(statement.text()).await?;
    let fetching = async {
        let values = if values.is_empty() { Params::Empty } else { Params::Positional(values) };
        let mut result = connection.exec_iter(&prepared, values).await?;
        let columns = result.columns_ref().to_vec();
        let mut returned = 0;
        while let Some(row) = result.next().await? {
            returned += 1;
            on_row(row.unwrap_raw().into_iter().zip(&columns).map(decode).collect());
        }
        Ok(Completion {
            columns,
            changed: result.affected_rows(),
            returned,
            last_counter: result.last_insert_id(),
            has_warnings: result.warnings() > 0,
        })
    };
    let fetched = fetching.await;
    // The first error says more than one from closing the statement afterwards.
    let closed = connection.close(prepared).await;
    fetched.and_then(|completion| closed.map(|()| completion))
}

/// The columns of the statement's result, without running it. `None` if it has a placeholder of its own.
pub(super) async fn describe(
    connection: &mut Conn,
    statement: &Fragment,
) -> mysql_async::Result<Option<Vec<WireColumn>>> {
    let statement = SYNTAX.render(statement);
    let prepared = connection.prep(statement.text()).await?;
    let is_all_bound = usize::from(prepared.num_params()) == statement.parameters().len();
    let columns = is_all_bound.then(|| prepared.columns().to_vec());
    connection.close(prepared).await.map(|()| columns)
}

/// The codes of the last statement's warnings.
pub(super) async fn warnings(connection: &mut Conn) -> mysql_async::Result<Vec<u16>> {
    connection.query_map("SHOW WARNINGS", |(_, code, _): (Value, u16, Value)| code).await
}

/// Cuts a value to the length that a result needs.
pub(super) fn result_cell(value: &RawValue) -> Cell {
    match value {
        RawValue::Text(text) => Cell::Text(prefix(&String::from_utf8_lossy(text), FETCHED_CELL_BYTES).into()),
        RawValue::Bytes(bytes) => Cell::Bytes(bytes[..bytes.len().min(FETCHED_CELL_BYTES)].into()),
        other => other.to_cell(),
    }
}

fn encode(value: &RawValue) -> Value {
    match value {
        RawValue::Null => Value::NULL,
        RawValue::Integer(integer) => Value::Int(*integer),
        RawValue::Real(bits) => Value::Double(f64::from_bits(*bits)),
        RawValue::Text(bytes) | RawValue::Bytes(bytes) => Value::Bytes(bytes.clone()),
    }
}

pub(super) fn unsigned(number: u64) -> RawValue {
    i64::try_from(number).map_or_else(|_| number.to_string().as_str().into(), RawValue::Integer)
}

fn decode((value, column): (Option<Value>, &WireColumn)) -> RawValue {
    let fraction = |micros: u32| if micros == 0 { String::new() } else { format!(".{micros:06}") };
    let text = |text: String| RawValue::Text(text.into());
    match value.unwrap_or(Value::NULL) {
        Value::NULL => RawValue::Null,
        Value::Int(integer) => RawValue::Integer(integer),
        Value::UInt(integer) => unsigned(integer),
        // As a double, 0.1 would gain digits that were never stored.
        Value::Float(float) => Cell::Real(float.to_string().parse().unwrap_or_default()).into(),
        Value::Double(double) => Cell::Real(double).into(),
        Value::Date(year, month, day, ..) if column.column_type() == ColumnType::MYSQL_TYPE_DATE => {
            text(format!("{year:04}-{month:02}-{day:02}"))
        }
        Value::Date(year, month, day, hour, minute, second, micros) => text(format!(
            "{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}{}",
            fraction(micros)
        )),
        Value::Time(is_negative, days, hour, minute, second, micros) => {
            let sign = if is_negative { "-" } else { "" };
            text(format!(
                "{sign}{:02}:{minute:02}:{second:02}{}",
                days * 24 + u32::from(hour),
                fraction(micros)
            ))
        }
        Value::Bytes(bytes) if column.column_type() == ColumnType::MYSQL_TYPE_BIT => {
            unsigned(bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
        }
        Value::Bytes(bytes) if is_binary(column) => RawValue::Bytes(bytes),
        Value::Bytes(bytes) => RawValue::Text(bytes),
    }
}
