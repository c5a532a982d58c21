//! Writes the SQL of `tenant = { where = … }`, for the operator to read and keep.

use super::model::{Basis, Ownership, Ownerships};
use crate::{
    init::survey::{Mark, Reference, SurveyedTable},
    value::Code,
};

impl<'a> Ownerships<'a> {
    /// A row belongs to the tenant of the first of these references that it has. So it never has two tenants.
    pub(super) fn by_first_parent(&self, references: &[&'a Reference]) -> Ownership<'a> {
        let tests = references.iter().enumerate().map(|(position, reference)| {
            let key = &reference.key;
            let mut earlier =
                Vec::from_iter(references[..position].iter().map(|earlier| &earlier.key.columns));
            earlier.retain(|columns| **columns != key.columns);
            earlier.dedup();
            let are_null = earlier
                .iter()
                .map(|columns| any(columns.iter().map(|it| format!("{} IS NULL", self.name(it)))));
            let has_type = key
                .only_if
                .iter()
                .map(|(column, code)| format!("{} = {}", self.name(column), self.literal(code)));
            let rows = self.tenants_rows(self.survey.target(reference), &key.target_columns, Vec::new());
            all(are_null.chain(has_type).chain([format!("{} IN ({rows})", self.row(&key.columns))]))
        });
        condition(tests, Basis::Parents, references.iter().map(|reference| reference.key.target.as_str()))
    }

    /// A row belongs to each tenant that has a row which refers to it.
    pub(super) fn by_referrers(&self, referrers: &[Referrer<'a>], basis: Basis) -> Ownership<'a> {
        let tests = referrers.iter().map(|Referrer { table, columns, key, tests }| {
            format!("{} IN ({})", self.row(key), self.tenants_rows(table, columns, tests.clone()))
        });
        condition(tests, basis, referrers.iter().map(|referrer| referrer.table.name()))
    }

    /// Selects these columns from the tenant's rows that are not deleted.
    fn tenants_rows(&self, table: &SurveyedTable<'_>, columns: &[String], more: Vec<String>) -> String {
        let is_the_tenants = match self.of(table.name()) {
            Ownership::Column(column) => format!("{} = {{caller.tenant}}", self.name(column)),
            Ownership::Via(reference) => {
                let parents = self.tenants_rows(
                    self.survey.target(reference),
                    &reference.key.target_columns,
                    Vec::new(),
                );
                format!("{} IN ({parents})", self.row(&reference.key.columns))
            }
            Ownership::Condition { sql, .. } => format!("({sql})"),
            Ownership::WholeTable | Ownership::Shared | Ownership::Withheld(_) => "1 = 0".into(),
        };
        let is_live = table.soft_delete.map(|soft_delete| {
            let column = self.name(&soft_delete.column.name);
            match soft_delete.mark {
                Mark::NotNull => format!("{column} IS NULL"),
                Mark::True => format!("{column} IS NOT TRUE"),
                Mark::One => format!("({column} IS NULL OR {column} <> 1)"),
                Mark::NotZero => format!("{column} = 0"),
            }
        });
        let tests = Vec::from_iter([is_the_tenants].into_iter().chain(is_live).chain(more)).join(" AND ");
        let needs_schema = table.name() != table.info.sql_name.table;
        let parts = Vec::from_iter(table.info.sql_name.parts().map(|part| self.name(part)));
        let from = parts[if needs_schema { 0 } else { parts.len() - 1 }..].join(".");
        format!("SELECT {} FROM {from} WHERE {tests}", self.names(columns).join(", "))
    }

    fn row(&self, columns: &[String]) -> String {
        grouped(self.names(columns), ", ")
    }

    fn names(&self, columns: &[String]) -> Vec<String> {
        columns.iter().map(|column| self.name(column)).collect()
    }

    fn name(&self, identifier: &str) -> String {
        self.survey.language.written_name(identifier)
    }

    fn literal(&self, code: &Code) -> String {
        match code {
            Code::Integer(number) => number.to_string(),
            Code::Text(text) => self.survey.language.written_text(text),
        }
    }
}

/// A table whose `columns` refer to `key` of the table that is being placed, in rows that pass `tests`.
pub(super) struct Referrer<'a> {
    pub(super) table: &'a SurveyedTable<'a>,
    pub(super) columns: &'a [String],
    pub(super) key: &'a [String],
    pub(super) tests: Vec<String>,
}

fn condition<'a>(
    tests: impl Iterator<Item = String>,
    basis: Basis,
    tables: impl Iterator<Item = &'a str>,
) -> Ownership<'a> {
    let mut tables = Vec::from_iter(tables);
    tables.sort_unstable();
    tables.dedup();
    Ownership::Condition { sql: Vec::from_iter(tests).join("\n  OR "), basis, tables }
}

fn all(tests: impl Iterator<Item = String>) -> String {
    grouped(tests.collect(), " AND ")
}

fn any(tests: impl Iterator<Item = String>) -> String {
    grouped(tests.collect(), " OR ")
}

fn grouped(items: Vec<String>, separator: &str) -> String {
    if items.len() == 1 { items.concat() } else { format!("({})", items.join(separator)) }
}
