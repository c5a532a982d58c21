//! Confines an entity's table to the rows that a caller may see.
//!
//! [`SqlContext::confined_relation`] is the only place where that is decided. Every select reads its tables through
//! it, and a write finds its row with such a select. It checks its result with the same tests, in [`SqlContext::sees_row`].

use ambit_core::{Caller, Error, refusal::tenant_required};

use super::{
    condition::ConditionSql,
    dialect::{ColumnSql, Dialect},
    fragment::{Fragment, all, any, identifier, list, qualified, sql},
};
use crate::{
    catalog::{Condition, Link, RowFilter, Table, Tenancy},
    plan::Comparison,
    schema::{Column, ColumnSource},
};

/// The dialect that SQL is built in, and the caller that it is built for.
#[derive(Clone, Copy)]
pub(crate) struct SqlContext<'a> {
    pub(crate) dialect: &'a dyn Dialect,
    pub(crate) caller: &'a Caller,
}

/// How a table that gets its tenant through `via` reaches its owner.
#[derive(Clone, Copy)]
pub(crate) enum OwnerLookup {
    /// A join, which lets the database start from the tenant's rows of the owner.
    Join,
    /// A subquery, which makes it start from the table and check the owner of each row.
    EachRow,
}

/// The confined rows of an owner under their alias, and the test that one of them owns the row.
struct OwnerSql {
    rows: Fragment,
    owns: Fragment,
}

/// A column that a confined relation returns.
pub(crate) struct RelationColumn<'a> {
    pub(crate) column: &'a Column,
    pub(crate) alias: Fragment,
    /// Whether it keeps the database's own type, which a caller's SQL needs for JSON and arrays.
    pub(crate) is_native: bool,
}

impl<'a> RelationColumn<'a> {
    pub(crate) fn new(column: &'a Column, alias: Fragment) -> Self {
        Self { column, alias, is_native: false }
    }
}

impl SqlContext<'_> {
    /// A subquery, in parentheses, with these columns of the rows that the caller may see: those of their tenant
    /// that pass the entity's filter and row access, and whose owners do. It fails if that needs a tenant and the
    /// caller has none.
    pub(crate) fn confined_relation(
        self,
        table: &Table,
        columns: &[RelationColumn<'_>],
        lookup: OwnerLookup,
    ) -> Result<Fragment, Error> {
        let mut tests = Vec::new();
        let mut owner_join = None;
        match (&table.tenancy, lookup) {
            (Tenancy::Via { owner, link }, OwnerLookup::Join) => {
                let OwnerSql { rows, owns } = self.owner(table, owner, link, lookup)?;
                owner_join = Some(sql!(" JOIN {rows} ON {owns}", rows, owns));
            }
            _ => tests.push(self.is_of_tenant(table)?),
        }
        tests.extend(self.tests_within_tenant(table)?);
        let columns = columns.iter().map(|RelationColumn { column, alias, is_native }| {
            let stored = stored(table, column);
            let value =
                if *is_native { self.dialect.read_natively(&stored) } else { self.dialect.read(&stored) };
            sql!("{value} AS {alias}", value, alias)
        });
        Ok(sql!(
            "(SELECT {columns} FROM {table}{owner_join}{filter})",
            columns = list(columns).non_empty().unwrap_or_else(|| sql!("1")),
            table = table.sql_name,
            owner_join,
            filter = all(tests).unless_always().map(|tests| sql!(" WHERE {tests}", tests)),
        ))
    }

    /// The test that the table's current row is in its [confined relation](Self::confined_relation).
    pub(crate) fn sees_row(self, table: &Table) -> Result<Fragment, Error> {
        Ok(all([self.is_of_tenant(table)?].into_iter().chain(self.tests_within_tenant(table)?)))
    }

    fn tests_within_tenant(self, table: &Table) -> Result<Vec<Fragment>, Error> {
        let mut tests = self.access_tests(table)?;
        tests.extend(
            table.filter.iter().map(|(column, filter)| self.passes(&self.read(table, column), filter)),
        );
        Ok(tests)
    }

    fn is_of_tenant(self, table: &Table) -> Result<Fragment, Error> {
        let tenant = || self.caller.tenant().ok_or_else(tenant_required);
        Ok(match &table.tenancy {
            Tenancy::Shared => all([]),
            Tenancy::WholeTable => tenant().map(|_| all([]))?,
            Tenancy::Column(column) => self.dialect.holds_id(&self.read(table, column), tenant()?.as_str()),
            Tenancy::Condition(condition) => tenant().map(|_| self.condition(condition))?,
            Tenancy::Via { owner, link } => {
                let OwnerSql { rows, owns } = self.owner(table, owner, link, OwnerLookup::EachRow)?;
                self.dialect.exists(sql!("SELECT 1 FROM {rows} WHERE {owns}", rows, owns))
            }
        })
    }

    fn owner(
        self,
        table: &Table,
        owner: &Table,
        link: &Link,
        lookup: OwnerLookup,
    ) -> Result<OwnerSql, Error> {
        // Unlike any fixed word, this alias can never be the name of the table beside it.
        let alias = identifier(&["owner of ", &table.name].concat());
        let mut key = Vec::new();
        let mut tests = Vec::new();
        for (position, (here, there)) in link.pairs.iter().enumerate() {
            let name = sql!("ambit_key{position}", position);
            let referred_to = ColumnSql { sql: sql!("{alias}.{name}", alias, name), column: there };
            tests.push(self.dialect.refers_to(&self.read(table, here), &referred_to));
            key.push(RelationColumn::new(there, name));
        }
        tests.extend(link.only_if.iter().map(|(column, code)| {
            self.dialect.compare(&self.read(table, column), Comparison::Equal, &code.to_literal())
        }));
        let rows = sql!("{rows} AS {alias}", rows = self.confined_relation(owner, &key, lookup)?, alias);
        Ok(OwnerSql { rows, owns: all(tests) })
    }

    /// One test for each action that the caller may not take on every row.
    fn access_tests(self, table: &Table) -> Result<Vec<Fragment>, Error> {
        let Some(access) = &table.access else { return Ok(Vec::new()) };
        let choices =
            table.actions.iter().filter_map(|action| access.conditions_for(self.caller.roles(), *action));
        let test = |conditions: Vec<&Condition>| {
            let holds = any(conditions.iter().map(|condition| self.condition(condition)));
            if !conditions.iter().any(|condition| condition.may_fail) {
                return Ok(holds);
            }
            // Another tenant's row must not be able to fail the statement.
            Ok(sql!("CASE WHEN {is_own} THEN {holds} END", is_own = self.is_of_tenant(table)?, holds))
        };
        choices.map(test).collect()
    }

    pub(crate) fn condition(self, condition: &Condition) -> Fragment {
        ConditionSql { dialect: self.dialect, caller: Some(self.caller.identity()) }.print(condition)
    }

    fn passes(self, value: &ColumnSql<'_>, filter: &RowFilter) -> Fragment {
        match filter {
            RowFilter::IsNull => sql!("{value} IS NULL", value),
            RowFilter::NotNull => sql!("{value} IS NOT NULL", value),
            RowFilter::Equals(literal) => self.dialect.compare(value, Comparison::Equal, literal),
            RowFilter::OneOf(literals) => self.dialect.one_of(value, literals),
            RowFilter::NoneOf(literals) => sql!(
                "({value} IS NULL OR NOT {is_listed})",
                value,
                is_listed = self.dialect.one_of(value, literals)
            ),
        }
    }

    fn read<'c>(self, table: &Table, column: &'c Column) -> ColumnSql<'c> {
        ColumnSql { sql: self.dialect.read(&stored(table, column)), column }
    }
}

fn stored<'c>(table: &Table, column: &'c Column) -> ColumnSql<'c> {
    let sql = match &column.source {
        // The line break ends any comment in the expression.
        ColumnSource::Computed { sql: expression, .. } => sql!("({expression}\n)", expression),
        _ => qualified(&table.sql_name, &column.name),
    };
    ColumnSql { sql, column }
}
