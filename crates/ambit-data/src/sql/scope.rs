//! The one place where a table's name enters a read, and so where it is confined to a tenant.

use std::sync::Arc;

use ambit_core::{Error, refusal::tenant_required};

use super::{
    Dialect, identifier,
    render::{Renderer, TRUE, all, list},
};
use crate::{
    catalog::{Fixed, Link, Table, Tenancy},
    plan::Comparison,
    schema::{Column, Source},
};

/// How a row's owner is looked up.
#[derive(Clone, Copy)]
pub(crate) enum Lookup {
    /// The database may start from the tenant's rows of the owner.
    Join,
    /// It starts from the table, and checks each row's owner.
    EachRow,
}

impl Renderer<'_> {
    /// A subquery with the rows that this tenant may see. Its nth column is `cn`.
    pub(super) fn table(
        &mut self,
        table: &Table,
        columns: &[Arc<Column>],
        lookup: Lookup,
    ) -> Result<String, Error> {
        self.confined(table, columns, "c", lookup)
    }

    fn confined(
        &mut self,
        table: &Table,
        columns: &[Arc<Column>],
        prefix: &str,
        lookup: Lookup,
    ) -> Result<String, Error> {
        let (mut from, mut tests) = (table.quoted.clone(), Vec::new());
        let dialect = self.dialect;
        let read = |column: &Column| read(dialect, table, column);
        match &table.tenancy {
            Tenancy::Shared => {}
            Tenancy::Column(column) => {
                let tenant = self.tenant.ok_or_else(tenant_required)?;
                tests.push(dialect.holds_tenant(&mut self.sql, (&read(column), column), tenant));
            }
            Tenancy::Via { owner, link } => match (self.owner(table, owner, link, lookup)?, lookup) {
                ((owner, owns), Lookup::Join) => from += &format!(" JOIN {owner} ON {owns}"),
                ((owner, owns), Lookup::EachRow) => {
                    tests.push(dialect.exists(&format!("SELECT 1 FROM {owner} WHERE {owns}")))
                }
            },
        }
        tests.extend(table.filter.iter().map(|(column, fixed)| match (read(column), fixed) {
            (stored, Fixed::IsNull) => format!("{stored} IS NULL"),
            (stored, Fixed::NotNull) => format!("{stored} IS NOT NULL"),
            (stored, Fixed::Equals(literal)) => {
                dialect.compare(&mut self.sql, (&stored, column), Comparison::Equal, literal)
            }
        }));
        let named = columns.iter().zip(0..).map(|(column, n)| format!("{} AS {prefix}{n}", read(column)));
        let filter =
            Some(all(tests)).filter(|filter| filter != TRUE).map(|filter| format!(" WHERE {filter}"));
        Ok(format!(
            "(SELECT {} FROM {from}{})",
            list(named).unwrap_or("1".into()),
            filter.unwrap_or_default()
        ))
    }

    /// The owner's confined rows, and the test that one of them owns a row of `table`.
    fn owner(
        &mut self,
        table: &Table,
        owner: &Table,
        link: &Link,
        lookup: Lookup,
    ) -> Result<(String, String), Error> {
        // Unlike any fixed word, this can never be the name of the table beside it.
        let alias = identifier(&format!("owner of {}", table.name));
        let key: Vec<_> = link.0.iter().map(|(_, there)| there.clone()).collect();
        let rows = self.confined(owner, &key, "ambit_key", lookup)?;
        let pairs = link.0.iter().zip(0..).map(|((here, there), n)| {
            self.dialect.refers_to(
                (&read(self.dialect, table, here), here),
                (&format!("{alias}.ambit_key{n}"), there),
            )
        });
        Ok((format!("{rows} AS {alias}"), all(pairs.collect())))
    }
}

fn read(dialect: &dyn Dialect, table: &Table, column: &Column) -> String {
    let stored = match &column.source {
        // The line break ends any comment in the expression.
        Source::Computed { sql, .. } => format!("({sql}\n)"),
        _ => [&table.quoted, ".", &identifier(&column.name)].concat(),
    };
    dialect.read((&stored, column))
}
