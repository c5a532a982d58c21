//! Makes comparisons with a labelled field mean what they say.
//!
//! In SQL such a field holds its labels, as text. A code is accepted for its label, and a wrong label is an error.
//! Where the query needs a number, as in `status > 1`, the label is turned back into its code.

use std::mem;

use ambit_core::{
    Error,
    text::{quoted, quoted_list},
};

use super::{
    compiler::{Compiler, Result},
    refusal::Position,
    tree::{Call, Expr, Literal},
};
use crate::{
    schema::{Column, NativeType, Operator, listed},
    value::{Code, Kind, Labels, boolean},
};

const PICKS_BY_ORDER: &str = "min max greatest least";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Comparing {
    Equality,
    Order,
}

impl Compiler<'_> {
    /// Rewrites `subject` and the values that it is compared with, so that both sides are labels or both are codes.
    pub(super) fn align<'e>(
        &self,
        subject: &mut Expr,
        values: impl IntoIterator<Item = &'e mut Expr>,
        comparing: Comparing,
    ) -> Result<()> {
        let Some(column) = subject.origin().cloned() else { return Ok(()) };
        let values = Vec::from_iter(values);
        let Some(labels) = &column.labels else {
            values.iter().try_for_each(|value| check_enum_value(value, &column))?;
            values
                .into_iter()
                .filter(|_| column.kind == Kind::Boolean && column.native.is_none())
                .for_each(as_flag);
            return Ok(());
        };
        let is_number = |value: &&mut Expr| {
            value.origin().is_some_and(|other| other.labels.is_none() && other.kind.is_number())
        };
        let by_code =
            labels.are_for_integers() && (comparing == Comparing::Order || values.iter().any(is_number));
        if comparing == Comparing::Order && !by_code {
            return Ok(());
        }
        for value in values {
            match literal_code(value, labels, &column, by_code)? {
                Some((Code::Integer(code), at)) if by_code => *value = integer(code, at),
                Some((code, at)) => *value = Expr::Literal(Literal::Text(labels.shown(&code)), at),
                None if by_code => replace_with(value, as_number),
                None => {}
            }
        }
        if by_code {
            replace_with(subject, as_number);
        }
        Ok(())
    }
}

/// Rewrites the values of which `CASE` or `coalesce` returns one, so that labels are not mixed with numbers.
pub(super) fn unify<'e>(choices: impl IntoIterator<Item = &'e mut Expr>) {
    let choices = Vec::from_iter(choices);
    let origins = Vec::from_iter(choices.iter().filter_map(|choice| choice.origin().cloned()));
    let Some(labels) = origins.iter().find_map(|column| column.labels.as_ref()) else { return };
    let has_number_field = origins.iter().any(|column| column.shown_kind().is_number());
    for choice in choices {
        match number_literal(choice).and_then(|(number, at)| Some((labels.code(&number).ok()?, at))) {
            _ if has_number_field => replace_with(choice, as_number),
            Some((code, at)) => *choice = Expr::Literal(Literal::Text(labels.shown(&code)), at),
            None => {}
        }
    }
}

/// Has a function such as `max` compare codes, as `>` does, and return the label.
pub(super) fn pick_by_code(mut call: Call) -> Expr {
    let mut origins = call.arguments.iter().filter_map(Expr::origin);
    let labelled = origins.find(|column| column.labels.as_deref().is_some_and(Labels::are_for_integers));
    let Some(column) = labelled.filter(|_| listed(PICKS_BY_ORDER, call.name).is_some()).cloned() else {
        return Expr::Call(call.into());
    };
    call.arguments.iter_mut().for_each(|argument| replace_with(argument, as_number));
    Expr::LabelOf(Expr::Call(call.into()).into(), column)
}

fn number_literal(value: &Expr) -> Option<(String, Position)> {
    match value.without_parentheses() {
        Expr::Literal(Literal::Number(number), at) => Some((number.as_str().into(), *at)),
        Expr::Prefix(Operator("-"), inner) => {
            number_literal(inner).map(|(number, at)| (format!("-{number}"), at))
        }
        _ => None,
    }
}

/// The code that a literal stands for. `None` for any other expression, and for a number that is compared as it is.
fn literal_code(
    value: &Expr,
    labels: &Labels,
    column: &Column,
    by_code: bool,
) -> Result<Option<(Code, Position)>> {
    let (typed, at) = match value.without_parentheses() {
        Expr::Literal(Literal::Text(text), at) => (text.clone(), *at),
        _ if !by_code && let Some(number) = number_literal(value) => number,
        _ => return Ok(None),
    };
    let code = labels.code(&typed).map_err(|wanted| no_such_value(&typed, column, &wanted, at))?;
    Ok(Some((code, at)))
}

/// The code behind a label, if the expression holds labels of integers. Anything else stays as it is.
pub(super) fn as_number(expr: Expr) -> Expr {
    match expr.origin().and_then(|column| column.labels.clone()).filter(|labels| labels.are_for_integers()) {
        Some(labels) => Expr::CodeOf(expr.into(), labels),
        None => expr,
    }
}

/// The database would refuse a wrong value too, but without saying which are right.
fn check_enum_value(value: &Expr, column: &Column) -> Result<()> {
    match (&column.native, value) {
        (Some(NativeType::Enum { labels, is_domain: false }), Expr::Literal(Literal::Text(typed), at))
            if !labels.contains(typed) =>
        {
            Err(no_such_value(typed, column, &format!("one of {}", quoted_list(column.named_values())), *at))
        }
        _ => Ok(()),
    }
}

fn no_such_value(typed: &str, column: &Column, wanted: &str, at: Position) -> Error {
    at.refuse(format_args!(
        "{} is no value of {}. Write {wanted}.",
        quoted(typed),
        quoted(column.field_name())
    ))
}

/// In SQLite a boolean field holds 1 or 0, even if the app stores `t` and `f`.
fn as_flag(value: &mut Expr) {
    if let Expr::Literal(Literal::Text(word), at) = value
        && let Some(flag) = boolean::parse(word)
    {
        *value = integer(flag.into(), *at);
    }
}

fn integer(value: i64, at: Position) -> Expr {
    let magnitude = Expr::Literal(Literal::Number(value.unsigned_abs().into()), at);
    if value < 0 { Expr::Prefix(Operator("-"), magnitude.into()) } else { magnitude }
}

fn replace_with(expr: &mut Expr, change: fn(Expr) -> Expr) {
    *expr = change(mem::replace(expr, Expr::Tuple(Vec::new())));
}
