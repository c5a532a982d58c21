//! Reads the schema and runs selects. A select fails if a migration has changed the type of one of its columns,
//! because its values would be cast to the old type.

use std::sync::Arc;

use super::{
    introspect::{Introspection, signatures_of},
    session::{Read, Session},
};
use crate::{
    catalog::{DeclaredTable, Table},
    error::DatabaseError,
    execute::{Deadline, Failure, Result, Rows},
    plan::Select,
    schema::Schema,
    sql::OwnerLookup,
    value::Cell,
};

impl Session {
    /// The schema as the connecting role sees it.
    pub(super) async fn schema(&self) -> Result<Arc<Schema>> {
        let session = self.without_caller();
        let deadline = Deadline::for_internal_query();
        let Some(Cell::Text(version)) =
            session.read(&deadline, &self.schema_version(), 1).await?.rows.concat().pop()
        else {
            return Err(DatabaseError::Other("the schema has no version".into()).into());
        };
        if let Some(schema) = self.server.schema.with_version(&version) {
            return Ok(schema);
        }
        let found =
            session.read_with(&deadline, async |client| Introspection::read(self, client).await).await?;
        self.server.dialect.unicode_collation.get_or_init(|| found.unicode.clone());
        Ok(self.server.schema.store(&version, found.into_schema()))
    }

    pub(super) async fn read_select(&self, select: &Select, deadline: &Deadline) -> Result<Rows> {
        let statement = self.sql_context()?.select(select, OwnerLookup::Join)?;
        let tables = Vec::from_iter(select.tables().flat_map(Table::dependencies));
        match self.read_by_key(select, &statement, &tables, deadline).await? {
            Some(rows) => Ok(rows),
            None => {
                Box::pin(self.read_checking_tables(Read::new(&statement, select.limit), &tables, deadline))
                    .await
            }
        }
    }

    /// The tables' signatures are read in the same round trip, while the statement still holds their locks.
    pub(super) async fn read_checking_tables(
        &self,
        read: Read<'_>,
        tables: &[&DeclaredTable],
        deadline: &Deadline,
    ) -> Result<Rows> {
        let follow_up = Some(signatures_of(tables));
        let results = self.read_pipelined(&Read { follow_up, ..read }, deadline).await?;

        for (table, signature) in tables.iter().zip(results.follow_up) {
            let is_current = |known: Option<i64>| known.map(Cell::Integer).as_ref() == Some(&signature);
            if is_current(table.signature) {
                continue;
            }
            let has_current_table =
                |schema: &Schema| schema.table(&table.name).is_some_and(|now| is_current(now.signature));
            let live = match self.server.schema.find(has_current_table) {
                Some(live) => live,
                None => Box::pin(self.schema()).await.map_err(Failure::for_operator)?,
            };
            table.check_types(&live)?;
        }
        Ok(results.rows)
    }
}
