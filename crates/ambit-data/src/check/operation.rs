//! Checks a named operation against the live database.

use std::{collections::HashSet, sync::Arc};

use ambit_core::{KeyPath, Problem, text::quoted};

use crate::{
    catalog::{CheckedOperation, Template},
    config::OperationSpec,
    error::{CheckError, DatabaseError, Rejection},
    execute::Database,
    schema::{Column, Schema},
};

/// Why an operation cannot be served.
pub(crate) enum OperationError {
    Mistakes(Vec<Problem>),
    /// The database rejects it, as it may after a migration.
    Mismatch(Problem),
    /// The database could not be asked.
    Database(DatabaseError),
}

impl CheckedOperation {
    pub(crate) async fn check(
        spec: &OperationSpec,
        database: &dyn Database,
        at: &KeyPath,
    ) -> Result<Self, OperationError> {
        let schema = &*database.schema().await.map_err(OperationError::Database)?;
        let template = spec.template(at).map_err(OperationError::Mistakes)?;
        let checked = async {
            spec.check_scope(&template, schema)?;
            Self::describe(template, spec, database, schema).await
        };
        checked.await.map_err(|error| match error {
            CheckError::Rejected(Rejection::Mistake(why)) => OperationError::Mistakes(vec![at.error(why)]),
            CheckError::Rejected(Rejection::Mismatch(why)) => OperationError::Mismatch(at.error(why)),
            CheckError::Database(error) => OperationError::Database(error),
        })
    }

    async fn describe(
        mut template: Template,
        spec: &OperationSpec,
        database: &dyn Database,
        schema: &Schema,
    ) -> Result<Self, CheckError> {
        if spec.function.is_some() && !database.has_functions() {
            return Err(CheckError::mistake("a database function needs PostgreSQL"));
        }
        let writes = spec.risk.changes_state();
        let refused = |error: CheckError| error.prefixed("the database refuses it: ");
        database.prepare_template(&mut template).await.map_err(refused)?;
        let described = database.describe(&template, writes).await.map_err(refused)?;
        let mut names = HashSet::new();
        if let Some(column) = described.iter().find(|column| !names.insert(&column.name)) {
            let name = quoted(&column.name);
            return Err(CheckError::mismatch(format!(
                "its result has two columns named {name}; rename one with `AS`"
            )));
        }
        let mut columns = described.clone();
        for (name, kind) in &spec.types {
            match columns.iter_mut().find(|column| column.name == *name) {
                None => {
                    return Err(CheckError::mismatch(format!("its result has no column {}", quoted(name))));
                }
                Some(Column { native: Some(_), .. }) => {
                    return Err(CheckError::mistake(
                        "`types` is for SQLite; cast the column in the statement",
                    ));
                }
                Some(column) => column.kind = *kind,
            }
        }
        let tenants_tables = spec.tenants_tables(schema);
        let operation = Self { template, writes, columns, described, tenants_tables, counting: None };
        let counting = if writes { operation.counting(database, schema).await? } else { None };
        Ok(Self { counting, ..operation })
    }

    async fn counting(
        &self,
        database: &dyn Database,
        schema: &Schema,
    ) -> Result<Option<Arc<Self>>, DatabaseError> {
        let Some(mut template) = self.template.counting_rows(database.language(), schema) else {
            return Ok(None);
        };
        let described = async {
            database.prepare_template(&mut template).await?;
            database.describe(&template, false).await
        };
        match described.await {
            Ok(columns) => Ok(Some(
                Self {
                    template,
                    writes: false,
                    described: columns.clone(),
                    columns,
                    tenants_tables: self.tenants_tables.clone(),
                    counting: None,
                }
                .into(),
            )),
            // Some writes are no queries even so, such as one with `DEFAULT` among its values.
            Err(CheckError::Rejected(_)) => Ok(None),
            Err(CheckError::Database(error)) => Err(error),
        }
    }

    /// Whether a migration has changed the types of its result, which would then be misread.
    pub(crate) async fn has_changed(&self, database: &dyn Database) -> Result<bool, CheckError> {
        let now = database.describe(&self.template, self.writes).await?;
        Ok(now.len() != self.described.len()
            || now.iter().zip(&self.described).any(|(is, was)| !is.has_type_of(was)))
    }

    /// Fails if the types of the result have changed. If the statement cannot be described at all, running it gives the
    /// better error.
    pub(crate) async fn check_result(&self, database: &dyn Database) -> Result<(), DatabaseError> {
        match self.has_changed(database).await {
            Ok(true) => Err(DatabaseError::Changed("the result of an operation has another type".into())),
            Ok(false) | Err(_) => Ok(()),
        }
    }
}
