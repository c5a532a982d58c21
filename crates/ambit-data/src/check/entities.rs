//! Checks the configuration's entities against the live database.

use std::sync::Arc;

use ambit_core::Problem;
use ambit_engine::Dropped;

use crate::{
    catalog::{Catalog, CatalogBuilder, CheckedSql, Condition, Findings, check_grants, names_of},
    config::{DatabaseSpec, EntitySpecs, Example},
    error::{CheckError, DatabaseError, Rejection},
    execute::Database,
};

/// The catalog that the configuration and the live schema allow, and everything that checking them has found.
pub struct SchemaReport {
    /// It must not be served if any of the `problems` is an error. It may be served despite `mismatches`.
    pub catalog: Arc<Catalog>,
    /// Warnings, and mistakes that no schema would make right.
    pub problems: Vec<Problem>,
    /// Errors where the file and the schema disagree, as they do after a migration. The catalog leaves out
    /// whatever they affect.
    pub mismatches: Vec<Problem>,
    /// Tables, entities and columns that no caller can reach. Only the operator may see their names.
    pub dropped: Vec<Dropped>,
}

impl SchemaReport {
    pub async fn build(
        database: &dyn Database,
        settings: &DatabaseSpec,
        specs: &EntitySpecs,
        examples: &[Example],
    ) -> Result<Self, DatabaseError> {
        let schema = &*database.schema().await?;
        let builder =
            CatalogBuilder { schema, specs, grants: &settings.grants, time_zone: &settings.time_zone };
        let mut findings = Findings::default();
        let mut catalog = builder.build(&check_sql(&builder, database).await?, &mut findings);
        catalog.check_meaning(database, settings, specs, examples, &mut findings).await;
        findings.problems.extend(check_grants(&settings.grants, names_of(specs)));
        Ok(Self::new(catalog, findings))
    }

    pub(crate) fn new(catalog: Catalog, Findings { problems, mismatches, dropped }: Findings) -> Self {
        let catalog = Catalog { has_mismatches: !mismatches.is_empty(), ..catalog }.into();
        Self { catalog, problems, mismatches, dropped }
    }
}

impl Catalog {
    /// Whether the database's schema has changed since this catalog was built, in any way that could change the
    /// catalog or the operations that were checked after it. It costs one small query while nothing has changed.
    pub async fn is_outdated(&self, database: &dyn Database) -> Result<bool, DatabaseError> {
        Ok(database.schema().await?.version != self.schema_version)
    }
}

/// Asks the database to check each computed field and each condition.
pub(crate) async fn check_sql<'a>(
    builder: &CatalogBuilder<'a>,
    database: &dyn Database,
) -> Result<CheckedSql<'a>, DatabaseError> {
    let mut checked = CheckedSql::default();
    for (entity, spec) in builder.specs {
        let Some(table) = builder.schema.table(spec.table.as_deref().unwrap_or(entity)) else { continue };
        for (field, computed) in &spec.computed {
            let read = database.columns_read(table, &computed.sql, computed.kind).await;
            checked.computed.insert((entity, field), verdict(read)?);
        }
        for sql in spec.conditions() {
            let condition = match Condition::parse(sql, table, builder.schema, database.language()) {
                Ok(condition) => {
                    database.check_condition(&table.sql_name, &condition).await.map(|()| condition.into())
                }
                Err(why) => Err(CheckError::mistake(why)),
            };
            checked.conditions.insert((entity, sql), verdict(condition)?);
        }
    }
    Ok(checked)
}

/// Fails only if the database could not be asked.
fn verdict<T>(checked: Result<T, CheckError>) -> Result<Result<T, Rejection>, DatabaseError> {
    match checked {
        Ok(found) => Ok(Ok(found)),
        Err(CheckError::Rejected(rejection)) => Ok(Err(rejection)),
        Err(CheckError::Database(error)) => Err(error),
    }
}
