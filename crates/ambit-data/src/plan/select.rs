//! The plan for a select, in no particular dialect and for no particular tenant.

use std::{iter, sync::Arc};

use ambit_core::{Audience, Seen};
use jiff::tz::TimeZone;

use super::{
    request::{Direction, Function},
    sql_query::MeasurePlan,
};
use crate::{
    catalog::{Link, Table},
    schema::{Column, ColumnSource},
    value::{Bucket, Cell, Format, Kind, Literal, RawValue},
};

#[derive(Debug, Clone)]
pub struct Select {
    pub(crate) root: Arc<Table>,
    pub(crate) joins: Vec<Join>,
    pub(crate) columns: Vec<Expr>,
    /// The conditions, which must all hold.
    pub(crate) filter: Vec<Predicate>,
    pub(crate) group_by: Vec<Expr>,
    pub(crate) order_by: Vec<Sort>,
    pub(crate) limit: usize,
    pub(crate) offset: u32,
}

impl Select {
    /// A select of the first row that passes the filter, with no columns yet.
    pub(crate) fn first(root: Arc<Table>, filter: Vec<Predicate>) -> Self {
        let (joins, columns, group_by, order_by) = Default::default();
        Self { root, joins, columns, filter, group_by, order_by, limit: 1, offset: 0 }
    }

    /// The root table and then the joined ones, in the order in which [`Operand::source`] counts them.
    pub(crate) fn tables(&self) -> impl Iterator<Item = &Table> {
        iter::once(&*self.root).chain(self.joins.iter().map(|join| &*join.table))
    }

    pub(crate) fn table_of(&self, operand: &Operand) -> &Table {
        self.tables().nth(operand.source).unwrap_or(&self.root)
    }

    /// The columns that its conditions test.
    pub(crate) fn filter_operands(&self) -> impl Iterator<Item = &Operand> {
        self.filter.iter().flat_map(Predicate::operands)
    }

    /// The columns on both sides of its joins.
    pub(crate) fn join_columns(&self) -> impl Iterator<Item = Operand> {
        self.joins.iter().zip(1..).flat_map(|(join, joined)| {
            let own = join.link.own_columns().map(|column| (join.from, column));
            let sides = own.chain(join.link.pairs.iter().map(move |(_, there)| (joined, there)));
            sides.map(|(source, column)| Operand { source, column: column.clone() })
        })
    }

    /// The fields that it returns, tests, groups or sorts by.
    fn touched(&self) -> impl Iterator<Item = Operand> {
        let chosen_order = self.order_by.iter().filter(|sort| !sort.is_tiebreak).map(|sort| &sort.by);
        let returned = self.columns.iter().chain(&self.group_by).chain(chosen_order).flat_map(Expr::operands);
        returned.chain(self.filter_operands().cloned()).chain(self.join_columns())
    }

    /// Who may see every field that it touches.
    pub(crate) fn audience(&self) -> Audience {
        Audience::of_all(
            self.touched().filter_map(|operand| self.table_of(&operand).audience_of(&operand.column)),
        )
    }

    /// The marks of the fields that it touches.
    pub(crate) fn reads(&self) -> Seen {
        Seen::union(self.touched().filter_map(|operand| self.table_of(&operand).marks_of(&operand.column)))
    }

    /// Whether it asks for one value of an indexed column, and so is likely to touch few rows.
    pub(crate) fn is_lookup(&self) -> bool {
        let mut fixed = self.filter.iter().filter_map(Predicate::fixed_operand);
        fixed.any(|Operand { source, column }| *source == 0 && self.root.indexed.contains(&column.name))
    }

    /// Whether it asks for the row with one key. Its best plan then depends on no value.
    pub(crate) fn is_by_key(&self) -> bool {
        let is_fixed = |name: &String| {
            let mut fixed = self.filter.iter().filter_map(Predicate::fixed_operand);
            fixed.any(|Operand { source, column }| *source == 0 && column.name == *name)
                || self.root.tenant_column().is_some_and(|column| column.name == *name)
        };
        !self.root.key.is_empty() && self.root.key.iter().all(is_fixed)
    }

    pub(crate) fn needs_tenant(&self) -> bool {
        self.tables().any(Table::is_scoped)
    }
}

/// An outer join that adds at most one row.
#[derive(Debug, Clone)]
pub(crate) struct Join {
    pub(crate) from: usize,
    pub(crate) link: Link,
    pub(crate) table: Arc<Table>,
}

/// A column of the root table, which is source 0, or of a joined one.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Operand {
    pub(crate) source: usize,
    pub(crate) column: Arc<Column>,
}

impl Operand {
    pub(crate) fn root(column: &Arc<Column>) -> Self {
        Self { source: 0, column: column.clone() }
    }

    /// A column of the root table as it is stored, before any conversion.
    pub(crate) fn stored(column: &Column) -> Self {
        let mut column = column.clone();
        if let ColumnSource::UnixTime(_) = column.source {
            (column.source, column.kind) = (ColumnSource::Stored, Kind::Integer);
        }
        Self::root(&column.into())
    }

    /// The expression by which the column is sorted and grouped.
    pub(crate) fn comparable(self) -> Expr {
        if self.column.needs_conversion() { Expr::Converted(self) } else { Expr::Stored(self) }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Expr {
    Stored(Operand),
    /// The value in a form that compares as its type does. Null if it is not of that type.
    Converted(Operand),
    Bucket(Operand, Bucket, TimeZone),
    CountRows,
    Metric(Function, Operand),
    /// The value below which this fraction of the values lie.
    Percentile(Operand, f64),
    /// A measure of the root table.
    Measure(Arc<MeasurePlan>),
}

impl Expr {
    /// Its column, if it has exactly one.
    pub(crate) fn operand(&self) -> Option<&Operand> {
        match self {
            Self::Stored(operand)
            | Self::Converted(operand)
            | Self::Bucket(operand, ..)
            | Self::Metric(_, operand)
            | Self::Percentile(operand, _) => Some(operand),
            Self::CountRows | Self::Measure(_) => None,
        }
    }

    pub(crate) fn operands(&self) -> Vec<Operand> {
        match self {
            Self::Measure(plan) => plan.fields.iter().map(|(_, column)| Operand::root(column)).collect(),
            _ => Vec::from_iter(self.operand().cloned()),
        }
    }

    pub(crate) fn is_nullable(&self) -> bool {
        !matches!(self, Self::Stored(Operand { source: 0, column }) if !column.nullable)
    }
}

/// Nulls come last in both directions.
#[derive(Debug, Clone)]
pub(crate) struct Sort {
    pub(crate) by: Expr,
    pub(crate) direction: Direction,
    /// Whether the planner added this only to make the order unique, and the caller did not ask for it.
    pub(crate) is_tiebreak: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Predicate {
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    /// Unlike SQL's `NOT`, this also holds where the inner predicate is unknown, so it keeps rows with nulls.
    Not(Box<Predicate>),
    IsNull(Expr),
    Compare(Operand, Comparison, Literal),
    OneOf(Operand, Vec<Literal>),
    /// Like [`Self::OneOf`], with values that were read from the database.
    OneOfStored(Operand, Vec<Cell>),
    /// A timestamp falls on one of these days of the zone.
    OnDays(Operand, Vec<Literal>, TimeZone),
    Text(Operand, TextMatch, String),
    /// Compares as sorting does, with a value that an earlier page returned.
    Position(Expr, Comparison, Cell),
    /// The stored value is not of its column's type.
    Unreadable(Operand),
}

impl Predicate {
    pub(crate) fn operands(&self) -> Vec<&Operand> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::operands).collect(),
            Self::Not(inner) => inner.operands(),
            Self::IsNull(expr) | Self::Position(expr, ..) => Vec::from_iter(expr.operand()),
            Self::Compare(operand, ..)
            | Self::OneOf(operand, _)
            | Self::OneOfStored(operand, _)
            | Self::OnDays(operand, ..)
            | Self::Text(operand, ..)
            | Self::Unreadable(operand) => vec![operand],
        }
    }
    /// The column that it allows only one value of, if there is one.
    pub(super) fn fixed_operand(&self) -> Option<&Operand> {
        match self {
            Self::Any(choices) if let [only] = &choices[..] => only.fixed_operand(),
            Self::Compare(operand, Comparison::Equal, _) => Some(operand),
            _ => None,
        }
    }

    /// The predicate that the root table's column stores exactly this value, before any conversion.
    pub(crate) fn stored_as(column: &Column, value: Cell) -> Self {
        Self::Position(Expr::Stored(Operand::stored(column)), Comparison::Equal, value)
    }

    /// The predicate that these columns of the root table store exactly one of these lists of values.
    pub(crate) fn stored_among(columns: &[&Column], choices: &[Vec<RawValue>]) -> Self {
        if let [column] = columns {
            let cells = choices.iter().flatten().map(RawValue::to_cell);
            return Self::OneOfStored(Operand::stored(column), cells.collect());
        }
        let operands = Vec::from_iter(columns.iter().map(|column| Expr::Stored(Operand::stored(column))));
        let equals = |(column, value): (&Expr, &RawValue)| {
            Self::Position(column.clone(), Comparison::Equal, value.to_cell())
        };
        let is_row = |values| Self::All(operands.iter().zip(values).map(equals).collect());
        Self::Any(choices.iter().map(is_row).collect())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TextMatch {
    Contains,
    StartsWith,
}

/// A member of each row of a result. The nth one is read from the nth column of the select.
#[derive(Debug, Clone)]
pub(crate) struct ResultColumn {
    pub(crate) name: String,
    pub(crate) format: Format,
}
