//! `data_sql`.

use std::{collections::HashMap, sync::Arc};

use ambit_core::{Audience, Error, Resource, Seen, tool::ToolSpec};
use ambit_engine::{Access, Action, CallContext, Output, Plan, Tool};
use async_trait::async_trait;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::{
    explain, schemas,
    source::{DataSource, ToolText},
};
use crate::{
    execute::{Deadline, ScopedDatabase, SqlLimits},
    plan::{MAX_ROWS, SqlPlan, skipping_rows},
};

const TEXT: ToolText = ToolText {
    id: "data.sql@1",
    title: "Query with SQL",
    description: "It returns at most 200 rows.",
    use_when: "a question needs joins, totals or any other calculation",
};

pub(super) struct SqlTool {
    pub(super) source: Arc<DataSource>,
}

impl Tool for SqlTool {
    fn spec(&self) -> ToolSpec {
        let language = self.source.database.language();
        let spec = self.source.spec(&TEXT, schemas::sql_input(), schemas::sql_output());
        let description = format!(
            "Run one {} SELECT, with entities as its tables. {} {}",
            language.name, spec.description, language.instructions
        );
        ToolSpec { description, ..spec }
    }

    fn audience(&self) -> Audience {
        self.source.catalog.audience.clone()
    }

    fn restricted_rows(&self) -> HashMap<Resource, Audience> {
        self.source.catalog.restricted_rows()
    }

    fn next_page(&self, arguments: &Value, result: &Value) -> Option<Value> {
        let shown =
            result["rows"].as_array().filter(|rows| result["truncated"] == true && !rows.is_empty())?;
        Some(
            json!({ "sql": skipping_rows(arguments["sql"].as_str()?, shown.len() as u64, self.source.database.language())? }),
        )
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let plan = self.source.with_view(access, |view| {
            SqlPlan::compile(view, arguments["sql"].as_str().unwrap_or_default())
        })?;
        let action = RunSql {
            database: self.source.database_for(access, plan.needs_tenant())?,
            limits: SqlLimits { rows: MAX_ROWS, memory_bytes: self.source.settings.sql_memory_bytes() },
            zone: access.caller().time_zone().clone(),
            plan: plan.into(),
        };
        Ok(Plan { arguments, resources: action.plan.resources.clone(), action: Arc::new(action) })
    }
}

struct RunSql {
    database: Arc<dyn ScopedDatabase>,
    plan: Arc<SqlPlan>,
    limits: SqlLimits,
    zone: TimeZone,
}

#[async_trait]
impl Action for RunSql {
    fn audience(&self) -> Option<Audience> {
        Some(self.plan.audience.clone())
    }

    fn reads(&self) -> Seen {
        self.plan.reads.clone()
    }

    fn explain(&self) -> Option<Value> {
        let access =
            explain::applied_access(self.plan.tables.iter().map(AsRef::as_ref), self.database.caller()?);
        Some(json!({ "statements": [self.database.explain_sql(&self.plan).ok()?], "access": access }))
    }

    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        let rows = self.database.run_sql(self.plan.clone(), self.limits, Deadline::of(call)).await?;
        Ok(rows.to_result(&self.plan, &self.zone).into())
    }
}
