//! Named operations: SQL of the operator's own, as tools. Ambit binds the caller, and cannot scope the rest.

mod spec;
mod template;
mod tool;

use std::{collections::HashSet, sync::Arc};

use ambit_core::{Caller, KeyPath, Problem, text::quoted};
use ambit_engine::{Capability, Health, HealthCheck, Manifest, Tool};
use indexmap::IndexMap;
use serde_json::{Value, json};
pub use spec::OperationSpec;
pub(crate) use template::{Slot, Template, before_in};
pub(crate) use tool::Named;

use crate::{
    Database, DatabaseError, DatabaseSpec,
    error::{CheckError, Rejection},
    page::{MAX_ROWS_BYTES, Page},
    plan::Output,
    schema::Column,
    tools::{
        PING_TIME,
        withheld::{DOES_NOT_MATCH, WithheldTool},
    },
    transport::Rows,
    value::Literal,
};

pub(crate) const MAX_ROWS: usize = 200;

/// A statement that the database has accepted.
#[derive(Debug)]
pub struct Routine {
    pub(crate) template: Template,
    pub(crate) writes: bool,
    /// Those of its result.
    pub(crate) columns: Vec<Column>,
    /// The same, before the operator's `types`.
    described: Vec<Column>,
}

/// One call of a routine. Like a plan, it knows no tenant: the transport fills that in.
#[derive(Debug)]
pub struct Invocation {
    pub(crate) routine: Arc<Routine>,
    /// One that was left out is null.
    /// One that is no list has one value.
    pub(crate) arguments: IndexMap<String, Vec<Literal>>,
    outputs: Vec<Output>,
}

/// What a slot holds in one call.
pub(crate) enum Bound<'a> {
    Null,
    /// The caller's tenant or user.
    Name(&'a str),
    Argument(&'a Literal),
    List(&'a [Literal]),
}

/// Why an operation cannot be served.
pub(crate) enum OperationError {
    Mistakes(Vec<Problem>),
    /// The database rejects it, as it may after a migration.
    Mismatch(Problem),
    /// The database could not be asked.
    Database(DatabaseError),
}

impl Routine {
    pub(crate) async fn check(
        spec: &OperationSpec,
        database: &dyn Database,
        at: &KeyPath,
    ) -> Result<Self, OperationError> {
        let template = spec.template(at).map_err(OperationError::Mistakes)?;
        Self::describe(template, spec, database).await.map_err(|error| match error {
            CheckError::Rejected(Rejection::Mistake(why)) => OperationError::Mistakes(vec![at.error(why)]),
            CheckError::Rejected(Rejection::Mismatch(why)) => OperationError::Mismatch(at.error(why)),
            CheckError::Database(error) => OperationError::Database(error),
        })
    }

    async fn describe(
        mut template: Template,
        spec: &OperationSpec,
        database: &dyn Database,
    ) -> Result<Self, CheckError> {
        if spec.is_function() && !database.has_functions() {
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
        Ok(Self { template, writes, columns, described })
    }

    /// Whether a migration has changed the types of its result, which would then be misread.
    async fn has_changed(&self, database: &dyn Database) -> Result<bool, CheckError> {
        let now = database.describe(&self.template, self.writes).await?;
        Ok(now.len() != self.described.len()
            || now.iter().zip(&self.described).any(|(is, was)| !is.has_type_of(was)))
    }

    /// A statement that cannot even be described is left to fail with its own error.
    pub(crate) async fn check_result(&self, database: &dyn Database) -> Result<(), DatabaseError> {
        match self.has_changed(database).await {
            Ok(true) => Err(DatabaseError::Changed("the result of an operation has another type".into())),
            Ok(false) | Err(_) => Ok(()),
        }
    }
}

impl Invocation {
    /// Of a routine without parameters, whose rows Ambit reads itself.
    pub(crate) fn bare(routine: Arc<Routine>) -> Self {
        Self { routine, arguments: IndexMap::new(), outputs: Vec::new() }
    }

    /// In the order of the statement's placeholders.
    pub(crate) fn values<'a>(&'a self, caller: Option<&'a Caller>) -> impl Iterator<Item = Bound<'a>> {
        self.routine.template.slots().map(move |slot| {
            let bound = match slot {
                Slot::Tenant => caller.and_then(Caller::tenant).map(|tenant| Bound::Name(tenant.as_str())),
                Slot::User => caller.map(|caller| Bound::Name(caller.user().as_str())),
                Slot::Parameter { name, is_list: true, .. } => {
                    self.arguments.get(name).map(|list| Bound::List(list))
                }
                Slot::Parameter { name, .. } => {
                    self.arguments.get(name).and_then(|only| only.first()).map(Bound::Argument)
                }
            };
            bound.unwrap_or(Bound::Null)
        })
    }

    pub(crate) fn result(&self, found: &Rows) -> Value {
        let page = Page::fill(&found.rows, &self.outputs, MAX_ROWS_BYTES);
        json!({ "rows": page.rows, "truncated": page.truncated || found.more })
    }
}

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
        specs: &IndexMap<String, OperationSpec>,
    ) -> Result<Self, DatabaseError> {
        let mut tools = Vec::<Arc<dyn Tool>>::new();
        let mut routines = Vec::new();
        let mut problems = Vec::new();
        let mut mismatches = Vec::new();
        for (name, spec) in specs {
            let at = KeyPath::of("operations").join(name.as_str());
            match (Routine::check(spec, &**database, &at).await, format!("{name}@1").parse()) {
                (Err(OperationError::Database(error)), _) => return Err(error),
                (Err(OperationError::Mistakes(found)), _) => problems.extend(found),
                (_, Err(illegal)) => problems.push(at.error(illegal)),
                (Err(OperationError::Mismatch(mismatch)), Ok(id)) => {
                    mismatches.push(mismatch);
                    tools.push(Arc::new(WithheldTool {
                        id,
                        description: spec.description.clone(),
                        input_schema: tool::input_schema(spec),
                        security: settings.security(spec.risk),
                        reason: DOES_NOT_MATCH.into(),
                    }));
                }
                (Ok(routine), Ok(id)) => {
                    let tool = Named::new(id, spec, routine, database, settings);
                    problems.extend(tool.warnings().await.iter().map(|warning| at.warning(warning)));
                    routines.push((name.clone(), tool.routine.clone()));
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
        let routines = Arc::<[_]>::from(routines);
        let has_mismatches = !mismatches.is_empty();
        let check = HealthCheck::new("operations", move || {
            health(database.clone(), routines.clone(), has_mismatches)
        });
        let capability = Capability { manifest, tools, checks: vec![check], ..Capability::default() };
        Ok(Self { capability, problems, mismatches })
    }
}

/// A migration affects every other replica too, so this one is only degraded, and keeps its traffic.
async fn health(
    database: Arc<dyn Database>,
    routines: Arc<[(String, Arc<Routine>)]>,
    has_mismatches: bool,
) -> Health {
    let all_fit = async {
        for (operation, routine) in &*routines {
            if !matches!(routine.has_changed(&*database).await, Ok(false)) {
                tracing::warn!(operation, "it no longer fits the database; `ambit check` shows why");
                return false;
            }
        }
        true
    };
    let is_ready = !has_mismatches && tokio::time::timeout(PING_TIME, all_fit).await == Ok(true);
    if is_ready { Health::Ready } else { Health::Degraded }
}
