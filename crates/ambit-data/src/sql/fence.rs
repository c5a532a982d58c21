//! Evaluation order. A database may evaluate an expression before it tests whose row it is, and a failure would
//! then reveal another tenant's value. So a table whose expressions can fail is read behind an optimization fence.

use super::Dialect;
use crate::{
    catalog::Table,
    plan::{Expr, Operand, Predicate, Select},
};

/// For each table of the select, whether it needs the fence. A plain column of the result is worked out last.
pub(super) fn fenced_tables(select: &Select, dialect: &dyn Dialect) -> Vec<bool> {
    let mut exposed = Vec::from_iter(select.tested().cloned().chain(select.linking()));
    if dialect.evaluates_before_joins() {
        let is_early = |expr: &&Expr| !matches!(expr, Expr::Stored(Operand { source: 0, .. }));
        let orders = select.order_by.iter().map(|sort| &sort.by).chain(&select.group_by);
        exposed
            .extend(select.columns.iter().filter(is_early).chain(orders).filter_map(Expr::operand).cloned());
    }
    let is_fenced = |(source, table): (usize, &Table)| {
        exposed.iter().any(|operand| operand.source == source && table.may_fail_unseen(&operand.column))
    };
    select.tables().enumerate().map(is_fenced).collect()
}

/// Whether it may be tested inside the root table's fence, where an index can serve it.
pub(super) fn cannot_fail(predicate: &Predicate, select: &Select) -> bool {
    predicate
        .operands()
        .iter()
        .all(|operand| operand.source == 0 && !select.root.may_fail_unseen(&operand.column))
}
