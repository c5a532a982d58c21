//! Keeps a failing expression from revealing a row that the caller may not see.
//!
//! A database may evaluate an expression before it tests whose row it is. If that fails, the error reveals something
//! about another tenant's value. So a table with such expressions is read behind an optimization barrier.

use super::{
    dialect::Dialect,
    fragment::{Fragment, sql},
};
use crate::{
    catalog::Table,
    plan::{Expr, Operand, Predicate, Select},
};

/// For each table of the select, whether it needs a barrier. A column that is only returned is computed last, and
/// needs none.
pub(super) fn tables_needing_barrier(select: &Select, dialect: &dyn Dialect) -> Vec<bool> {
    let mut early = Vec::from_iter(select.filter_operands().cloned().chain(select.join_columns()));
    if dialect.evaluates_before_joins() {
        let is_early = |expr: &&Expr| !matches!(expr, Expr::Stored(Operand { source: 0, .. }));
        let orders = select.order_by.iter().map(|sort| &sort.by).chain(&select.group_by);
        early.extend(select.columns.iter().filter(is_early).chain(orders).filter_map(Expr::operand).cloned());
    }
    let needs_barrier = |(source, table): (usize, &Table)| {
        early.iter().any(|operand| operand.source == source && table.may_fail_on_hidden_rows(&operand.column))
    };
    let mut needed = Vec::from_iter(select.tables().enumerate().map(needs_barrier));
    // A measure's own expression could fail too.
    needed[0] |= select.root.has_hidden_rows()
        && select.columns.iter().any(|column| matches!(column, Expr::Measure(_)));
    needed
}

/// Whether the predicate is safe to test inside the root table's barrier, where an index can serve it.
pub(super) fn cannot_fail(predicate: &Predicate, select: &Select) -> bool {
    let is_safe =
        |operand: &Operand| operand.source == 0 && !select.root.may_fail_on_hidden_rows(&operand.column);
    predicate.operands().into_iter().all(is_safe)
}

/// Wraps a confined relation so that nothing outside it is evaluated on a row that it leaves out. `test` may run on
/// such rows, so it must be one that cannot fail.
pub(super) fn behind_barrier(
    relation: &Fragment,
    alias: &Fragment,
    test: &Fragment,
    dialect: &dyn Dialect,
) -> Fragment {
    let barrier = dialect.optimization_barrier();
    sql!("(SELECT * FROM {relation} AS {alias} WHERE {test} {barrier})", relation, alias, test, barrier)
}
