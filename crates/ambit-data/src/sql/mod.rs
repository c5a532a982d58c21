//! Plan → SQL, for every database. What differs between them is a [`Dialect`].

mod fence;
pub(crate) mod mentions;
mod render;
mod scope;

use ambit_core::TenantId;
use jiff::tz::TimeZone;
pub(crate) use render::{FALSE, all, any, list, symbol};
pub(crate) use scope::Lookup;
use serde_json::Value;

use crate::{
    plan::{Comparison, Function, Select, TextMatch},
    schema::Column,
    transport::Statement,
    value::{Format, Literal, Raw, time::Bucket},
};

/// A column, and the expression that reads it.
pub(crate) type Term<'a> = (&'a str, &'a Column);

/// Every value goes through [`Sql::bind`], and every name comes from the catalog.
pub(crate) trait Dialect: Send + Sync {
    /// What comes before a parameter's number.
    fn sigil(&self) -> char;

    /// The column as its kind, from its name or the operator's expression.
    fn read(&self, stored: Term<'_>) -> String;

    /// For a column that needs conversion: a form that sorts as its kind does.
    fn converted(&self, value: Term<'_>) -> String;

    fn bucket(&self, sql: &mut Sql, value: Term<'_>, bucket: Bucket, zone: &TimeZone) -> String;

    fn metric(&self, function: Function, value: Term<'_>) -> String;

    fn compare(&self, sql: &mut Sql, value: Term<'_>, comparison: Comparison, to: &Literal) -> String;

    fn one_of(&self, sql: &mut Sql, value: Term<'_>, literals: &[Literal]) -> String;

    /// `folded` has lost its case.
    fn matches(&self, sql: &mut Sql, value: &str, how: TextMatch, folded: String) -> String;

    /// Exact, whatever the column's type or collation would take for equal.
    fn holds_tenant(&self, sql: &mut Sql, value: Term<'_>, tenant: &TenantId) -> String;

    /// As the database checks a foreign key.
    fn refers_to(&self, reference: Term<'_>, key: Term<'_>) -> String;

    fn exists(&self, subquery: &str) -> String;

    /// The stored value is not of its column's type.
    fn misfits(&self, value: Term<'_>) -> String;

    /// What ends a subquery that the database must finish with before it tests anything outside it.
    fn fence(&self) -> &'static str;

    /// Whether it may work out a value to sort, group or join by before it has joined a row to its owner.
    fn evaluates_before_joins(&self) -> bool;

    fn has_lateral_joins(&self) -> bool;

    /// How a select around the statement must read each column of its result. `None` if they are fetched as they are.
    fn outer_columns(&self, select: &Select) -> Option<String>;
}

pub(crate) struct Sql {
    pub(crate) text: String,
    pub(crate) parameters: Vec<Raw>,
    sigil: char,
}

impl Sql {
    pub(crate) fn new(dialect: &dyn Dialect) -> Self {
        Self { text: String::new(), parameters: Vec::new(), sigil: dialect.sigil() }
    }

    /// Returns the value's placeholder.
    pub(crate) fn bind(&mut self, value: impl Into<Raw>) -> String {
        self.parameters.push(value.into());
        format!("{}{}", self.sigil, self.parameters.len())
    }

    pub(crate) fn with(self, text: String) -> Self {
        Self { text, ..self }
    }

    pub(crate) fn into_statement(self) -> Statement {
        let shown = |raw: &Raw| -> Value { raw.to_cell().to_json(&Format::AsStored, usize::MAX) };
        Statement { parameters: self.parameters.iter().map(shown).collect(), sql: self.text }
    }
}

pub(crate) fn identifier(name: &str) -> String {
    ["\"", &name.replace('"', "\"\""), "\""].concat()
}

/// The integer that a tenant's id is the one spelling of.
pub(crate) fn as_integer(tenant: &TenantId) -> Option<i64> {
    tenant.as_str().parse::<i64>().ok().filter(|integer| integer.to_string() == tenant.as_str())
}
