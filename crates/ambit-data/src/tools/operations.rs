//! The capability that holds the tools of `[operations]`.

use std::sync::Arc;

use ambit_core::{KeyPath, Mark, Problem, Seen, tool::DataFlow};
use ambit_engine::{Capability, Health, HealthCheck, Manifest, Tool};
use indexmap::IndexMap;

use super::{
    operation::{OperationTool, input_schema},
    source::HEALTH_CHECK_TIMEOUT,
    withheld::{DOES_NOT_MATCH, WithheldTool},
};
use crate::{
    catalog::{Catalog, CheckedOperation},
    check::OperationError,
    config::{DatabaseSpec, OperationSpec},
    error::DatabaseError,
    execute::Database,
    schema::mentions,
};

/// The tools of `[operations]`, and everything that checking them against the database has found.
pub struct Operations {
    /// It must not be served if any of the `problems` is an error. It may be served despite `mismatches`.
    pub capability: Capability,
    /// Warnings, and mistakes that no schema would make right.
    pub problems: Vec<Problem>,
    /// An error for each operation that the database rejects. Its tool is registered, and withheld.
    pub mismatches: Vec<Problem>,
}

impl Operations {
    /// It fails only if the database cannot be asked, so that an outage withholds nothing.
    pub async fn check(
        database: &Arc<dyn Database>,
        settings: &DatabaseSpec,
        catalog: &Catalog,
        specs: &IndexMap<String, OperationSpec>,
    ) -> Result<Self, DatabaseError> {
        let mut tools = Vec::<Arc<dyn Tool>>::new();
        let mut operations = Vec::new();
        let mut problems = Vec::new();
        let mut mismatches = Vec::new();
        for (name, spec) in specs {
            let at = KeyPath::of("operations").join(name.as_str());
            match (CheckedOperation::check(spec, &**database, &at).await, format!("{name}@1").parse()) {
                (Err(OperationError::Database(error)), _) => return Err(error),
                (Err(OperationError::Mistakes(found)), _) => problems.extend(found),
                (_, Err(illegal)) => problems.push(at.error(illegal)),
                (Err(OperationError::Mismatch(mismatch)), Ok(id)) => {
                    mismatches.push(mismatch);
                    tools.push(Arc::new(WithheldTool {
                        id,
                        description: spec.description.clone(),
                        input_schema: input_schema(spec),
                        security: settings.security(spec.risk),
                        reason: DOES_NOT_MATCH.into(),
                    }));
                }
                (Ok(operation), Ok(id)) => {
                    let mut tool = OperationTool::new(id, spec, operation, database, settings);
                    tool.spec.security.flow = data_flow(spec, catalog);
                    problems.extend(tool.warnings().await.iter().map(|warning| at.warning(warning)));
                    operations.push((name.clone(), tool.operation.clone()));
                    tools.push(Arc::new(tool));
                }
            }
        }
        let manifest = Manifest {
            name: "operations".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Manifest::default()
        };
        let database = database.clone();
        let operations = Arc::<[_]>::from(operations);
        let has_mismatches = !mismatches.is_empty();
        let check = HealthCheck::new("operations", move || {
            health(database.clone(), operations.clone(), has_mismatches)
        });
        let capability = Capability { manifest, tools, checks: vec![check], ..Capability::default() };
        Ok(Self { capability, problems, mismatches })
    }
}

/// A migration affects every other replica too, so this one is only degraded, and keeps its traffic.
async fn health(
    database: Arc<dyn Database>,
    operations: Arc<[(String, Arc<CheckedOperation>)]>,
    has_mismatches: bool,
) -> Health {
    let all_fit = async {
        for (name, operation) in &*operations {
            if !matches!(operation.has_changed(&*database).await, Ok(false)) {
                tracing::warn!(operation = name, "it no longer fits the database; `ambit check` shows why");
                return false;
            }
        }
        true
    };
    let is_ready = !has_mismatches && tokio::time::timeout(HEALTH_CHECK_TIMEOUT, all_fit).await == Ok(true);
    if is_ready { Health::Ready } else { Health::Degraded }
}

/// Unless the file says otherwise, a statement has the marks of each table that it names, and a function those of all.
fn data_flow(spec: &OperationSpec, catalog: &Catalog) -> DataFlow {
    let sql = spec.sql.as_ref().map(|sql| sql.as_str().to_lowercase());
    let tables = catalog.entities.values().map(|entity| &entity.table);
    let named = tables
        .filter(|table| sql.as_ref().is_none_or(|sql| mentions(sql, &table.sql_name.table.to_lowercase())));
    let seen = Seen::union(named.flat_map(|table| &table.marked).map(|(_, seen)| seen));
    DataFlow {
        untrusted: spec.untrusted.or(Some(seen.has(Mark::Untrusted))),
        sensitive: spec.sensitive.unwrap_or(seen.has(Mark::Sensitive)),
        sends_outside: None,
    }
}
