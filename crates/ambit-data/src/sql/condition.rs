//! Prints the operator's conditions, with what is known about the caller as parameters.

use ambit_core::Identity;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{
    dialect::{ColumnSql, Dialect, id_as_integer},
    fragment::{CastType, Fragment, any, join, parameter, sql},
};
use crate::{
    catalog::{CallerValue, Condition, Part, Test},
    plan::Comparison,
    schema::{Column, NativeType, TableName},
    value::{Cell, Kind, Literal},
};

#[derive(Clone, Copy)]
pub(crate) struct ConditionSql<'a> {
    pub(crate) dialect: &'a dyn Dialect,
    /// Without a caller, every placeholder is null.
    pub(crate) caller: Option<&'a Identity>,
}

impl ConditionSql<'_> {
    pub(crate) fn print(self, condition: &Condition) -> Fragment {
        sql!("({parts})", parts = self.parts(&condition.parts))
    }

    /// A statement that the database accepts only if the condition is valid for this table.
    pub(crate) fn trial(self, table: &TableName, condition: &Condition) -> Fragment {
        sql!("SELECT 1 FROM {table} WHERE {condition} LIMIT 0", table, condition = self.print(condition))
    }

    fn parts(self, parts: &[Part]) -> Fragment {
        let printed = parts.iter().map(|part| match part {
            Part::Sql(text) => sql!("{text}", text),
            Part::Table(name) => sql!(" {name} ", name),
            Part::Parenthesized(inner) => sql!("({inner})", inner = self.parts(inner)),
            Part::Test { operand, column, test, value } => {
                let operand = ColumnSql { sql: sql!("({operand})", operand = self.parts(operand)), column };
                let printed = self.values(value).and_then(|values| self.test(&operand, *test, &values));
                sql!(" ({test}) ", test = printed.unwrap_or_else(|| sql!("{operand} = NULL", operand)))
            }
            Part::Value(value, column) => {
                let only = self.values(value).filter(|values| values.len() == 1).map(|values| values[0]);
                sql!(" {value} ", value = bound(self.dialect, only, column.as_deref()))
            }
        });
        join(printed, "")
    }

    fn values(&self, value: &CallerValue) -> Option<Vec<&str>> {
        let caller = self.caller?;
        Some(match value {
            CallerValue::Tenant => vec![caller.tenant.as_ref()?.as_str()],
            CallerValue::User => vec![caller.user.as_str()],
            CallerValue::Attribute(name) => caller.attributes.get(name)?.iter().map(String::as_str).collect(),
        })
    }

    /// `None` if the operand's type can hold none of the values. The test then matches nothing, even under `NOT`.
    fn test(self, operand: &ColumnSql<'_>, test: Test, values: &[&str]) -> Option<Fragment> {
        let comparison = match test {
            Test::Equal | Test::NotEqual => Comparison::Equal,
            _ if values.len() != 1 => return None,
            Test::Less => Comparison::Less,
            Test::LessOrEqual => Comparison::LessOrEqual,
            Test::Greater => Comparison::Greater,
            Test::GreaterOrEqual => Comparison::GreaterOrEqual,
        };
        let tests =
            Vec::from_iter(values.iter().filter_map(|value| self.compare(operand, comparison, value)));
        if tests.is_empty() && !values.is_empty() {
            return None;
        }
        Some(sql!("{not}({tests})", not = (test == Test::NotEqual).then_some("NOT "), tests = any(tests)))
    }

    fn compare(self, operand: &ColumnSql<'_>, comparison: Comparison, value: &str) -> Option<Fragment> {
        let is_an_id = matches!(operand.column.kind, Kind::Integer | Kind::Text | Kind::Bytes | Kind::Any);
        if is_an_id && comparison == Comparison::Equal {
            let fits = operand.column.kind == Kind::Bytes || literal(value, operand.column).is_some();
            return fits.then(|| self.dialect.holds_id(operand, value));
        }
        let test = self.dialect.compare(operand, comparison, &literal(value, operand.column)?);
        Some(sql!("CASE WHEN {operand} IS NOT NULL THEN {test} END", operand, test))
    }
}

/// `None` if the column could not hold the value as it is spelled. The caller chooses their zone, so it does not count.
fn literal(value: &str, column: &Column) -> Option<Literal> {
    match column.kind {
        Kind::Integer => id_as_integer(value).map(Literal::Integer).or_else(|| column.large_integer(value)),
        Kind::Timestamp => Literal::to_store(&Value::from(value), column, &TimeZone::UTC).ok(),
        _ => Literal::for_column(&Value::from(value), column, &TimeZone::UTC).ok(),
    }
}

/// A value as a parameter, which is null unless the column could hold it.
fn bound(dialect: &dyn Dialect, value: Option<&str>, column: Option<&Column>) -> Fragment {
    let Some(column) = column else { return parameter(value) };
    let cell = value.and_then(|value| literal(value, column)).map_or(Cell::Null, |literal| literal.to_cell());
    match (column.kind, &column.native) {
        (Kind::Integer, native) if *native != Some(NativeType::Unsigned) => {
            sql!("CAST({value} AS {integer})", value = parameter(cell), integer = CastType::Integer)
        }
        (Kind::Text, None | Some(NativeType::Text { .. })) => dialect.text_parameter(parameter(cell)),
        _ => dialect.stored_value(column, cell.into()),
    }
}
