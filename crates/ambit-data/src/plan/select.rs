//! A plan: what to read, in no database's dialect and for no particular tenant.

use std::{iter, sync::Arc};

use jiff::tz::TimeZone;

use super::{Direction, Function};
use crate::{
    catalog::{Link, Table},
    schema::{Column, Source},
    value::{Cell, Kind, Literal, time::Bucket},
};

#[derive(Debug, Clone)]
pub struct Select {
    pub(crate) root: Arc<Table>,
    pub(crate) joins: Vec<Join>,
    pub(crate) columns: Vec<Expr>,
    /// All must hold.
    pub(crate) filter: Vec<Predicate>,
    pub(crate) group_by: Vec<Expr>,
    pub(crate) order_by: Vec<Sort>,
    pub(crate) limit: usize,
    pub(crate) offset: u32,
}

impl Select {
    /// Of the first row that passes the filter, and none of its columns.
    pub(crate) fn first(root: Arc<Table>, filter: Vec<Predicate>) -> Self {
        let (joins, columns, group_by, order_by) = Default::default();
        Self { root, joins, columns, filter, group_by, order_by, limit: 1, offset: 0 }
    }

    /// In the order that [`Operand::source`] counts them.
    pub(crate) fn tables(&self) -> impl Iterator<Item = &Table> {
        iter::once(&*self.root).chain(self.joins.iter().map(|join| &*join.table))
    }

    /// Whether it asks for one value of an indexed column, and so is likely to touch few rows.
    pub(crate) fn is_lookup(&self) -> bool {
        self.filter.iter().any(|predicate| predicate.names_one_value_of(&self.root))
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

    /// The form in which it is sorted and grouped.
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
}

impl Expr {
    pub(crate) fn operand(&self) -> Option<&Operand> {
        match self {
            Self::Stored(operand)
            | Self::Converted(operand)
            | Self::Bucket(operand, ..)
            | Self::Metric(_, operand) => Some(operand),
            Self::CountRows => None,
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
}

#[derive(Debug, Clone)]
pub(crate) enum Predicate {
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    /// Holds also where the inner one is unknown, so it keeps nulls.
    Not(Box<Predicate>),
    IsNull(Expr),
    Compare(Operand, Comparison, Literal),
    OneOf(Operand, Vec<Literal>),
    /// A timestamp falls on one of these days of the zone.
    OnDays(Operand, Vec<Literal>, TimeZone),
    Text(Operand, TextMatch, String),
    /// Compares as sorting does, with a value that an earlier page returned.
    Position(Expr, Comparison, Cell),
}

impl Predicate {
    fn names_one_value_of(&self, root: &Table) -> bool {
        match self {
            Self::Any(choices) => matches!(&choices[..], [only] if only.names_one_value_of(root)),
            Self::Compare(Operand { source: 0, column }, Comparison::Equal, _) => {
                root.indexed.contains(&column.name)
            }
            _ => false,
        }
    }

    /// The root's column holds this value, before any conversion.
    pub(crate) fn stored_as(column: &Column, value: Cell) -> Self {
        let mut column = column.clone();
        if let Source::UnixTime(_) = column.source {
            (column.source, column.kind) = (Source::Stored, Kind::Integer);
        }
        Self::Position(Expr::Stored(Operand::root(&column.into())), Comparison::Equal, value)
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
