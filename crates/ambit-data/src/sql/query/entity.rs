//! Prints an entity as its confined relation, behind an optimization barrier.
//!
//! Without the barrier, the database could evaluate `1 / (salary - 777)` before it tests whose row it is, and the error
//! would reveal another tenant's salary.

use super::printer::{Printer, Result};
use crate::{
    plan::tree::{EarlyTest, EntityRows, Expr, Name, Test},
    sql::{
        dialect::ColumnSql,
        fragment::{CastType, Fragment, all, clause, identifier, join, list, parameter, qualified, sql},
        relation::{OwnerLookup, RelationColumn},
    },
    value::Code,
};

impl Printer<'_> {
    pub(super) fn entity(
        &mut self,
        EntityRows { table, fields, early_tests }: &EntityRows,
        alias: &Name,
    ) -> Result<Fragment> {
        let alias = identifier(alias);
        let columns = fields.iter().map(|(name, column)| RelationColumn {
            column,
            alias: identifier(name),
            is_native: true,
        });
        let rows = self.context.confined_relation(table, &Vec::from_iter(columns), OwnerLookup::Join)?;
        let mut tests = Vec::new();
        for test in early_tests {
            tests.extend(self.early_test(test, &alias)?);
        }
        let shown = fields.iter().map(|(name, column)| {
            let value = self.shown(&ColumnSql { sql: qualified(&alias, name), column });
            sql!("{value} AS {name}", value, name = identifier(name))
        });
        Ok(sql!(
            "(SELECT {shown} FROM {rows} AS {alias}{tests}{barrier})",
            shown = list(shown).non_empty().unwrap_or_else(|| sql!("1")),
            rows,
            alias,
            tests = clause(" WHERE", all(tests).unless_always()),
            barrier = table
                .has_hidden_rows()
                .then(|| sql!(" {barrier}", barrier = self.context.dialect.optimization_barrier())),
        ))
    }

    /// The value as a caller's SQL sees it. A code becomes its label, or else its own text.
    pub(super) fn shown(&self, value: &ColumnSql<'_>) -> Fragment {
        let Some(labels) = &value.column.labels else {
            return self
                .context
                .dialect
                .shown(value, self.context.caller.time_zone())
                .unwrap_or_else(|| value.sql.clone());
        };
        let branches = labels.iter().map(|(code, label)| {
            sql!("WHEN {code} THEN {label}", code = stored_code(code), label = parameter(label))
        });
        sql!(
            "CASE {value} {branches} ELSE CAST({value} AS {text}) END",
            value,
            branches = join(branches, " "),
            text = CastType::Text
        )
    }

    /// `None` if the test cannot be made on the column as it is stored.
    fn early_test(
        &mut self,
        EarlyTest { name, column, test }: &EarlyTest,
        alias: &Fragment,
    ) -> Result<Option<Fragment>> {
        let dialect = self.context.dialect;
        let stored = ColumnSql { sql: qualified(alias, name), column };
        let is_converted = dialect.shown(&stored, self.context.caller.time_zone()).is_some();
        // A constant is also tested on its own, which the database does once, before it reads any row. Otherwise one
        // that fails would show whether some hidden row had passed the tests before it.
        let mut tests = Vec::new();
        let mut values = Vec::new();
        for value in test.values() {
            let shown = self.expr(value)?;
            let Some(printed) = (if is_converted { dialect.as_stored(&shown, column) } else { Some(shown) })
            else {
                return Ok(None);
            };
            let may_fail =
                is_converted || !matches!(value.without_parentheses(), Expr::Literal(..) | Expr::Column(_));
            tests.extend(may_fail.then(|| sql!("({printed}) IS NOT NULL", printed)));
            values.push(printed);
        }
        let values = list(values);
        tests.push(match test {
            Test::ValueLast(operator, _) => sql!("{stored} {operator} {values}", stored, operator, values),
            Test::ValueFirst(_, operator) => sql!("{values} {operator} {stored}", stored, operator, values),
            Test::OneOf(_) => sql!("{stored} IN ({values})", stored, values),
            Test::HasCode(codes) => {
                sql!("{stored} IN ({codes})", stored, codes = list(codes.iter().map(stored_code)))
            }
        });
        Ok(Some(all(tests)))
    }
}

pub(super) fn stored_code(code: &Code) -> Fragment {
    match code {
        Code::Integer(integer) => sql!("{integer}", integer),
        Code::Text(text) => parameter(text.as_str()),
    }
}
