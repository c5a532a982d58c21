//! Refuses a read whose answer depends on a value that is not of its column's type, such as `1,200.00` among numbers.
//! SQLite would skip the value, and give a wrong answer with no sign of that.

use ambit_core::{Error, ErrorCode, Reason, text::quoted};
use serde_json::json;

use super::dialect::UNREADABLE_INPUT;
use crate::{
    plan::{Comparison, Expr, Function, Operand, Predicate, Select},
    value::{Cell, Format, Kind, is_unreadable},
};

const UNREADABLE_VALUE: Reason = Reason::new(ErrorCode::Conflict, "unreadable_value");
const SHOWN_BYTES: usize = 40;

/// A select that finds one of the caller's rows that could count towards `select`, and holds an unreadable value.
/// `None` if `select` relies on no column's type.
pub(super) fn search(select: &Select) -> Option<Select> {
    let mut typed_operands = TypedOperands { select, operands: Vec::new() };
    let mut filter =
        Vec::from_iter(select.filter.iter().map(|predicate| typed_operands.widened(predicate, false)));
    let totals = select
        .columns
        .iter()
        .filter(|expr| matches!(expr, Expr::Metric(..) | Expr::Percentile(..) | Expr::Measure(_)));
    let chosen_order = select.order_by.iter().filter(|sort| !sort.is_tiebreak).map(|sort| &sort.by);
    for expr in totals.chain(&select.group_by).chain(chosen_order) {
        match expr {
            Expr::CountRows | Expr::Metric(Function::Count, _) => {}
            Expr::Metric(Function::Sum | Function::Avg, operand) | Expr::Percentile(operand, _) => {
                typed_operands.add(operand)
            }
            _ => expr.operands().iter().for_each(|operand| _ = typed_operands.add_if_typed(operand)),
        }
    }
    let operands = Some(typed_operands.operands).filter(|operands| !operands.is_empty())?;
    filter.insert(0, Predicate::Any(operands.iter().cloned().map(Predicate::Unreadable).collect()));
    let columns = operands.into_iter().map(Expr::Stored).collect();
    Some(Select { joins: select.joins.clone(), columns, ..Select::first(select.root.clone(), filter) })
}

/// The error for the `row` that the search has found.
pub(super) fn refusal(search: &Select, row: &[Cell]) -> Error {
    let columns = search.columns.iter().filter_map(Expr::operand).map(|operand| &operand.column);
    let is_derived = |cell: &Cell| matches!(cell, Cell::Text(text) if text == UNREADABLE_INPUT);
    let Some((column, cell)) =
        columns.zip(row).find(|(column, cell)| is_derived(cell) || is_unreadable(column.kind, cell))
    else {
        return Error::internal("a value is not of its type, and its row does not show which");
    };
    let kind = if column.kind == Kind::Any { "number".into() } else { column.kind.to_string() };
    let failure = match is_derived(cell) {
        true => "is computed from a value that is not of its column's type".into(),
        false => format!("holds {}, which is no {kind}", cell.to_json(&Format::AsStored, SHOWN_BYTES)),
    };
    let message = format!(
        "{} {failure}, so the answer could be wrong. Leave that row out with a condition on another field, or ask the \
         operator to correct the value or the field's type.",
        quoted(column.field_name()),
    );
    Error::new(UNREADABLE_VALUE, message).with_details(json!({ "field": column.field_name() }))
}

/// The columns whose types a select relies on.
struct TypedOperands<'a> {
    select: &'a Select,
    operands: Vec<Operand>,
}

impl TypedOperands<'_> {
    fn add(&mut self, operand: &Operand) {
        if !self.operands.contains(operand) {
            self.operands.push(operand.clone());
        }
    }

    fn add_if_typed(&mut self, operand: &Operand) -> bool {
        let is_typed = match operand.column.kind {
            Kind::Text | Kind::Json | Kind::Bytes | Kind::Any => !operand.column.typed_inputs().is_empty(),
            Kind::Integer => !self.select.table_of(operand).key.contains(&operand.column.name),
            Kind::Float | Kind::Decimal | Kind::Boolean | Kind::Date | Kind::Timestamp => true,
        };
        if is_typed {
            self.add(operand);
        }
        is_typed
    }

    /// The predicate, widened to hold also for rows whose value it cannot read. A negation already holds for those.
    fn widened(&mut self, predicate: &Predicate, is_negated: bool) -> Predicate {
        let mut each =
            |parts: &[Predicate]| parts.iter().map(|part| self.widened(part, is_negated)).collect();
        match predicate {
            Predicate::All(parts) => Predicate::All(each(parts)),
            Predicate::Any(parts) => Predicate::Any(each(parts)),
            Predicate::Not(inner) => Predicate::Not(self.widened(inner, !is_negated).into()),
            Predicate::Compare(operand, Comparison::Equal, _) | Predicate::OneOf(operand, _)
                if self.is_an_id(operand) =>
            {
                predicate.clone()
            }
            Predicate::Compare(operand, ..)
            | Predicate::OneOf(operand, _)
            | Predicate::OneOfStored(operand, _)
            | Predicate::Text(operand, ..)
            | Predicate::OnDays(operand, ..)
                if self.add_if_typed(operand) && !is_negated =>
            {
                Predicate::Any(vec![predicate.clone(), Predicate::Unreadable(operand.clone())])
            }
            _ => predicate.clone(),
        }
    }

    /// An id has only one spelling, so text in its column can never be the id that is asked for.
    fn is_an_id(&self, operand: &Operand) -> bool {
        operand.column.kind == Kind::Integer
            && self.select.table_of(operand).indexed.contains(&operand.column.name)
    }
}
