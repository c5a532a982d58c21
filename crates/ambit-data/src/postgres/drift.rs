//! Noticing that a migration has changed a column's type, so that its values are not cast to the old one.

use std::sync::Arc;

use super::{Postgres, introspect::SIGNATURE, session::Session};
use crate::{
    Database, Schema,
    catalog::Table,
    plan::Select,
    sql::{Sql, list},
    transport::{Rows, Until},
    value::Cell,
    write::Result,
};

impl Session {
    /// The tables' signatures are asked for in the same round trip, while the read still holds their locks.
    pub(super) async fn read_checking_types(&self, select: &Select, until: &Until) -> Result<Rows> {
        let tables = Vec::from_iter(select.tables().flat_map(Table::with_owners));
        let mut check = Sql::new(&self.server.dialect);
        let asked = tables
            .iter()
            .map(|table| format!("({SIGNATURE} {}::regclass)", check.bind(Cell::Text(table.quoted.clone()))));
        let text = format!("SELECT {}", list(asked).unwrap_or_default());
        let (rows, signatures) =
            self.read_then(until, &self.sql(select)?, select.limit, Some(&check.with(text))).await?;

        for (table, signature) in tables.into_iter().zip(signatures) {
            let is = |known: Option<i64>| known.map(Cell::Integer).as_ref() == Some(&signature);
            if is(table.signature) {
                continue;
            }
            let is_current =
                |schema: &Arc<Schema>| schema.table(&table.name).is_some_and(|now| is(now.signature));
            let live = match self.server.hosts_schema.last().filter(is_current) {
                Some(live) => live,
                None => Postgres(Self { server: self.server.clone(), caller: None }).schema().await?,
            };
            table.check_types(&live)?;
        }
        Ok(rows)
    }
}
