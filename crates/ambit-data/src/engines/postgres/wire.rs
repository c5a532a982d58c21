//! Runs statements, and converts values to and from the server's. Parameters are sent as text whose type the server
//! infers.

use std::{
    ops::Deref,
    pin::pin,
    sync::{Arc, atomic::AtomicU64},
};

use ambit_engine::BoxError;
use ambit_postgres::Connection;
use bytes::{BufMut, BytesMut};
use futures_util::TryStreamExt;
use tokio_postgres::{
    Row,
    types::{Format, IsNull, ToSql, Type, to_sql_checked},
};

use super::dialect::SYNTAX;
use crate::{
    error::DatabaseError,
    execute::{Result, Rows},
    plan::Select,
    sql::{Fragment, Statement},
    value::{Cell, RawValue},
};

/// Where a session finds its tenant's own tables.
#[derive(Clone, Default)]
pub(super) struct Location {
    pub(super) database: Option<Arc<str>>,
    pub(super) schema: Option<Arc<str>>,
}

/// A connection, as one session uses it.
pub(super) struct Client {
    pub(super) connection: Connection,
    pub(super) location: Location,
    /// The timeout in seconds among the settings that a key read has left on it, or 0 if there are none.
    pub(super) session_timeout: AtomicU64,
}

impl Client {
    pub(super) fn render(&self, statement: &Fragment) -> Statement {
        SYNTAX.render_in(self.location.schema.as_deref(), statement)
    }
}

impl Deref for Client {
    type Target = tokio_postgres::Client;

    fn deref(&self) -> &Self::Target {
        &self.connection
    }
}

impl ToSql for RawValue {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        match self {
            Self::Null => return Ok(IsNull::Yes),
            Self::Integer(integer) => out.put(integer.to_string().as_bytes()),
            Self::Real(bits) => out.put(f64::from_bits(*bits).to_string().as_bytes()),
            Self::Text(text) => out.put(&text[..]),
            Self::Bytes(bytes) => out.put(format!("\\x{}", hex::encode(bytes)).as_bytes()),
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

/// Rows past the limit, or past what a result can hold, are read and dropped.
pub(super) async fn fetch(client: &Client, statement: &Fragment, limit: usize) -> Result<Rows> {
    Ok(fetch_rendered(client, &client.render(statement), limit).await?)
}

pub(super) async fn fetch_rendered(
    client: &Client,
    statement: &Statement,
    limit: usize,
) -> Result<Rows, tokio_postgres::Error> {
    let mut rows = Rows::default();
    let keep = |cells| {
        if rows.has_room(limit) {
            rows.push(cells)
        }
    };
    each_row(client, statement, keep).await?;
    Ok(rows)
}

/// It passes over any columns after those of the select.
pub(super) async fn fetch_prepared(
    client: &Client,
    prepared: &tokio_postgres::Statement,
    statement: &Statement,
    select: &Select,
) -> Result<Rows, tokio_postgres::Error> {
    let mut rows = Rows::default();
    let mut found = pin!(client.query_raw(prepared, statement.parameters()).await?);
    while let Some(row) = found.try_next().await? {
        if rows.has_room(select.limit) {
            rows.push(cells(&row, select.columns.len())?);
        }
    }
    Ok(rows)
}

pub(super) async fn query(client: &Client, statement: &Fragment) -> Result<Vec<Vec<Cell>>> {
    let mut rows = Vec::new();
    each_row(client, &client.render(statement), |cells| rows.push(cells)).await?;
    Ok(rows)
}

/// Returns how many rows it changed.
pub(super) async fn execute(client: &Client, statement: &Fragment) -> Result<u64> {
    Ok(each_row(client, &client.render(statement), drop).await?)
}

/// The first cell of the result, if that is text.
pub(super) async fn query_text(client: &Client, statement: &Fragment) -> Result<Option<String>> {
    Ok(match query(client, statement).await?.into_iter().flatten().next() {
        Some(Cell::Text(text)) => Some(text),
        _ => None,
    })
}

/// Has the server check a statement without running it. The error keeps the server's own words.
///
/// It must be called in a transaction, so that a pooler sends all of its messages to the same server connection.
pub(super) async fn prepare(client: &Client, statement: &Fragment) -> Result<tokio_postgres::Statement> {
    Ok(client.prepare(client.render(statement).text()).await.map_err(DatabaseError::from)?)
}

async fn each_row(
    client: &Client,
    statement: &Statement,
    mut take: impl FnMut(Vec<Cell>),
) -> Result<u64, tokio_postgres::Error> {
    let parameters: Vec<_> = statement.parameters().map(|value| (value, Type::UNKNOWN)).collect();
    let mut found = pin!(client.query_typed_raw(statement.text(), parameters).await?);
    while let Some(row) = found.try_next().await? {
        take(cells(&row, row.len())?);
    }
    Ok(found.rows_affected().unwrap_or(0))
}

fn cells(row: &Row, count: usize) -> Result<Vec<Cell>, tokio_postgres::Error> {
    (0..count).map(|position| cell(row, position)).collect()
}

/// Every statement casts its columns to one of these four types.
fn cell(row: &Row, position: usize) -> Result<Cell, tokio_postgres::Error> {
    let cell = match row.columns().get(position).map(|column| column.type_()) {
        Some(&Type::INT8) => row.try_get::<_, Option<_>>(position)?.map(Cell::Integer),
        Some(&Type::FLOAT8) => row.try_get::<_, Option<_>>(position)?.map(Cell::Real),
        Some(&Type::BYTEA) => row.try_get::<_, Option<_>>(position)?.map(Cell::Bytes),
        _ => row.try_get::<_, Option<_>>(position)?.map(Cell::Text),
    };
    Ok(cell.unwrap_or(Cell::Null))
}
