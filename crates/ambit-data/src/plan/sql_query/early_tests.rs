//! Finds the caller's tests that may also run behind an entity's optimization barrier, where an index can serve them.
//!
//! There they are evaluated on rows that the caller may not see. So a test is copied only if it cannot fail on any row:
//! it compares a stored column with a constant, or with a stored column of an outer query. The original stays in place,
//! and never holds for a null, so the copy changes no result.

use std::ops::Range;

use super::tree::{ColumnRef, EarlyTest, Expr, Literal, Relation, Select, Source, Test};
use crate::{
    schema::{Column, ColumnSource, FunctionKind, NativeType, Operator, Storage},
    value::Kind,
};

/// Further tests would help no index, and copying them from join to join could multiply them.
const MAX_TESTS: usize = 16;
const MAX_COPIED_VALUES: usize = 1000;

/// What to do with a test that compares with a column of an outer query.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Correlation {
    Copy,
    Leave,
}

/// A test that must hold, and the relations whose rows are dropped if it does not.
struct Conjunct<'e> {
    test: &'e Expr,
    filtered: Range<usize>,
}

pub(super) fn add_early_tests(select: &mut Select, correlation: Correlation) {
    let Select { relations, join_conditions, filter, .. } = select;
    let mut conjuncts = Vec::new();
    filter.iter().for_each(|test| split(test, &(0..relations.len()), &mut conjuncts));
    join_conditions.iter().for_each(|on| split(&on.test, &on.filtered, &mut conjuncts));

    for Conjunct { test, filtered } in &conjuncts {
        for (column, test) in comparisons(test) {
            let is_outer = |other: &ColumnRef| {
                correlation == Correlation::Copy && relations.iter().all(|own| own.alias != other.relation)
            };
            if let Some(test) = column.origin.as_ref().and_then(|origin| infallible(origin, test, is_outer)) {
                add(relations, filtered, column, test);
            }
        }
    }
    // If `a.id = 7` has been copied and `a.id = b.a_id` must hold, then `b.a_id = 7` must too. Each pass follows one join.
    let mut joins = Vec::from_iter(
        conjuncts
            .iter()
            .flat_map(|conjunct| equal_keys(conjunct.test).map(|pair| (pair, &conjunct.filtered))),
    );
    while let Some(position) = joins.iter().position(|([from, _], _)| !tests_of(relations, from).is_empty()) {
        let ([from, to], filtered) = joins.swap_remove(position);
        if tests_of(relations, to).is_empty() {
            // A string that is in range for one integer column may not be for another.
            let is_integer = to.origin.as_ref().is_some_and(|column| column.kind == Kind::Integer);
            let has_string = |test: &Test| {
                test.values().iter().any(|value| matches!(value.as_literal(), Some(Literal::Text(_))))
            };
            for test in tests_of(relations, from).into_iter().filter(|test| !(is_integer && has_string(test)))
            {
                add(relations, filtered, to, test);
            }
        }
    }
}

fn split<'e>(test: &'e Expr, filtered: &Range<usize>, conjuncts: &mut Vec<Conjunct<'e>>) {
    match test.without_parentheses() {
        Expr::Binary(left, Operator("AND"), right) => {
            split(left, filtered, conjuncts);
            split(right, filtered, conjuncts);
        }
        test => conjuncts.push(Conjunct { test, filtered: filtered.clone() }),
    }
}

/// Each way to read the expression as a test of one column.
fn comparisons(test: &Expr) -> Vec<(&ColumnRef, Test)> {
    let is_simple = |value: &Expr| matches!(value, Expr::Column(_)) || is_constant(value);
    match test {
        Expr::Binary(left, operator @ Operator("=" | "<" | "<=" | ">" | ">="), right)
            if is_simple(left) && is_simple(right) =>
        {
            let value_last =
                as_column(left).map(|column| (column, Test::ValueLast(*operator, (**right).clone())));
            let value_first =
                as_column(right).map(|column| (column, Test::ValueFirst((**left).clone(), *operator)));
            value_last.into_iter().chain(value_first).collect()
        }
        Expr::Between { value, is_negated: false, low, high } if let Some(column) = as_column(value) => {
            let bounds = [(">=", low), ("<=", high)].into_iter().filter(|(_, bound)| is_simple(bound));
            bounds
                .map(|(operator, bound)| (column, Test::ValueLast(Operator(operator), (**bound).clone())))
                .collect()
        }
        Expr::InList { value, is_negated: false, list } if let Some(column) = as_column(value) => {
            let is_copied =
                (1..=MAX_COPIED_VALUES).contains(&list.len()) && list.iter().all(is_plain_literal);
            Vec::from_iter(is_copied.then(|| (column, Test::OneOf(list.clone()))))
        }
        _ => Vec::new(),
    }
}

fn as_column(expr: &Expr) -> Option<&ColumnRef> {
    if let Expr::Column(column @ ColumnRef { is_stored: true, .. }) = expr { Some(column) } else { None }
}

/// The test in the form to copy, if it cannot fail on any value of the column.
fn infallible(column: &Column, test: Test, is_outer: impl Fn(&ColumnRef) -> bool) -> Option<Test> {
    let values = test.values();
    if let Some(labels) = &column.labels {
        let is_equality = matches!(
            test,
            Test::OneOf(_) | Test::ValueLast(Operator("="), _) | Test::ValueFirst(_, Operator("="))
        );
        let codes = values.iter().map(|value| labels.labelled_code(value.literal_text()?).ok());
        return codes.collect::<Option<_>>().filter(|_| is_equality).map(Test::HasCode);
    }
    // Where types are strict, a value of another type could make the database cast the column, and that can fail.
    let is_strict = column.native.is_some();
    let cannot_fail = |value: &Expr| match value {
        Expr::Column(other) => {
            is_outer(other)
                && other.is_stored
                && other.origin.as_ref().is_some_and(|other| {
                    other.labels.is_none() && (!is_strict || compare_without_casts(column, other))
                })
        }
        _ if is_plain_literal(value) => !is_strict || column.kind != Kind::Json,
        _ => !is_strict || matches!(column.kind, Kind::Date | Kind::Timestamp),
    };
    values.iter().all(cannot_fail).then_some(test)
}

fn compare_without_casts(one: &Column, other: &Column) -> bool {
    match (&one.native, &other.native) {
        (Some(NativeType::Text { .. }), Some(NativeType::Text { .. }))
        | (Some(NativeType::Uuid), Some(NativeType::Uuid)) => true,
        _ => one.kind == other.kind && matches!(one.kind, Kind::Integer | Kind::Decimal | Kind::Date),
    }
}

fn is_plain_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Literal(..) => true,
        Expr::Prefix(Operator("-"), number) => matches!(**number, Expr::Literal(Literal::Number(_), _)),
        _ => false,
    }
}

/// Whether it has one value throughout the statement, such as `now() - interval '1 day'`.
pub(super) fn is_constant(expr: &Expr) -> bool {
    match expr {
        Expr::Literal(..) | Expr::Keyword(_) => true,
        Expr::Nested(inner)
        | Expr::Cast(inner, _)
        | Expr::Extract(_, inner)
        | Expr::Interval(inner, _)
        | Expr::Prefix(Operator("-"), inner) => is_constant(inner),
        Expr::Binary(left, Operator("+" | "-" | "*" | "/"), right) | Expr::AtTimeZone(left, right) => {
            is_constant(left) && is_constant(right)
        }
        Expr::Call(call) => {
            let mut arguments =
                call.arguments.iter().chain(call.named_arguments.iter().map(|(_, value)| value));
            call.kind == FunctionKind::Scalar
                && !call.is_costly
                && call.over.is_none()
                && call.filter.is_none()
                && arguments.all(is_constant)
        }
        _ => false,
    }
}

/// Both directions of an equality between integers or UUIDs. Text is left out, because two columns may compare it by
/// different collations.
fn equal_keys(test: &Expr) -> impl Iterator<Item = [&ColumnRef; 2]> {
    let is_key = |column: &Column| {
        column.labels.is_none()
            && column.source == ColumnSource::Stored
            && ((column.kind == Kind::Integer && column.storage == Storage::Number)
                || column.native == Some(NativeType::Uuid))
    };
    let pair = if let Expr::Binary(left, Operator("="), right) = test {
        as_column(left).zip(as_column(right))
    } else {
        None
    };
    let are_alike = |(left, right): &(&ColumnRef, &ColumnRef)| {
        left.origin
            .as_ref()
            .zip(right.origin.as_ref())
            .is_some_and(|(one, other)| is_key(one) && is_key(other) && one.kind == other.kind)
    };
    pair.filter(are_alike).into_iter().flat_map(|(left, right)| [[left, right], [right, left]])
}

fn tests_of(relations: &[Relation], column: &ColumnRef) -> Vec<Test> {
    let rows = relations.iter().filter(|relation| relation.alias == column.relation);
    let tests =
        rows.flat_map(
            |relation| if let Source::Entity(rows) = &relation.source { &rows.early_tests[..] } else { &[] },
        );
    tests.filter(|test| test.name == column.name).map(|test| test.test.clone()).collect()
}

fn add(relations: &mut [Relation], filtered: &Range<usize>, column: &ColumnRef, test: Test) {
    let relation = relations[filtered.clone()].iter_mut().find(|relation| relation.alias == column.relation);
    if let (Some(Relation { source: Source::Entity(rows), .. }), Some(origin)) = (relation, &column.origin)
        && rows.early_tests.len() < MAX_TESTS
    {
        rows.early_tests.push(EarlyTest { name: column.name.clone(), column: origin.clone(), test });
    }
}
