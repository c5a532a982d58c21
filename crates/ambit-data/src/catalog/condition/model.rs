//! A condition, in the parts that it is printed from.

use std::sync::Arc;

use crate::{
    catalog::declared::DeclaredTable,
    schema::{Column, OperatorSql, TableName},
};

#[derive(Debug)]
pub struct Condition {
    pub(crate) text: OperatorSql,
    pub(crate) parts: Vec<Part>,
    /// Every table that it could mean, with each column that it could mean.
    pub(crate) tables: Vec<DeclaredTable>,
    /// The tables that its subqueries read. `None` if it could read any, as through a view or a function of the app's.
    pub(crate) queried_tables: Option<Vec<String>>,
    /// The columns that it could read of its own row. `None` if only a row in the table will do, as for `f(documents)`.
    pub(crate) own_columns: Option<Vec<String>>,
    /// For each table in which no index serves it, the name of the table and of a column that it tests.
    pub(crate) unindexed: Vec<(String, String)>,
    pub(crate) uses_tenant: bool,
    /// Whether it has a function, a cast or arithmetic, and so could fail on some row.
    pub(crate) may_fail: bool,
    /// Whether a row that passes with a null in a column also passes with any value there.
    pub(crate) is_monotonic: bool,
}

#[derive(Debug)]
pub(crate) enum Part {
    Sql(OperatorSql),
    /// A table with its schema, so that it does not depend on the search path.
    Table(TableName),
    Parenthesized(Vec<Part>),
    /// An expression that is compared with something about the caller. `column` gives its type.
    Test {
        operand: Vec<Part>,
        column: Arc<Column>,
        test: Test,
        value: CallerValue,
    },
    /// A bound value. With a column, it is null unless that column could hold it.
    Value(CallerValue, Option<Arc<Column>>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Test {
    /// The operand is the value, or one of its list.
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum CallerValue {
    Tenant,
    User,
    Attribute(String),
}

impl Condition {
    /// Whether it could read other rows than its own, in a table that passes the test.
    pub(crate) fn may_query(&self, is_meant: impl Fn(&str) -> bool) -> bool {
        self.queried_tables.as_ref().is_none_or(|names| names.iter().any(|name| is_meant(name)))
    }
}

impl Test {
    /// The test that means the same with its two sides swapped.
    pub(super) fn mirrored(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }
}
