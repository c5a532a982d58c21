//! The state of printing one query.

use std::collections::{HashMap, HashSet};

use ambit_core::Error;

use crate::{
    plan::{
        MeasurePlan, SqlPlan,
        tree::{Expr, Name},
    },
    sql::{
        dialect::ColumnSql,
        fragment::{Fragment, identifier, list, sql},
        relation::SqlContext,
    },
};

/// The start of the name of each `WITH` query in a printed statement.
pub(crate) const CTE_PREFIX: &str = "ambit_with_";

pub(super) type Result<T> = std::result::Result<T, Error>;

pub(super) struct Printer<'a> {
    pub(super) context: SqlContext<'a>,
    /// Every expression so far. One that is repeated gets the same parameters, or PostgreSQL would not match it with
    /// its copy in `GROUP BY`. Equal strings in different expressions stay apart, because their types may differ.
    pub(super) expressions: HashSet<Fragment>,
    /// For a measure, the SQL of each of its fields.
    pub(super) measure_fields: Option<HashMap<Name, Fragment>>,
}

impl<'a> SqlContext<'a> {
    pub(crate) fn query(self, plan: &SqlPlan) -> Result<Fragment> {
        self.printer().query(&plan.query)
    }

    /// Like [`Self::query`], for an engine that loses the order of a subquery, and so cannot limit one from outside.
    pub(crate) fn limited_query(self, plan: &SqlPlan, rows: usize) -> Result<Fragment> {
        self.printer().query(&plan.query.limited_to(rows as u64))
    }

    /// `values` has the SQL of each of the measure's fields.
    pub(crate) fn measure(self, plan: &MeasurePlan, values: &[ColumnSql<'_>]) -> Fragment {
        let mut printer = self.printer();
        let names = plan.fields.iter().map(|(name, _)| name.clone());
        printer.measure_fields = Some(names.zip(values.iter().map(|value| printer.shown(value))).collect());
        // Printing fails only for an entity, and a measure has none.
        printer.expr(&plan.expr).unwrap_or_else(|_| sql!("NULL"))
    }

    fn printer(self) -> Printer<'a> {
        Printer { context: self, expressions: HashSet::new(), measure_fields: None }
    }
}

impl Printer<'_> {
    pub(super) fn each(&mut self, items: &[Expr]) -> Result<Vec<Fragment>> {
        items.iter().map(|item| self.expr(item)).collect()
    }

    pub(super) fn list(&mut self, items: &[Expr]) -> Result<Fragment> {
        self.each(items).map(list)
    }

    pub(super) fn optional(&mut self, expr: Option<&Expr>) -> Result<Option<Fragment>> {
        expr.map(|expr| self.expr(expr)).transpose()
    }
}

pub(super) fn names<'n>(names: impl IntoIterator<Item = &'n Name>) -> Fragment {
    list(names.into_iter().map(|name| identifier(name)))
}
