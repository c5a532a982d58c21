//! Finds the values that a check constraint allows in a column.

use regex::regex;
use sqlparser::{
    ast::{BinaryOperator, Expr, InTarget},
    dialect::GenericDialect,
    parser::Parser,
    tokenizer::Token,
};

use super::source::Pairs;

/// Each value is its own label, which tells a model what to filter by.
pub(super) fn allowed_values(definitions: &[String], column: &str) -> Option<Pairs> {
    let about_it = definitions.iter().filter(|text| text.contains(column));
    let mut checks =
        about_it.flat_map(|text| regex!(r"(?i)\bcheck\b").find_iter(text).map(|word| &text[word.end()..]));
    let values = checks.find_map(|check| {
        let mut parser = Parser::new(&GenericDialect).try_with_sql(check).ok()?;
        parser.expect_token(&Token::LParen).ok()?;
        listed(&parser.parse_expr().ok()?, column)
    })?;
    Some(values.into_iter().map(|value| (value.clone(), value)).collect())
}

/// The strings of `column IN (…)`, in any form that a database prints it in. A check that says more is not a list.
fn listed(check: &Expr, column: &str) -> Option<Vec<String>> {
    let is_it =
        |expr: &Expr| matches!(bare(expr), Expr::Identifier(name) if name.value.eq_ignore_ascii_case(column));
    let strings = |items: &[Expr]| {
        let string =
            |item| if let Expr::Value(value) = bare(item) { value.value.clone().into_string() } else { None };
        items.iter().map(string).collect()
    };
    match bare(check) {
        Expr::In { expr, target: InTarget::List(list), negated: false, .. } if is_it(expr) => strings(list),
        Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } if is_it(left) => match bare(right) {
            Expr::Array(array) => strings(&array.elem),
            _ => None,
        },
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } => match (bare(left), bare(right)) {
            (Expr::IsNull(tested), other) | (other, Expr::IsNull(tested)) if is_it(tested) => {
                listed(other, column)
            }
            _ => None,
        },
        _ => None,
    }
}

fn bare(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) | Expr::Cast { expr: inner, .. } = expr {
        expr = inner;
    }
    expr
}
