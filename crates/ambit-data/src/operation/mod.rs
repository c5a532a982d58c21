//! Named operations: SQL of the operator's own, as tools. Ambit binds the caller, and cannot scope the rest.

mod spec;
mod template;
mod tool;

use std::{collections::HashSet, sync::Arc};

use ambit_core::{Caller, KeyPath, Problem, text::quoted};
use ambit_engine::{Capability, Check, Health, Manifest, Tool};
use indexmap::IndexMap;
use serde_json::{Value, json};
pub use spec::OperationSpec;
pub(crate) use template::{Slot, Template, before_in};
pub(crate) use tool::Named;

use crate::{
    Database, DatabaseError, DatabaseSpec,
    page::{MAX_ROWS_BYTES, Page},
    plan::Output,
    schema::Column,
    tools::PING_TIME,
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

impl Routine {
    pub(crate) async fn check(
        spec: &OperationSpec,
        database: &dyn Database,
        at: &KeyPath,
    ) -> Result<Self, Vec<Problem>> {
        let (mut template, writes) = (spec.template(at)?, spec.risk.changes_state());
        database.leave_types_to_the_server(&mut template).await;
        let refuse = |why: String| vec![at.error(why)];
        if spec.is_function() && !database.has_functions() {
            return Err(refuse("a database function needs PostgreSQL".into()));
        }
        let described = database.describe(&template, writes).await;
        let described = described.map_err(|why| refuse(format!("the database refuses it: {why}")))?;
        let mut columns = described.clone();
        let mut names = HashSet::new();
        if let Some(column) = columns.iter().find(|column| !names.insert(&column.name)) {
            return Err(refuse(format!(
                "its result has two columns named {}; rename one with `AS`",
                quoted(&column.name)
            )));
        }
        for (name, kind) in &spec.types {
            match columns.iter_mut().find(|column| column.name == *name) {
                None => return Err(refuse(format!("its result has no column {}", quoted(name)))),
                Some(Column { native: Some(_), .. }) => {
                    return Err(refuse("`types` is for SQLite; cast the column in the statement".into()));
                }
                Some(column) => column.kind = *kind,
            }
        }
        Ok(Self { template, writes, columns, described })
    }

    /// Whether a migration has changed its result, which would then be misread. The error is the database's complaint.
    async fn has_changed(&self, database: &dyn Database) -> Result<bool, String> {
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

pub struct Operations {
    /// It must not be served if any problem is an error.
    pub capability: Capability,
    pub problems: Vec<Problem>,
}

impl Operations {
    pub async fn check(
        database: &Arc<dyn Database>,
        settings: &DatabaseSpec,
        specs: &IndexMap<String, OperationSpec>,
    ) -> Self {
        let (mut tools, mut routines, mut problems) = (Vec::<Arc<dyn Tool>>::new(), Vec::new(), Vec::new());
        for (name, spec) in specs {
            let at = KeyPath::of("operations").join(name.as_str());
            let tool = Routine::check(spec, &**database, &at).await.and_then(|routine| {
                let id = format!("{name}@1").parse().map_err(|illegal| vec![at.error(illegal)])?;
                Ok(Named::new(id, spec, routine, database, settings))
            });
            match tool {
                Ok(tool) => {
                    let warnings = tool.warnings().await;
                    problems.extend(warnings.iter().map(|warning| at.warning(warning)));
                    routines.push((name.clone(), tool.routine.clone()));
                    tools.push(Arc::new(tool));
                }
                Err(found) => problems.extend(found),
            }
        }
        let manifest = Manifest {
            name: "operations".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Manifest::default()
        };
        let (database, routines) = (database.clone(), Arc::<[_]>::from(routines));
        let checks = vec![Check::new("operations", move || health(database.clone(), routines.clone()))];
        Self { capability: Capability { manifest, tools, checks, ..Capability::default() }, problems }
    }
}

/// A migration affects every other host too, so traffic should stay.
async fn health(database: Arc<dyn Database>, routines: Arc<[(String, Arc<Routine>)]>) -> Health {
    let all_fit = async {
        for (operation, routine) in &*routines {
            if routine.has_changed(&*database).await != Ok(false) {
                tracing::warn!(operation, "it no longer fits the database; run `ambit check`, and restart");
                return false;
            }
        }
        true
    };
    if tokio::time::timeout(PING_TIME, all_fit).await == Ok(true) { Health::Ready } else { Health::Degraded }
}
