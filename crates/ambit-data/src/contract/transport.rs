//! Describes a plan in terms that a program's own transport can turn into SQL or a request.

use std::sync::Arc;

use ambit_core::Error;
use async_trait::async_trait;
use indexmap::IndexSet;
use serde_json::Value;

use super::manifest::Manifest;
use crate::{
    catalog::{RowFilter, Tenancy},
    error::DatabaseError,
    execute::{Deadline, Reader, Rows},
    plan,
    plan::{Direction, Expr, Function, Operand, Predicate, Select, TextMatch},
    value::{Cell, Format},
};

/// A program's own way to fetch rows. It is bound to one tenant when it is made.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// Gives each row as the values of [`Read::columns`] in their order, and then that of [`Read::total`].
    ///
    /// Where [`Read::tenant_column`] is set, it must add the test that this column holds its own tenant. It must
    /// refuse a condition or total that it does not know. Times are RFC 3339, and dates `YYYY-MM-DD`.
    async fn read(&self, read: Read) -> Result<Vec<Vec<Value>>, Error>;
}

/// One read of one table. Every name in it comes from the contract, and it holds no tenant.
///
/// A transport may ignore a field that a later release adds: a new restriction always comes as a [`Condition`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Read {
    /// The table's schema, if the contract names one.
    pub schema: Option<String>,
    /// The table.
    pub table: String,
    /// The column that holds the tenant. `None` if every tenant sees every row.
    pub tenant_column: Option<String>,
    /// The columns to give. With a total, the rows are grouped by them.
    pub columns: Vec<String>,
    /// What to work out for each group, or else over all rows.
    pub total: Option<Total>,
    /// All must hold.
    pub conditions: Vec<Condition>,
    /// Nulls come last in both directions.
    pub order: Vec<Order>,
    /// The most rows to give.
    pub limit: u64,
    /// The number of rows to skip first.
    pub offset: u64,
}

/// A total, and the column that it is taken over.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Total {
    /// The number of rows.
    Count,
    /// The sum.
    Sum(String),
    /// The mean.
    Average(String),
    /// The least value.
    Min(String),
    /// The greatest value.
    Max(String),
}

/// A test of a row. Each string but the text of `Contains` is a column.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Condition {
    /// Every one holds. There is at least one.
    All(Vec<Condition>),
    /// At least one holds. If there is none, no row passes.
    Any(Vec<Condition>),
    /// The column compares in this way with the value, which is never null.
    Compare(String, Comparison, Value),
    /// The column is null.
    IsNull(String),
    /// The column holds the text, ignoring case, and taking `%` and `_` literally.
    Contains(String, String),
}

/// How a column compares with a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Comparison {
    /// `=`
    Equal,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
}

/// A column to sort by.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Order {
    /// The column.
    pub column: String,
    /// Whether the greatest value comes first.
    pub descending: bool,
}

pub(super) struct TransportReader {
    pub(super) transport: Box<dyn Transport>,
    pub(super) manifest: Arc<Manifest>,
}

#[async_trait]
impl Reader for TransportReader {
    async fn fetch(&self, select: &Select, deadline: &Deadline) -> Result<Rows, Error> {
        let (read, positions) = self.describe(select).ok_or_else(|| {
            Error::invalid_arguments("Ask about one entity's own fields, with fewer values in each filter.")
        })?;
        let given = deadline.run(self.transport.read(read)).await.ok_or(DatabaseError::Interrupted)??;
        let mut rows = Rows::default();
        for row in given {
            if !rows.has_room(select.limit) {
                break;
            }
            let cells = positions.iter().map(|position| row.get(*position).map(cell)).collect::<Option<_>>();
            rows.push(cells.ok_or_else(|| Error::internal("the transport gave a row with too few values"))?);
        }
        Ok(rows)
    }
}

impl TransportReader {
    /// The read, and the position in its rows of each of the select's columns. `None` if a transport cannot be asked
    /// for this select.
    fn describe(&self, select: &Select) -> Option<(Read, Vec<usize>)> {
        let root = &select.root;
        // A `Read` names one table and its tenant column, so the transport could confine no other.
        if !select.joins.is_empty() || matches!(root.tenancy, Tenancy::Via { .. }) {
            return None;
        }
        let data = self
            .manifest
            .agent
            .entities
            .iter()
            .map(|entity| &entity.data)
            .find(|data| data.qualified() == root.name)?;
        let mut columns = IndexSet::new();
        let mut total = None;
        let mut positions = Vec::new();
        for expr in &select.columns {
            match column_of(expr) {
                Some(column) => positions.push(columns.insert_full(column).0),
                None => total = Some(total_of(expr)?),
            }
        }
        positions.extend(total.as_ref().map(|_| columns.len()));
        let filter = root.filter.iter().map(|(column, filter)| match filter {
            RowFilter::Equals(literal) => {
                Some(Condition::Compare(column.name.clone(), Comparison::Equal, literal.canonical()))
            }
            RowFilter::IsNull => Some(Condition::IsNull(column.name.clone())),
            RowFilter::OneOf(_) | RowFilter::NoneOf(_) | RowFilter::NotNull => None,
        });
        let order = select.order_by.iter().map(|sort| {
            Some(Order { column: column_of(&sort.by)?, descending: sort.direction == Direction::Desc })
        });
        let read = Read {
            schema: data.schema.clone(),
            table: data.table.clone(),
            tenant_column: root.tenant_column().map(|column| column.name.clone()),
            columns: columns.into_iter().collect(),
            total,
            conditions: [filter.collect::<Option<Vec<_>>>()?, all(&select.filter)?].concat(),
            order: order.collect::<Option<_>>()?,
            limit: select.limit as u64 + 1,
            offset: select.offset.into(),
        };
        Some((read, positions))
    }
}

fn name(operand: &Operand) -> String {
    operand.column.name.clone()
}

fn column_of(expr: &Expr) -> Option<String> {
    if let Expr::Stored(operand) | Expr::Converted(operand) = expr { Some(name(operand)) } else { None }
}

fn total_of(expr: &Expr) -> Option<Total> {
    Some(match expr {
        Expr::CountRows => Total::Count,
        Expr::Metric(Function::Sum, operand) => Total::Sum(name(operand)),
        Expr::Metric(Function::Avg, operand) => Total::Average(name(operand)),
        Expr::Metric(Function::Min, operand) => Total::Min(name(operand)),
        Expr::Metric(Function::Max, operand) => Total::Max(name(operand)),
        _ => return None,
    })
}

/// Nested `All` conditions are flattened, so that a simple read has simple conditions.
fn all(predicates: &[Predicate]) -> Option<Vec<Condition>> {
    let parts = predicates.iter().map(|predicate| match condition(predicate)? {
        Condition::All(parts) => Some(parts),
        single => Some(vec![single]),
    });
    Some(parts.collect::<Option<Vec<_>>>()?.concat())
}

fn condition(predicate: &Predicate) -> Option<Condition> {
    let any = |parts: Vec<Condition>| <[_; 1]>::try_from(parts).map_or_else(Condition::Any, |[only]| only);
    Some(match predicate {
        Predicate::All(parts) => Condition::All(all(parts)?),
        Predicate::Any(parts) => any(parts.iter().map(condition).collect::<Option<_>>()?),
        Predicate::IsNull(expr) => Condition::IsNull(column_of(expr)?),
        Predicate::Compare(operand, how, literal) => {
            Condition::Compare(name(operand), comparison(*how), literal.canonical())
        }
        Predicate::OneOf(operand, literals) => any(literals
            .iter()
            .map(|literal| Condition::Compare(name(operand), Comparison::Equal, literal.canonical()))
            .collect()),
        Predicate::Text(operand, TextMatch::Contains, text) => {
            Condition::Contains(name(operand), text.clone())
        }
        Predicate::Position(expr, how, value) => Condition::Compare(
            column_of(expr)?,
            comparison(*how),
            value.to_json(&Format::AsStored, usize::MAX),
        ),
        Predicate::Not(_)
        | Predicate::OneOfStored(..)
        | Predicate::OnDays(..)
        | Predicate::Unreadable(_)
        | Predicate::Text(_, TextMatch::StartsWith, _) => {
            return None;
        }
    })
}

fn comparison(how: plan::Comparison) -> Comparison {
    match how {
        plan::Comparison::Equal => Comparison::Equal,
        plan::Comparison::Less => Comparison::Less,
        plan::Comparison::LessOrEqual => Comparison::LessOrEqual,
        plan::Comparison::Greater => Comparison::Greater,
        plan::Comparison::GreaterOrEqual => Comparison::GreaterOrEqual,
    }
}

fn cell(value: &Value) -> Cell {
    match value {
        Value::Null => Cell::Null,
        Value::Bool(flag) => Cell::Integer((*flag).into()),
        Value::Number(number) if let Some(integer) = number.as_i64() => Cell::Integer(integer),
        Value::Number(number) if number.is_f64() => number.as_f64().map_or(Cell::Null, Cell::Real),
        Value::String(text) => Cell::Text(text.clone()),
        other => Cell::Text(other.to_string()),
    }
}
