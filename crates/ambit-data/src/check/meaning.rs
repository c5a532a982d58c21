//! Compiles the operator's own queries, which are measures, examples and the answers to test questions, and has the
//! database check or run them.

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{Caller, Error, ErrorCode, Identity, Issuer, KeyPath, Role, Scope, UserId};
use serde_json::Value;

use crate::{
    catalog::{Catalog, Entity, Findings},
    config::{DatabaseSpec, EntitySpecs, Example, MeasureSpec},
    execute::{Database, Deadline, SqlLimits},
    plan::{CatalogView, MAX_ROWS, MeasurePlan, SqlPlan},
};

const MAX_EXAMPLES: usize = 200;
const MAX_EXAMPLE_BYTES: usize = 4096;

/// Runs the operator's queries for one caller, to whom every entity is permitted.
struct Checker<'a> {
    catalog: &'a Catalog,
    database: &'a dyn Database,
    caller: Caller,
    limits: SqlLimits,
}

impl Catalog {
    /// Gives the catalog its examples. A measure or example that does not fit the schema is left out.
    pub(crate) async fn check_meaning(
        &mut self,
        database: &dyn Database,
        settings: &DatabaseSpec,
        specs: &EntitySpecs,
        examples: &[Example],
        findings: &mut Findings,
    ) {
        self.language = Some(database.language());
        let checker = Checker {
            catalog: self,
            database,
            caller: caller_who_sees_all(self, settings, specs),
            limits: SqlLimits { rows: 0, memory_bytes: settings.sql_memory_bytes() },
        };
        let mut unfit = Vec::new();
        for entity in self.entities.values() {
            for (name, measure) in &entity.measures {
                if let Err(why) = checker.measure(entity, measure).await {
                    let at = KeyPath::of("entities")
                        .join(entity.name.as_str())
                        .join("measures")
                        .join(name.as_str());
                    findings.mismatch(&at.join("sql"), &why);
                    findings.leave_out(format_args!("{}.{name}", entity.name), why);
                    unfit.push((entity.name.to_string(), name.clone()));
                }
            }
        }
        let at = KeyPath::of("examples");
        if examples.len() > MAX_EXAMPLES {
            findings.mistake(&at, format!("a file has at most {MAX_EXAMPLES} examples"));
        } else if !examples.is_empty() && !settings.sql {
            findings.problems.push(at.warning("no model is shown these, because `database.sql` is off"));
        }
        let mut fit = Vec::new();
        for (index, example) in examples.iter().enumerate().take(MAX_EXAMPLES) {
            if example.question.len() + example.sql.len() > MAX_EXAMPLE_BYTES {
                findings
                    .mistake(&at.join(index), format!("an example has at most {MAX_EXAMPLE_BYTES} bytes"));
            } else if let Err(why) = checker.query(&example.sql).await {
                findings.mismatch(&at.join(index).join("sql"), &why);
                findings.leave_out(format_args!("examples[{index}]"), why);
            } else {
                fit.push(example.clone());
            }
        }
        self.examples = fit;
        for (entity, measure) in unfit {
            self.entities[&entity].measures.shift_remove(&measure);
        }
    }
}

impl Catalog {
    /// Runs the operator's own query as `data_sql` would for this caller, but without asking the rules.
    pub async fn query_as(
        &self,
        caller: &Caller,
        sql: &str,
        database: &dyn Database,
        settings: &DatabaseSpec,
    ) -> Result<Value, Error> {
        let limits = SqlLimits { rows: MAX_ROWS, memory_bytes: settings.sql_memory_bytes() };
        Checker { catalog: self, database, caller: caller.clone(), limits }.run(sql).await
    }
}

impl Checker<'_> {
    async fn run(&self, sql: &str) -> Result<Value, Error> {
        let plan = Arc::new(SqlPlan::compile(self.view(), sql)?);
        let database = self.database.for_caller(&self.caller);
        let rows = database.run_sql(plan.clone(), self.limits, Deadline::for_internal_query()).await?;
        Ok(rows.to_result(&plan, self.caller.time_zone()))
    }
    fn view(&self) -> CatalogView<'_> {
        CatalogView {
            catalog: self.catalog,
            roles: self.caller.roles(),
            scopes: self.caller.scopes(),
            zone: self.caller.time_zone(),
            may_reach: &|_| true,
        }
    }

    async fn measure(&self, entity: &Entity, measure: &MeasureSpec) -> Result<(), String> {
        MeasurePlan::compile(self.view(), entity, measure).map_err(message)?;
        let name = entity.name.as_str();
        let [table, alias] = [name, name.rsplit('.').next().unwrap_or(name)]
            .map(|name| self.database.language().written_name(name));
        self.query(&format!("SELECT {}\nFROM {table} AS {alias}", measure.sql)).await
    }

    /// Only a fault in the query counts. If the database cannot be asked, or refuses this made-up caller, compiling is
    /// check enough.
    async fn query(&self, sql: &str) -> Result<(), String> {
        match self.run(sql).await {
            Err(error) if error.code() == ErrorCode::BadRequest => Err(message(error)),
            _ => Ok(()),
        }
    }
}

fn message(error: Error) -> String {
    error.message().into()
}

/// No row is read for this caller, so any tenant will do.
fn caller_who_sees_all(catalog: &Catalog, settings: &DatabaseSpec, specs: &EntitySpecs) -> Caller {
    let tenant = settings.per_tenant.as_ref().map(|spec| spec.sample_tenant.clone()).or("0".parse().ok());
    let roles =
        BTreeSet::<Role>::from_iter(specs.values().flat_map(|spec| spec.roles.values().flatten()).cloned());
    let scopes = BTreeSet::<Scope>::from_iter(
        catalog.entities.values().flat_map(|entity| &entity.scopes.read).cloned(),
    );
    Issuer::Local
        .issue(Identity::new(UserId::local()).with_tenant(tenant).with_roles(roles).with_scopes(scopes))
}
