//! Rewrites a caller's query so that it returns its next rows.

use sqlparser::ast::{Expr, LimitClause, Offset, OffsetRows, Value};

use super::parse;
use crate::schema::Language;

/// The query without its first rows. `None` if it has no more, or limits its rows by anything but plain numbers.
pub(crate) fn skipping_rows(sql: &str, rows: u64, language: &Language) -> Option<String> {
    let mut query =
        parse::whole(sql, language, |parser| parser.parse_query()).ok().filter(|it| it.fetch.is_none())?;
    let number = |expr: Option<Expr>, absent: u64| match expr {
        Some(expr) => expr.to_string().parse().ok(),
        None => Some(absent),
    };
    let (limit, offset) = match query.limit_clause.take() {
        Some(LimitClause::LimitOffset { limit, offset, .. }) => (limit, offset.map(|offset| offset.value)),
        Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
        None => (None, None),
    };
    // SQLite takes no `OFFSET` without a `LIMIT`.
    let limit = number(limit, i32::MAX as u64)?.checked_sub(rows).filter(|left| *left > 0)?;
    let literal = |number: u64| Expr::value(Value::Number(number.to_string(), false));
    let offset = Offset { value: literal(number(offset, 0)?.checked_add(rows)?), rows: OffsetRows::None };
    query.limit_clause = Some(LimitClause::LimitOffset {
        limit: Some(literal(limit)),
        offset: Some(offset),
        limit_by: Vec::new(),
    });
    Some(query.to_string())
}
